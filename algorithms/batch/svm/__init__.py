"""The parts of the linear and kernel SVM solvers."""
