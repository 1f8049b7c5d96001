import numpy as np
import pytest
from sklearn import metrics as peer

from algorithms.model import learning
from algorithms.model.predict.inference import Asked, predict
from algorithms.model.reports.evaluation import Evaluation
from algorithms.model.reports.summary import summary
from algorithms.numerics.errors import InvalidInput
from tests.algorithms.blocks import create, fit, named, rows_of


def problem(labels, rows=1_500, rare=0.0):
    rng = np.random.default_rng(len(labels))
    x = rng.normal(size=(rows, 3)).round(1)
    odds = 1.5 * x[:, : len(labels)] + rng.gumbel(size=(rows, len(labels)))
    odds[:, 0] -= rare
    return named(x), np.array(labels)[odds.argmax(axis=1)], rng.uniform(0.2, 2, rows)


def evaluated(model, records, y, weight=None, threshold=None, table=False):
    evaluation = Evaluation(model, threshold)
    evaluation.add(rows_of(model, records, y.tolist(), weight))
    return evaluation.report(table)


def oracle(y, labels, values, weight):
    """One against the rest, by class."""
    return {
        name: [measure(y == label, values[:, k], sample_weight=weight) for k, label in enumerate(labels)]
        for name, measure in {"auc": peer.roc_auc_score, "average_precision": peer.average_precision_score}.items()
    }


@pytest.mark.parametrize("algorithm", ["logistic_regression", "svm"])
@pytest.mark.parametrize("labels", [["bad", "good"], ["a", "b", "c"]])
def test_evaluate_is_exact_and_the_fit_is_close(algorithm, labels):
    records, y, weight = problem(labels)
    model = fit(create(algorithm), records, y.tolist(), weight, cuts=[400])
    reply = predict(model, rows_of(model, records), [])
    values = np.array(reply.get("probabilities", reply["scores"]))
    values = np.column_stack([-values, values]) if values.ndim == 1 else values
    exact, binned = evaluated(model, records, y, weight)["metrics"], model.state.report.metrics
    for name, expected in oracle(y, labels, values, weight).items():
        assert [own[name] for own in exact["by_class"]] == pytest.approx(expected, rel=1e-9)
        assert [own[name] for own in binned["by_class"]] == pytest.approx(expected, abs=0.01)
        assert exact[name] == pytest.approx(expected[1] if len(labels) == 2 else np.mean(expected))


def test_a_stream_ranks_a_rare_class_that_joined_second():
    records, y, _ = problem(["bad", "good"], 6_000, rare=5)
    y[0] = "good"
    model = create("logistic_regression", rule="sgd", learning_rate=0.1, positive="bad")
    learned = learning.learn(model, rows_of(model, records, y.tolist()))
    losses = learned.outcomes[:, 0]
    chances = np.where(y == "bad", np.exp(-losses), -np.expm1(-losses))
    found = summary(learned.model)["metrics"]
    assert found["positive"] == "bad"
    assert found["auc"] == pytest.approx(peer.roc_auc_score(y == "bad", chances), abs=0.002)
    assert found["average_precision"] == pytest.approx(peer.average_precision_score(y == "bad", chances), abs=0.01)
    bins = found["calibration"]
    assert sum(each["n"] * each["predicted"] for each in bins) == pytest.approx(chances.sum())
    assert sum(each["n"] * each["observed"] for each in bins) == pytest.approx((y == "bad").sum())


def test_calibration_bins_hold_their_rows():
    records, y, _ = problem(["bad", "good"])
    model = fit(create("logistic_regression"), records, y.tolist())
    chances = np.array(predict(model, rows_of(model, records), [])["probabilities"])[:, 1]
    bins = evaluated(model, records, y)["metrics"]["calibration"]
    assert sum(each["n"] for each in bins) == len(y)
    for each in bins:
        inside = (each["from"] <= chances) & (chances < each["to"])
        assert (each["predicted"], each["observed"]) == pytest.approx(
            (chances[inside].mean(), np.mean(y[inside] == "good"))
        )


@pytest.mark.parametrize("algorithm", ["logistic_regression", "svm"])
@pytest.mark.parametrize("labels", [["bad", "good"], ["bad", "fair", "good"]])
def test_each_row_of_the_threshold_table_is_what_its_threshold_gives(algorithm, labels):
    records, y, _ = problem(labels, rare=0.5)
    model = fit(create(algorithm, positive="bad"), records, y.tolist())
    table = evaluated(model, records, y, table=True)["thresholds"]
    assert 50 <= len(table) <= 101
    for row in table[::12]:
        picks = np.array(predict(model, rows_of(model, records), [], Asked(threshold=row["threshold"]))["predictions"])
        found = evaluated(model, records, y, threshold=row["threshold"])["metrics"]
        for name in "precision", "recall", "f1":
            assert row[name] == pytest.approx(getattr(peer, f"{name}_score")(y == "bad", picks == "bad"))
            assert row[name] == pytest.approx(found[name])


def test_a_threshold_must_know_its_class():
    records, y, _ = problem(["a", "b", "c"], 60)
    with pytest.raises(InvalidInput, match="`positive` is 'z', but the classes are 'a', 'b', 'c'"):
        fit(create("logistic_regression", positive="z"), records, y.tolist())
    with pytest.raises(InvalidInput, match="as `positive` in the spec"):
        evaluated(fit(create("logistic_regression"), records, y.tolist()), records, y, threshold=0.3)
    with pytest.raises(InvalidInput, match="from 0 to 1"):
        evaluated(fit(create("logistic_regression", positive="a"), records, y.tolist()), records, y, threshold=30)
