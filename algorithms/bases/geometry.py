"""Where a basis lies in the space of its inputs."""

import numpy as np

from algorithms.arrays import Floats
from algorithms.bases.basis import Context
from algorithms.limits import MAX_MAGNITUDE


def spread(context: Context) -> Floats:
    """Each input's standard deviation, safe to divide by."""
    return np.maximum(context.deviation, 1 / MAX_MAGNITUDE)
