"""What users write to create a model: one flat, typed spec for each algorithm."""
