"""Limits on what a model may grow to. Each is a setting of the service under the same name."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass

from algorithms.numerics.errors import LimitExceeded

MAX_MAGNITUDE = 1e100
"""Values past this are refused: their squares, summed, would leave no room in a float."""

reserve: ContextVar[Callable[[float, str], None] | None] = ContextVar("reserve", default=None)
"""Told of each need that passes `check_memory`. The service sets it, to make work wait until that memory is free."""


@dataclass(frozen=True)
class Limits:
    max_features: int = 2_000_000
    max_classes: int = 1_000
    max_memory: int = 4 << 30

    def check_memory(self, needed: float, what: str, remedy: str = "Ask for a smaller model") -> None:
        """Call before allocating `needed` bytes. It refuses what can never fit, and may wait for what does not yet."""
        if needed > self.max_memory:
            raise LimitExceeded(
                f"{what} would need {needed / 2**20:,.0f} MiB, past the limit of {self.max_memory / 2**20:,.0f} MiB. "
                f"{remedy}, or raise VERMIS_MAX_MEMORY."
            )
        if claim := reserve.get():
            claim(needed, what)
