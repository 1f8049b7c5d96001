"""Prediction intervals."""

import numpy as np
from msgspec.structs import replace
from scipy.special import stdtrit

from algorithms.data.rows import Rows
from algorithms.model.model import Model
from algorithms.model.weights import spread_of
from algorithms.numerics.arrays import Floats
from algorithms.predictors.linear import Linear


def bounds(model: Model, rows: Rows, scores: Floats, level: float) -> tuple[Floats, Floats]:
    """The lower and upper ends of each row's interval, given its scores."""
    mean, reach = model.config.family.link.mean, _reach(model, rows, level)
    return mean(scores - reach), mean(scores + reach)


def _reach(model: Model, rows: Rows, level: float) -> Floats:
    """Half the width of each prediction interval. NaN, which is sent as null, while too few rows are known."""
    predictor, progress = model.predictor, model.state.progress
    if isinstance(predictor, Linear) and (spread := spread_of(model)) is not None:
        deviations = np.concatenate([replace(predictor, spread=spread).deviations(x) for x in model.terms(rows)])
        reach: Floats = stdtrit(spread.dof, 0.5 + level / 2) * deviations
        return reach
    # Without a covariance, the recent errors are the evidence: each was made before its row was learned.
    errors = np.empty((0, model.state.outputs))
    if progress is not None:
        y, outcomes, _ = progress.latest()
        errors = y - outcomes[:, 1:]
    if len(errors) < 2:
        return np.full(errors.shape[1], np.nan)
    return np.asarray(stdtrit(len(errors), 0.5 + level / 2) * np.hypot.reduce(errors, axis=0) / np.sqrt(len(errors)))
