"""The `auto` basis in a model. `solvers/boosting` grows it, and `terms/auto` has its terms."""
