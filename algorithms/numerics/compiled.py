"""Loops compiled by numba, with fixed signatures and cached on disk. Each is built when it is first called."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast, get_type_hints

import numba
import numpy as np
from numba.extending import register_jitable

from algorithms.numerics import builds

F = TypeVar("F", bound=Callable[..., Any])

_SCALARS = {float: numba.float64, int: numba.int64, bool: numba.boolean}
# Sums may be reordered and fused, but NaN and infinity keep their meaning.
_REORDER = {"reassoc", "contract", "nsz"}
# Nothing calls these functions through a C pointer, and that wrapper would be a second copy to compile.
_ALWAYS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_LEAN = _ALWAYS | {"_nrt": False, "forceinline": True}
_entries: dict[Callable[..., Any], builds.Entry] = {}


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
    return entry if _entries[entry].built else cast(F, inspect.unwrap(entry))


def compiled_lean(function: F) -> F:
    """A `compiled` function that is `lean` itself: it makes no array, and counts no references."""
    return _lazy(function, exact=False, _nrt=False, fastmath=_REORDER - {"reassoc"})


def _lazy(function: F, exact: bool, **options: Any) -> F:
    def build() -> Any:
        return numba.njit(_signature(function), cache=True, nogil=True, **_options(exact) | options)(function)

    entry = builds.register(function, build)

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        return (entry.built or entry.wait())(*arguments)

    _entries[call] = entry
    return cast(F, call)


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
