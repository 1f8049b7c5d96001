"""Filters that know what a `fit` knew: its weights, and P = (curvature + prior + l2)⁻¹."""

import numpy as np

from algorithms.numerics.arrays import Floats
from algorithms.predictors.linear import Linear
from algorithms.rules import moments
from algorithms.rules.bank import evidence, layout, priors
from algorithms.rules.bank.layout import CENTER, OBJECTIVE, PAID, PRIOR, RECENT, STILL, UNIT
from algorithms.rules.kinds import SQUARED
from algorithms.rules.moments import MEAN, MOMENTS, SQUARE, TINY
from algorithms.rules.rule import Fitted, State


def take_over(state: State, fitted: Fitted, kind: int, bias: bool, penalty: float, least: float) -> None:
    """Fill blank `state`."""
    linear, bank, tally = fitted.predictor, state["bank"], state["tally"]
    assert isinstance(linear, Linear)
    width, outputs = linear.weights.shape
    rows = moments.fitted_rows(fitted)
    targets, terms = state["columns"][:outputs], state["columns"][outputs:]
    terms[:, :MOMENTS] = moments.fitted_moments(fitted, bias)
    varied = terms[:, SQUARE] > 0
    terms[:, CENTER] = np.where(varied, linear.center, terms[:, MEAN])
    scales = np.where(varied, moments.scales(terms, least), 0.0)
    terms[varied, UNIT] = scales[varied] ** -2.0
    lengths = np.square(linear.weights * scales[:, None]).sum(axis=0)

    # The fit had no prior, so one is chosen that would hardly have moved its weights.
    if kind == SQUARED:
        targets[:, :MOMENTS] = moments.summarise(rows, fitted.target_mean, fitted.target_deviation, bias)
        targets[:, RECENT] = _noise(fitted, linear)
        ratios = targets[:, RECENT] / (lengths + targets[:, SQUARE] / rows + TINY**2)
        precision = max(1e-3 * ratios.min(), priors.LEAST_PRECISION * rows)
        penalties = np.square(np.sqrt(penalty) * linear.weights).sum(axis=0) if penalty else 0.0
        targets[:, OBJECTIVE] = rows * (targets[:, RECENT] + penalties) + precision * lengths
    else:
        precision = max((varied.sum() + 1) / (lengths.max() + priors.SCORE_VARIANCE), priors.LEAST_CLASS_PRECISION)

    units = np.append(float(bias), np.sqrt(terms[:, UNIT]))
    floor = np.append(precision if kind == SQUARED else 1 / priors.BIAS_VARIANCE, np.full(width, precision))
    diagonal = floor + np.append(0.0, np.minimum(penalty * rows, 1e100) * terms[:, UNIT])
    information = _curvature(fitted, linear, kind, len(bank)) * units * units[:, None] * rows + np.diag(diagonal)
    layout.set_covariance(bank, (_inverse(information) * units * units[:, None])[..., None])

    filters = layout.by_filter(bank)[:, :, : width + 1]
    filters[:, PRIOR, 1:] = (precision * scales**2)[:, None]
    filters[:, PAID, 1:] = (rows * varied)[:, None]
    weights = np.vstack([linear.bias + (terms[:, CENTER] - linear.center) @ linear.weights, linear.weights]).T
    filters[:, layout.first_weights(bank) :] = weights.reshape(len(bank), -1, width + 1, 1)
    tally[[layout.ROWS, layout.CLOCK, layout.AGE, layout.REVIEWED]] = rows
    tally[layout.SURENESS :] = rows * 0.1
    tally[layout.SIGNAL] = evidence.PROVEN
    tally[layout.FITTED] = kind == SQUARED and rows > varied.sum() + 2
    tally[layout.TOTAL] = fitted.rows
    tally[[layout.SHARE + STILL, layout.BELIEF + STILL]] = 1


def _noise(fitted: Fitted, linear: Linear) -> Floats:
    """The mean squared error by output. Without the solver's factor, outputs share the loss as they do the variance."""
    if "factor" in fitted.carry:
        factor, size = fitted.carry["factor"], len(linear.weights) + 1
        errors: Floats = np.square((factor[:, size:] - factor[:, 1:size] @ linear.weights) / np.sqrt(fitted.rows))
        return np.asarray(errors.sum(axis=0))
    variance = fitted.target_deviation**2 + TINY**2
    return np.asarray(2 * fitted.loss * (variance / variance.sum()))


def _curvature(fitted: Fitted, linear: Linear, kind: int, blocks: int) -> Floats:
    """Of the fit's mean loss, for each block. Without the solver's, terms count as uncorrelated."""
    size = len(fitted.mean) + 1
    if "factor" in fitted.carry:
        factor = fitted.carry["factor"][:, :size] / np.sqrt(fitted.rows)
        return np.asarray(factor.T @ factor)[None]
    if "curvature" in fitted.carry:
        return fitted.carry["curvature"] / fitted.rows
    offset = np.append(1.0, fitted.mean - linear.center)
    moment = np.outer(offset, offset) + np.diag(np.append(0.0, fitted.deviation**2))
    curvature = 1.0 if kind == SQUARED else min(max(fitted.loss / blocks, 0.02), 0.25)
    return np.broadcast_to(curvature * moment, (blocks, size, size))


def _inverse(matrices: Floats) -> Floats:
    """Of positive definite matrices, and positive definite itself whatever rounding has done to them."""
    roots = np.sqrt(matrices.diagonal(axis1=1, axis2=2))
    outer = roots[:, None] * roots[:, :, None]
    values, vectors = np.linalg.eigh(matrices / outer)
    inverse: Floats = vectors / np.maximum(values, 1e-12)[:, None] @ vectors.transpose(0, 2, 1) / outer
    return inverse
