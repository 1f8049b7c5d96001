"""What solvers and rules produce: something that scores terms."""

import numpy as np
from msgspec import Struct

from algorithms.numerics.arrays import Floats, Matrix, OutMatrix, Terms, Vector, dense
from algorithms.numerics.compiled import compiled
from algorithms.numerics.errors import require


class Predictor(Struct, tag_field="kind"):
    """Stored as its fields, so subclasses hold only arrays and plain values, and set a `tag`."""

    def scores(self, terms: Terms) -> Floats:
        """Rows × outputs, C-contiguous. Two classes have one output."""
        raise NotImplementedError

    def check(self, width: int, outputs: int) -> None:
        """`require` that a predictor read from a file fits the model."""
        raise NotImplementedError

    def describe(self) -> dict[str, object]:
        """Parameters to report beside, or in place of, weights: arrays and plain values."""
        return {}


class Spread(Struct):
    """For output k, Cov([bias; weights]) = noise[k]² · F Fᵀ, in the centred coordinates of its `Linear`."""

    factor: Floats
    """F: (outputs, 1 + width, rank), or (1, 1 + width, rank) when the outputs share it. With rank 0, only
    the noise is known."""
    noise: Floats
    """A regression's residual standard deviation by output; ones for a classifier."""
    dof: float
    """Degrees of freedom of `noise`; positive."""
    errors: Floats | None = None
    """(1 + width) × outputs: the standard errors in the units sent, where they are kept in place of `factor`."""


@compiled.reordered
def _score(x: Matrix, center: Vector, weights: Vector, bias: float, scores: OutMatrix) -> None:
    """One output needs no centred copy of the rows, as BLAS would."""
    for i in range(len(x)):
        total = 0.0
        for j in range(len(weights)):
            total += (x[i, j] - center[j]) * weights[j]
        scores[i, 0] = total + bias


class Linear(Predictor, tag="linear"):
    """u = bias + (φ − center)·weights. Centring keeps the digits of columns that lie far from zero."""

    center: Floats
    weights: Floats
    """Width × outputs."""
    bias: Floats
    low: Floats | None = None
    """What rounding took from [bias; weights], where a solver knows more digits than a float holds."""
    spread: Spread | None = None

    def scores(self, terms: Terms) -> Floats:
        if isinstance(terms, np.ndarray):
            if self.weights.shape != (terms.shape[1], 1):
                return (terms - self.center) @ self.weights + self.bias
            single = np.empty((len(terms), 1))
            _score(np.ascontiguousarray(terms), self.center, self.weights.ravel(), self.bias.item(), single)
            return single
        scores: Floats = terms @ self.weights + (self.bias - self.center @ self.weights)
        return scores

    def leverages(self, terms: Terms) -> Floats:
        """Rows × (outputs or 1): the variance of each score, over noise². Needs `spread`."""
        assert self.spread is not None
        if not self.spread.factor.size:
            return np.zeros((terms.shape[0], 1))
        centred = dense(terms) - self.center
        return np.column_stack([np.square(centred @ each[1:] + each[0]).sum(axis=1) for each in self.spread.factor])

    def deviations(self, terms: Terms) -> Floats:
        """Rows × outputs: the standard deviation of a new target about its prediction. Needs `spread`."""
        assert self.spread is not None
        return np.asarray(np.sqrt(1 + self.leverages(terms)) * self.spread.noise)

    def check(self, width: int, outputs: int) -> None:
        shapes = self.center.shape, self.weights.shape, self.bias.shape
        require(shapes == ((width,), (width, outputs), (outputs,)), "the weights' shape")
        require(self.low is None or self.low.shape == (width + 1, outputs), "the weights' low digits")
        if (spread := self.spread) is not None:
            fits = spread.factor.ndim == 3 and spread.factor.shape[:2] in (
                (1, width + 1),
                (outputs, width + 1),
            )
            require(fits and spread.noise.shape == (outputs,) and spread.dof > 0, "the weights' covariance")
            require(spread.errors is None or spread.errors.shape == (width + 1, outputs), "the standard errors")
