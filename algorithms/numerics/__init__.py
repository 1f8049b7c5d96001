"""What every room stands on: array types, errors, limits, compilation, moments and triangular factors."""
