"""Fleets: one model with a member for each value of a column. `algorithms.rules.fleet` has the mathematics."""
