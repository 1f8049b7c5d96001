"""A classifier's exact sums while its scores are poor: on its first rows, and in a file that is sorted by class.

Each row's loss is summed as a parabola about the score that it had. If that score knew little, or nothing of the
classes still to come, the sums mislead. So meanwhile each class's mean and covariance are kept too. The loss is
minimised over points that have those moments, as if each class were normal, and the points' sums replace the rows'.
"""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import minimize

from algorithms.numerics.arrays import Floats, Indices, Matrix, OutCube, OutVector, Vector, flat
from algorithms.numerics.compiled import compiled
from algorithms.objectives.family import Family
from algorithms.objectives.losses import expanded_loss
from algorithms.rules.auto.settled import BIAS_PRECISION, CLASS_CREDIT, usual_prior
from algorithms.rules.auto.state import (
    SETTLED,
    TINY,
    Settings,
    inverse_scale,
    l2_by_term,
    layers_of,
    outputs_of,
    set_gram,
    tallied,
    tally_of,
    terms_of,
)
from algorithms.rules.rule import Batch, State

MOST_CLASSES = 32
"""The work grows with their cube."""
_FEWEST_ROWS, _YOUNG_ROWS = 32, 128
"""Fewer rows, or fewer than the terms, show too little of a class's spread. After more, scores are good enough to
expand about."""
_POINTS = 2048
"""Shared among the classes, which is enough to place a boundary to within a few percent of the loss."""
_ITERATIONS = 20
"""Each solve starts from the last, so few are needed."""
_ROUNDING = 1e-10
"""A smaller variance, in scaled terms, is none."""
_BOUNDARY_CURVATURE = 0.05
"""About the mean curvature of a row in a model that works. It only scales the search."""


def is_kept(state: State) -> bool:
    return "classes" in state and len(state["classes"]) > 0


def is_due(state: State) -> bool:
    """At each solve while the classes come in runs. Otherwise only once, when the model is no longer young."""
    return bool(tallied(state, "sorted")) or max(tallied(state, "rows"), 2 * len(state["table"])) > _YOUNG_ROWS


def drop(state: State) -> None:
    if "classes" in state:
        state["classes"] = np.empty((0, 0, 0))


def add(state: State, batch: Batch, start: int, stop: int) -> None:
    origin = terms_of(state)["origin"].copy()
    _add(*flat(batch.x), batch.y, batch.weight, start, stop, origin, np.empty(len(origin) + 1), state["classes"])


@compiled
def _add(
    values: Vector, indices: Indices, indptr: Indices, y: Matrix, importance: Vector, start: int, stop: int,
    origin: Vector, a: OutVector, sums: OutCube,
) -> None:  # fmt: skip
    """Σaaᵀ by class, with a = [1, x − origin], in the lower triangle."""
    for i in range(start, stop):
        a[0] = 1.0
        for j in range(len(origin)):
            a[j + 1] = 0.0 if len(indptr) else values[i * len(origin) + j] - origin[j]
        for at in range(indptr[i] if len(indptr) else 0, indptr[i + 1] if len(indptr) else 0):
            a[indices[at] + 1] = values[at] - origin[indices[at]]
        for j in range(len(a)):
            scaled = a[j] * (importance[i] if len(importance) else 1.0)
            for m in range(j + 1 if scaled else 0):
                sums[int(y[i, 0]), j, m] += scaled * a[m]


def replace_sums(state: State, settings: Settings, family: Family) -> None:
    tally, outputs, terms, sums = tally_of(state), outputs_of(state), terms_of(state), state["classes"]
    if not tally["sorted"]:
        drop(state)
    if tally["rows"] < max(_FEWEST_ROWS, len(terms)) or len(seen := np.flatnonzero(sums[:, 0, 0])) < 2:
        return
    inverse = np.append(1.0, inverse_scale(terms["absolute"], terms["square"], settings.least_scale))
    # With signs, so that the points are the same whichever way a column is counted.
    scales = np.copysign(np.where(inverse > 0, inverse, 1.0), sums[:, :, 0].sum(axis=0))
    sums = sums[seen] * scales[:, None] * scales
    points = _points(sums + np.tril(sums, -1).mT)
    each = len(points) // len(seen)
    y, weight = (
        seen.repeat(each)[:, None].astype(np.float64),
        (sums[:, :1, 0] * tally["clock"] / tally["total"] / each).repeat(each),
    )
    points[:, 0] = settings.bias
    prior = tally["prior"] or usual_prior(True, tally["length"], 0.0)
    l2 = np.append(0.0, l2_by_term(settings, len(terms)))
    penalty = np.minimum(prior + l2 * tally["clock"] * inverse**2, 1e200)
    penalty[0] = BIAS_PRECISION
    settled = layers_of(state["table"])[:, :, SETTLED]
    level = layers_of(state["bias"])[0, :, SETTLED] - outputs["origin"] - (terms["center"] - terms["origin"]) @ settled
    start = np.vstack([level, settled]) / scales[:, None]
    weights = _optimum(family, points, y, weight, outputs["origin"], penalty, start)

    _, gradients, curvatures = expanded_loss(family, y, outputs["origin"] + points @ weights)
    curvatures *= weight[:, None] * (CLASS_CREDIT if len(outputs) > 1 else 1.0)
    responses = curvatures * (points @ weights) - weight[:, None] * gradients
    points /= scales
    state["moment"][:, : len(scales)] = responses.T @ points
    for gram, curvature in zip(state["gram"], curvatures.T, strict=True):
        set_gram(gram, (points.T * curvature) @ points)


def _points(sums: Floats) -> Floats:
    """For each class in turn, as many points, whose mean and covariance are just its own."""
    classes, size, _ = sums.shape
    half = max(_POINTS // classes // 2, size)
    noise = np.linalg.qr(np.random.default_rng(0).normal(size=(half, size)))[0] * np.sqrt(half)
    means = sums[:, :1] / sums[:, :1, :1]
    values, vectors = np.linalg.eigh(sums / sums[:, :1, :1] - means.mT * means)
    offsets = noise @ ((vectors * np.sqrt(np.where(values > _ROUNDING, values, 0.0))[:, None]) @ vectors.mT)
    return np.concatenate([means + offsets, means - offsets], axis=1).reshape(-1, size)


def _optimum(
    family: Family, points: Floats, y: Floats, weight: Floats, origin: Floats, penalty: Floats, start: Floats
) -> Floats:
    """By L-BFGS, in coordinates where the points are white."""
    curvature = _BOUNDARY_CURVATURE * (points.T * weight) @ points
    root = np.linalg.cholesky(curvature + np.diag(penalty + 1e-9 * curvature.diagonal() + TINY))
    back = solve_triangular(root, np.eye(len(root)), lower=True).T

    def objective(step: Floats) -> tuple[float, Floats]:
        weights = start + back @ step.reshape(start.shape)
        losses, gradients, _ = expanded_loss(family, y, origin + points @ weights)
        pull = penalty[:, None] * weights
        gradient = points.T @ (weight[:, None] * gradients) + pull
        return weight @ losses + 0.5 * np.vdot(pull, weights), (back.T @ gradient).ravel()

    found = minimize(objective, np.zeros(start.size), jac=True, method="L-BFGS-B", options={"maxiter": _ITERATIONS})
    return np.asarray(start + back @ found.x.reshape(start.shape))
