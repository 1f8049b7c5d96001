"""How well a model does: tallies, traces and drift."""
