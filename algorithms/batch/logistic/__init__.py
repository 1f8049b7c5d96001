"""The parts of `irls`."""
