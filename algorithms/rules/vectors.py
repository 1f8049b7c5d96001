"""Vector arithmetic for compiled rules. NumPy's would allocate at each row, and takes long to compile.

Each function covers the length of its first vector.
"""

from algorithms.numerics.arrays import Floats
from algorithms.numerics.compiled import inlined


@inlined.reordered
def dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for k in range(len(a)):
        total += a[k] * b[k]
    return total


@inlined.reordered
def add_scaled(out: Floats, factor: float, a: Floats) -> None:
    for k in range(len(out)):
        out[k] += factor * a[k]


@inlined.reordered
def scale_into(out: Floats, factor: float, a: Floats) -> None:
    for k in range(len(out)):
        out[k] = factor * a[k]
