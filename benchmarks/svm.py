"""The SVM solvers beside LIBLINEAR and LIBSVM, through scikit-learn, at C = 1."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.datasets import load_svmlight_file
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC, LinearSVC
from threadpoolctl import threadpool_limits

from algorithms.numerics.arrays import Floats, Terms
from algorithms.numerics.builds import compile_all
from algorithms.solvers.design import Block, design_of
from algorithms.solvers.solution import Solution
from algorithms.solvers.svm import kernel_svm, linear_svm
from algorithms.specs.classifiers import KernelSpec, SvmSpec
from benchmarks.harness import Result, best_time, reference_data


def run(quick: bool) -> Iterator[Result]:
    compile_all()
    shrink = 50 if quick else 1
    yield _linear("", *_gaussian(200_000 // shrink, 50), "2x")
    if folder := reference_data():
        x, y = load_svmlight_file(folder / "libsvm/a9a")
        rows = len(y) // shrink
        x = csr_array((x.data, x.indices.astype(np.int32), x.indptr.astype(np.int32)), shape=x.shape)
        yield _linear("a9a, ", x[:rows], (y[:rows] > 0).astype(float), "2x")
    yield _linear("", *_gaussian(100, 3))
    yield _linear("", *_gaussian(500 // shrink, 5_000))
    yield _linear("sparse, ", *_words(50_000 // shrink, 1_000_000))
    yield from _kernel(*_gaussian(20_000 // shrink, 50), "3x")
    yield from _kernel(*_gaussian(100, 3))
    yield from _kernel(*_gaussian(1_000 // shrink, 2_000))


def _gaussian(rows: int, width: int) -> tuple[Floats, Floats]:
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, width))
    return x, (x @ random.normal(size=width) * 2 / width**0.5 + random.normal(size=rows) > 0.3).astype(float)


def _words(rows: int, width: int) -> tuple[Terms, Floats]:
    """Thirty words a row, by Zipf's law."""
    random = np.random.default_rng(0)
    places = np.repeat(np.arange(rows, dtype=np.int32), 30), (width ** random.random(30 * rows)).astype(np.int32)
    x = csr_array((np.full(30 * rows, 30**-0.5), places), shape=(rows, width))
    scores = x @ random.normal(size=width) + 0.3 * random.normal(size=rows)
    return x, (scores > np.median(scores)).astype(float)


def _fit(x: Terms, y: Floats, kernel: KernelSpec | None = None) -> tuple[float, Solution]:
    solve, spec = (kernel_svm if kernel else linear_svm).solve, SvmSpec(algorithm="svm", kernel=kernel)
    with threadpool_limits(1):
        return best_time(lambda: solve(design_of(Block(x, y[:, None]), 1), spec, 1 / len(y)))


def _objective(peer: Any, x: Terms, y: Floats) -> float:
    hinge = np.maximum(0, 1 - (2 * y - 1) * peer.decision_function(x))
    return float((hinge.sum() + 0.5 * np.square(peer.coef_).sum()) / len(y))


def _linear(name: str, x: Terms, y: Floats, target: str = "") -> Result:
    seconds, solution = _fit(x, y)
    objective = solution.statistics["objective"]
    # The peer gets the loosest tolerance that comes within 1e-4 of the objective, or else its default.
    for tol in (1e-1, 1e-2, 1e-3, 1e-4):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = LinearSVC(loss="hinge", tol=tol, random_state=0)
            peer_seconds, peer = best_time(lambda model=model: model.fit(x, y))  # type: ignore[misc]
        if (peer_objective := _objective(peer, x, y)) <= objective * (1 + 1e-4):
            break
    note = f"objective {objective:.7g}; peer {peer_objective:.7g} at tol {tol:g}"
    case = f"Linear SVM, {name}{x.shape[0]:,} × {x.shape[1]:,}"
    return Result(case, "s", seconds, peer_seconds, "LIBLINEAR", target, note=note)


def _kernel(x: Floats, y: Floats, target: str = "") -> Iterator[Result]:
    gamma, shape, rows = 1 / x.shape[1], f"{x.shape[0]:,} × {x.shape[1]:,}", x[:2_000]
    seconds, solution = _fit(x, y, KernelSpec(type="rbf", gamma=gamma))
    peer_seconds, peer = best_time(lambda: SVC(gamma=gamma, cache_size=4_000).fit(x, y))
    with threadpool_limits(1):
        scoring, scores = best_time(lambda: solution.predictor.scores(rows))
    peer_scoring, peer_scores = best_time(lambda: peer.decision_function(rows))
    note = (
        f"decision values within {np.abs(scores[:, 0] - peer_scores).max():.1g}; "
        f"{solution.statistics['n_support']:,} support vectors, peer {len(peer.support_):,}"
    )
    yield Result(f"RBF SVM, {shape}", "s", seconds, peer_seconds, "LIBSVM", target, note=note)
    yield Result(f"RBF SVM of {shape}, predicting {len(rows):,} rows", "s", scoring, peer_scoring, "LIBSVM", note=note)
