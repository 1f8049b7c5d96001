"""Classes with probabilities: p = 1/(1 + e⁻ᵘ), or softmax for three or more, and the loss −log p(true class).

This is the cross-entropy, or log loss (Cox, 1958).
"""

import math

import numpy as np
from scipy.special import expit

from algorithms.numerics.arrays import Floats
from algorithms.numerics.compiled import inlined
from algorithms.objectives.decisions import top_class
from algorithms.objectives.elementary import exp, log
from algorithms.objectives.family import ClassFamily, Link


class Logistic(ClassFamily):
    name = "logistic"
    link = Link.LOGIT
    # A probability counts as at least the rounding of 1, as in scikit-learn, so one row cannot swamp a stream's mean.
    worst_loss = 52 * math.log(2)

    @staticmethod
    @inlined
    def derivatives(target: float, score: float, parameter: float, scale: float) -> tuple[float, float, float]:
        sign = 2.0 * target - 1.0
        margin = sign * score
        odds = exp(-abs(margin))
        likelier = 1.0 / (1.0 + odds)
        wrong = odds * likelier if margin > 0 else likelier
        # The second part puts back what rounding took from 1 + odds, which is all of it when the odds are tiny.
        rest = log(1.0 + odds) + (odds - (1.0 + odds - 1.0)) * likelier
        return rest + max(-margin, 0.0), -sign * wrong, odds * likelier * likelier

    @staticmethod
    @inlined
    def among_classes(label: int, scores: Floats, i: int, gradient: Floats) -> float:
        best, total = scores[i, top_class(scores, i)], 0.0
        for k in range(scores.shape[1]):
            gradient[k] = math.exp(scores[i, k] - best)
            total += gradient[k]
        for k in range(scores.shape[1]):
            gradient[k] /= total
        gradient[label] -= 1.0
        return float(best - scores[i, label]) + math.log(total)

    def metrics(self, loss: float | None) -> dict[str, float | None]:
        return {"log_loss": loss}


def probabilities(scores: Floats) -> Floats:
    """Rows × classes, from scores under the logit link."""
    if scores.shape[1] == 1:
        return np.hstack([expit(-scores), expit(scores)])
    odds: Floats = np.exp(scores - scores.max(axis=1, keepdims=True))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds
