"""Data in parts, with the map and reduce that a fit runs on them: threads here, or a cluster's workers."""

import functools
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from typing import Protocol, TypeAlias, TypeVar, cast

import joblib

from algorithms.numerics.errors import Cancelled

P = TypeVar("P", covariant=True)
T = TypeVar("T")
U = TypeVar("U")
Listener: TypeAlias = Callable[[str, float | None], None]
"""Hears what `Partitions.announce` is told, on any thread."""

CORES: int = joblib.cpu_count()
"""Within the process's affinity and its container's quota."""
_RUNS = 8
"""A fixed number of runs holds few results at once, and sums in the same order on every machine."""
_pool = ThreadPoolExecutor(max(CORES - 1, 1), thread_name_prefix="vermis-fit")
give_way: ContextVar[Callable[[], None] | None] = ContextVar("give_way", default=None)
"""Called wherever long work asks whether it is still wanted. The service sets it, to share the cores fairly."""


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
    if pause := give_way.get():
        pause()


def in_parallel(function: Callable[[int], T], count: int) -> list[T]:
    """function(0) … function(count − 1), on the shared threads and the caller's own.

    The caller takes every part that no thread has begun, so short work never waits behind another's long fit.
    """
    if count == 1 or CORES == 1:
        return [function(i) for i in range(count)]
    tasks = [_pool.submit(function, i) for i in range(count)]
    for i in reversed(range(count)):
        if tasks[i].cancel():
            tasks[i] = Future()
            try:
                tasks[i].set_result(function(i))
            except Exception as error:
                # It is raised in its turn, so that the first part's error wins whoever ran it.
                tasks[i].set_exception(error)
    return [task.result() for task in tasks]


def both(first: Callable[[], T], second: Callable[[], U]) -> tuple[T, U]:
    """Two jobs `in_parallel`."""
    return cast(tuple[T, U], tuple(in_parallel(lambda at: (first, second)[at](), 2)))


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

    def beside(self, parts: Sequence[T]) -> "LocalPartitions[T]":
        """Other parts, whose work stops when this does and announces nothing."""
        return LocalPartitions(parts, self._stop)

    def map(self, function: Callable[[P], T]) -> Partitions[T]:
        mapped = in_parallel(lambda i: self._run(function, i), len(self.parts))
        return LocalPartitions(mapped, self._stop, self._listener)

    def reduce(self, function: Callable[[P], T], combine: Callable[[T, T], T]) -> T:
        count = len(self.parts)
        runs = min(count, _RUNS)
        if count == 1:
            return self._run(function, 0)

        def fold(run: int) -> T:
            indices = range(run * count // runs, (run + 1) * count // runs)
            return functools.reduce(combine, (self._run(function, i) for i in indices))

        return functools.reduce(combine, in_parallel(fold, runs))

    def _run(self, function: Callable[[P], T], index: int) -> T:
        self.poll()
        return function(self.parts[index])
