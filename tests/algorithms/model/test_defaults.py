"""Defaults that depend on the rest of the spec, and the limits and ties that a fit hands on."""

import csv

import numpy as np
import pytest

from algorithms.model.predict.inference import predict
from algorithms.model.reports import summary
from algorithms.model.reports.weights import weights
from algorithms.numerics.errors import InvalidInput, LimitExceeded
from algorithms.numerics.limits import Limits
from tests.algorithms.blocks import create, dump, fit, learn, load, named, rows_of, scores


def table(path, target):
    with path.open(encoding="utf-8") as file:
        records = list(csv.DictReader(file))
    return records, [record.pop(target) for record in records]


@pytest.mark.parametrize(
    "basis", [{"type": "random"}, {"type": "granule"}, {"type": "cmac"}, {"type": "rbf", "centers": "data"}]
)
def test_a_basis_that_can_memorise_is_penalised_unless_told_otherwise(basis):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (600, 2))
    truth = np.sin(2 * x[:, 0]) + x[:, 1]
    y = truth + 0.3 * rng.normal(size=600)
    chosen, plain = (fit(create(basis=basis, **l2), named(x[:130]), y[:130]) for l2 in ({}, {"l2": 0}))
    errors = [np.mean((scores(model, named(x[130:]))[:, 0] - truth[130:]) ** 2) for model in (chosen, plain)]
    assert errors[0] < min(errors[1], 0.1 * truth.var())
    assert [summary.summary(load(dump(model)))["spec"]["l2"] for model in (chosen, plain)] == ["auto", 0]
    assert summary.summary(chosen)["l2"] == summary.fit_results(chosen)["statistics"]["l2"] > 0
    assert summary.summary(plain)["l2"] == 0


def test_least_squares_on_words_is_penalised_by_default_and_stops_soon_without(data):
    records, labels = table(data / "streams/sms_spam.csv", "label")
    y = np.array(labels) == "spam"
    models = [fit(create(features={"body": "text"}, **l2), records[:4_500], y[:4_500]) for l2 in ({}, {"l2": 0})]
    chosen, plain = (np.mean((scores(model, records[4_500:])[:, 0] - y[4_500:]) ** 2) for model in models)
    assert chosen < 0.02 < plain < 0.03
    assert models[1].state.report.converged
    assert len(models[1].state.report.loss_trace) < 1_000


def test_pegasos_and_its_fit_share_a_penalty():
    x = np.random.default_rng(0).normal(size=(50, 2))
    default, given = (
        fit(create("svm", **spec), named(x), (x[:, 0] > 0).tolist()) for spec in ({"rule": "pegasos"}, {"l2": 0.01})
    )
    assert default.spec.l2 == 0.01
    assert weights(default) == weights(given)


@pytest.mark.parametrize("options", [{}, {"bias": False}, {"standardize": True}, {"basis": {"type": "random"}}])
def test_a_converged_perceptron_predicts_its_rows_though_binary_terms_tie(options):
    rng, converged = np.random.default_rng(0), 0
    for trial in range(40):
        x = rng.integers(2, size=(25, 9))
        y = (x @ rng.normal(size=(9, 2 + trial % 2))).argmax(axis=1).tolist()
        if len(set(y)) > 1 and (model := fit(create("perceptron", **options), named(x), y)).state.report.converged:
            converged += 1
            assert predict(model, rows_of(model, named(x)), [])["predictions"] == y
    assert converged > 25


@pytest.mark.parametrize("covariance", ["shared", "full", "diagonal"])
def test_gaussian_bayes_keeps_a_sane_loss_on_classes_with_little_variance(data, covariance):
    records, labels = table(data / "streams/segment.csv", "category")
    records = [{name: float(cell) for name, cell in record.items()} for record in records]
    found = summary.summary(learn(create("gaussian_bayes", covariance=covariance), records, labels))["metrics"]
    assert found["log_loss"] < 2.5
    assert found["accuracy"] > 0.78


def test_learning_on_from_a_kernel_fit_keeps_to_the_models_own_limits():
    rng = np.random.default_rng(0)
    records, y = named(rng.normal(size=(400, 20))), rng.integers(2, size=400).tolist()
    data = dump(fit(create("svm", kernel={"type": "rbf"}, budget=2), records, y))
    with pytest.raises(LimitExceeded, match="VERMIS_MAX_MEMORY"):
        learn(load(data, Limits(max_memory=100_000)), records[:1], y[:1])
    roomy = learn(load(data, Limits(max_memory=1_000_000)), records[:1], y[:1])
    with pytest.raises(LimitExceeded, match="VERMIS_MAX_MEMORY"):
        learn(roomy, [{f"new{i}": 1.0 for i in range(100)}], y[:1])


@pytest.mark.parametrize("train", [fit, learn])
def test_a_rate_by_name_is_used_beside_a_basis_and_refused_inside_it(train):
    records = [{"a": i / 20, "g": "pq"[i % 2]} for i in range(20)]
    y, basis = [i % 2 for i in range(20)], {"type": "fourier", "order": 1}
    still, moving = (train(create("perceptron", basis=basis, learning_rate={"g": r}), records, y) for r in (0.0, 0.5))
    assert weights(still)["weights"]["g=q"] == 0 < weights(moving)["weights"]["g=q"]
    with pytest.raises(InvalidInput, match="The basis takes in 'a'"):
        train(create("perceptron", basis=basis, learning_rate={"a": 0.5}), records, y)
