"""The `vermis` command."""
