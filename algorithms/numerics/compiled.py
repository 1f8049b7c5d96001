"""Loops compiled by numba, with fixed signatures and cached on disk. Each is built when it is first called."""

import atexit
import functools
import hashlib
import inspect
import math
import os
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast, get_type_hints

import numba
import numpy as np
from numba.core.caching import UserProvidedCacheLocator
from numba.extending import register_jitable
from platformdirs import user_cache_path

F = TypeVar("F", bound=Callable[..., Any])

_SCALARS = {float: numba.float64, int: numba.int64, bool: numba.boolean}
# Sums may be reordered and fused, but NaN and infinity keep their meaning.
_REORDER = {"reassoc", "contract", "nsz"}
# Nothing calls these functions through a C pointer, and that wrapper would be a second copy to compile.
_ALWAYS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_LEAN = _ALWAYS | {"_nrt": False, "forceinline": True}
_builders: list[Callable[[], object]] = []
_built: dict[Callable[..., Any], Callable[[], bool]] = {}
_lock = threading.Lock()
_wanted: dict[int, float] = {}
"""For each thread, until when it waited for a function to be built: infinity while it still does."""


class _ByContent(UserProvidedCacheLocator):  # type: ignore[misc]
    """Numba adds the source's path to the cache's. Without it, compiled code also serves a moved or a new install."""

    @classmethod
    def get_suitable_cache_subpath(cls, py_file: str) -> str:
        return ""


numba.config.CACHE_LOCATOR_CLASSES = f"{__name__}._ByContent"


def _options(exact: bool) -> dict[str, Any]:
    return _ALWAYS | {"fastmath": False if exact else _REORDER}


def jitable(function: F) -> F:
    """Mark a function that compiled code calls. It takes on its caller's arithmetic, and stays callable from Python."""
    return cast(F, register_jitable(inline="always")(function))


def subroutine(function: F) -> F:
    """Like `jitable`, but compiled once and not at each call site: for long functions."""
    return cast(F, register_jitable(**_options(exact=False))(function))


def lean(function: F) -> F:
    """A `subroutine` that makes no array, for loops whose whole row takes under a microsecond.

    LLVM inlines it, and it counts no references to its arguments, which costs two atomic operations an array a call.
    Nor does it reorder sums: over strided values, that gives gathers, which are slower than the plain loop.
    """
    return cast(F, register_jitable(**_LEAN, fastmath=_REORDER - {"reassoc"})(function))


def lean_sums(function: F) -> F:
    """A `lean` function whose sums may be reordered, so that they run on vectors."""
    return cast(F, register_jitable(**_LEAN, fastmath=_REORDER)(function))


def lean_exact(function: F) -> F:
    """A `lean` function for `compiled_exact` callers."""
    return cast(F, register_jitable(**_LEAN, fastmath=False)(function))


def compiled(function: F) -> F:
    """Compile an entry point, without the GIL, for the argument types in its annotations."""
    return _lazy(function, exact=False)


def compiled_exact(function: F) -> F:
    """A `compiled` function that keeps IEEE order of operations, as compensated sums need."""
    return _lazy(function, exact=True)


def without_waiting(entry: F) -> F:
    """An entry point as plain Python until it has been compiled: for inputs so small that this is sooner done."""
    return entry if _built[entry]() else cast(F, inspect.unwrap(entry))


def compiled_lean(function: F) -> F:
    """A `compiled` function that is `lean` itself: it makes no array, and counts no references."""
    return _lazy(function, exact=False, _nrt=False, fastmath=_REORDER - {"reassoc"})


def compile_all(pause: float = 0.0) -> None:
    """Compile, or load from the cache, every entry point imported so far.

    Numba builds one function at a time, and a call that needed one usually needs another next. So this stands aside
    while any call waits, and for `pause` seconds after.
    """
    for build in _builders:
        while any(time.monotonic() < until + pause for until in list(_wanted.values())):
            time.sleep(0.05)
        build()


def _lazy(function: F, exact: bool, **options: Any) -> F:
    built: Any = None

    def build() -> Any:
        nonlocal built
        with _lock:
            if built is None:
                numba.config.CACHE_DIR = str(cache_root() / _fingerprint(function))
                built = numba.njit(_signature(function), cache=True, nogil=True, **_options(exact) | options)(function)
        return built

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        return (built or _build_first(build))(*arguments)

    _builders.append(build)
    _built[call] = lambda: built is not None
    return cast(F, call)


def _build_first(build: Callable[[], Any]) -> Any:
    _wanted[threading.get_ident()] = math.inf
    try:
        return build()
    finally:
        _wanted[threading.get_ident()] = time.monotonic()


def _signature(function: Callable[..., Any]) -> tuple[Any, ...]:
    hints = get_type_hints(function, include_extras=True)
    return tuple(_numba_type(hints[name]) for name in inspect.signature(function).parameters)


def _numba_type(hint: Any) -> Any:
    """For a scalar, an array annotated with its `Layout`, or a NamedTuple of those."""
    if hint in _SCALARS:
        return _SCALARS[hint]
    if inspect.isclass(hint):
        fields = get_type_hints(hint, include_extras=True).values()
        return numba.types.BaseTuple.from_types(list(map(_numba_type, fields)), hint)
    dtype, ndim, writable = hint.__metadata__[0]
    return numba.types.Array(numba.from_dtype(np.dtype(dtype)), ndim, "C", readonly=not writable)


def _fingerprint(entry: Callable[..., Any]) -> str:
    """A digest of the files and constants that a function is compiled from: numba watches only its own file."""
    functions, parts = [entry], {_source(__name__)}
    for function in functions:
        parts.add(_source(function.__module__))
        for name, value in _references(function):
            if inspect.isfunction(value) and _is_ours(value.__module__) and value not in functions:
                functions.append(value)
            elif isinstance(value, int | float | tuple | np.ndarray | np.dtype):
                parts.add(f"{function.__module__}.{name}={value!r}")
            elif inspect.isclass(value) and _is_ours(value.__module__):
                parts.add(_source(value.__module__))
            elif inspect.ismodule(value) and _is_ours(value.__name__):
                parts.add(_source(value.__name__))
    return hashlib.sha256("".join(sorted(parts)).encode()).hexdigest()[:16]


def _references(function: Any) -> Iterator[tuple[str, object]]:
    """What a function names: variables of its closure and its module, and attributes of the project's modules."""
    code = function.__code__
    yield from zip(code.co_freevars, (cell.cell_contents for cell in function.__closure__ or ()), strict=True)
    used = {name: function.__globals__[name] for name in code.co_names if name in function.__globals__}
    yield from used.items()
    for module in used.values():
        if inspect.ismodule(module) and _is_ours(module.__name__):
            yield from ((name, getattr(module, name)) for name in code.co_names if hasattr(module, name))


def _is_ours(module: str) -> bool:
    return module.startswith(("algorithms.", "service."))


@functools.cache
def _source(module: str) -> str:
    return Path(inspect.getfile(sys.modules[module])).read_text(encoding="utf-8")


@functools.cache
def cache_root() -> Path:
    root = Path(os.environ.get("VERMIS_CACHE_DIR") or user_cache_path("vermis"))
    try:
        root.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=root).close()
    except OSError:
        # With nowhere to keep the cache, compile at each start rather than fail.
        root = Path(tempfile.mkdtemp(prefix="vermis-"))
        atexit.register(shutil.rmtree, root, ignore_errors=True)
    return root
