"""Solving a narrow model's exact sums for its settled weights.

With C and c a Gram matrix and a moment about their means, in scaled terms, the weights are (C + λI)⁻¹c: for least
squares, ridge regression on all the rows. `prior` chooses λ.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from algorithms.numerics import descent, lapack
from algorithms.numerics.arrays import NO_FLOATS, Floats, Matrix, OutCube, OutMatrix, OutVector, Vector
from algorithms.numerics.compiled import compiled, inlined
from algorithms.objectives.family import LEAST_DOF
from algorithms.predictors.linear import Spread
from algorithms.rules.auto import prior
from algorithms.rules.auto.settled import BIAS_PRECISION, prior_curvature, usual_prior
from algorithms.rules.auto.state import (
    INFORMATION,
    NO_SUMS,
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
_LASSO_SWEEPS = 100
"""Each solve goes on from the last one's weights, so none has to converge."""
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
    (system, floor, usual, after_fit), lasso = _system(state, settings), state.get("lasso", NO_FLOATS)
    if len(lasso):
        # A term that has joined since the fit pays what most do.
        lasso = np.where(lasso > 0, lasso, l1 or np.median(lasso[lasso > 0])) if l1 or lasso.any() else NO_FLOATS
    growth = _solve(
        settings, state["table"], state["bias"], state["outputs"], state["tally"], state["gram"], state["moment"],
        *system, floor, usual, after_fit, l1 > 0, lasso,
        np.empty(system.matrices.shape), np.empty(system.sides.shape), np.empty((lapack.ROOM, len(system.scales))),
    )  # fmt: skip
    if growth and not settings.quadratic:
        discount(state, (1 + growth) ** -_FADING)


def spread(state: State, settings: Settings) -> Spread | None:
    """The covariance of least squares' settled weights, once there are more rows than weights."""
    tally, terms, outputs = tally_of(state), terms_of(state), outputs_of(state)
    ((matrix,), (sides,), (total,), (mean,), scales), floor, _, after_fit = _system(state, settings)
    ridge, root = 0.0 if after_fit else tally["prior"], np.eye(len(terms))
    if len(terms):
        _compiled_factor(matrix, max(ridge, floor), upper := np.empty(matrix.shape))
        root = solve_triangular(upper, root, check_finite=False)
    dof = tally["rows"] - settings.bias - np.vdot(matrix @ root, root)
    if not dof >= LEAST_DOF:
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
    sums = state.get("gram", NO_SUMS), state.get("moment", NO_SUMS)
    _discount(share, table_of(state), state["bias"], state["outputs"], *sums)


@compiled
def _discount(
    share: float, table: OutMatrix, bias: OutMatrix, by_output: OutMatrix, grams: OutMatrix, moments: OutMatrix
) -> None:
    for sums in grams, moments:
        for n in range(len(sums)):
            for at in range(sums.shape[1]):
                sums[n, at] *= share
    for k in range(len(by_output)):
        by_output.view(OUTPUT)[k, 0].squares *= share if len(grams) else 1.0
        for weights in table.view(WEIGHT), bias.view(WEIGHT):
            for j in range(len(weights)):
                weights[j, 1 + k].layers[INFORMATION] *= share


def _system(state: State, settings: Settings) -> tuple[_System, float, float, bool]:
    """With what `_centre` returns."""
    grams, width = len(state["gram"]), len(state["given"])
    matrices, sides = np.empty((grams, width, width)), np.empty((grams, len(state["moment"]) // grams, width))
    system = _System(matrices, sides, np.empty(grams), np.empty((grams, width)), np.empty(width))
    sums = state["table"], state["outputs"], state["tally"], state["given"], state["gram"], state["moment"]
    return system, *_centre(settings, *sums, *system)


@compiled
def _solve(
    settings: Settings, table: OutMatrix, bias: OutMatrix, by_output: Matrix, tallies: OutVector,
    grams: Matrix, moments: Matrix,
    matrices: OutCube, sides: OutCube, totals: OutVector, means: OutMatrix, scales: OutVector,
    floor: float, usual: float, after_fit: bool, has_l1: bool, lasso: Vector,
    spare_matrices: OutCube, spare_sides: OutCube, room: OutMatrix,
) -> float:  # fmt: skip
    """Returns what `_schedule` does. It is one call, since a young model solves at every few rows."""
    tally, width = tallies.view(TALLY)[0], len(scales)
    again = 1.5 if tally.rows < 4 * width else 4.0
    if after_fit or has_l1 or not width:
        tally.prior = usual
    elif width < min(tally.rows, _FEW_TERMS + 1) or tally.rows >= again * tally.chosen:
        for n in range(len(grams)):
            _copy(matrices[n], spare_matrices[n], 0.0)
            _copy(sides[n], spare_sides[n], 0.0)
            lapack.tridiagonalise(spare_matrices[n], spare_sides[n], room)
        outputs, tally.chosen = by_output.view(OUTPUT), tally.rows
        tally.prior = prior.best(settings, outputs, tally, grams, moments, spare_matrices, spare_sides, usual, floor)
    ridge, spare = floor if after_fit else max(tally.prior, floor), spare_matrices[0]
    for n in range(len(grams) if width else 0):
        if len(lasso):
            _copy(matrices[n], spare, ridge)
            for k in range(sides.shape[1]):
                weights = table.view(WEIGHT)[:, 1 + n * sides.shape[1] + k]
                _lasso(weights, spare, sides[n, k], scales, lasso, tally, room)
        else:
            _factor(matrices[n], ridge, spare)
            lapack.solve(spare, sides[n])
    _settle(table, bias, by_output, moments, matrices, sides, totals, means, scales)
    return _schedule(tally, width)


@compiled
def _centre(
    settings: Settings, table: OutMatrix, by_output: Matrix, tallies: OutVector,
    given: Vector, grams: Matrix, moments: Matrix,
    matrices: OutCube, sides: OutCube, totals: OutVector, means: OutMatrix, scales: OutVector,
) -> tuple[float, float, bool]:  # fmt: skip
    """Fill in a `_System`.

    Returns the least prior that rounding allows, the usual one, and whether a fit's penalty takes its place.
    """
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


@inlined
def _copy(source: Floats, target: Floats, ridge: float) -> None:
    for j in range(len(source)):
        for m in range(source.shape[1]):
            target[j, m] = source[j, m] + (ridge if j == m else 0.0)


@inlined
def _factor(matrix: Matrix, ridge: float, root: OutMatrix) -> None:
    """The Cholesky factor, under this ridge or as much more as rounding calls for."""
    _copy(matrix, root, ridge)
    while not lapack.factor(root) and ridge < math.inf:
        ridge *= 100.0
        _copy(matrix, root, ridge)


_compiled_factor = compiled(_factor)


@inlined
def _lasso(weights: Any, matrix: Floats, side: Floats, scales: Floats, l1: Floats, tally: Any, room: Floats) -> None:
    """Replace one output's side by its weights, by descent from the last ones, which are near."""
    thresholds, slope = room[0], room[1]
    for j in range(len(side)):
        thresholds[j], slope[j] = l1[j] * tally.clock * scales[j], -side[j]
        side[j] = weights[j].layers[SETTLED] / scales[j] if scales[j] > 0 else 0.0
    for j in range(len(side)):
        for m in range(len(side)):
            slope[m] += side[j] * matrix[j, m]
    descent.sweep(matrix, thresholds, _LASSO_SWEEPS, 0.0, side, slope)
    for j in range(len(side)):
        for layer in range(0 if side[j] else INFORMATION):
            weights[j].layers[layer] = 0.0
    tally.sparse = 1.0


@inlined
def _settle(
    table: Floats, bias: Floats, by_output: Floats, moments: Floats,
    matrices: Floats, solved: Floats, totals: Floats, means: Floats, scales: Floats,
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


@inlined
def _schedule(tally: Any, width: int) -> float:
    """Set when the next solve is due. Returns the part by which the rows have grown, if the older ones may fade."""
    least = max(width / _TERMS_A_ROW, 1.0)
    # The steps between are poor on sorted rows.
    rows, growth = tally.rows, max(_GROWTH, width / 1024) / (4.0 if tally.sorted else 1.0)
    on_time = rows >= tally.rows_due
    if on_time:
        # Exact rows show themselves as soon as there is one more than there are weights.
        tally.rows_due = min(rows + max(rows * growth, least), width + 2.0 if rows < width + 2 else math.inf)
    tally.surprise_due, tally.slack = tally.surprise * (1 + 2 * growth), max(tally.rows_due - rows - least, 0.0)
    return growth if on_time and not tally.sorted else 0.0
