"""Online rules, one file each."""
