"""Where work goes that is too long for the event loop. Each kind has its own threads, so none starves another."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

from algorithms.numerics.partitions import CORES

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


all_compiled = threading.Event()
"""Until it is set, any numerical work may have to wait for the compiler."""


def is_long(work: float) -> bool:
    """Whether this much arithmetic must leave the loop."""
    return work > _LONG_WORK or not all_compiled.is_set()


def off_loop(function: Callable[[*Arguments], T], *arguments: *Arguments) -> asyncio.Future[T]:
    return asyncio.get_running_loop().run_in_executor(_short, function, *arguments)


def in_lane(function: Callable[[], T], *, training: bool, large: bool) -> asyncio.Future[T]:
    """For work that may take minutes, or wait for memory. It queues only behind its own kind and size of body."""
    return asyncio.get_running_loop().run_in_executor(_lanes[training, large], function)
