"""The `auto` basis as it is stored and evaluated. `solvers/boosting` grows it."""
