"""A kind of subroutine for kernels whose whole row takes under a microsecond."""

from typing import cast

from numba.extending import register_jitable

from algorithms.compiled import F


def lean(function: F) -> F:
    """Mark a function that kernels call, and that makes no array.

    It counts no references to its arguments, which costs two atomic operations an array a call. Nor does it reorder
    sums: over strided values the compiler would vectorise them with gathers, which are slower than the plain loop.
    """
    return cast(F, register_jitable(_nrt=False, error_model="numpy", fastmath={"contract", "nsz"})(function))
