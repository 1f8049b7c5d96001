"""Prediction intervals."""

import numpy as np
from msgspec.structs import replace
from scipy.special import stdtrit

from algorithms.data.rows import Rows
from algorithms.model.model import Model
from algorithms.model.weights import spread_of
from algorithms.numerics.arrays import Floats
from algorithms.objectives.family import Link
from algorithms.predictors.linear import Linear
from algorithms.terms.auto.generation import Generation


def bounds(model: Model, rows: Rows, scores: Floats, level: float) -> tuple[Floats, Floats]:
    """The lower and upper ends of each row's interval, given its scores."""
    link, expansion = model.config.family.link, model.state.expansion
    newest = expansion.blocks[0].basis if expansion else None
    if isinstance(newest, Generation) and newest.errors is not None and model.state.fitted is not None:
        means, noise = link.mean(scores), newest.noise_at(model.columns(rows))
        below, above = np.quantile(newest.errors, [0.5 - level / 2, 0.5 + level / 2], axis=0, method="weibull")
        least = link.mean(np.full(1, -np.inf))
        return np.maximum(means + noise * below, least), np.maximum(means + noise * above, least)
    line = model.predictor
    if isinstance(line, Linear) and line.spread is not None and not isinstance(newest, Generation):
        leverage = np.concatenate([line.leverages(x) for x in model.terms(rows)])
        return model.config.family.interval(scores, leverage, line.spread.noise, line.spread.dof, level)
    reach = _reach(model, rows, level)
    if isinstance(newest, Generation) and link is Link.IDENTITY:
        reach = reach * newest.noise_at(model.columns(rows))
    return link.mean(scores - reach), link.mean(scores + reach)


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
