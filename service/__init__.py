"""The Vermis service: HTTP, formats, storage and the command line."""
