"""A model's stored form: writing it, checking it, and bringing an earlier release's up to date."""
