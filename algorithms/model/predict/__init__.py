"""Predictions, with their intervals and thresholds."""
