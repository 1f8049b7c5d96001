"""P-values and confidence limits of weights, by Wald's test: weight ÷ standard error is Student's t, or normal."""

import numpy as np
from scipy.special import stdtr, stdtrit

from algorithms.model.model import Model
from algorithms.numerics.arrays import Floats
from algorithms.predictors.linear import Spread

CONFIDENCE = 0.95


def is_testable(model: Model) -> bool:
    """Only the weights of a plain maximum-likelihood fit are unbiased, and each determined, as the test assumes."""
    state, config = model.state, model.config
    if state.fitted is None or not config.spec.is_glm or config.spec.penalty or state.l2 or config.spec.lasso:
        return False
    if (state.own_penalties() > 0).any():
        return False
    return not config.weighs_classes and all(notice.code != "rank_deficient" for notice in state.notices)


def wald(model: Model, spread: Spread, weights: Floats, errors: Floats) -> dict[str, Floats]:
    """Each has the shape of `weights`. A weight that is fixed at 0, as the bias may be, has the p-value 1."""
    dof = spread.dof if model.config.family.quadratic else np.inf
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        p_values = 2 * stdtr(dof, -np.abs(np.where(weights == 0, 0.0, weights / errors)))
    reach = stdtrit(dof, 0.5 + CONFIDENCE / 2) * errors
    return {"p_values": p_values, "lower": weights - reach, "upper": weights + reach}
