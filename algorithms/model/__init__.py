"""A model as a value: what is done with one, and its stored form."""
