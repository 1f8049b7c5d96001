"""Solving a narrow model's exact sums for its settled weights.

With C and c a Gram matrix and a moment about their means, in scaled terms, the weights are (C + λI)⁻¹c: for least
squares, ridge regression on all the rows. `prior` chooses λ.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpotrf, dpotrs

from algorithms.numerics.arrays import Floats, Matrix, OutCube, OutMatrix, OutVector, Vector
from algorithms.numerics.compiled import compiled
from algorithms.predictors.linear import Spread
from algorithms.rules.auto import prior
from algorithms.rules.auto.settled import BIAS_PRECISION, prior_curvature, usual_prior
from algorithms.rules.auto.state import (
    INFORMATION,
    OUTPUT,
    SETTLED,
    TALLY,
    TERM,
    TINY,
    WEIGHT,
    Settings,
    gram_start,
    inverse_scale,
    l2_of,
    layers_of,
    outputs_of,
    table_of,
    tally_of,
    terms_of,
)
from algorithms.rules.rule import State

_GROWTH = 0.2
"""The weights are solved for each time the rows have grown by this part, or their squared errors by twice as much.
Between times the steps of `settled` keep up."""
_TERMS_A_ROW = 8
"""A solve costs about as much as a row for each this many terms, so at least that many rows lie between two."""
_FEW_TERMS = 32
"""Up to this width, choosing the prior costs less than the calls around it."""
_LASSO_TURNS = 100
_FADING = 0.25
"""Where the curvature depends on the score, early rows were expanded about poor ones. Row n counts as n to this power,
which costs 4% of the rows' worth."""


class _System(NamedTuple):
    """By Gram matrix: C, with every penalty but the prior; c for each of its outputs; Σh; and the terms' means."""

    matrices: OutCube
    sides: OutCube
    totals: OutVector
    means: OutMatrix
    scales: OutVector
    """By term."""


def solve(state: State, settings: Settings, l1: float) -> None:
    """Set the settled weights, and when they are next due."""
    system, floor, usual, after_fit = _system(state, settings)
    tally, width = tally_of(state), len(system.scales)
    rows = float(tally["rows"])
    if after_fit or l1 or not width:
        tally["prior"] = usual
    elif width < min(rows, _FEW_TERMS + 1) or rows >= tally["chosen"] * (1.5 if rows < 4 * width else 4.0):
        tally["prior"] = prior.chosen(state, settings, system.matrices, system.sides, usual, floor)
        tally["chosen"] = rows
    ridge = floor if after_fit else max(tally["prior"], floor)
    if "lasso" in state and (l1 or state["lasso"].any()):
        _lasso(state, system, ridge, l1)
    elif width:
        for matrix, sides in zip(system.matrices, system.sides, strict=True):
            sides[:] = dpotrs(_factor(matrix, ridge), sides.T, lower=1)[0].T
    _settle(state["table"], state["bias"], state["outputs"], state["moment"], *system)
    if (growth := _schedule(state["tally"], width)) and not settings.quadratic:
        discount(state, (1 + growth) ** -_FADING)


def spread(state: State, settings: Settings) -> Spread | None:
    """The covariance of least squares' settled weights, once there are more rows than weights."""
    tally, terms, outputs = tally_of(state), terms_of(state), outputs_of(state)
    ((matrix,), (sides,), (total,), (mean,), scales), floor, _, after_fit = _system(state, settings)
    ridge, root = 0.0 if after_fit else tally["prior"], np.eye(len(terms))
    if len(terms):
        root = solve_triangular(_factor(matrix, max(ridge, floor)), root, lower=True, check_finite=False).T
    dof = tally["rows"] - settings.bias - np.vdot(matrix @ root, root)
    if not dof >= 0.999:
        return None
    level, whitened = state["moment"][:, 0] ** 2 / total, sides @ root
    left = outputs["squares"] - level - (np.square(whitened) + ridge * np.square(whitened @ root.T)).sum(axis=1)
    factor = np.zeros((1, len(terms) + 1, len(terms) + 1))
    factor[0, 1:, 1:] = root * scales[:, None]
    factor[0, 0] = (terms["center"] - terms["origin"] - mean) @ factor[0, 1:]
    factor[0, 0, 0] = settings.bias / np.sqrt(total)
    return Spread(factor, np.sqrt(np.maximum(left, 0.0) / dof), float(dof))


def discount(state: State, share: float) -> None:
    """Count the rows so far as only this share of themselves."""
    for sums in (state["gram"], state["moment"], outputs_of(state)["squares"]) if "gram" in state else ():
        sums *= share
    for table in table_of(state), state["bias"]:
        layers_of(table)[..., INFORMATION] *= share


def _system(state: State, settings: Settings) -> tuple[_System, float, float, bool]:
    """With the least prior that rounding allows, the usual one, and whether a fit's penalty takes its place."""
    grams, width = len(state["gram"]), len(state["given"])
    matrices, sides = np.empty((grams, width, width)), np.empty((grams, len(state["moment"]) // grams, width))
    system = _System(matrices, sides, np.empty(grams), np.empty((grams, width)), np.empty(width))
    sums = state["table"], state["outputs"], state["tally"], state["given"], state["gram"], state["moment"]
    return system, *_centre(settings, *sums, *system)


@compiled
def _centre(
    settings: Settings, table: Matrix, by_output: Matrix, tallies: Vector,
    given: Vector, grams: Matrix, moments: Matrix,
    matrices: OutCube, sides: OutCube, totals: OutVector, means: OutMatrix, scales: OutVector,
) -> tuple[float, float, bool]:  # fmt: skip
    terms, outputs, tally = table.view(TERM), by_output.view(OUTPUT), tallies.view(TALLY)[0]
    curvature, floor, after_fit = 0.0, TINY, False
    for k in range(len(outputs)):
        curvature += prior_curvature(settings, outputs[k, 0]) / len(outputs)
    usual = usual_prior(settings.loss.classifies, tally.length, curvature)
    for j in range(len(given)):
        after_fit |= given[j] != 0
    for n in range(len(grams)):
        gram, matrix, mean = grams[n], matrices[n], means[n]
        totals[n] = max(gram[0], TINY) + (BIAS_PRECISION if settings.loss.classifies else 0.0)
        for j in range(len(given)):
            start = gram_start(j + 1)
            inverse = inverse_scale(terms[j, 0].absolute, terms[j, 0].square, settings.least_scale)
            floor = max(floor, gram[start + j + 1] * inverse * inverse)
            penalty = min((l2_of(settings, j) * tally.clock + given[j]) * inverse * inverse, 1e200)
            # A fit's penalty takes the prior's place, except on the terms that have joined since.
            penalty += usual if after_fit and given[j] == 0 else 0.0
            # An `l2` may dwarf the rows on a term in small units, so such a term is scaled down until it does not.
            shrunk = 1.0 / math.sqrt(1.0 + penalty / max(curvature * tally.clock, TINY))
            scales[j], mean[j] = inverse * shrunk, gram[start] / totals[n]
            for m in range(j + 1):
                matrix[j, m] = matrix[m, j] = (gram[start + m + 1] - gram[start] * mean[m]) * scales[j] * scales[m]
            matrix[j, j] += penalty * shrunk * shrunk
            for k in range(sides.shape[1]):
                moment = moments[n * sides.shape[1] + k]
                sides[n, k, j] = (moment[j + 1] - moment[0] * mean[j]) * scales[j]
    return prior.ROUNDING * floor, usual, after_fit


@compiled
def _settle(
    table: OutMatrix, bias: OutMatrix, by_output: Matrix, moments: Matrix,
    matrices: OutCube, solved: OutCube, totals: OutVector, means: OutMatrix, scales: OutVector,
) -> None:  # fmt: skip
    """Set the weights, and cut the steps of numeric terms that move together, which would each correct the same error.

    No step overshoots once a term's information is the sum of its row of the matrix (Gershgorin's theorem).
    """
    terms, weights = table.view(TERM), table.view(WEIGHT)
    for k in range(len(moments)):
        n, own = divmod(k, solved.shape[1])
        level = by_output.view(OUTPUT)[k, 0].origin + moments[k, 0] / totals[n]
        for j in range(len(scales)):
            layers, bound = weights[j, 1 + k].layers, 0.0
            layers[SETTLED] = solved[n, own, j] * scales[j]
            for m in range(len(scales) if terms[j, 0].place and scales[j] > TINY else 0):
                bound += abs(matrices[n, j, m]) if terms[m, 0].place else 0.0
            layers[INFORMATION] = max(layers[INFORMATION], bound / max(scales[j], TINY) ** 2)
            level += (terms[j, 0].center - terms[j, 0].origin - means[n, j]) * layers[SETTLED]
        bias.view(WEIGHT)[0, 1 + k].layers[SETTLED] = level


@compiled
def _schedule(tallies: OutVector, width: int) -> float:
    """Set when the next solve is due. Returns the part by which the rows have grown, if the older ones may fade."""
    tally, least = tallies.view(TALLY)[0], max(width / _TERMS_A_ROW, 1.0)
    # The steps between are poor on sorted rows.
    rows, growth = tally.rows, max(_GROWTH, width / 1024) / (4.0 if tally.sorted else 1.0)
    on_time = rows >= tally.rows_due
    if on_time:
        # Exact rows show themselves as soon as there is one more than there are weights.
        tally.rows_due = min(rows + max(rows * growth, least), width + 2.0 if rows < width + 2 else math.inf)
    tally.surprise_due, tally.slack = tally.surprise * (1 + 2 * growth), max(tally.rows_due - rows - least, 0.0)
    return growth if on_time and not tally.sorted else 0.0


def _factor(matrix: Floats, ridge: float) -> Floats:
    """The lower Cholesky factor, under this ridge or as much more as rounding calls for."""
    failed, factor = True, matrix
    while failed and ridge < np.inf:
        factor = matrix.copy()
        factor.ravel()[:: len(factor) + 1] += ridge
        (factor, failed), ridge = dpotrf(factor.T, lower=1, overwrite_a=1), 100.0 * ridge
    return factor


def _lasso(state: State, system: _System, ridge: float, l1: float) -> None:
    """Replace the sides by the weights: accelerated proximal gradient descent (Beck and Teboulle, 2009) from the last
    ones, which are near."""
    tally, given, layers = tally_of(state), state["lasso"], layers_of(state["table"])
    # A term that has joined since the fit pays what most do.
    thresholds = np.where(given > 0, given, l1 or np.median(given[given > 0])) * tally["clock"] * system.scales
    matrices = system.matrices + ridge * np.eye(len(given))
    # By Gershgorin's theorem, no step of these lengths overshoots.
    roots = np.sqrt(np.maximum(matrices.diagonal(axis1=1, axis2=2), TINY))[:, None]
    steps = 1.0 / np.maximum(roots * ((1.0 / roots) @ np.abs(matrices)), TINY)
    last = layers[:, :, SETTLED].T / np.where(system.scales > 0, system.scales, np.inf)
    ahead = weights = last.reshape(system.sides.shape)
    for turn in range(_LASSO_TURNS):
        moved = ahead - steps * (ahead @ matrices - system.sides)
        moved = np.sign(moved) * np.maximum(np.abs(moved) - steps * thresholds, 0.0)
        ahead, weights = moved + turn / (turn + 3) * (moved - weights), moved
    layers[:, :, :INFORMATION] *= (weights.reshape(last.shape).T != 0)[:, :, None]
    system.sides[:], tally["sparse"] = weights, 1.0
