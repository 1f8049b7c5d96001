import itertools
import math

import numpy as np
import pytest

from algorithms.model.explain.contributions import Explainer
from algorithms.model.explain.effects import effects
from algorithms.model.predict.inference import predict
from algorithms.model.reports.weights import weights
from tests.algorithms.blocks import create, fit, learn, named, rows_of, scores

TRAINING = pytest.mark.parametrize("train", [fit, learn])
OFFSETS = {"u": 0.0, "v": 3.0, "w": -1.0}


def table(rows=400):
    rng = np.random.default_rng(0)
    a, b, g = rng.normal(1e6, 2, rows), rng.normal(0, 100, rows), rng.choice(list(OFFSETS), rows, p=[0.6, 0.3, 0.1])
    y = 1.5 * (a - 1e6) + 0.002 * b + np.array([OFFSETS[level] for level in g])
    return [{"a": a[i], "b": b[i], "g": str(g[i])} for i in range(rows)], y


def by_column(model):
    return {effect["column"]: effect for effect in effects(model, 100)["effects"]}


@TRAINING
@pytest.mark.parametrize(
    ("algorithm", "classes", "spec"),
    [
        ("linear_regression", 0, {}),
        ("linear_regression", 0, {"interactions": [["b", "g"]], "kinds": {"note": "text"}}),
        ("linear_regression", 0, {"basis": {"type": "polynomial", "degree": 2}}),
        ("linear_regression", 0, {"basis": {"type": "cmac"}, "l2": 0.01}),
        ("logistic_regression", 2, {"standardize": True}),
        ("logistic_regression", 3, {"basis": {"type": "rbf", "centers": 8}}),
        ("svm", 2, {"kernel": {"type": "rbf"}}),
        ("gaussian_bayes", 3, {"covariance": "diagonal"}),
    ],
)
def test_contributions_and_the_baseline_sum_to_the_score(train, algorithm, classes, spec):
    records, y = table(300)
    for at, record in enumerate(records):
        record |= {"note": ["red fox", "red", "blue owl"][at % 3], "when": f"2021-03-{1 + at % 28:02} {at % 23:02}:30"}
        record["b"] = None if at % 7 == 6 else record["b"]
    y = [["z", "y", "x"][k] for k in np.digitize(y, [0, 3][: classes - 1])] if classes else np.column_stack([y, -y])
    model = train(create(algorithm, **spec), records, y)
    rows, explainer = rows_of(model, [*records[:8], records[0] | {"g": "new"}]), Explainer(model)
    reply, found = predict(model, rows, []), explainer.contributions(rows)
    assert all(each.keys() == records[0].keys() for each in found)
    totals = [explainer.baseline + np.sum(list(each.values()), axis=0) for each in found]
    assert np.array(totals) == pytest.approx(np.array(reply.get("scores", reply["predictions"])), rel=1e-7, abs=1e-7)
    assert by_column(model).keys() == {*records[0], *map("*".join, spec.get("interactions", []))}


@TRAINING
def test_a_linear_model_is_explained_by_its_closed_form(train):
    records, y = table()
    model = train(create(rule="rls"), records, y)
    a, g = np.array([each["a"] for each in records]), np.array([OFFSETS[each["g"]] for each in records])
    found = Explainer(model).contributions(rows_of(model, records))
    assert [each["a"] for each in found] == pytest.approx(1.5 * (a - a.mean()), abs=1e-6)
    assert [each["g"] for each in found] == pytest.approx(g - g.mean(), abs=1e-6)
    shown = by_column(model)
    assert list(shown) == ["a", "g", "b"]
    assert (shown["a"]["importance"], shown["g"]["importance"]) == pytest.approx((1.5 * a.std(), g.std()))
    assert shown["g"]["levels"] == pytest.approx({level: value - g.mean() for level, value in OFFSETS.items()})
    curve = shown["a"]["curve"]
    assert (curve["x"][0], curve["x"][-1]) == (a.min(), a.max())
    assert curve["effect"] == pytest.approx(1.5 * (np.array(curve["x"]) - a.mean()), abs=1e-6)


def test_contributions_to_a_quadratic_are_its_shapley_values():
    x = np.random.default_rng(0).normal(size=(80, 3))
    model = fit(create(basis={"type": "polynomial", "degree": 2}), named(x), x[:, 0] * x[:, 2] + x[:, 1] ** 2 - x[:, 0])

    def value(present):
        return scores(model, named([np.where(np.isin(range(3), present), x[0], x.mean(axis=0))])).item()

    expected = dict.fromkeys("abc", 0.0)
    for order in itertools.permutations(range(3)):
        for place, column in enumerate(order):
            expected["abc"[column]] += (value(order[: place + 1]) - value(order[:place])) / math.factorial(3)
    assert Explainer(model).contributions(rows_of(model, named(x[:1])))[0] == pytest.approx(expected)
    curve = by_column(model)["b"]["curve"]
    assert np.ptp(curve["effect"] - np.square(curve["x"])) < 1e-6
    assert by_column(model)["c"]["importance"] > 0.3


def test_a_sparse_row_lists_only_what_it_has():
    records = [{f"w{at % 9}": 1.0, f"w{at % 4 + 9}": 2.0} for at in range(60)]
    model = fit(create(sparse=True, l2=0.01), records, np.arange(60) % 9)
    (found,), own = Explainer(model).contributions(rows_of(model, records[:1])), weights(model)
    assert found == pytest.approx({name: value * own["weights"][name] for name, value in records[0].items()})
    assert Explainer(model).baseline == pytest.approx(own["bias"])


def test_a_date_shows_its_cycles():
    hours = np.arange(24 * 28)
    stamps = np.datetime_as_string(np.datetime64("2024-01-01T00:00") + hours.astype("timedelta64[h]")).tolist()
    y = np.cos(2 * np.pi * (hours - 8) / 24) + np.cos(2 * np.pi * (hours / 24 - 5) / 7)
    cycles = by_column(fit(create(), [{"when": stamp} for stamp in stamps], y))["when"]["cycles"]
    peaks = {name: curve["x"][np.argmax(curve["effect"])] for name, curve in cycles.items()}
    assert peaks == pytest.approx({"day": 8, "week": 5}, abs=0.1)


@TRAINING
def test_top_weights_go_by_effect_and_not_by_units(train):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 3)) * [1e-4, 1, 1e4]
    model = train(create(), named(x), x @ [1e3, 1, 3e-4])
    found = weights(model, top=2, importance=True)
    assert list(found["weights"]) == ["c", "b"]
    assert found["importance"] == pytest.approx({"c": 3e-4 * x[:, 2].std(), "b": x[:, 1].std()}, rel=1e-3)


@TRAINING
def test_the_auto_basis_shows_its_curves_and_pairs_and_its_contributions_sum_to_the_score(train):
    rng = np.random.default_rng(0)
    x, g = rng.uniform(-1, 1, (1_024, 3)), rng.choice(list(OFFSETS), 1_024)
    records = [row | {"g": str(level)} for row, level in zip(named(x), g, strict=True)]
    y = 3 * x[:, 0] ** 2 + x[:, 1] * np.select([g == "u", g == "v"], [2.0, -2.0]) + 0.05 * rng.normal(size=len(x))
    model = train(create(basis={"type": "auto"}), records, y)
    explainer, found = Explainer(model), effects(model, 100)
    sums = [explainer.baseline + sum(row.values()) for row in explainer.contributions(rows_of(model, records[:50]))]
    np.testing.assert_allclose(sums, scores(model, records[:50])[:, 0], atol=1e-12)
    curve = by_column(model)["a"]["curve"]
    np.testing.assert_allclose(curve["effect"], 3 * np.square(curve["x"]) - 1, atol=0.25)
    assert by_column(model)["a"]["importance"] == pytest.approx(3 * np.std(x[:, 0] ** 2), rel=0.15)
    first, *others = found["pairs"]
    assert first["strength"] == pytest.approx(math.sqrt(8 / 9), rel=0.2)
    assert all(pair["strength"] < 0.1 for pair in others)
    axes = dict(zip(first["columns"], (first["x"], first["y"]), strict=True))
    table = np.array(first["effect"]) if first["columns"] == ["b", "g"] else np.transpose(first["effect"])
    slopes = [{"u": 2, "v": -2, "w": 0}[level] for level in axes["g"]]
    np.testing.assert_allclose(table, np.outer(axes["b"], slopes), atol=0.3)
