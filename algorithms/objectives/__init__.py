"""What is minimised: a family's loss, and a penalty."""
