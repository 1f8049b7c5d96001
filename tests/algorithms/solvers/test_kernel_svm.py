import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.datasets import load_svmlight_file
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC, LinearSVC

from algorithms.numerics.errors import InvalidInput
from algorithms.numerics.limits import Limits
from algorithms.solvers.design import Block, design_of
from algorithms.solvers.svm import kernel_svm
from algorithms.specs.classifiers import SvmSpec

RBF = {"type": "rbf", "gamma": 0.5}


def fit(x, y, cost=1.0, kernel=RBF, weight=None, outputs=1, limits=None, **options):
    design = design_of(Block(x, y[:, None].astype(float), weight), outputs, limits)
    rows = len(y) if weight is None else weight.sum()
    return kernel_svm.solve(design, SvmSpec(algorithm="svm", kernel=kernel, **options), 1 / (cost * rows))


def rings(rows):
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, 3))
    return x, np.square(x).sum(axis=1) + random.normal(size=rows) > 3


def assert_agrees(solution, peer, x):
    assert solution.converged
    assert np.abs(solution.predictor.scores(x)[:, 0] - peer.decision_function(x)).max() < 1e-2


@pytest.mark.parametrize("kind", ["rbf", "polynomial"])
@pytest.mark.parametrize("cost", [0.1, 1.0, 100.0])
def test_heart_scale_matches_libsvm(data, kind, cost):
    x, y = load_svmlight_file(data / "libsvm/heart_scale")
    x = x.toarray()
    solution = fit(csr_array(x), y > 0, cost, {"type": kind})
    gamma = solution.statistics["gamma"]
    assert gamma == pytest.approx(1 / x.var(axis=0).sum())
    assert_agrees(solution, SVC(C=cost, kernel=kind[:4], gamma=gamma, coef0=1, tol=1e-6).fit(x, y), x)


def test_bananas_match_libsvm(data):
    table = np.loadtxt(data / "streams/bananas.csv", delimiter=",", skiprows=1)
    x, y = table[:, :2].copy(), table[:, 2] > 0
    solution, peer = fit(x, y), SVC(gamma=0.5, tol=1e-6).fit(x, y)
    assert_agrees(solution, peer, x)
    assert solution.statistics["n_support"] == pytest.approx(len(peer.support_), abs=3)
    squared_norm = peer.dual_coef_[0] @ rbf_kernel(peer.support_vectors_, gamma=0.5) @ peer.dual_coef_[0]
    assert solution.statistics["margin"] == pytest.approx(squared_norm**-0.5, rel=1e-3)


def test_weights_and_a_cache_of_few_rows():
    x, y = rings(1_500)
    weight = np.linspace(0.1, 2, len(y))
    solution = fit(x, y, weight=weight, limits=Limits(max_memory=2 << 20))
    assert_agrees(solution, SVC(gamma=0.5, tol=1e-6).fit(x, y, weight), x)


@pytest.mark.parametrize("form", [np.array, lambda x: csr_array(np.pad(x, ((0, 0), (0, 500))))])
def test_offsets_cost_no_digits(form):
    x, y = rings(200)
    far = form(x + 1.7e9)
    scores = fit(far, y).predictor.scores(far)[:, 0]
    assert scores == pytest.approx(SVC(gamma=0.5, tol=1e-6).fit(x, y).decision_function(x), abs=1e-2)


def test_without_a_bias_matches_liblinear_on_a_factor():
    x, y = rings(120)
    factor = np.linalg.cholesky(rbf_kernel(x, gamma=0.5))
    peer = LinearSVC(loss="hinge", fit_intercept=False, tol=1e-8, max_iter=10**6).fit(factor, y)
    assert fit(x, y, bias=False).predictor.scores(x)[:, 0] == pytest.approx(peer.decision_function(factor), abs=1e-2)


def test_one_against_the_rest_with_an_empty_class():
    x, _ = rings(150)
    y = x.argmax(axis=1)
    scores = fit(x, y, outputs=4).predictor.scores(x)
    for k in range(3):
        assert scores[:, k] == pytest.approx(SVC(gamma=0.5, tol=1e-6).fit(x, y == k).decision_function(x), abs=1e-2)
    assert scores.argmax(axis=1).max() == 2


def test_a_polynomial_on_unscaled_columns_converges():
    x, y = rings(200)
    x = x * [100, 1, 10] + [300, 0, 50]
    solution = fit(x, y, 0.01, {"type": "polynomial", "gamma": 1.0, "degree": 2})
    assert solution.converged
    assert np.mean((solution.predictor.scores(x)[:, 0] > 0) == y) > 0.8


@pytest.mark.parametrize("degree", [2, 3, 8])
def test_a_bad_scale_is_solved_or_says_so(degree):
    x = np.array([[0, 2e5], [1, 2e5]])
    solution = fit(x, np.array([0, 1]), kernel={"type": "polynomial", "degree": degree})
    assert solution.statistics["iterations"] < 100
    assert solution.converged == (not solution.notices)
    assert solution.predictor.scores(x)[:, 0] == pytest.approx([-1, 1], abs=1e-3)


@pytest.mark.parametrize("apart", np.geomspace(0.01, 100, 9))
def test_rounding_never_passes_for_convergence(apart):
    x = np.array([[1.7e9], [1.7e9 + apart]])
    solution = fit(x, np.array([0, 1]), 5e7, {"type": "polynomial", "degree": 1, "gamma": 1e-3})
    hinge = np.maximum(0, 1 - solution.predictor.scores(x)[:, 0] * [-1, 1]).mean()
    # Both rows lie on the margin, so ‖w‖² is (2/apart)²/gamma; and l2 is 1/(2·cost).
    assert hinge == pytest.approx(0, abs=1e-4)
    assert solution.statistics["objective"] == pytest.approx(0.5e-8 * (2 / apart) ** 2 / 1e-3, rel=1e-3)
    # The kernel's values differ only in their last digits, so no duality gap can prove that.
    assert (solution.converged, [notice.code for notice in solution.notices]) == (False, ["not_converged"])


def test_overflow_is_refused():
    with pytest.raises(InvalidInput, match="overflows"):
        fit(np.array([[0.0], [1e60]]), np.array([0, 1]), kernel={"type": "polynomial", "gamma": 1.0})


def test_too_few_iterations_are_reported():
    solution = fit(*rings(1_000), max_iter=1)
    assert (solution.converged, len(solution.loss_trace), solution.notices[0].code) == (False, 1, "not_converged")
