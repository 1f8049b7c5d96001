"""Logistic regression and the perceptron, beside scikit-learn and glum.

Each peer runs at the loosest tolerance that reaches the same optimum, to `SAME` in the objective. The limit is
one pass over the data.
"""

import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from glum import GeneralizedLinearRegressor
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression, Perceptron
from threadpoolctl import threadpool_limits

from algorithms.numerics.arrays import Array, Floats, Terms
from algorithms.objectives.logistic import Logistic, probabilities
from algorithms.objectives.losses import losses
from algorithms.objectives.penalty import Penalty
from algorithms.solvers import perceptron
from algorithms.solvers.design import Block, Design, design_of
from algorithms.solvers.glm import irls
from algorithms.solvers.solution import Solution
from algorithms.specs.classifiers import LogisticRegressionSpec, PerceptronSpec
from benchmarks.harness import Result, best_time

SAME = 1e-10
PATIENCE = 10.0
"""Seconds after which a peer that has not reached the optimum is given up."""


def run(quick: bool) -> Iterator[Result]:
    cut = 200 if quick else 1
    yield _logistic("IRLS", *_labelled(_normal(1_000_000 // cut, 50)), 0.0, "5x")
    yield _logistic("IRLS, 10 classes", *_labelled(_normal(2_000 if quick else 100_000, 50), 10), 0.0, "2x")
    yield _logistic("IRLS, small", *_labelled(_normal(100, 3)), 0.0)
    yield _logistic("IRLS, wide", *_labelled(_normal(50 if quick else 1_000, 300 if quick else 5_000)), 0.01)
    x, y = _labelled(_normal(200_000 // cut, 30))
    yield _logistic("IRLS, ill-conditioned", x.cumsum(axis=1) * np.logspace(-2, 3, 30) + 100, y, 0.0)
    yield _logistic("IRLS, sparse", *_labelled(_words(200_000 // cut, 100_000 // cut)), 1e-5 * cut)
    yield _perceptron(*_labelled(_normal(200_000 // cut, 50), strength=4.0))


def _normal(rows: int, width: int) -> Floats:
    return np.random.default_rng(0).normal(size=(rows, width))


def _words(rows: int, width: int) -> Terms:
    """Thirty words a row, with Zipf's frequencies."""
    words = (width ** np.random.default_rng(0).random(30 * rows)).astype(np.int32) - 1
    return csr_array((np.ones(30 * rows), (np.arange(rows, dtype=np.int32).repeat(30), words)), (rows, width))


def _labelled(x: Terms, classes: int = 2, strength: float = 1.0) -> tuple[Any, Array]:
    random = np.random.default_rng(1)
    scores = x @ random.normal(size=(x.shape[1], classes))
    scores = strength * (scores - scores.mean(axis=0)) / scores.std(axis=0)
    return x, (scores + random.gumbel(size=scores.shape)).argmax(axis=1)


def _time(solve: Callable[[Design], Solution], x: Terms, y: Array) -> tuple[float, Solution]:
    block, outputs = Block(x, y[:, None].astype(float)), 1 if y.max() == 1 else int(y.max()) + 1
    with threadpool_limits(1, "blas"):
        solve(design_of(block, outputs))
        return best_time(lambda: solve(design_of(block, outputs)))


def _peers(x: Terms, y: Array, l2: float) -> dict[str, Callable[..., Any]]:
    narrow = x.shape[1] <= 1_000
    solvers = ["lbfgs", "newton-cg", *["newton-cholesky"] * narrow]
    c = 1 / (l2 * len(y)) if l2 else np.inf
    peers: dict[str, Callable[..., Any]] = {
        f"scikit-learn {solver}": functools.partial(LogisticRegression, C=c, solver=solver, max_iter=1_000)
        for solver in solvers
    }
    if narrow and y.max() == 1:
        peers["glum"] = lambda tol: GeneralizedLinearRegressor(
            family="binomial", alpha=l2, l1_ratio=0, gradient_tol=tol
        )
    return peers


def _logistic(name: str, x: Terms, y: Array, l2: float, target: str = "") -> Result:
    def objective(scores: Floats, weights: Floats) -> float:
        mean = losses(Logistic(), y[:, None].astype(float), np.ascontiguousarray(scores)).mean()
        return float(mean + l2 / 2 * np.square(weights).sum())

    spec = LogisticRegressionSpec(algorithm="logistic_regression")
    seconds, solution = _time(lambda design: irls.Irls(design, spec).solve(Penalty(l2)), x, y)
    optimum = objective(solution.predictor.scores(x), solution.predictor.weights)
    finishers = []
    for peer, make in _peers(x, y, l2).items():
        for tol in 10.0 ** np.arange(-4, -11, -1):
            with warnings.catch_warnings(action="ignore"):
                taken, model = best_time(functools.partial(make(tol=tol).fit, x, y))
            weights = np.atleast_2d(model.coef_).T
            excess = objective(x @ weights + model.intercept_, weights) - optimum
            if excess <= SAME:
                finishers.append((taken, peer, excess))
            if excess <= SAME or taken > PATIENCE:
                break
    case = f"{name}, {x.shape[0]:,} × {x.shape[1]:,}"
    if not finishers:
        return Result(case, "s", seconds, target=target, note=f"objective {optimum:.10f}; no peer reached it")
    taken, peer, excess = min(finishers)
    limit = best_time(lambda: x @ np.ones(x.shape[1]))[0]
    return Result(case, "s", seconds, taken, peer, target, limit, f"objective {optimum:.10f}; the peer's {excess:+.0e}")


def _perceptron(x: Floats, y: Array) -> Result:
    seconds, solution = _time(lambda design: perceptron.solve(design, PerceptronSpec(algorithm="perceptron")), x, y)
    taken, model = best_time(lambda: Perceptron().fit(x, y))
    right = (probabilities(solution.predictor.scores(x)).argmax(axis=1) == y).mean()
    note = f"training accuracy {right:.3f} against {model.score(x, y):.3f}"
    return Result(f"Perceptron, {len(y):,} × {x.shape[1]}", "s", seconds, taken, "scikit-learn", note=note)
