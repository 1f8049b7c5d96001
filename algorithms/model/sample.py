"""A bounded, even sample of the rows of a model with one or two numeric inputs, for plots."""

import numpy as np

from algorithms.data.schema import Schema
from algorithms.numerics.arrays import Floats, Matrix, OutMatrix
from algorithms.numerics.compiled import compiled
from algorithms.specs.spec import Spec

SIZE = 500


def is_kept(spec: Spec, schema: Schema) -> bool:
    return spec.keep_sample and 0 < len(schema.numeric) == schema.columns.size <= 2


def added(sample: Floats | None, seen: int, numbers: Floats, y: Floats) -> Floats:
    """Rows of inputs and then targets, after `seen` earlier ones. It starts anew if the inputs change."""
    rows = np.hstack([numbers, y])
    if sample is None or sample.shape[1] != rows.shape[1]:
        sample = rows[:0]
    room = SIZE - len(sample)
    sample = np.vstack([sample, rows[:room]])
    _replace(rows[room:], seen + room, sample)
    return sample


@compiled.reordered
def _replace(rows: Matrix, seen: int, sample: OutMatrix) -> None:
    """Reservoir sampling, with a hash of the row's number for chance, so that blocks do not matter."""
    for i in range(len(rows)):
        number = seen + i
        mixed = (number % 2147483647 * 1103515245 + 12345) % 2147483647
        place = int(mixed * mixed % 2147483647 / 2147483647 * (number + 1))
        if place < len(sample):
            for j in range(rows.shape[1]):
                sample[place, j] = rows[i, j]
