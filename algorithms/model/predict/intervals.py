"""Prediction intervals."""

import numpy as np
from msgspec.structs import replace

from algorithms.data.rows import Rows
from algorithms.metrics import coverage
from algorithms.model.fleet import members
from algorithms.model.model import Model
from algorithms.model.reports.weights import spread_of
from algorithms.numerics.arrays import Floats
from algorithms.objectives.family import Link
from algorithms.predictors.linear import Linear
from algorithms.terms.auto.generation import Generation

_FEW_ERRORS = 40
"""Fewer say little of a tail."""


def bounds(model: Model, rows: Rows, scores: Floats, level: float) -> tuple[Floats, Floats]:
    """The lower and upper ends of each row's interval, given its scores."""
    if model.spec.by is not None:
        return members.bounds(model, rows, level)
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
        # The noise is that of a row of weight 1, which may be nothing like the rows: weights come in any unit.
        weight = model.state.fitted.mean_weight if model.state.fitted else 1.0
        family, noise = model.config.family, line.spread.noise
        # Counts' standard errors take the noise to be Poisson's. An interval goes by the noise that was found.
        leverage = leverage * weight * (1.0 if family.dispersed else noise**2)
        return family.interval(scores, leverage, noise / weight**0.5, line.spread.dof, level)
    below, above = _learned(model, rows, scores, level)
    if isinstance(newest, Generation) and link is Link.IDENTITY:
        noise = newest.widening(model.columns(rows), level)
        return scores + (below - scores) * noise, scores + (above - scores) * noise
    return below, above


def _learned(model: Model, rows: Rows, scores: Floats, level: float) -> tuple[Floats, Floats]:
    """Under `learn` the recent errors are the evidence, since each was made before its row was learned.

    A rule's covariance assumes steady, normal noise. It gives the interval while those errors are few or bear it out,
    and otherwise only widens the interval for an unusual row. NaN, which is sent as null, while too few rows are known.
    """
    family, state, line = model.config.family, model.state, model.predictor
    errors = np.empty((0, state.outputs))
    if state.progress is not None and state.online is not None:
        y, outcomes, weight = state.progress.latest()
        # A stream's first errors are no guide to its next.
        recent = (weight > 0) & (np.arange(len(y))[::-1] < max(state.rows * 3 // 4, 2))
        errors = ((y - outcomes[:, 1:]) / family.deviation(outcomes[:, 1:]))[recent]
        errors = model.config.rule.late_errors(state.online.shared, errors)
    widening: Floats | float = 1.0
    if isinstance(line, Linear) and (spread := spread_of(model)) is not None:
        leverage = np.concatenate([replace(line, spread=spread).leverages(x) for x in model.terms(rows)])
        usual = min(len(line.weights) + 1, state.rows) / max(state.rows, 1)
        reach = family.interval(np.zeros((1, state.outputs)), np.full((1, 1), usual), spread.noise, spread.dof, level)[
            1
        ]
        if len(errors) < _FEW_ERRORS or coverage.bears_out(errors, reach, level):
            return family.interval(scores, leverage, spread.noise, spread.dof, level)
        widening = np.sqrt((1 + leverage) / (1 + usual))
    if len(errors) < 2:
        return scores + np.nan, scores + np.nan
    means, least = family.link.mean(scores), family.link.mean(np.full(1, -np.inf))
    below, above = (
        coverage.limits(errors, level, symmetric=family.quadratic)[:, None] * family.deviation(means) * widening
    )
    return np.maximum(means + below, least), np.maximum(means + above, least)
