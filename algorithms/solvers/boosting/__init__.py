"""Growing the `auto` basis. `grow` has the plan; `terms/auto` has what it makes."""
