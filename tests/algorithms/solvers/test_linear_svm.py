import csv
import threading
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse
from scipy.optimize import linprog
from scipy.sparse import csr_array
from sklearn.datasets import load_svmlight_file
from sklearn.svm import SVC, LinearSVC

from algorithms.numerics.errors import Cancelled
from algorithms.numerics.partitions import LocalPartitions
from algorithms.objectives.hinge import Hinge
from algorithms.objectives.losses import losses
from algorithms.solvers.design import Block, design_of
from algorithms.solvers.svm import linear_svm, step
from algorithms.specs.classifiers import SvmSpec


def fit(x, y, l2, weight=None, outputs=1, **options):
    design = design_of(Block(x, y[:, None].astype(float), weight), outputs)
    return linear_svm.solve(design, SvmSpec(algorithm="svm", **options), l2)


def objective(scores, weights, y, l2, weight=None):
    hinge = losses(Hinge(), y[:, None].astype(float), scores.reshape(len(y), -1))
    return np.average(hinge, weights=weight) + 0.5 * l2 * np.square(weights).sum()


def reached(solution, x, y, l2, weight=None):
    """The objective of the predictor, which must be the one reported."""
    value = objective(solution.predictor.scores(x), solution.predictor.weights, y, l2, weight)
    assert solution.converged
    assert value == pytest.approx(solution.statistics["objective"], rel=1e-5)
    return value


def sample(rows, width, noise=1.0):
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, width))
    return x, x @ random.normal(size=width) + noise * random.normal(size=rows) > 0.3


@pytest.mark.parametrize("form", [np.array, csr_array])
@pytest.mark.parametrize("l2", [1e-3, 0.1, 100.0])
@pytest.mark.parametrize("shape", [(200, 6), (40, 500)])
def test_weighted_objective_matches_libsvm(form, l2, shape):
    x, y = sample(*shape)
    weight = np.linspace(0.2, 3, len(y))
    peer = SVC(kernel="linear", C=1 / (l2 * weight.sum()), tol=1e-8).fit(x, y, weight)
    best = objective(peer.decision_function(x), peer.coef_, y, l2, weight)
    # LIBSVM rounds its kernel to single precision, which on separable rows leaves it the worse of the two.
    assert 1 - 1e-3 < reached(fit(form(x), y, l2, weight), x, y, l2, weight) / best < 1 + 1e-4


def test_support_and_margin_match_libsvm(data):
    x, y = load_svmlight_file(data / "libsvm/heart_scale")
    x, y = x.toarray(), y > 0
    solution, peer = fit(x, y, 1 / 270), SVC(kernel="linear", tol=1e-8).fit(x, y)
    assert solution.statistics["support"] == sorted(peer.support_)
    assert solution.statistics["margin"] == pytest.approx(1 / np.linalg.norm(peer.coef_), rel=1e-3)
    assert solution.loss_trace == sorted(solution.loss_trace, reverse=True)


@pytest.mark.parametrize("shape", [(300, 5), (30, 400)])
def test_without_a_bias_matches_liblinear(shape):
    x, y = sample(*shape)
    x[:, :2] = 3 + 0.03 * x[:, :2]
    peer = LinearSVC(loss="hinge", fit_intercept=False, C=10 / len(y), tol=1e-8, max_iter=10**6).fit(x, y)
    solution = fit(x, y, 0.1, bias=False)
    assert not solution.predictor.scores(np.zeros((1, shape[1]))).any()
    best = objective(peer.decision_function(x), peer.coef_, y, 0.1)
    assert reached(solution, x, y, 0.1) == pytest.approx(best, rel=1e-4)


@pytest.mark.parametrize("form", [np.array, csr_array])
def test_offsets_change_nothing(form):
    x, y = sample(300, 4)
    far = x + np.array([1.7e9, 0, -1.7e9, 0])
    assert reached(fit(form(far), y, 1e-3), far, y, 1e-3) == pytest.approx(fit(x, y, 1e-3).loss_trace[-1], rel=1e-5)


def test_far_columns_stand_in_for_a_bias():
    x, y = sample(300, 3)
    far = np.column_stack([x, np.full((300, 2), 1.7e9)])
    assert reached(fit(far, y, 1e-3, bias=False), far, y, 1e-3) == pytest.approx(fit(x, y, 1e-3).loss_trace[-1], 1e-5)


@pytest.mark.parametrize(
    ("name", "target", "columns"),
    [
        ("files/titanic.csv", "Survived", "PassengerId Pclass Age SibSp Parch Fare"),
        ("files/penguins.csv", "sex", "bill_length_mm bill_depth_mm flipper_length_mm body_mass_g year"),
        ("textbook/saheart.csv", "chd", "sbp tobacco ldl adiposity typea obesity alcohol age"),
    ],
)
def test_unscaled_files_reach_the_linear_programme_as_l2_vanishes(data, name, target, columns):
    rows = [
        [row[c] for c in [target, *columns.split()]] for row in csv.DictReader((data / name).read_text().split("\n"))
    ]
    table = np.array([row for row in rows if not {"", "NA"} & set(row)])
    x, y = table[:, 1:].astype(float), table[:, 0] == table[0, 0]
    signed = (2 * y - 1)[:, None] * np.column_stack([x, np.ones(len(y))])
    costs = np.r_[np.zeros(signed.shape[1]), np.full(len(y), 1 / len(y))]
    bounds = [(None, None)] * signed.shape[1] + [(0, None)] * len(y)
    best = linprog(costs, -np.hstack([signed, np.eye(len(y))]), -np.ones(len(y)), bounds=bounds).fun
    assert reached(fit(x, y, 1e-8), x, y, 1e-8) == pytest.approx(best, rel=1e-5)


@pytest.mark.parametrize("scale", [1e-2, 1.0, 1e9])
def test_separable_rows_get_the_widest_margin(scale):
    solution = fit(scale * np.array([[-2.0], [-1], [1], [2]]), np.array([0, 0, 1, 1]), 1e-8)
    assert solution.converged
    assert solution.statistics["margin"] == pytest.approx(scale, rel=1e-5)
    assert solution.statistics["support"] == [1, 2]


@pytest.mark.parametrize("form", [np.array, csr_array])
def test_tall_data_in_blocks(form):
    x, y = sample(30_000, 40)
    peer = LinearSVC(loss="hinge", C=0.01, intercept_scaling=10, tol=1e-3, max_iter=10**5).fit(x, y)
    l2 = 100 / len(y)
    best = objective(peer.decision_function(x), peer.coef_, y, l2)
    solution = fit(form(x), y, l2)
    assert best * (1 - 1e-4) < reached(solution, x, y, l2) < best * (1 + 1e-6)
    assert solution.statistics["iterations"] < 30


def test_wide_sparse_rows_with_a_timestamp_agree_by_every_method(monkeypatch):
    random = np.random.default_rng(1)
    places = np.repeat(np.arange(400, dtype=np.int32), 10), (1e6 ** random.random(4_000)).astype(np.int32)
    words = csr_array((np.ones(4_000), places), shape=(400, 10**6))
    x = scipy.sparse.hstack([words, csr_array(1.7e9 + 1e7 * random.random((400, 1)))], format="csr")
    y = words @ random.normal(size=10**6) + random.normal(size=400) > 0
    by_rows = reached(fit(x, y, 1e-2), x, y, 1e-2)
    monkeypatch.setattr(step, "MAX_FACTOR", 10)
    assert reached(fit(x, y, 1e-2), x, y, 1e-2) == pytest.approx(by_rows, rel=1e-4)
    assert 0.9 < by_rows / fit(words, y, 1e-2).loss_trace[-1] < 1.0001


def test_one_against_the_rest_with_an_empty_class():
    x, _ = sample(150, 3)
    y = x.argmax(axis=1)
    solution = fit(x, y, 0.01, outputs=4)
    scores = solution.predictor.scores(x)
    for k in range(3):
        peer = SVC(kernel="linear", C=1 / 1.5, tol=1e-8).fit(x, y == k)
        assert scores[:, k] == pytest.approx(peer.decision_function(x), abs=1e-2)
    assert solution.statistics["margin"][3] is None
    assert scores.argmax(axis=1).max() == 2


@pytest.mark.parametrize("width", [5, 500])
def test_unsorted_indices_are_read_and_never_written(width):
    x, y = sample(30, width)
    x[:, 1] += 1e6
    backwards = csr_array(x[:, ::-1])
    terms = csr_array((backwards.data, width - 1 - backwards.indices, backwards.indptr), shape=x.shape)
    terms.data.flags.writeable = terms.indices.flags.writeable = False
    assert reached(fit(terms, y, 0.1), x, y, 0.1) == pytest.approx(fit(x, y, 0.1).loss_trace[-1], rel=1e-4)


def test_no_columns_give_the_majority():
    solution = fit(np.zeros((4, 0)), np.array([1, 1, 1, 0]), 1.0)
    assert (solution.converged, solution.predictor.bias[0], solution.loss_trace) == (True, 1.0, [0.5])


def test_too_few_iterations_are_reported():
    solution = fit(*sample(200, 6), 1e-4, max_iter=2)
    assert (solution.converged, len(solution.loss_trace), solution.notices[0].code) == (False, 2, "not_converged")


def test_it_stops_when_the_client_leaves():
    x, y = sample(200, 6)
    block, stop = Block(x, y[:, None].astype(float)), threading.Event()

    def leave(terms):
        stop.set()
        return terms

    design = replace(design_of(block, 1), parts=LocalPartitions([block], stop), expand=leave)
    with pytest.raises(Cancelled):
        linear_svm.solve(design, SvmSpec(algorithm="svm"), 1e-3)
