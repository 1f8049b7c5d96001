"""Batch solvers, one file or folder each."""
