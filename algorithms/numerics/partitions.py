"""Data in parts, with the map and reduce that a fit runs on them: threads here, or a cluster's workers."""

import functools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol, TypeAlias, TypeVar

from algorithms.numerics.errors import Cancelled

P = TypeVar("P", covariant=True)
T = TypeVar("T")
Listener: TypeAlias = Callable[[str, float | None], None]
"""Hears what `Partitions.announce` is told, on any thread."""

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_pool = ThreadPoolExecutor(CORES, thread_name_prefix="vermis-fit")


class Partitions(Protocol[P]):
    """Functions handed in must pickle: module-level functions, or `functools.partial`s of them."""

    def map(self, function: Callable[[P], T]) -> "Partitions[T]": ...

    def reduce(self, function: Callable[[P], T], combine: Callable[[T, T], T]) -> T:
        """Combine the parts' results, neighbours with neighbours and left before right."""
        ...

    def poll(self) -> None:
        """Raise `Cancelled` if the work is no longer wanted."""
        ...

    def announce(self, stage: str, share: float | None = None) -> None:
        """Tell whoever waits what is being done, such as "Growing cells", and how much of that is done, from 0 to 1."""
        ...


def check_wanted(stop: threading.Event | None) -> None:
    if stop is not None and stop.is_set():
        raise Cancelled("The client left, so the work was stopped.")


def in_parallel(function: Callable[[int], T], count: int) -> list[T]:
    """function(0) … function(count − 1) on the shared threads. `function` must not call this again."""
    return [function(0)] if count == 1 else list(_pool.map(function, range(count)))


class LocalPartitions(Partitions[P]):
    def __init__(
        self, parts: Sequence[P], stop: threading.Event | None = None, listener: Listener | None = None
    ) -> None:
        self.parts = parts
        self._stop, self._listener = stop, listener

    def poll(self) -> None:
        check_wanted(self._stop)

    def announce(self, stage: str, share: float | None = None) -> None:
        if self._listener is not None:
            self._listener(stage, share)

    def map(self, function: Callable[[P], T]) -> Partitions[T]:
        mapped = in_parallel(lambda i: self._run(function, i), len(self.parts))
        return LocalPartitions(mapped, self._stop, self._listener)

    def reduce(self, function: Callable[[P], T], combine: Callable[[T, T], T]) -> T:
        # A fixed number of runs holds few results at once, and sums in the same order on every machine.
        count = len(self.parts)
        runs = min(count, 8)

        def fold(run: int) -> T:
            indices = range(run * count // runs, (run + 1) * count // runs)
            return functools.reduce(combine, (self._run(function, i) for i in indices))

        return functools.reduce(combine, in_parallel(fold, runs))

    def _run(self, function: Callable[[P], T], index: int) -> T:
        self.poll()
        return function(self.parts[index])
