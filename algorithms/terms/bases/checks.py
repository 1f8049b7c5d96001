"""How large a basis may be, and what its stored arrays must be like."""

import numpy as np

from algorithms.numerics.arrays import Array, Floats, Ints
from algorithms.numerics.errors import LimitExceeded, require

MAX_TERMS = 1 << 20
MAX_STORED = 1 << 25
"""The most numbers in a basis' own geometry."""
COUNTLESS = 1 << 62
"""Stands for any larger count, so that a width always fits a machine integer."""
_LARGEST = 1e120


def check_size(terms: int, remedy: str, stored: int = 0) -> None:
    """Refuse a basis before anything is allocated for it."""
    if terms > MAX_TERMS:
        count = "too many" if terms >= COUNTLESS else f"{terms:,}"
        raise LimitExceeded(f"The basis would have {count} terms; the limit is {MAX_TERMS:,}. {remedy}")
    if stored > MAX_STORED:
        raise LimitExceeded(f"The basis would store {stored:,} numbers; the limit is {MAX_STORED:,}. {remedy}")


def check_floats(what: str, array: Floats, shape: tuple[int, ...], least: float = -_LARGEST) -> None:
    require(array.size, f"the values of {what}")
    _check_array(what, array, np.float64, shape, least, _LARGEST)


def check_finite(what: str, array: Floats, shape: tuple[int, ...]) -> None:
    """For numbers of any size, of which there may be none."""
    require(array.dtype == np.float64 and array.shape == shape and np.isfinite(array).all(), what)


def check_indices(what: str, array: Ints, shape: tuple[int, ...], count: int, *, empty: bool = False) -> None:
    require(empty or array.size, f"the values of {what}")
    _check_array(what, array, np.int32, shape, 0, count - 1)


def _check_array(what: str, array: Array, dtype: type, shape: tuple[int, ...], least: float, most: float) -> None:
    require(array.dtype == dtype and array.shape == shape and array.flags.c_contiguous, f"the shape of {what}")
    require(((least <= array) & (array <= most)).all(), f"the values of {what}")
