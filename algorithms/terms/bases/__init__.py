"""Basis functions, one file each."""
