"""When compiled functions are built: each at its first call, and the rest in the background.

Numba builds one function at a time, under the GIL. So what the cache lacks is shared with assistants, which are other
processes. They take the longest first, which a call would wait most for. A lock on each keeps two from building it.
"""

import functools
import gc
import importlib
import math
import os
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

import joblib
import numba
from filelock import FileLock, Timeout

from algorithms.numerics.code_cache import cache_root, sources

_MOST_ASSISTANTS = 3
"""With more, the longest function alone would set the time."""
_SHORT_CODE = 20_000
"""Bytes of bytecode. Less than this is built before an assistant would have started."""
_entries: list["Entry"] = []
_compiler = threading.Lock()
_wanted: dict[int, float] = {}
"""For each thread, until when it wanted the compiler: infinity while it still does."""
_asked: deque["Entry"] = deque(maxlen=1)
"""The latest that a call has needed."""


class Entry:
    def __init__(self, function: Callable[..., Any], build: Callable[[], Any]) -> None:
        self.function, self._build = function, build
        self.name = f"{function.__module__}:{function.__qualname__}"
        self.package = function.__module__.rpartition(".")[0]
        self.built: Any = None

    @functools.cached_property
    def _sources(self) -> tuple[str, int]:
        return sources(self.function)

    @property
    def length(self) -> int:
        return self._sources[1]

    @property
    def _folder(self) -> Path:
        return cache_root() / self._sources[0]

    def is_cached(self) -> bool:
        return any(self._folder.glob(f"*.{self.function.__qualname__}-*.nbc"))

    def _lock(self) -> FileLock:
        return FileLock(self._folder / f"{self.function.__qualname__}.lock")

    def wait(self) -> Any:
        """The function, for a call that needs it now."""
        _asked.append(self)
        with self._lock():
            _wanted[threading.get_ident()] = math.inf
            try:
                return self.built or self._load()
            finally:
                _wanted[threading.get_ident()] = time.monotonic()

    def try_build(self) -> bool:
        """False if it is being built elsewhere."""
        try:
            with self._lock().acquire(blocking=False):
                self._load()
        except Timeout:
            return False
        return True

    def _load(self) -> Any:
        with _compiler:
            if self.built is None:
                numba.config.CACHE_DIR = str(self._folder)
                self.built = self._build()
        return self.built


def register(function: Callable[..., Any], build: Callable[[], Any]) -> Entry:
    _entries.append(Entry(function, build))
    return _entries[-1]


def compile_all(pause: float = 0.0) -> None:
    """Compile, or load from the cache, every entry point imported so far.

    A call that needed one usually needs another next. So this stands aside while any call has the compiler, and for
    `pause` seconds after. While a call waits for an assistant, the others of that package go first.
    """
    left = sorted((entry for entry in _entries if not entry.built), key=lambda entry: entry.length)
    assistants = _start_assistants([entry for entry in reversed(left) if not entry.is_cached()])
    try:
        while left:
            while any(time.monotonic() < until + pause for until in list(_wanted.values())):
                time.sleep(0.05)
            if _asked and not (awaited := _asked.pop()).built:
                left.sort(key=lambda entry: entry.package != awaited.package)
            if not (entry := left.pop(0)).try_build():
                left.append(entry)
                time.sleep(0.05)
    finally:
        for assistant in assistants:
            assistant.communicate()


def _start_assistants(entries: list[Entry]) -> list["subprocess.Popen[bytes]"]:
    count = min(joblib.cpu_count() - 1, _MOST_ASSISTANTS, sum(entry.length for entry in entries) // _SHORT_CODE)
    command = [sys.executable, "-P", "-c", f"import {__name__} as it; it.assist()", *(each.name for each in entries)]
    environment = os.environ | {"VERMIS_CACHE_DIR": str(cache_root())}
    # What fails there fails again here, where it is reported.
    return [
        subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment)
        for _ in range(count)
    ]


def assist() -> None:
    """Build the functions that the arguments name, until the process that started this one closes its input or dies."""

    def leave() -> None:
        sys.stdin.read()
        os._exit(0)

    threading.Thread(target=leave, daemon=True).start()
    gc.set_threshold(1_000_000)
    for name in sys.argv[1:]:
        importlib.import_module(name.partition(":")[0])
        for entry in _entries:
            if entry.name == name and not entry.is_cached():
                entry.try_build()
