"""Models in memory, the commit queue and the journal."""
