"""Feature names inside the names of terms."""

from collections.abc import Sequence


def operands(inputs: Sequence[str]) -> list[str]:
    """Bracket names that hold an operator, so that a column called `a*b` is not taken for the product of two."""
    return [f"({name})" if "*" in name or "^" in name else name for name in inputs]
