"""Timing and reporting. A suite is a module with `run(quick) -> Iterator[Result]`."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


@dataclass
class Result:
    """One line of a table."""

    case: str
    unit: str
    vermis: float
    peer: float | None = None
    peer_name: str = ""
    target: str = ""
    limit: float | None = None
    """What the parts that Vermis cannot avoid reach alone, in the same unit."""
    note: str = ""

    @property
    def ratio(self) -> float | None:
        """How many times better Vermis is. Rates, whose unit ends in /s, are better high; the rest, low."""
        if self.peer is None:
            return None
        return self.vermis / self.peer if self.unit.endswith("/s") else self.peer / self.vermis


def best_time(work: Callable[[], T], repeats: int = 3, patience: float = 5.0) -> tuple[float, T]:
    """The least seconds of `repeats` runs, or of fewer once they have taken `patience` seconds; and the result."""
    times: list[float] = []
    while not times or (len(times) < repeats and sum(times) < patience):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def reference_data() -> Path | None:
    """The folder of public data sets. Cases that need it are left out without it."""
    folder = os.environ.get("VERMIS_TEST_DATA")
    return Path(folder) if folder else None
