"""What a model makes of each original column: contributions to a row's score, effects, and importance."""
