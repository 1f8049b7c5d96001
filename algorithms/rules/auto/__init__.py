"""`auto`, the rule that needs no tuning, and `adaptive`, its wide form. `rule` has the overview."""
