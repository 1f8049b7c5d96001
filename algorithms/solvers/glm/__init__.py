"""Newton's method, for every smooth family."""
