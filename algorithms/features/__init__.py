"""From named values to numbered columns."""
