"""From columns to the terms that get weights."""
