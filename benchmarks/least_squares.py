"""Least squares and Gaussian Bayes, as solvers, beside scikit-learn and glum."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.sparse
from glum import GeneralizedLinearRegressor
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.linear_model import LinearRegression, Ridge, RidgeCV
from sklearn.naive_bayes import GaussianNB
from threadpoolctl import threadpool_limits

from algorithms.numerics.arrays import Floats, Terms
from algorithms.objectives.logistic import probabilities
from algorithms.objectives.penalty import Penalty
from algorithms.solvers import gaussian_bayes
from algorithms.solvers.design import Block, design_of
from algorithms.solvers.least_squares import least_squares
from algorithms.specs.classifiers import GaussianBayesSpec
from algorithms.specs.regressions import LinearRegressionSpec
from benchmarks.harness import Result, best_time

SPEC = LinearRegressionSpec(algorithm="linear_regression")


def run(quick: bool) -> Iterator[Result]:
    rng = np.random.default_rng(0)
    rows = 2_000 if quick else 1_000_000
    x = rng.normal(size=(rows, 50))
    cholesky = {"scikit-learn Ridge, Cholesky": Ridge(0.0, solver="cholesky")}
    svd = {"scikit-learn LinearRegression": LinearRegression()}
    glum = {"glum": GeneralizedLinearRegressor(family="normal", alpha=0)}
    result = _regression("Least squares", x, 0.0, cholesky | svd | glum)
    result.target, result.limit = "2x", best_time(lambda: x.T @ x)[0]
    yield result
    yield from _bayes(x)
    yield _choice(x[: rows // 10])
    yield _regression("Least squares", rng.normal(size=(100, 3)), 0.0, cholesky | svd)

    # A scatter matrix keeps no digits here, so the peer is the SVD with no singular value cut off.
    mix = np.logspace(0, -8, 50)[:, None] * np.linalg.qr(rng.normal(size=(50, 50)))[0]
    exact = {"scikit-learn LinearRegression": LinearRegression(tol=1e-14)}
    yield _regression("Least squares, condition 1e8", x[: rows // 5] @ mix, 0.0, exact)

    for shape in [(300, 100), (20, 100)] if quick else [(20_000, 1_000), (200, 2_000)]:
        ridge = {"scikit-learn Ridge, Cholesky": Ridge(0.01 * shape[0], solver="cholesky")}
        yield _regression("Ridge", rng.normal(size=shape), 0.01, ridge)
    for width in 500, rows // 10 + 2_000:
        words = scipy.sparse.random_array((rows // 5, width), density=15 / width, format="csr", rng=rng)
        peers = {
            f"scikit-learn Ridge, {name}": Ridge(1e-4 * (rows // 5), solver=name, tol=1e-10)
            for name in ("lsqr", "sparse_cg")
        }
        yield _regression("Ridge, sparse", words, 1e-4, peers)


def _ours(work: Callable[[], Any]) -> tuple[float, Any]:
    """As in the service, with one BLAS thread for each of the solver's own. Peers keep all of theirs."""
    with threadpool_limits(1):
        work()
        return best_time(work)


def _fastest(peers: dict[str, Any], x: Terms, y: Floats) -> tuple[float, str]:
    return min((best_time(functools.partial(peer.fit, x, y))[0], name) for name, peer in peers.items())


def _case(name: str, x: Terms) -> str:
    return f"{name}, {x.shape[0]:,} × {x.shape[1]:,}"


def _regression(name: str, x: Terms, l2: float, peers: dict[str, Any]) -> Result:
    rng = np.random.default_rng(1)
    y = x @ rng.normal(size=x.shape[1]) + rng.normal(size=x.shape[0])
    seconds, solution = _ours(
        lambda: least_squares.LeastSquares(design_of(Block(x, y[:, None]), 1), SPEC).solve(Penalty(l2))
    )
    peer_seconds, peer = _fastest(peers, x, y)
    answers = [
        (solution.predictor.scores(x)[:, 0], solution.predictor.weights),
        (peers[peer].predict(x), peers[peer].coef_),
    ]
    ours, theirs = (np.mean((fitted - y) ** 2) / 2 + l2 * np.sum(weights**2) / 2 for fitted, weights in answers)
    note = f"{solution.statistics['method']}; objective {ours:.12g} against {theirs:.12g}"
    return Result(_case(name, x), "s", seconds, peer_seconds, peer, note=note)


def _choice(x: Floats) -> Result:
    y = x[:, 0] + 10 * np.random.default_rng(1).normal(size=len(x))
    seconds, curve = _ours(
        lambda: least_squares.LeastSquares(design_of(Block(x, y[:, None]), 1), SPEC).curve(Penalty())
    )
    peer = RidgeCV(curve.values * len(x))
    peer_seconds, name = _fastest({"scikit-learn RidgeCV": peer}, x, y)
    note = f"l2 {curve.best:.3g} against {peer.alpha_ / len(x):.3g}, from the same {len(curve.values)} values"
    return Result(_case("Choosing l2", x), "s", seconds, peer_seconds, name, note=note)


def _bayes(x: Floats) -> Iterator[Result]:
    labels = np.digitize(x[:, 0] + x[:, 1], [-0.6, 0.6])
    block = Block(x, labels[:, None].astype(float))
    lda, qda = LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
    rivals = {
        "shared": {f"scikit-learn LDA, {name}": lda(solver=name) for name in ("lsqr", "eigen")},
        "full": {f"scikit-learn QDA, {name}": qda(solver=name) for name in ("svd", "eigen")},
        "diagonal": {"scikit-learn GaussianNB": GaussianNB()},
    }
    for covariance, peers in rivals.items():
        spec = GaussianBayesSpec(algorithm="gaussian_bayes", covariance=covariance)
        seconds, solution = _ours(functools.partial(gaussian_bayes.solve, design_of(block, 3), spec))
        peer_seconds, peer = _fastest(peers, x, labels)
        gap = np.abs(probabilities(solution.predictor.scores(x[:1_000])) - peers[peer].predict_proba(x[:1_000])).max()
        note = f"probabilities within {gap:.0e}"
        yield Result(_case(f"Gaussian Bayes, {covariance}", x), "s", seconds, peer_seconds, peer, note=note)
