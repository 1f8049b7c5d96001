"""Timing and reporting. A suite is a module with `run(quick) -> Iterator[Result]`."""

import math
import os
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import Any, TypeVar

T = TypeVar("T")
ONLY = "VERMIS_BENCH_ONLY"
FAILED = "Failed: "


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
    detail: bool = False
    """Printed, but left out of the docs, where another line sums it up."""

    @property
    def ratio(self) -> float | None:
        """How many times better Vermis is. Rates, whose unit ends in /s, are better high; the rest, low."""
        if self.peer is None:
            return None
        above, below = (self.vermis, self.peer) if self.unit.endswith("/s") else (self.peer, self.vermis)
        return above / below if below else math.inf if above else 1.0


def wanted(case: str) -> bool:
    """Whether `--only` leaves this case in."""
    return os.environ.get(ONLY, "").lower() in case.lower()


def attempt(case: str, measure: Callable[..., Iterator[Result]], *arguments: Any) -> Iterator[Result]:
    """The results of `measure(case, *arguments)`, if they are wanted. A failure takes one line, and the rest go on."""
    if wanted(case):
        try:
            yield from measure(case, *arguments)
        except Exception as error:
            traceback.print_exc()
            yield Result(case, "", math.nan, note=f"{FAILED}{error!r:.300}")


def summed_up(case: str, ratios: dict[str, float], unit: str, target: str) -> Result:
    """The geometric mean of each data set's ratio, with both ends named."""
    low, high = min(ratios, key=ratios.__getitem__), max(ratios, key=ratios.__getitem__)
    note = low if low == high else f"{len(ratios)} cases, from {ratios[low]:.3f} ({low}) to {ratios[high]:.3f} ({high})"
    return Result(case, unit, geometric_mean(ratios.values()), target=target, note=note)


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
