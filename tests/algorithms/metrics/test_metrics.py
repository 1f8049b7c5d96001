import numpy as np
import pytest
from sklearn import metrics as peer

from algorithms.model.predict.inference import predict
from algorithms.model.reports.evaluation import Evaluation
from tests.algorithms.blocks import create, fit, named, rows_of


def evaluate(model, records, y, weight=None):
    evaluation = Evaluation(model)
    for span in slice(0, 2), slice(2, None):
        evaluation.add(rows_of(model, records[span], y[span], None if weight is None else weight[span]))
    return evaluation.report()["metrics"]


@pytest.mark.parametrize("outputs", [1, 3])
def test_regression_matches_scikit_learn_far_from_zero(outputs):
    rng = np.random.default_rng(0)
    x, weight = rng.normal(size=(90, 3)), rng.uniform(0.1, 3, 90)
    y = 1e9 + x[:, :outputs] + rng.normal(size=(90, outputs))
    model = fit(create(), named(x), y, weight, cuts=[30])
    guesses = predict(model, rows_of(model, named(x)), [])["predictions"]
    measures = {"mse": peer.mean_squared_error, "mae": peer.mean_absolute_error, "r2": peer.r2_score}
    for found in evaluate(model, named(x), y, weight), model.state.report.metrics:
        for name, measure in measures.items():
            assert found[name] == pytest.approx(measure(y, guesses, sample_weight=weight), rel=1e-6)


@pytest.mark.parametrize("labels", [["yes", "no"], ["c", "a", "d", "b"]])
def test_classification_matches_scikit_learn(labels):
    rng = np.random.default_rng(0)
    x, weight = rng.normal(size=(200, 4)), rng.uniform(0.1, 3, 200)
    y = [labels[k] for k in (x + rng.normal(size=x.shape))[:, : len(labels)].argmax(axis=1)]
    model = fit(create("logistic_regression"), named(x), y)
    x[0], y[0] = [-1e3, 1e3, 0, 0], labels[0]
    reply, found = predict(model, rows_of(model, named(x)), []), evaluate(model, named(x), y, weight)
    pairs, averaging = (y, reply["predictions"]), {"pos_label": "yes"} if len(labels) == 2 else {"average": "macro"}
    assert found["log_loss"] == pytest.approx(peer.log_loss(y, reply["probabilities"], sample_weight=weight))
    assert found["accuracy"] == pytest.approx(peer.accuracy_score(*pairs, sample_weight=weight))
    assert found["confusion"] == pytest.approx(peer.confusion_matrix(*pairs, sample_weight=weight))
    for name in "precision", "recall", "f1":
        assert found[name] == pytest.approx(getattr(peer, f"{name}_score")(*pairs, sample_weight=weight, **averaging))
        each = getattr(peer, f"{name}_score")(*pairs, sample_weight=weight, average=None)
        assert [own[name] for own in found["by_class"]] == pytest.approx(each)
    assert [own["class"] for own in found["by_class"]] == sorted(labels)
    assert found["positive"] == ("yes" if len(labels) == 2 else None)


def test_an_unknown_class_counts_as_wrong_and_has_no_loss():
    records = named([[-2], [-1], [1], [2]])
    found = evaluate(fit(create("svm"), records, list("aabb")), records, list("aabz"))
    assert (found["accuracy"], found["loss"], found["confusion"][2]) == (0.75, None, [0, 1, 0])
