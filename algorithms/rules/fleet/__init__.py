"""The rule of a fleet: a regression for each member, drawn towards one for the whole. `loop` has the overview."""
