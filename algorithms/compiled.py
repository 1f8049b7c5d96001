"""Numba kernels with fixed signatures, cached on disk, so that no request waits for a compiler."""

import atexit
import functools
import hashlib
import inspect
import os
import re
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast, get_type_hints

import numba
from numba.extending import register_jitable
from platformdirs import user_cache_path

F = TypeVar("F", bound=Callable[..., Any])

_SCALARS = {float: numba.float64, int: numba.int64, bool: numba.boolean}
# Sums may be reordered and fused, but NaN and infinity keep their meaning.
_REORDER = {"reassoc", "contract", "nsz"}
_LEAN: dict[str, Any] = {"_nrt": False, "forceinline": True, "error_model": "numpy"}
_builders: list[Callable[[], object]] = []
_lock = threading.Lock()


def _options(exact: bool) -> dict[str, Any]:
    return {"error_model": "numpy", "fastmath": False if exact else _REORDER}


def jitable(function: F) -> F:
    """Mark a function that kernels call. It takes on its caller's arithmetic, and stays callable from Python."""
    return cast(F, register_jitable(inline="always")(function))


def subroutine(function: F) -> F:
    """Like `jitable`, but compiled once and not at each call site: for long functions."""
    return cast(F, register_jitable(**_options(exact=False))(function))


def lean(function: F) -> F:
    """A `subroutine` that makes no array, for kernels whose whole row takes under a microsecond.

    LLVM inlines it, and it counts no references to its arguments, which costs two atomic operations an array a call.
    Nor does it reorder sums: over strided values, that gives gathers, which are slower than the plain loop.
    """
    return cast(F, register_jitable(**_LEAN, fastmath=_REORDER - {"reassoc"})(function))


def lean_sums(function: F) -> F:
    """A `lean` function whose sums may be reordered, so that they run on vectors."""
    return cast(F, register_jitable(**_LEAN, fastmath=_REORDER)(function))


def lean_exact(function: F) -> F:
    """A `lean` function for an `exact_kernel`."""
    return cast(F, register_jitable(**_LEAN, fastmath=False)(function))


def kernel(function: F) -> F:
    """Compile an entry point, without the GIL, for the argument types in its annotations."""
    return _lazy(function, exact=False)


def exact_kernel(function: F) -> F:
    """A `kernel` that keeps IEEE order of operations, as compensated sums need."""
    return _lazy(function, exact=True)


def compile_all() -> None:
    """Compile, or load from the cache, every kernel imported so far."""
    for build in _builders:
        build()


def _lazy(function: F, exact: bool) -> F:
    compiled: Any = None

    def build() -> Any:
        nonlocal compiled
        with _lock:
            if compiled is None:
                numba.config.CACHE_DIR = str(_cache_root() / _fingerprint(function.__module__))
                compiled = numba.njit(_signature(function), cache=True, nogil=True, **_options(exact))(function)
        return compiled

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        return (compiled or build())(*arguments)

    _builders.append(build)
    return cast(F, call)


def _signature(function: Callable[..., Any]) -> tuple[Any, ...]:
    hints = get_type_hints(function, include_extras=True)
    return tuple(_numba_type(hints[name]) for name in inspect.signature(function).parameters)


def _numba_type(hint: Any) -> Any:
    if hint in _SCALARS:
        return _SCALARS[hint]
    dtype, ndim, writable = hint.__metadata__[0]
    return numba.types.Array(getattr(numba.types, dtype), ndim, "C", readonly=not writable)


@functools.cache
def _fingerprint(module: str) -> str:
    """A digest of a module and of all that it imports: numba watches only the kernel's own file."""
    found = [module]
    for name in found:
        found += _imports(name).difference(found)
    return hashlib.sha256("".join(map(_source, sorted(found))).encode()).hexdigest()[:16]


@functools.cache
def _source(module: str) -> str:
    return Path(inspect.getfile(sys.modules[module])).read_text(encoding="utf-8")


@functools.cache
def _imports(module: str) -> set[str]:
    """The project's modules that a module imports, or imports from."""
    whole = (value.__name__ for value in vars(sys.modules[module]).values() if inspect.ismodule(value))
    parts = re.findall(r"^from (\S+) import", _source(module), re.MULTILINE)
    return {name for name in (*whole, *parts) if name.startswith(("algorithms.", "service."))}


@functools.cache
def _cache_root() -> Path:
    root = Path(os.environ.get("VERMIS_CACHE_DIR") or user_cache_path("vermis"))
    try:
        root.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=root).close()
    except OSError:
        # With nowhere to keep the cache, compile at each start rather than fail.
        root = Path(tempfile.mkdtemp(prefix="vermis-"))
        atexit.register(shutil.rmtree, root, ignore_errors=True)
    return root
