"""Limits on what a model may grow to. Each is a setting of the service under the same name."""

from dataclasses import dataclass

from algorithms.numerics.errors import LimitExceeded

MAX_MAGNITUDE = 1e100
"""Values past this are refused: their squares, summed, would leave no room in a float."""


@dataclass(frozen=True)
class Limits:
    max_features: int = 2_000_000
    max_classes: int = 1_000
    max_memory: int = 4 << 30

    def check_memory(self, needed: float, what: str) -> None:
        """Refuse work before it allocates `needed` bytes."""
        if needed > self.max_memory:
            raise LimitExceeded(
                f"{what} would need {needed / 2**20:,.0f} MiB, past the limit of {self.max_memory / 2**20:,.0f} MiB. "
                "Ask for a smaller model, or raise VERMIS_MAX_MEMORY."
            )
