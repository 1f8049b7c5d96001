"""Least squares from a triangular root: the weights of least norm that minimise ‖R·[w; −I]‖².

Rank is judged on columns scaled by what rounding lets one see of them, so units never change it. Only the
choice among equally good weights is made in the units sent.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from algorithms.numerics.arrays import Array, Floats
from algorithms.numerics.triangular import RANK_TOLERANCE, column_squares, inverse, resolution

_WELL_APART = 1e16
"""Below this squared norm of their inverse, columns are independent in any order, so none need be pivoted."""
_LARGEST_SHARE = 1e3
"""The most of a kept term, in the units sent, that may go into a dropped one: three digits cancel."""


class Pseudoinverse(NamedTuple):
    weights: Floats
    factor: Floats
    """F, width × rank, with FFᵀ the pseudoinverse of the terms' scatter."""
    inflation: float
    """The sum of the variance inflation factors, less one each: about the scaled scatter's condition number."""


def invert(root: Floats, means: Floats, weight: float) -> Pseudoinverse:
    """`root` has a column for each term, then the targets. The terms' `means` bound their rounding."""
    width = len(means)
    norms = np.sqrt(column_squares(root[:, :width]))
    scale = resolution(norms, means, weight) / RANK_TOLERANCE
    scaled = root[:width].copy()
    scaled[:, :width] /= scale
    live = np.zeros(width, bool)
    live[: len(scaled)] = np.abs(scaled.diagonal()) > RANK_TOLERANCE
    kept, dropped = np.flatnonzero(live), np.flatnonzero(~live)
    rows = scaled[kept]
    with np.errstate(over="ignore", invalid="ignore"):
        factor = inverse(rows[:, kept] if len(dropped) else rows[:, :width])
        left_out = np.abs(scaled[~live[: len(scaled)], :width]).max(initial=0.0)
        evident = np.vdot(factor, factor) < _WELL_APART and left_out <= RANK_TOLERANCE
    if not evident:
        kept, dropped, rows = _pivoted(scaled, width)
        factor = inverse(rows[:, kept])
    inflation = column_squares(factor.T) @ np.square(norms[kept] / scale[kept]) - len(kept)
    result = np.zeros((width, len(kept)))
    result[kept] = factor / scale[kept, None]
    if len(dropped):
        least = _least_norm(factor, rows[:, dropped], kept, dropped, scale)
        # At the very edge of the rank, moving weight between terms costs the fit, and the fit comes first.
        misfit = [np.square(rows[:, :width] @ (each.sum(axis=1) * scale) - 1).sum() for each in (least, result)]
        result = least if misfit[0] <= 1e-14 + 100 * misfit[1] else result
    return Pseudoinverse(result @ rows[:, width:], result, max(float(inflation), 0.0))


def _pivoted(scaled: Floats, width: int) -> tuple[Array, Array, Floats]:
    """The columns to keep, those to drop, and a root that is triangular in the kept ones."""
    targets, root, order = scipy.linalg.qr_multiply(scaled[:, :width], scaled[:, width:].T, pivoting=True)
    rank = np.count_nonzero(np.abs(root.diagonal()) > RANK_TOLERANCE)
    return order[:rank], order[rank:], np.hstack([root[:rank, np.argsort(order)], targets.T[:rank]])


def _least_norm(factor: Floats, coupling: Floats, kept: Array, dropped: Array, scale: Floats) -> Floats:
    """Share each column of `factor` with the dropped terms, so that its norm in the units sent is least.

    With dropped terms = kept terms · K, weights (w − Kt, t) all fit alike; t = Kᵀ(I + KKᵀ)⁻¹w is the shortest.
    """
    recipe = factor @ coupling
    # Left in, the rounding on a term in tiny units would pass for a large share.
    recipe[np.abs(recipe) <= RANK_TOLERANCE] = 0.0
    _prefer_large_units(factor, recipe, kept, dropped, scale)
    involved = np.flatnonzero(recipe.any(axis=1))
    recipe = recipe[involved] * (scale[dropped] / scale[kept[involved], None])
    result = np.zeros((len(scale), len(kept)))
    result[kept] = factor / scale[kept, None]
    right, values, left = np.linalg.svd(recipe.T, full_matrices=False)
    length = np.hypot(1.0, values)
    result[dropped] = (right * (values / length / length)) @ (left @ result[kept[involved]])
    result[kept[involved]] -= recipe @ result[dropped]
    result[dropped[~recipe.any(axis=0)]] = 0.0
    return result


def _prefer_large_units(factor: Floats, recipe: Floats, kept: Array, dropped: Array, scale: Floats) -> None:
    """Exchange kept and dropped terms, in place, until K is small: otherwise w − Kt cancels to nothing.

    Each exchange multiplies the volume of the kept terms by more than `_LARGEST_SHARE`, so there are few.
    """
    while recipe.size:
        shares = np.abs(recipe) * (scale[dropped] / scale[kept, None])
        i, j = np.unravel_index(shares.argmax(), shares.shape)
        if shares[i, j] <= _LARGEST_SHARE:
            return
        column = recipe[:, j].copy()
        recipe[:, j] = np.arange(len(kept)) == i
        for table in recipe, factor:
            row = table[i] / column[i]
            change = np.outer(column, row)
            table -= change
            table[np.abs(table) <= RANK_TOLERANCE * np.abs(change)] = 0.0
            table[i] = row
        kept[i], dropped[j] = dropped[j], kept[i]
