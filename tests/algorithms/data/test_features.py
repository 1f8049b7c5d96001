"""Missing values, categories, scaling and class weights, against designs built by hand."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression, Ridge

from algorithms.data import encoding, identifiers
from algorithms.data.glitches import observe
from algorithms.data.rows import Rows
from algorithms.data.schema import MIN_GAPS, Schema
from algorithms.data.stream import Stream
from algorithms.model import learning
from algorithms.model.predict.inference import predict
from algorithms.model.reports.summary import summary
from algorithms.model.reports.weights import weights
from algorithms.numerics import moments
from algorithms.numerics.errors import RowError
from algorithms.numerics.limits import Limits
from tests.algorithms.blocks import create, dump, fit, learn, load, named, rows_of, scores

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 2)) * [1, 50] + [0, 1_000]
NOISE = RNG.normal(size=300)
Y = X @ [2, 0.1] + 0.1 * NOISE
LEVELS = ["mzb"[k] for k in np.arange(300) % 3]


def coefficients(model):
    found = weights(model)
    return {"bias": found["bias"], **found["weights"]}


def test_moments_merge_far_from_zero_and_pass_over_gaps():
    x = X + 1e12
    x[::5, 0] = np.nan
    table = moments.merge(moments.measure(x[:70]), moments.measure(x[70:]))
    assert_allclose(moments.mean(table), np.nanmean(x, axis=0), rtol=1e-14)
    assert_allclose(moments.deviation(table), np.nanstd(x - 1e12, axis=0), rtol=1e-12)


def test_sparse_terms_have_the_moments_of_their_dense_form():
    x, weight = np.column_stack([X + 1e9, X * (NOISE > 1)[:, None], 0 * Y, 0 * Y + 0.1]), np.abs(NOISE)
    sparse, dense = moments.measure(csr_array(x), weight), moments.measure(x, weight)
    assert_allclose(moments.mean(sparse), np.average(x, axis=0, weights=weight), rtol=1e-12)
    assert_allclose(moments.deviation(sparse), moments.deviation(dense), rtol=1e-12)
    assert np.array_equal([moments.fields(sparse).low, moments.fields(sparse).high], [x.min(axis=0), x.max(axis=0)])


@pytest.mark.parametrize("width", [1, 27])
def test_moments_are_the_same_to_the_bit_however_rows_are_cut(width):
    rng = np.random.default_rng(1)
    x, weight = rng.normal(size=(23, width)), rng.random(23)
    x[1:][rng.random((22, width)) < 0.2] = np.nan
    table = moments.blank(width)
    for row in range(len(x)):
        observe(x[row : row + 1], weight[row : row + 1], table.copy(), table)
    assert np.array_equal(table, moments.measure(x, weight))


def test_a_gap_is_marked_and_takes_the_mean_in_fit_and_the_mean_so_far_in_learn():
    gappy, whole, running = X.copy(), X.copy(), X.copy()
    gappy[3::4, 1] = np.nan
    whole[3::4, 1] = np.nanmean(gappy[:, 1])
    running[3::4, 1] = [np.nanmean(gappy[:row, 1]) for row in range(3, 300, 4)]
    gaps = np.isnan(gappy[:, 1])
    for train, filled, marked in (fit, whole, gaps), (learn, running, gaps & (gaps.cumsum() >= MIN_GAPS)):
        expected = coefficients(fit(create(), named(np.column_stack([filled, marked])), Y))
        expected["missing(b)"] = expected.pop("c")
        assert coefficients(train(create(rule="rls"), named(gappy), Y)) == pytest.approx(expected)


def streamed(column, cuts=()):
    """A column as `learn` fills it, and the schema afterwards."""
    model = create()
    schema, rows = Schema(), Rows(("a",), np.array(column)[:, None])
    stream = Stream(schema, model.spec, Limits(), [])
    stream.admit(["a"], rows, 0, {})
    filled = [stream.encode(rows[start:stop])[0].numbers for start, stop in pairwise([0, *cuts, len(rows)])]
    return np.concatenate(filled)[:, 0], schema


@pytest.mark.parametrize(
    "glitches",
    [{0: 1e12}, {1: -1e12}, {1: 1e12, 2: 1e12}, {100: 1e12, 150: -1e7, 200: 1e30}, dict.fromkeys(range(90, 140), 1e9)],
)
def test_glitches_stay_out_of_the_mean_that_fills_gaps(glitches):
    column, clean = X[:, 1].copy(), X[:, 1].copy()
    column[list(glitches)], clean[list(glitches)] = list(glitches.values()), np.nan
    column[5::50] = clean[5::50] = np.nan
    filled, schema = streamed(column)
    gaps = np.flatnonzero(np.isnan(column))
    assert_allclose(filled[gaps], [np.nanmean(clean[:row]) for row in gaps])
    assert_allclose(encoding.with_means(schema, np.array([[np.nan]])), np.nanmean(clean))
    assert_allclose(schema.column_moments()[1], np.nanstd(clean))
    by_row, other = streamed(column, range(1, len(column)))
    assert np.array_equal(by_row, filled)
    assert np.array_equal(other.usual, schema.usual)


@pytest.mark.parametrize(
    "column",
    [[1, 2, 1e3, 3, 50], [1, 2] * 20 + [1e6, 2e6] * 30, [0] * 50 + [1e6], [0, 0, 7, 0, 7], [1e-9, *range(1, 20)]],
    ids=["a heavy tail", "a lasting change", "a first event", "an indicator", "a tiny first value"],
)
def test_large_values_that_are_no_glitches_count(column):
    assert streamed([*column, np.nan])[0][-1] == pytest.approx(np.mean(column))


def test_a_glitch_does_not_spoil_later_rows_with_gaps():
    x = X.copy()
    x[60, 0], x[70::5, 0] = 1e12, np.nan
    model = learn(create(), named(x), Y)
    assert scores(model, [{"a": None, "b": 1_000.0}]).item() == pytest.approx(100, abs=1)
    assert coefficients(model)["a"] == pytest.approx(2, rel=0.1)


@pytest.mark.parametrize("rule", ["auto", "rls"])
def test_a_first_row_with_a_gap_does_not_spoil_a_column_far_from_zero(rule):
    records = named(X)
    records[0]["b"] = None
    assert coefficients(learn(create(rule=rule), records, Y))["b"] == pytest.approx(0.1, rel=0.03)


def test_a_late_feature_does_not_spoil_the_class_moments():
    records, labels = named(X), (X[:, 1] > 1_000).tolist()
    for record in records[:5]:
        del record["b"]
    model = learn(create("gaussian_bayes", covariance="diagonal"), records, labels)
    assert np.mean(np.array(predict(model, rows_of(model, records), [])["predictions"]) == labels) > 0.93


@pytest.mark.parametrize(("train", "rule"), [(fit, "auto"), (learn, "rls"), (learn, "auto")])
def test_a_category_is_reported_against_its_first_level_in_sorted_order(train, rule):
    y = X[:, 0] + [{"b": 1, "m": 3, "z": -4}[level] for level in LEVELS]
    model = train(create(rule=rule), [{"a": a, "kind": level} for a, level in zip(X[:, 0], LEVELS, strict=True)], y)
    assert coefficients(model) == pytest.approx({"bias": 1, "a": 1, "kind=m": 2, "kind=z": -5}, abs=1e-3)
    assert not model.state.notices
    assert_allclose(scores(model, [{"a": 0, "kind": None}, {"a": 0, "kind": "unseen"}]), 0, atol=1e-3)


def test_a_level_that_spells_no_number_is_a_word_among_words():
    cars = [{"make": make} for make in ("Infinity", "Nissan", "Toyota")]
    assert_allclose(scores(fit(create(), cars, [1, 2, 4]), cars)[:, 0], [1, 2, 4])
    with pytest.raises(RowError, match="not a number"):
        fit(create(), [{"a": "NaN"}, {"a": "Infinity"}], [1, 2])


def test_a_penalty_is_in_the_units_sent_unless_standardised():
    for standardize, scale in (None, 1), (True, X.std(axis=0)):
        peer = Ridge(alpha=0.5 * 300).fit(X / scale, Y)
        found = coefficients(fit(create(l2=0.5, standardize=standardize), named(X), Y))
        assert_allclose(list(found.values()), [peer.intercept_, *peer.coef_ / scale], rtol=1e-9)


@pytest.mark.parametrize(("ours", "theirs"), [("balanced", "balanced"), ({"1": 3.0}, {1: 3.0})])
def test_class_weight_matches_scikit_learn(ours, theirs):
    labels = (X[:, 0] + NOISE > 1).astype(int).tolist()
    peer = LogisticRegression(C=1e12, class_weight=theirs, solver="newton-cholesky", tol=1e-10).fit(X, labels)
    found = coefficients(fit(create("logistic_regression", class_weight=ours), named(X), labels))
    assert_allclose(list(found.values()), [*peer.intercept_, *peer.coef_[0]], rtol=1e-4)


def test_running_class_weights_are_steady_and_end_balanced():
    model = create("logistic_regression", class_weight="balanced", classes=[0, 1])
    y = ((np.arange(500_000) % 500 == 0) & (np.arange(500_000) >= 5_000)).astype(float)[:, None]
    weight = model.state.classes.running_importance(model.spec, y, None, 0)
    rare = weight[y[:, 0] == 1]
    assert rare[0] < rare[-1] == pytest.approx(250, rel=0.02)
    assert rare.sum() == pytest.approx(weight.sum() / 2, rel=0.05)


def test_two_class_weights_point_to_the_later_class_whichever_came_first():
    for sign in 1, -1:
        x = sign * np.tile([[1.0], [-1.0]], (20, 1))
        model = learn(create("logistic_regression"), named(x), ["yes" if a > 0 else "no" for a in x[:, 0]])
        assert coefficients(model)["a"] > 0


def test_an_identifier_in_a_stream_is_named_and_stops_growing(monkeypatch):
    monkeypatch.setattr(identifiers, "MAX_LEVELS", 100)
    records = [{"a": a, "id": f"u{i}"} for i, a in enumerate(X[:, 0])]
    whole, cut = (learn(create(), records, 2 * X[:, 0], cuts=cuts) for cuts in ([], [7, 99, 100, 101, 200]))
    assert [each["code"] for each in summary(whole)["warnings"]] == ["id_like"]
    assert whole.state.width() == 101
    assert coefficients(whole) == pytest.approx(coefficients(cut), abs=1e-9)
    assert coefficients(whole)["a"] == pytest.approx(2, rel=0.02)


@pytest.mark.parametrize("rule", ["auto", "rls"])
def test_a_category_that_a_small_fit_took_for_an_identifier_joins_once_it_repeats(rule):
    rng = np.random.default_rng(2)
    towns, effects, a = rng.integers(60, size=1_500), 3 * rng.normal(size=60), rng.normal(size=1_500)
    records, y = [{"a": a[n], "town": f"t{town}", "id": f"u{n}"} for n, town in enumerate(towns)], a + effects[towns]
    small = load(dump(fit(create(rule=rule), records[:45], y[:45])))
    assert summary(small)["features"] == {"a": "number", "town": "ignored", "id": "ignored"}
    whole, cut = (learn(small, records[45:], y[45:], cuts=cuts) for cuts in ([], range(1, 60)))
    assert summary(whole)["features"] == {"a": "number", "town": "category", "id": "ignored"}
    assert [each["detail"][:4] for each in summary(whole)["warnings"]] == ["'id'"]
    assert_allclose(scores(whole, records), scores(cut, records), atol=1e-8)
    assert np.abs(scores(whole, records)[:, 0] - y).mean() < 0.3
    assert small.state.schema.features["id"].met is not None
    assert all(feature.met is None for feature in small.state.without_rows().schema.features.values())


@pytest.mark.parametrize("rule", ["auto", "rls"])
@pytest.mark.parametrize("words", [False, True])
def test_a_column_that_a_fit_found_empty_joins_at_its_first_value(rule, words):
    rng = np.random.default_rng(3)
    a, b = rng.normal(size=600), rng.integers(2, size=600)
    late = [None if n < 50 else ["off", "on"][b[n]] if words else float(b[n]) for n in range(600)]
    records, y = [{"b": late[n], "a": a[n]} for n in range(600)], a + 4 * b * (np.arange(600) >= 50)
    small = load(dump(fit(create(rule=rule), records[:40], y[:40])))
    assert summary(small)["features"] == {"b": "ignored", "a": "number"}
    whole, cut = (load(dump(learn(small, records[40:], y[40:], cuts=cuts))) for cuts in ([], range(1, 30)))
    assert summary(whole)["features"] == {"a": "number", "b": "category" if words else "number"}
    assert_allclose(scores(whole, records), scores(cut, records), atol=1e-8)
    assert np.abs(scores(whole, records)[50:, 0] - y[50:]).mean() < 0.2


@pytest.mark.parametrize("train", [fit, learn])
def test_many_levels_that_repeat_are_no_identifier(train):
    model = train(create(), [{"town": f"t{i % 50}"} for i in range(300)], Y, cuts=[40])
    assert not summary(learn(model, [{"town": "new"}], [1.0]))["warnings"]


def test_the_feature_that_passes_the_limit_is_named_with_its_row():
    model = create(limits=Limits(max_features=2), sparse=True)
    with pytest.raises(RowError, match=r"'c'.*VERMIS_MAX_FEATURES") as refusal:
        learning.learn(model, rows_of(model, [{"a": 1}, {"b": 1}, {"a": 2}, {"c": 1}], [1, 2, 3, 4]))
    assert refusal.value.index == 3


def test_a_row_whose_terms_overflow_is_named_in_any_part_of_a_fit():
    records = named(X)
    records[250]["a"] = 1e60
    with pytest.raises(RowError, match="degree") as refusal:
        fit(create(basis={"type": "polynomial"}, l2=1.0), records, Y, cuts=[100, 200])
    assert refusal.value.index == 250
