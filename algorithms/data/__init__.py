"""From named values to numbered columns: `Rows`, the schema, the encoder and the classes."""
