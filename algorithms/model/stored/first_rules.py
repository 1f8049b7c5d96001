"""What the first release's `auto` and `adaptive` had learned, as a `Fitted` that today's rule carries on from."""

import numpy as np

from algorithms.numerics.arrays import Floats
from algorithms.objectives.family import Family
from algorithms.predictors.linear import Linear
from algorithms.rules.rule import Fitted, State

# Their state was matrices of floats. Both began a term's or a target's row with these moments.
_COUNT, _MEAN, _ABSOLUTE, _SQUARE, _NUMERIC = 0, 1, 2, 3, 7
_CLOCK = 2
_FILTERS = 4


def as_fitted(state: State, outputs: int, family: Family) -> Fitted:
    return _from_wide(state, family) if "terms" in state else _from_bank(state, outputs, family)


def _from_wide(state: State, family: Family) -> Fitted:
    """After each weight or bias came the offset of its running average, and its summed squared gradients."""
    terms, targets, tally = state["terms"], state["outputs"], state["tally"]
    mix, rows = tally[4], max(tally[_CLOCK], 1.0)
    weights, bias = terms[:, 10::3] + mix * terms[:, 11::3], targets[:, 11] + mix * targets[:, 12]
    # A regression's gradients were in units of its target's scale, and a classifier's are about half of its loss.
    gradients = targets[:, 13] / rows
    loss = 2.0 * gradients.sum() if family.classifies else 0.5 * float(gradients @ targets[:, _SQUARE]) / rows
    return _fitted(Linear(terms[:, _MEAN].copy(), weights, bias), terms, targets, rows, loss, family, {})


def _from_bank(state: State, outputs: int, family: Family) -> Fitted:
    """Four Kalman filters, side by side along the last axis. A block held two rows of priors, the wrapped diagonals of
    the covariance, and the weights of each output that shared it."""
    targets, terms, tally = state["columns"][:outputs], state["columns"][outputs:], state["tally"]
    bank = state["bank"].reshape(*state["bank"].shape[:2], -1, _FILTERS)
    shares, size, rows = tally[14 : 14 + _FILTERS], bank.shape[2], max(tally[_CLOCK], 1.0)
    mixed, first = bank @ shares, 3 + size // 2
    served = mixed[:, first:].reshape(outputs, size)
    linear = Linear(terms[:, 11].copy(), served[:, 1 : 1 + len(terms)].T.copy(), served[:, 0].copy())

    covariance, j = np.empty((len(bank), size, size)), np.arange(size)
    m = (j + np.arange(size // 2 + 1)[:, None]) % size
    covariance[:, j, m] = covariance[:, m, j] = mixed[:, 2:first]
    covariance = covariance[:, : 1 + len(terms), : 1 + len(terms)]
    deviations = np.sqrt(np.abs(covariance.diagonal(axis1=1, axis2=2)))
    inverse = 1.0 / np.where(deviations > 0, deviations, np.inf)
    scales = inverse[:, None] * inverse[:, :, None]
    values, vectors = np.linalg.eigh(covariance * scales)
    curvature = vectors / np.maximum(values, 1e-12)[:, None] @ vectors.transpose(0, 2, 1) * scales
    # Filters that followed a change were as sure as fewer rows would make them.
    known = curvature[:, 0, 0].mean()
    loss = 2.0 * outputs * known / rows if family.classifies else 0.5 * targets[:, 12].sum()
    fitted = _fitted(linear, terms, targets, rows, loss, family, {"curvature": curvature})
    if known > 0 and not family.classifies:
        fitted.rows = known
    return fitted


def _fitted(
    linear: Linear, terms: Floats, targets: Floats, rows: float, loss: float, family: Family, carry: State
) -> Fitted:
    numeric = terms[:, _NUMERIC] != 0
    # A term that was not centred, and is not numeric, is taken to be 0 or positive.
    mean = np.where(numeric | (terms[:, _MEAN] != 0), terms[:, _MEAN], terms[:, _ABSOLUTE] / rows)
    square = terms[:, _SQUARE] / np.where(numeric, np.maximum(terms[:, _COUNT], 1.0), rows)
    deviation = np.sqrt(np.maximum(square - np.square(mean - terms[:, _MEAN]), 0.0))
    targets = targets[: 0 if family.classifies else None]
    target_deviation = np.sqrt(targets[:, _SQUARE] / np.maximum(targets[:, _COUNT], 1.0))
    places = np.flatnonzero(numeric).astype(np.int32)
    return Fitted(linear, rows, mean, deviation, places, targets[:, _MEAN].copy(), target_deviation, float(loss), carry)
