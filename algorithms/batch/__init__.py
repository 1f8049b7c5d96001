"""Batch solvers, one file each."""
