"""The support vector machine's loss: max(0, 1 − t·u) with t = ±1 (Cortes and Vapnik, 1995).

Three classes or more are each set against the rest, and their losses add up.
"""

from algorithms.numerics.arrays import Floats
from algorithms.numerics.compiled import inlined
from algorithms.objectives.family import ClassFamily


@inlined
def _hinge(target: float, score: float, parameter: float, scale: float) -> tuple[float, float, float]:
    sign = 2.0 * target - 1.0
    shortfall = 1.0 - sign * score
    return max(0.0, shortfall), -sign if shortfall > 0 else 0.0, 0.0


class Hinge(ClassFamily):
    name = "hinge"
    smooth = False
    split = 1.0

    derivatives = staticmethod(_hinge)

    @staticmethod
    @inlined
    def among_classes(label: int, scores: Floats, i: int, gradient: Floats) -> float:
        total = 0.0
        for k in range(scores.shape[1]):
            loss, gradient[k], _ = _hinge(1.0 if k == label else 0.0, scores[i, k], 0.0, 0.0)
            total += loss
        return total
