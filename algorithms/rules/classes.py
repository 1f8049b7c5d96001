"""Making room in a rule's state for a class that joins late."""

import numpy as np
from scipy.special import logsumexp

from algorithms.numerics.arrays import Floats
from algorithms.objectives.family import Family, Link


def more_classes(scores: Floats, outputs: int, share: float) -> Floats:
    """Make room on the last axis for new classes. The one score of two classes becomes (−share, share) times it."""
    if scores.shape[-1] == 1 and outputs > 1:
        scores = scores * np.array([-share, share])
    grown = np.zeros((*scores.shape[:-1], outputs))
    grown[..., : scores.shape[-1]] = scores
    return grown


def newcomer_score(family: Family, scores: Floats, rows: float) -> float:
    """The score of a class that is as likely as one row among `rows`, beside the others' `scores` of a typical row."""
    if not scores.any():
        return 0.0
    return float(logsumexp(scores) - np.log1p(rows)) if family.link is Link.LOGIT else -1.0
