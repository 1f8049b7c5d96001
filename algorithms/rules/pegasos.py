"""Pegasos (Shalev-Shwartz, Singer and Srebro, 2007): at row n, α = 1/(λn) and w += α([t·u < 1]·tφ − λw).

φ is the row's terms, u its score, t = ±1 its class, and λ is `l2`. The state is that of `sgd`.

The bias is not shrunk. A row of weight c adds c to n and takes c times the step, so w never changes sign by decay.
Three classes or more are learned one against the rest.
"""

import numpy as np

from algorithms.rules.sgd import Sgd
from algorithms.specs.spec import PEGASOS_L2, Spec


class Pegasos(Sgd):
    falling = True

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.l2 = spec.penalty or PEGASOS_L2
        self.levels = np.array([1 / self.l2])
        self.bias_rate = 1 / self.l2 if spec.bias else 0.0
