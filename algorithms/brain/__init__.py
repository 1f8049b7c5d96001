"""Example data and experiments on conditioning, the cerebellum and motor learning."""
