"""Ridge with fewer rows than terms, at the cost of the rows.

The best weights are a mix of the rows, w = S⁻²Xᵀa, where S holds the penalty's scales and X is the centred terms, rows
× terms. So a fit depends only on the rows' products K = XS⁻²Xᵀ (Hastie and Tibshirani, 2004).
"""

import numpy as np
import scipy.linalg
import scipy.sparse

from algorithms.numerics.arrays import Floats, Terms, dense
from algorithms.objectives.penalty import Penalty
from algorithms.solvers.design import Block, Design, design_of
from algorithms.solvers.summaries import shifted, typical_row

_MAX_ROWS = 1_024
"""Past this, passes over the terms cost less than factoring K."""
_LEAST_TERMS = 256
"""Up to this, a matrix over the terms is cheap, and gives standard errors too."""


def suits(design: Design) -> bool:
    return design.rows <= _MAX_ROWS and design.width > max(design.rows, _LEAST_TERMS)


class RowSpace:
    def __init__(self, design: Design, penalty: Penalty, bias: bool) -> None:
        design.limits.check_memory(3 * design.bytes + 40 * design.rows**2, "Fitting this many terms")
        self.design, self.rows = design, design.whole()
        self.center = typical_row(self.rows)[: design.width] * bias
        self._inverse = 1 / penalty.scale_by_term(design.width)
        x: Terms = shifted(self.rows.x, self.center)
        if np.any(self._inverse != 1):
            x = x * self._inverse if isinstance(x, np.ndarray) else x @ scipy.sparse.diags_array(self._inverse)
        self._x = x
        self.shares = self.rows.weights / self.rows.weights.sum()
        """The rows' shares of the weight."""
        self._averaging = self.shares * bias
        products = dense(x @ x.T)
        with_mean = products @ self._averaging
        self.products: Floats = products - with_mean - with_mean[:, None] + self._averaging @ with_mean
        """K."""

    def weights(self, mix: Floats) -> tuple[Floats, Floats]:
        """w for a, and the score that it gives the terms' mean from `center`."""
        scaled = self._x.T @ (mix - np.outer(self._averaging, mix.sum(axis=0)))
        return np.ascontiguousarray(scaled * self._inverse[:, None]), self._averaging @ (self._x @ scaled)

    def narrowed(self) -> Design:
        """A design with no more terms than rows, on which each `l2`, with scales of 1, gives the same scores."""
        lower, order, rank, _ = scipy.linalg.lapack.dpstrf(self.products, lower=True)
        x = np.ascontiguousarray(np.tril(lower)[np.argsort(order), :rank])
        return design_of(Block(x, self.rows.y, self.rows.weight), self.design.outputs, self.design.limits)
