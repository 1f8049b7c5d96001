"""Where work goes that is too long for the event loop. Fits have their own threads, so they never use up the rest."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

LONG_WORK = 500_000
"""Arithmetic past which work leaves the loop: about what the hand-over itself costs."""

_work = ThreadPoolExecutor(32, thread_name_prefix="vermis-work")
_bulk = ThreadPoolExecutor(16, thread_name_prefix="vermis-bulk")


def off_loop(function: Callable[[*Arguments], T], *arguments: *Arguments) -> asyncio.Future[T]:
    return asyncio.get_running_loop().run_in_executor(_work, function, *arguments)


def in_bulk(function: Callable[[*Arguments], T], *arguments: *Arguments) -> asyncio.Future[T]:
    """For work that may take minutes."""
    return asyncio.get_running_loop().run_in_executor(_bulk, function, *arguments)
