"""From a classifier's scores to its class."""

from algorithms.numerics.arrays import Floats
from algorithms.numerics.compiled import inlined


@inlined
def top_class(scores: Floats, i: int) -> int:
    """The class that row i's scores pick; the first one on a tie."""
    if scores.shape[1] == 1:
        return 1 if scores[i, 0] > 0 else 0
    best = 0
    for k in range(1, scores.shape[1]):
        if scores[i, k] > scores[i, best]:
            best = k
    return best
