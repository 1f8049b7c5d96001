"""Online rules, one file or folder each."""
