"""What a model says of itself and of rows that it does not learn."""
