"""Loops compiled by numba. `@compiled` marks one that Python calls, and `@inlined` one that compiled code calls.

Neither may make an array, so the caller brings the room to work in. In return numba counts no references, which would
cost two atomic operations an array a call. An entry point takes the argument types in its annotations, runs without
the GIL, and is built when first called and then cached on disk. An inlined function stays callable from Python,
unless it uses `lanes` or `lapack`.
"""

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
# Nothing calls these functions through a C pointer, and that wrapper would be a second copy to compile.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_entries: dict[Callable[..., Any], builds.Entry] = {}


class _Decorator:
    """Each form allows its own arithmetic. Under all three, NaN and infinity keep their meaning."""

    def __init__(self, mark: Callable[[Any, Any], Any]) -> None:
        self._mark = mark

    def __call__(self, function: F) -> F:
        """A product and a sum may be fused."""
        return cast(F, self._mark(function, {"contract", "nsz"}))

    def reordered(self, function: F) -> F:
        """Sums may also be reordered, so that they run on vectors. Over strided values, that is slower."""
        return cast(F, self._mark(function, {"contract", "nsz", "reassoc"}))

    def exact(self, function: F) -> F:
        """IEEE's order of operations, as compensated sums need."""
        return cast(F, self._mark(function, False))


def _entry_point(function: Callable[..., Any], fastmath: Any) -> Callable[..., Any]:
    def build() -> Any:
        return numba.njit(_signature(function), cache=True, nogil=True, fastmath=fastmath, **_OPTIONS)(function)

    entry = builds.register(function, build)

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        return (entry.built or entry.wait())(*arguments)

    _entries[call] = entry
    return call


def _inner(function: Callable[..., Any], fastmath: Any) -> Any:
    return register_jitable(forceinline=True, fastmath=fastmath, **_OPTIONS)(function)


compiled = _Decorator(_entry_point)
inlined = _Decorator(_inner)


def without_waiting(entry: F) -> F:
    """An entry point as plain Python until it has been compiled: for inputs so small that this is sooner done."""
    return entry if _entries[entry].built else cast(F, inspect.unwrap(entry))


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
