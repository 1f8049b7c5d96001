"""The losses that the self-tuning rules tell apart, by their places in the catalogue of families."""

from algorithms.numerics.arrays import Floats
from algorithms.numerics.compiled import lean
from algorithms.objectives import losses

SQUARED, LOGISTIC, HINGE = range(3)


@lean
def row_loss(kind: int, y: Floats, scores: Floats, i: int, gradient: Floats) -> float:
    return losses.row_loss(losses.Loss(kind, 0.0, 0, kind != SQUARED, 0.0, 0.0), y, scores, i, gradient)
