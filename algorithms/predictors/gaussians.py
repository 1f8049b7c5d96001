"""The predictor of Gaussian Bayes with a covariance for each class: log prior + log density, up to a constant."""

import numpy as np

from algorithms.numerics.arrays import Array, Floats, Terms, dense
from algorithms.numerics.errors import require
from algorithms.predictors.linear import Predictor

FARTHEST = 1e200
"""Squared distances stop here, so that scores stay finite."""

_PIECE_VALUES = 1 << 16


class Gaussians(Predictor, tag="gaussians"):
    """Class k scores levels[k] − ½‖((φ − means[k])·unmix[k]) ∘ gains[k]‖²."""

    priors: Floats
    levels: Floats
    means: Floats
    variances: Floats
    gains: Floats
    """These three are classes × width."""
    unmix: Floats
    """Classes × width × width: it takes from each term what the earlier ones explain. Empty when diagonal."""
    margin: float
    """How far a class with no rows scores below the best."""

    def scores(self, terms: Terms) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            distances = (
                self._distances(terms) if self.unmix.size or isinstance(terms, np.ndarray) else self._sums(terms)
            )
        joint = self.levels - np.fmin(distances, FARTHEST) / 2
        seen = self.priors > 0
        if seen.any() and not seen.all():
            joint -= joint[:, seen].max(axis=1, keepdims=True)
            joint[:, ~seen] = -self.margin
        scores: Floats = joint[:, 1:] - joint[:, :1] if len(seen) == 2 else joint
        return scores

    def check(self, width: int, outputs: int) -> None:
        classes = max(2, outputs)
        require(self.priors.shape == self.levels.shape == (classes,), "the classes' priors")
        require(self.means.shape == self.variances.shape == self.gains.shape == (classes, width), "the classes' means")
        require(self.unmix.shape in ((classes, 0, 0), (classes, width, width)), "the classes' covariances")
        require(np.isfinite(self.margin), "the score of a class with no rows")

    def describe(self) -> dict[str, object]:
        return {"priors": self.priors, "means": self.means, "variances": self.variances}

    def _distances(self, terms: Terms, columns: slice | Array = slice(None)) -> Floats:
        """Rows × classes, over `columns`, which are all that `terms` holds."""
        rows, width = terms.shape
        means, gains = self.means[:, columns], self.gains[:, columns]
        distances = np.empty((rows, len(means)))
        step = max(_PIECE_VALUES // max(width, 1), 256 if self.unmix.size else 1)
        for start in range(0, rows, step):
            piece = dense(terms[start : start + step])
            for k, mean in enumerate(means):
                z = (piece - mean) @ self.unmix[k] if self.unmix.size else piece - mean
                z *= gains[k]
                distances[start : start + step, k] = np.einsum("ij,ij->i", z, z)
        return distances

    def _sums(self, terms: Terms) -> Floats:
        """Diagonal distances from the non-zeros alone, by multiplying out the squares where that loses no digits."""
        far = (np.abs(self.means * self.gains) > 1e3).any(axis=0)
        precision = np.square(self.gains * ~far)
        pull = self.means * precision
        distances: Floats = (terms * terms) @ precision.T - 2 * (terms @ pull.T) + (self.means * pull).sum(axis=1)
        columns = np.flatnonzero(far)
        return distances + self._distances(terms[:, columns], columns) if len(columns) else distances
