"""The bank of Kalman filters behind `auto`."""
