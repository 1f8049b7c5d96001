"""Solving a narrow model's exact sums for its settled weights, under a prior that the rows choose.

With C and c the Gram matrix and the moment about their means, in scaled terms, the weights are (C + λI)⁻¹c: for least
squares, ridge regression on all the rows. λ maximises the marginal likelihood (MacKay, 1992), which one
eigendecomposition of C gives for every λ. So a few noisy rows are smoothed, and exact ones are fitted exactly.
"""

import functools
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpotrf, dpotrs, dsyevd

from algorithms.numerics.arrays import Array, Floats
from algorithms.objectives.family import Family
from algorithms.predictors.linear import Spread
from algorithms.rules.auto.settled import BIAS_PRECISION, usual_prior
from algorithms.rules.auto.state import (
    INFORMATION,
    SETTLED,
    TINY,
    Settings,
    inverse_scales,
    layers_of,
    outputs_of,
    table_of,
    tally_of,
    terms_of,
)
from algorithms.rules.rule import State

_STEPS = np.linspace(-30.0, 12.0, 85)
"""The priors tried, as logs of their ratio to the usual one."""
_ROUNDING = 1e-13
"""Sums that have cancelled to less than this part of their size are rounding errors."""
_GROWTH = 0.2
"""The weights are solved for each time the rows have grown by this part, or their squared errors by twice as much.
Between times the steps of `settled` keep up."""
_FEW_TERMS = 32
"""Up to this width a decomposition costs less than the calls around it."""
_LASSO_TURNS = 100
_FADING = 0.25
"""Where the curvature depends on the score, early rows were expanded about poor ones. Row n counts as n to this power,
which costs 4% of the rows' worth."""


class _System(NamedTuple):
    """One Gram matrix and its outputs' moments, centred and scaled, with every penalty but the prior."""

    outputs: slice
    matrix: Floats
    sides: Floats
    scales: Floats
    total: float
    mean: Floats
    floor: float


def solve(state: State, settings: Settings, family: Family, l1: float) -> None:
    """Set the settled weights, and when they are next due."""
    tally, terms, outputs = tally_of(state), terms_of(state), outputs_of(state)
    rows, width = float(tally["rows"]), len(terms)
    usual = usual_prior(family.classifies, tally["length"], outputs["curvature"].mean())
    systems, after_fit = _systems(state, settings, family, usual), state["given"].any()
    if after_fit or l1 or not width:
        tally["prior"] = usual
    elif width <= _FEW_TERMS or rows >= tally["chosen"] * (1.5 if rows < 4 * width else 4.0):
        tally["prior"], tally["chosen"] = _choose(state, systems, usual, settings, family), rows
    weights, biases = layers_of(state["table"])[:, :, SETTLED], layers_of(state["bias"])[0, :, SETTLED]
    for system in systems:
        if width:
            prior = 0.0 if after_fit else tally["prior"]
            if "lasso" in state and (l1 or state["lasso"].any()):
                # A term that has joined since the fit pays what most do.
                paid = state["lasso"][state["lasso"] > 0]
                by_term = np.where(state["lasso"] > 0, state["lasso"], l1 or np.median(paid))
                start = weights[:, system.outputs] / np.where(system.scales > 0, system.scales, np.inf)[:, None]
                solved = _lasso(system, prior, by_term * tally["clock"] * system.scales, start)
                layers_of(state["table"])[:, system.outputs, :INFORMATION] *= (solved != 0)[:, :, None]
                tally["sparse"] = 1.0
            else:
                solved = dpotrs(_factor(system, prior), system.sides.T, lower=1)[0]
            weights[:, system.outputs] = solved * system.scales[:, None]
        level = outputs["origin"][system.outputs] + state["moment"][system.outputs, 0] / system.total
        biases[system.outputs] = level + (terms["center"] - terms["origin"] - system.mean) @ weights[:, system.outputs]
    # The steps between are poor on sorted rows.
    growth = max(_GROWTH, width / 1024) / (4.0 if tally["sorted"] else 1.0)
    if rows >= tally["rows_due"]:
        if not (family.quadratic or tally["sorted"]):
            discount(state, (1 + growth) ** -_FADING)
        # Exact rows show themselves as soon as there is one more than there are weights.
        tally["rows_due"] = rows + (1.0 if rows <= width + 1 <= _FEW_TERMS + 1 else max(rows * growth, width / 8))
    tally["surprise_due"] = tally["surprise"] * (1 + 2 * growth)


def spread(state: State, settings: Settings, family: Family) -> Spread | None:
    """The covariance of least squares' settled weights, once there are more rows than weights."""
    tally, terms, outputs = tally_of(state), terms_of(state), outputs_of(state)
    (system,) = _systems(state, settings, family, tally["prior"])
    prior = 0.0 if state["given"].any() else tally["prior"]
    root = np.eye(len(terms))
    if len(terms):
        root = solve_triangular(_factor(system, prior), root, lower=True, check_finite=False).T
    dof = tally["rows"] - settings.bias - np.vdot(system.matrix @ root, root)
    if not dof >= 0.999:
        return None
    level = state["moment"][:, 0] ** 2 / system.total
    left = outputs["squares"] - level - np.square(system.sides @ root).sum(axis=1)
    factor = np.zeros((1, len(terms) + 1, len(terms) + 1))
    factor[0, 1:, 1:] = root * system.scales[:, None]
    factor[0, 0] = (terms["center"] - terms["origin"] - system.mean) @ factor[0, 1:]
    factor[0, 0, 0] = settings.bias / np.sqrt(system.total)
    return Spread(factor, np.sqrt(np.maximum(left, 0.0) / dof), float(dof))


@functools.lru_cache(maxsize=8)
def _packing(size: int) -> Array:
    """Where a packed lower triangle keeps each entry of its symmetric matrix."""
    j = np.arange(size)
    high = np.maximum.outer(j, j)
    places: Array = high * (high + 1) // 2 + np.minimum.outer(j, j)
    return places


def _systems(state: State, settings: Settings, family: Family, usual: float) -> list[_System]:
    inverse, given = inverse_scales(terms_of(state), settings.least_scale), state["given"]
    penalty = None
    if settings.penalty or given.any():
        with np.errstate(over="ignore"):
            penalty = np.minimum((settings.penalty * tally_of(state)["clock"] + given) * inverse * inverse, 1e200)
        # A fit's penalty takes the prior's place, except on the terms that have joined since.
        penalty += usual * (given == 0) * given.any()
    systems = []
    for block, packed in enumerate(state["gram"]):
        own = slice(None) if family.quadratic else slice(block, block + 1)
        gram, moment, scales = packed.take(_packing(len(inverse) + 1)), state["moment"][own], inverse
        total = max(gram[0, 0], TINY) + BIAS_PRECISION * family.classifies
        mean = gram[0, 1:] / total
        matrix = (gram[1:, 1:] - gram[0, 1:, None] * mean) * inverse * inverse[:, None]
        floor = _ROUNDING * (gram.diagonal()[1:] * inverse * inverse).max(initial=TINY)
        if penalty is not None:
            # An `l2` may dwarf the rows on a term in small units, so such a term is scaled down until it does not.
            shrunk = 1.0 / np.sqrt(1.0 + penalty / total)
            matrix, scales = (matrix + np.diag(penalty)) * shrunk * shrunk[:, None], inverse * shrunk
        sides = (moment[:, 1:] - moment[:, :1] * mean) * scales
        systems.append(_System(own, matrix, sides, scales, total, mean, floor))
    return systems


def _factor(system: _System, prior: float) -> Floats:
    """The lower Cholesky factor, under the prior or as much more as rounding calls for."""
    ridge, failed, factor = max(prior, system.floor), True, system.matrix
    while failed and ridge < np.inf:
        factor = system.matrix.copy().T
        factor.flat[:: len(factor) + 1] += ridge
        (factor, failed), ridge = dpotrf(factor, lower=1, overwrite_a=1), 100.0 * ridge
    return factor


def _lasso(system: _System, prior: float, thresholds: Floats, weights: Floats) -> Floats:
    """Accelerated proximal gradient descent (Beck and Teboulle, 2009) from the last weights, which are near."""
    matrix = system.matrix + max(prior, system.floor) * np.eye(len(weights))
    # By Gershgorin's theorem, no step of these lengths overshoots.
    roots = np.sqrt(np.maximum(matrix.diagonal(), TINY))
    steps, ahead = (1.0 / np.maximum(roots * (np.abs(matrix) @ (1.0 / roots)), TINY))[:, None], weights
    for turn in range(_LASSO_TURNS):
        moved = ahead - steps * (matrix @ ahead - system.sides.T)
        moved = np.sign(moved) * np.maximum(np.abs(moved) - steps * thresholds[:, None], 0.0)
        ahead, weights = moved + turn / (turn + 3) * (moved - weights), moved
    return weights


def _choose(state: State, systems: list[_System], usual: float, settings: Settings, family: Family) -> float:
    tally, outputs = tally_of(state), outputs_of(state)
    priors = np.maximum(usual * np.exp(_STEPS), max(system.floor for system in systems))
    # In nats. A prior within a factor of 10 of the usual costs little. Any other must explain a tenth more of the
    # variance of the rows to spare, which exact ones do at once. The slope breaks ties.
    spare = max(tally["rows"] - len(state["given"]), 0.0)
    cost = np.minimum(_STEPS**2 / 8, 4.0 + 0.05 * spare + 0.01 * np.abs(_STEPS))
    if settings.penalty:
        # The user has said how hard to shrink, and the prior only guards the first rows.
        cost[_STEPS > 0] = np.inf
    for system in systems:
        values, vectors, _ = dsyevd(system.matrix)
        precisions = np.maximum(values, 0.0)[:, None] + priors
        explained = np.square(system.sides @ vectors) @ (1.0 / precisions)
        cost += 0.5 * len(explained) * np.log(precisions / priors).sum(axis=0)
        if family.quadratic:
            squares = outputs["squares"][:, None]
            left = squares - state["moment"][:, :1] ** 2 / system.total - explained
            cost += (
                0.5
                * max(min(tally["clock"], tally["rows"]) - settings.bias, 0)
                * np.log(np.maximum(left, _ROUNDING * squares + TINY**3)).sum(0)
            )
        else:
            output = outputs[system.outputs][0]
            noise = 1.0 if family.classifies else max(output["noise"] / max(output["curvature"], TINY), TINY)
            cost -= 0.5 * explained[0] / noise
    return float(priors[cost.argmin()])


def discount(state: State, share: float) -> None:
    """Count the rows so far as only this share of themselves."""
    for sums in (state["gram"], state["moment"]) if "gram" in state else ():
        sums *= share
    for table in table_of(state), state["bias"]:
        layers_of(table)[..., INFORMATION] *= share
