"""Stacking (Wolpert, 1992): the shares of several models' scores that have the least loss on rows that none has seen.

    minimise loss(constant + Σₘ shareₘ · (scoresₘ − constant)) / least + (doubt / rows) · ‖share − prior‖²

`least` is the loss of the best model alone. Shares need not sum to 1, so they also mend over- or under-confidence.
"""

import numpy as np
import scipy.optimize

from algorithms.numerics.arrays import Floats
from algorithms.objectives.family import Family
from algorithms.objectives.losses import expanded_loss

_DOUBT = 20.0
"""Shares chosen freely on a few hundred rows lose more to noise than they gain."""
_MAX_SHARE = 1.5


def mixed(constant: Floats, scores: Floats, shares: Floats) -> Floats:
    return np.asarray(constant + np.tensordot(shares, scores - constant, 1))


def best_shares(family: Family, y: Floats, weight: Floats, constant: Floats, scores: Floats, prior: Floats) -> Floats:
    """`scores` are models × rows × outputs."""
    weight, moves = weight / weight.sum(), scores - constant
    alone = np.array([weight @ expanded_loss(family, y, each).losses for each in scores])
    first = np.eye(len(scores))[alone.argmin()]
    if (least := alone.min()) <= 0:
        return np.asarray(first)
    stiffness = _DOUBT * float(weight @ weight)

    def objective(shares: Floats) -> tuple[float, Floats]:
        losses, gradients, _ = expanded_loss(family, y, constant + np.tensordot(shares, moves, 1))
        gradient = np.tensordot(moves, weight[:, None] * gradients, 2) / least + 2 * stiffness * (shares - prior)
        return weight @ losses / least + stiffness * np.square(shares - prior).sum(), gradient

    bounds = [(0.0, _MAX_SHARE)] * len(scores)
    found = scipy.optimize.minimize(objective, first, jac=True, bounds=bounds, options={"maxiter": 30, "ftol": 1e-5})
    return np.asarray(found.x if found.fun <= objective(first)[0] else first)
