"""The perceptron criterion: max(0, −t·u) with t = ±1, whose gradient step is Rosenblatt's (1958) rule.

With three classes or more, the loss is the lead of the chosen class over the true one.
"""

from algorithms.numerics.arrays import Floats
from algorithms.numerics.compiled import inlined
from algorithms.objectives.decisions import top_class
from algorithms.objectives.family import ClassFamily


class Perceptron(ClassFamily):
    name = "perceptron"
    smooth = False

    @staticmethod
    @inlined
    def derivatives(target: float, score: float, parameter: float, scale: float) -> tuple[float, float, float]:
        sign = 2.0 * target - 1.0
        return max(0.0, -sign * score), -sign if (score > 0) != (sign > 0) else 0.0, 0.0

    @staticmethod
    @inlined
    def among_classes(label: int, scores: Floats, i: int, gradient: Floats) -> float:
        chosen = top_class(scores, i)
        for k in range(scores.shape[1]):
            gradient[k] = 1.0 if k == chosen else 0.0
        gradient[label] -= 1.0
        return float(scores[i, chosen] - scores[i, label])
