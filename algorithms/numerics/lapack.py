"""scipy's LAPACK, for compiled code. On a small matrix, a call from Python costs more than the work.

Each routine works in place on a symmetric matrix, of which it reads the rows from the diagonal on. That is the lower
triangle to Fortran, which takes every argument by address.
"""

from typing import Any

import numpy as np
from llvmlite import binding
from numba import types
from numba.core.cgutils import alloca_once_value
from numba.extending import get_cython_function_address, intrinsic

from algorithms.numerics.arrays import Floats
from algorithms.numerics.compiled import inlined

ROOM = 3 + 32
"""The rows that `tridiagonalise` needs: three for LAPACK's results, and one for each column that it takes at a time."""
_LOWER = ord("L")
_INT, _FLOATS = types.CPointer(types.int32), types.CPointer(types.float64)


def _routine(name: str, *arguments: Any) -> Any:
    """It is linked by name, since an address in the code would keep that from being cached."""
    binding.add_symbol(f"vermis_{name}", get_cython_function_address("scipy.linalg.cython_lapack", name))
    return types.ExternalFunction(f"vermis_{name}", types.void(*arguments))


_dpotrf = _routine("dpotrf", _INT, _INT, _FLOATS, _INT, _INT)
_dpotrs = _routine("dpotrs", _INT, _INT, _INT, _FLOATS, _INT, _FLOATS, _INT, _INT)
_dsytrd = _routine("dsytrd", _INT, _INT, _FLOATS, _INT, _FLOATS, _FLOATS, _FLOATS, _FLOATS, _INT, _INT)


@intrinsic  # type: ignore[untyped-decorator]
def _at(_: Any, value: Any) -> Any:
    """The address of a copy of an integer."""
    return _INT(types.int32), lambda context, builder, signature, given: alloca_once_value(builder, given[0])


@inlined
def factor(matrix: Floats) -> bool:
    """Replace it by its Cholesky factor R, with RᵀR = matrix. False if it is not positive definite."""
    size, failed = _at(len(matrix)), _at(0)
    _dpotrf(_at(_LOWER), size, matrix.ctypes, size, failed)
    return bool(failed[0] == 0)


@inlined
def solve(root: Floats, sides: Floats) -> None:
    """Replace each row c of `sides` by (RᵀR)⁻¹c."""
    size = _at(len(root))
    _dpotrs(_at(_LOWER), size, _at(len(sides)), root.ctypes, size, sides.ctypes, size, _at(0))


@inlined
def tridiagonalise(matrix: Floats, sides: Floats, room: Floats) -> None:
    """Change to a basis in which the matrix is tridiagonal, and bring the rows of `sides` to it.

    `room` is ROOM × size. Past the diagonal and the entry beside it, the matrix is left with the reflections.
    """
    size, tau, work = _at(len(matrix)), room[2], room[3:]
    _dsytrd(_at(_LOWER), size, matrix.ctypes, size, room[0].ctypes, room[1].ctypes, tau.ctypes, work.ctypes,
            _at(np.int32(work.size)), _at(0))  # fmt: skip
    for k in range(len(sides)):
        for j in range(len(matrix) - 1):
            along = sides[k, j + 1]
            for m in range(j + 2, len(matrix)):
                along += matrix[j, m] * sides[k, m]
            for m in range(j + 1, len(matrix)):
                sides[k, m] -= tau[j] * along * (matrix[j, m] if m > j + 1 else 1.0)
