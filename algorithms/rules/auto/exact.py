"""Solving a narrow model's exact sums for its settled weights, under a prior that the rows choose.

With C and c the Gram matrix and the moment about their means, in scaled terms, the weights are (C + λI)⁻¹c: for least
squares, ridge regression on all the rows. λ maximises the marginal likelihood (MacKay, 1992), which one
eigendecomposition of C gives for every λ. So a few noisy rows are smoothed, and exact ones are fitted exactly.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpotrf, dpotrs, dsyevd

from algorithms.numerics.arrays import Floats, Matrix, OutMatrix, OutVector, Vector
from algorithms.numerics.compiled import compiled_lean
from algorithms.objectives.family import Family
from algorithms.predictors.linear import Spread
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

_STEPS = np.linspace(-30.0, 12.0, 85)
"""The priors tried, as logs of their ratio to the usual one."""
_NEAR, _FAR = _STEPS**2 / 8, 4.0 + 0.01 * np.abs(_STEPS)
"""What is held against a prior near the usual one, and against any other. The slope breaks ties."""
_MOST_ECHO = 0.9
"""The most correlation of successive errors that is allowed for. Past it they are a trend, and not noise."""
_ECHO_FROM = 16
"""Among fewer rows, chance alone gives a large correlation."""
_EXACT = 1e-6
"""Rows are exact if less than this part of their variance is left."""
_ROUNDING = 1e-13
"""Sums that have cancelled to less than this part of their size are rounding errors."""
_GROWTH = 0.2
"""The weights are solved for each time the rows have grown by this part, or their squared errors by twice as much.
Between times the steps of `settled` keep up."""
_TERMS_A_ROW = 8
"""A solve costs about as much as a row for each this many terms, so at least that many rows lie between two."""
_FEW_TERMS = 32
"""Up to this width a decomposition costs less than the calls around it."""
_LASSO_TURNS = 100
_FADING = 0.25
"""Where the curvature depends on the score, early rows were expanded about poor ones. Row n counts as n to this power,
which costs 4% of the rows' worth."""


class _System(NamedTuple):
    """One Gram matrix and the moments of its outputs, centred and scaled, with every penalty but the prior."""

    first: int
    """The first of those outputs."""
    matrix: Floats
    sides: Floats
    scales: Floats
    mean: Floats
    total: float
    floor: float
    usual: float
    """The prior before any choice."""
    after_fit: bool


def solve(state: State, settings: Settings, family: Family, l1: float) -> None:
    """Set the settled weights, and when they are next due."""
    tally, width, systems = tally_of(state), len(state["given"]), _systems(state, settings)
    rows, after_fit = float(tally["rows"]), systems[0].after_fit
    if after_fit or l1 or not width:
        tally["prior"] = systems[0].usual
    elif width < min(rows, _FEW_TERMS + 1) or rows >= tally["chosen"] * (1.5 if rows < 4 * width else 4.0):
        tally["prior"], tally["chosen"] = _choose(state, systems, settings, family), rows
    prior = 0.0 if after_fit else tally["prior"]
    for system in systems:
        if not width:
            solved = system.sides
        elif "lasso" in state and (l1 or state["lasso"].any()):
            solved = _lasso(state, system, prior, l1)
        else:
            solved = dpotrs(_factor(system, prior), system.sides.T, lower=1)[0].T
        parts = state["table"], state["bias"], state["outputs"], state["moment"]
        _settle(*parts, system.first, solved, system.matrix, system.scales, system.mean, system.total)
    # The steps between are poor on sorted rows.
    growth, least = max(_GROWTH, width / 1024) / (4.0 if tally["sorted"] else 1.0), max(width / _TERMS_A_ROW, 1.0)
    if rows >= (due := tally["rows_due"]):
        if not (family.quadratic or tally["sorted"]):
            discount(state, (1 + growth) ** -_FADING)
        due = rows + max(rows * growth, least)
        # Exact rows show themselves as soon as there is one more than there are weights.
        tally["rows_due"] = due = min(due, width + 2.0) if rows < width + 2 else due
    tally["surprise_due"], tally["slack"] = tally["surprise"] * (1 + 2 * growth), max(due - rows - least, 0.0)


def spread(state: State, settings: Settings) -> Spread | None:
    """The covariance of least squares' settled weights, once there are more rows than weights."""
    tally, terms, outputs = tally_of(state), terms_of(state), outputs_of(state)
    (system,) = _systems(state, settings)
    prior = 0.0 if system.after_fit else tally["prior"]
    root = np.eye(len(terms))
    if len(terms):
        root = solve_triangular(_factor(system, prior), root, lower=True, check_finite=False).T
    dof = tally["rows"] - settings.bias - np.vdot(system.matrix @ root, root)
    if not dof >= 0.999:
        return None
    level = state["moment"][:, 0] ** 2 / system.total
    whitened = system.sides @ root
    left = outputs["squares"] - level - (np.square(whitened) + prior * np.square(whitened @ root.T)).sum(axis=1)
    factor = np.zeros((1, len(terms) + 1, len(terms) + 1))
    factor[0, 1:, 1:] = root * system.scales[:, None]
    factor[0, 0] = (terms["center"] - terms["origin"] - system.mean) @ factor[0, 1:]
    factor[0, 0, 0] = settings.bias / np.sqrt(system.total)
    return Spread(factor, np.sqrt(np.maximum(left, 0.0) / dof), float(dof))


def _systems(state: State, settings: Settings) -> list[_System]:
    width, shared, systems = len(state["given"]), len(state["moment"]) // len(state["gram"]), []
    for first, gram in enumerate(state["gram"]):
        room = np.empty((width, width)), np.empty((shared, width)), np.empty(width), np.empty(width)
        parts = state["table"], state["outputs"], state["tally"], state["given"], state["moment"][first:]
        systems.append(_System(first, *room, *_centre(settings, *parts, gram, *room)))
    return systems


@compiled_lean
def _centre(
    settings: Settings, table: Matrix, by_output: Matrix, tallies: Vector, given: Vector, moments: Matrix, gram: Vector,
    matrix: OutMatrix, sides: OutMatrix, scales: OutVector, mean: OutVector,
) -> tuple[float, float, float, bool]:  # fmt: skip
    """Fill the arrays of a `_System`, and return the rest of it."""
    terms, outputs, tally = table.view(TERM), by_output.view(OUTPUT), tallies.view(TALLY)[0]
    curvature, floor, after_fit = 0.0, TINY, False
    for k in range(len(outputs)):
        curvature += prior_curvature(settings, outputs[k, 0]) / len(outputs)
    usual = usual_prior(settings.loss.classifies, tally.length, curvature)
    total = max(gram[0], TINY) + (BIAS_PRECISION if settings.loss.classifies else 0.0)
    for j in range(len(given)):
        after_fit |= given[j] != 0
    for j in range(len(given)):
        start, inverse = (
            gram_start(j + 1),
            inverse_scale(terms[j, 0].absolute, terms[j, 0].square, settings.least_scale),
        )
        floor = max(floor, gram[start + j + 1] * inverse * inverse)
        penalty = min((l2_of(settings, j) * tally.clock + given[j]) * inverse * inverse, 1e200)
        # A fit's penalty takes the prior's place, except on the terms that have joined since.
        penalty += usual if after_fit and given[j] == 0 else 0.0
        # An `l2` may dwarf the rows on a term in small units, so such a term is scaled down until it does not.
        shrunk = 1.0 / math.sqrt(1.0 + penalty / max(curvature * tally.clock, TINY))
        scales[j], mean[j] = inverse * shrunk, gram[start] / total
        for m in range(j + 1):
            matrix[j, m] = matrix[m, j] = (gram[start + m + 1] - gram[start] * mean[m]) * scales[j] * scales[m]
        matrix[j, j] += penalty * shrunk * shrunk
        for k in range(len(sides)):
            sides[k, j] = (moments[k, j + 1] - moments[k, 0] * mean[j]) * scales[j]
    return total, _ROUNDING * floor, usual, after_fit


@compiled_lean
def _settle(
    table: OutMatrix, bias: OutMatrix, by_output: Matrix, moments: Matrix, first: int,
    solved: Matrix, matrix: Matrix, scales: Vector, mean: Vector, total: float,
) -> None:  # fmt: skip
    """Set the weights, and cut the steps of numeric terms that move together, which would each correct the same error.

    No step overshoots once a term's information is the sum of its row of the matrix (Gershgorin's theorem).
    """
    terms, weights = table.view(TERM), table.view(WEIGHT)
    for k in range(first, first + len(solved)):
        level = by_output.view(OUTPUT)[k, 0].origin + moments[k, 0] / total
        for j in range(len(scales)):
            weight = weights[j, 1 + k].layers[SETTLED] = solved[k - first, j] * scales[j]
            layers, bound = weights[j, 1 + k].layers, 0.0
            for m in range(len(scales) if terms[j, 0].place and scales[j] > TINY else 0):
                bound += abs(matrix[j, m]) if terms[m, 0].place else 0.0
            layers[INFORMATION] = max(layers[INFORMATION], bound / max(scales[j], TINY) ** 2)
            level += (terms[j, 0].center - terms[j, 0].origin - mean[j]) * weight
        bias.view(WEIGHT)[0, 1 + k].layers[SETTLED] = level


def _factor(system: _System, prior: float) -> Floats:
    """The lower Cholesky factor, under the prior or as much more as rounding calls for."""
    ridge, failed, factor = max(prior, system.floor), True, system.matrix
    while failed and ridge < np.inf:
        factor = system.matrix.copy().T
        factor.flat[:: len(factor) + 1] += ridge
        (factor, failed), ridge = dpotrf(factor, lower=1, overwrite_a=1), 100.0 * ridge
    return factor


def _lasso(state: State, system: _System, prior: float, l1: float) -> Floats:
    """Accelerated proximal gradient descent (Beck and Teboulle, 2009) from the last weights, which are near."""
    tally, given = tally_of(state), state["lasso"]
    layers = layers_of(state["table"])[:, system.first : system.first + len(system.sides)]
    # A term that has joined since the fit pays what most do.
    thresholds = np.where(given > 0, given, l1 or np.median(given[given > 0])) * tally["clock"] * system.scales
    matrix = system.matrix + max(prior, system.floor) * np.eye(len(given))
    # By Gershgorin's theorem, no step of these lengths overshoots.
    roots = np.sqrt(np.maximum(matrix.diagonal(), TINY))
    steps = 1.0 / np.maximum(roots * (np.abs(matrix) @ (1.0 / roots)), TINY)
    ahead = weights = layers[:, :, SETTLED].T / np.where(system.scales > 0, system.scales, np.inf)
    for turn in range(_LASSO_TURNS):
        moved = ahead - steps * (ahead @ matrix - system.sides)
        moved = np.sign(moved) * np.maximum(np.abs(moved) - steps * thresholds, 0.0)
        ahead, weights = moved + turn / (turn + 3) * (moved - weights), moved
    layers[:, :, :INFORMATION] *= (weights.T != 0)[:, :, None]
    tally["sparse"] = 1.0
    return np.ascontiguousarray(weights)


def _choose(state: State, systems: list[_System], settings: Settings, family: Family) -> float:
    tally, floor = tally_of(state), max([system.floor for system in systems])
    spectra = [(found[0], system.sides @ found[1]) for system in systems for found in [dsyevd(system.matrix)]]
    worth = 1.0 if family.quadratic and _is_exact(state, systems[0], *spectra[0]) else _worth(tally)
    usual, spare = systems[0].usual / worth, worth * max(tally["rows"] - len(state["given"]), 0.0)
    # In nats. A prior within a factor of 10 of the usual costs little. Any other must explain a tenth more of the
    # variance of the rows to spare, which exact ones do at once.
    costs = np.minimum(_NEAR, _FAR + 0.05 * spare)
    if settings.penalty:
        # The user has said how hard to shrink, and the prior only guards the first rows.
        costs[_STEPS > 0] = np.inf
    for system, (values, sides) in zip(systems, spectra, strict=True):
        parts = state["outputs"][system.first :], state["moment"][system.first :], state["tally"]
        _add_costs(settings, *parts, values, sides, system.total, usual, floor, worth, costs)
    return max(usual * math.exp(_STEPS[costs.argmin()]), floor)


def _worth(tally: np.void) -> float:
    """Errors that follow one another say less than as many independent ones: this part as much (Bartlett, 1935)."""
    if tally["monotone"] or tally["rows"] < _ECHO_FROM:
        return 1.0
    echo = min(max(float(tally["echo"] / max(tally["surprise"], TINY)), 0.0), _MOST_ECHO)
    return (1.0 - echo) / (1.0 + echo)


def _is_exact(state: State, system: _System, values: Floats, sides: Floats) -> bool:
    """Whether least squares leaves no error. Any that the stream has shown were then only the prior's."""
    spread = outputs_of(state)["squares"].sum() - np.square(state["moment"][:, 0]).sum() / system.total
    return bool((np.square(sides) / (np.abs(values) + system.floor)).sum() > (1 - _EXACT) * spread)


@compiled_lean
def _add_costs(
    settings: Settings, by_output: Matrix, moments: Matrix, tallies: Vector,
    values: Vector, sides: Matrix, total: float, usual: float, floor: float, worth: float, costs: OutVector,
) -> None:  # fmt: skip
    """Minus the log marginal likelihood under each prior, from a system's eigenvalues and its sides in their basis."""
    outputs, tally = by_output.view(OUTPUT), tallies.view(TALLY)[0]
    dof = worth * max(min(tally.clock, tally.rows) - settings.bias, 0.0)
    for step in range(len(costs)):
        prior = max(usual * math.exp(_STEPS[step]), floor)
        for k in range(len(sides)):
            output, explained, volume = outputs[k, 0], 0.0, 1.0
            for j in range(len(values)):
                precision = max(values[j], 0.0) + prior
                explained, volume = explained + sides[k, j] ** 2 / precision, volume * (precision / prior)
                if volume > 1 / TINY or j == len(values) - 1:
                    costs[step], volume = costs[step] + 0.5 * math.log(volume), 1.0
            if settings.smooth and not (settings.loss.classifies or settings.robust):
                left = output.squares - moments[k, 0] ** 2 / total - explained
                costs[step] += 0.5 * dof * math.log(max(left, _ROUNDING * output.squares + TINY**3))
            else:
                noise = 1.0 if settings.loss.classifies else max(output.noise / max(output.curvature, TINY), TINY)
                costs[step] -= 0.5 * worth * explained / noise


def discount(state: State, share: float) -> None:
    """Count the rows so far as only this share of themselves."""
    for sums in (state["gram"], state["moment"], outputs_of(state)["squares"]) if "gram" in state else ():
        sums *= share
    for table in table_of(state), state["bias"]:
        layers_of(table)[..., INFORMATION] *= share
