"""From bytes to Rows, one file a format."""
