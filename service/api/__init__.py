"""Routes, schemas, errors and access: the only place that knows HTTP."""
