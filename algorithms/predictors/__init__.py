"""What solvers and rules produce: things that score terms."""
