"""Choosing points that cover a sample, and measuring how far apart they lie."""

import numpy as np
from scipy.cluster.vq import kmeans, vq
from scipy.spatial.distance import cdist

from algorithms.numerics.arrays import Floats

_WORK = 1 << 28
"""The most coordinate differences in one pass."""
_SETTLED = 2e-3
"""k-means stops when a round gains less than this share of the first mean distance: after about eight."""


def cluster(points: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Up to `count` distinct centres, sorted: k-means from a k-means++ start, or random points if that is too slow."""
    if points.size * count > _WORK:
        return np.unique(rng.permutation(points)[:count], axis=0)
    start = _spread_out(points, count, rng)
    if len(start) == 1:
        # scipy would read a lone number as a count.
        return np.asarray(points.mean(axis=0)[None])
    return np.unique(kmeans(points, start, thresh=_SETTLED * vq(points, start)[1].mean())[0], axis=0)


def gap(points: Floats, centres: Floats, quantile: float) -> float:
    """A quantile of the distance from a point to the nearest centre that is not on it; 0 if there is none."""
    count = min(len(points), 512, max(1, _WORK // 32 // len(centres)), max(1, _WORK // centres.size))
    distances = cdist(points[np.linspace(0, len(points) - 1, count).astype(np.intp)], centres)
    nearest = distances.min(axis=1, where=distances > 1e-9, initial=np.inf)
    nearest = nearest[np.isfinite(nearest)]
    return float(np.quantile(nearest, quantile)) if len(nearest) else 0.0


def _spread_out(points: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Draw each point with a chance in proportion to its squared distance from those drawn before.

    scipy's own k-means++ measures every distance again for each centre, which takes up to 25 times as long.
    """
    chosen = [int(rng.integers(len(points)))]
    distances = np.full(len(points), np.inf)
    while len(chosen) < count:
        np.minimum(distances, cdist(points[chosen[-1:]], points, "sqeuclidean")[0], out=distances)
        totals = np.cumsum(distances)
        if totals[-1] == 0:
            break
        chosen.append(int(np.searchsorted(totals, (1 - rng.random()) * totals[-1])))
    return points[chosen]
