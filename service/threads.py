"""Where work goes that is too long for the event loop. Each kind has its own threads, so none starves another."""

import asyncio
import contextvars
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

from algorithms.numerics.partitions import CORES, give_way

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_LONG_WORK = 500_000
"""Arithmetic past which work leaves the loop: about what the hand-over itself costs."""

# Threads start only when they are needed. Those for short work mostly wait, for a disk or for each other.
_MANY, _FEW = 32, max(4, 2 * CORES)
_short = ThreadPoolExecutor(_MANY, thread_name_prefix="vermis-work")
_lanes = {
    (training, large): ThreadPoolExecutor(_FEW if large else _MANY, thread_name_prefix="vermis-bulk")
    for training in (False, True)
    for large in (False, True)
}
_TURN, _LONGEST_REST = 0.1, 2.0
"""Seconds of work before a job counts as long, and between its rests; and the longest that a stop goes unnoticed."""
_long_jobs: dict[int, float] = {}
"""By thread, until when each counts as running. One that waits for memory soon drops out."""

all_compiled = threading.Event()
"""Until it is set, any numerical work may have to wait for the compiler."""


def is_long(work: float) -> bool:
    """Whether this much arithmetic must leave the loop."""
    return work > _LONG_WORK or not all_compiled.is_set()


def off_loop(function: Callable[[*Arguments], T], *arguments: *Arguments) -> asyncio.Future[T]:
    return asyncio.get_running_loop().run_in_executor(_short, function, *arguments)


async def off_loop_if(long: bool, function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    return await off_loop(function, *arguments) if long else function(*arguments)


def in_lane(function: Callable[[], T], *, training: bool, large: bool) -> asyncio.Future[T]:
    """For work that may take minutes, or wait for memory. It has a context of its own.

    It queues only behind work of its own kind and size of body.
    """
    return asyncio.get_running_loop().run_in_executor(
        _lanes[training, large], contextvars.Context().run, _paced, function
    )


def _paced(function: Callable[[], T]) -> T:
    """Run it so that, of n long jobs, each rests enough for about `CORES` to be running on average.

    They get no less done, since they would only take the GIL from each other, and from the loop for every request.
    """
    thread, rested = threading.get_ident(), time.monotonic()

    def rest() -> None:
        nonlocal rested
        if (worked := time.monotonic() - rested) > _TURN:
            now = time.monotonic()
            rivals = sum(until > now for other, until in list(_long_jobs.items()) if other != thread)
            pause = min(worked * max((1 + rivals) / CORES - 1, 0), _LONGEST_REST)
            _long_jobs[thread] = now + pause + _LONGEST_REST
            time.sleep(pause)
            rested = time.monotonic()

    give_way.set(rest)
    try:
        return function()
    finally:
        _long_jobs.pop(thread, None)
