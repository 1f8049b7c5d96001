"""From a model's columns to the few dense inputs that curves and cells read, and the straight part of the score.

    v = x·P                      a number passes as it is; a category becomes a statistic of its level
    u = clip(v, low, high)       so that nothing is asked about a place where there were no rows
    line = x·weights + (u − low)·slopes + clip(v − u, ±reach)·trend

The last term carries the linear model's trend beyond the range that was seen, and levels off at `reach`.
"""

import numpy as np
from msgspec import Struct

from algorithms.numerics.arrays import Cube, Floats, Indices, Ints, Matrix, OutMatrix, Terms, Vector, flat
from algorithms.numerics.compiled import compiled
from algorithms.numerics.errors import require
from algorithms.terms.bases.checks import check_finite, check_indices


class Inputs(Struct):
    starts: Ints
    targets: Ints
    factors: Floats
    """P, columns × inputs, as CSR."""
    low: Floats
    high: Floats


class Line(Struct):
    weights: Floats
    """Columns × outputs; 0 for the columns that are inputs as they are."""
    slopes: Floats
    """Inputs × outputs."""
    trend: Floats
    """2 × inputs × outputs: below the range, and above it."""
    reach: Floats


def read(inputs: Inputs, line: Line, x: Terms) -> tuple[Floats, Floats]:
    """u and the line. Columns that joined after these were chosen are passed over."""
    rows, width = x.shape
    u, scores = np.zeros((rows, len(inputs.low))), np.zeros((rows, line.weights.shape[1]))
    _project(*flat(x), width, inputs.starts, inputs.targets, inputs.factors, line.weights, u, scores)
    _clip(inputs.low, inputs.high, line.reach, line.slopes, line.trend, u, scores)
    return u, scores


def check(inputs: Inputs, line: Line, columns: int, outputs: int) -> None:
    count, starts = inputs.low.size, inputs.starts
    check_indices("the inputs' wiring", starts, (columns + 1,), inputs.targets.size + 1)
    require((np.diff(starts) >= 0).all() and starts[0] == 0, "the inputs' wiring")
    check_indices("the inputs' wiring", inputs.targets, (starts[-1],), count, empty=True)
    check_finite("the inputs' wiring", inputs.factors, (starts[-1],))
    for each in (inputs.low, inputs.high, line.reach):
        check_finite("the inputs' ranges", each, (count,))
    check_finite("the line", line.weights, (columns, outputs))
    check_finite("the line", line.slopes, (count, outputs))
    check_finite("the line", line.trend, (2, count, outputs))


@compiled.reordered
def _project(
    values: Vector,
    indices: Indices,
    indptr: Indices,
    width: int,
    starts: Indices,
    targets: Indices,
    factors: Vector,
    weights: Matrix,
    u: OutMatrix,
    scores: OutMatrix,
) -> None:
    sparse = len(indptr) > 0
    for i in range(len(u)):
        first = indptr[i] if sparse else i * width
        for at in range(first, indptr[i + 1] if sparse else first + width):
            column, value = indices[at] if sparse else at - first, values[at]
            if value != 0 and column < len(weights):
                for entry in range(starts[column], starts[column + 1]):
                    u[i, targets[entry]] += value * factors[entry]
                for k in range(scores.shape[1]):
                    scores[i, k] += value * weights[column, k]


@compiled.reordered
def _clip(
    low: Vector, high: Vector, reach: Vector, slopes: Matrix, trend: Cube, u: OutMatrix, scores: OutMatrix
) -> None:
    for i in range(len(u)):
        for j in range(len(low)):
            inside = min(max(u[i, j], low[j]), high[j])
            beyond = min(max(u[i, j] - inside, -reach[j]), reach[j])
            u[i, j] = inside
            for k in range(scores.shape[1]):
                scores[i, k] += (inside - low[j]) * slopes[j, k] + beyond * trend[int(beyond > 0), j, k]
