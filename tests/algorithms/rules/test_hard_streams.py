"""Streams that the default rule once got wrong, through the whole of `learn`."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from algorithms.data.rows import Coded, Rows
from algorithms.model import learning
from algorithms.model.fitting import fit, numbered
from algorithms.model.predict import intervals
from algorithms.model.reports.weights import weights
from algorithms.numerics.partitions import LocalPartitions
from algorithms.objectives.logistic import probabilities
from algorithms.rules.auto.state import INFORMATION, layers_of
from tests.algorithms import blocks
from tests.algorithms.blocks import create, dump, load, rows_of

both_forms = pytest.mark.parametrize("rule", ["auto", "adaptive"])


def table(model, x, y=None):
    x = np.ascontiguousarray(x, float).reshape(len(x), -1)
    rows = Rows(tuple(f"c{j}" for j in range(x.shape[1])), x)
    if y is not None and model.config.classifier:
        rows.labels = Coded(np.asarray(y, np.int32), list(range(int(max(y)) + 1)))
    elif y is not None:
        rows.y = np.array(y, float)[:, None]
    return rows


def stream(x, y, **spec):
    """The model, its predictions before each row was learned, and the codes of its warnings."""
    model = create(**spec)
    model, outcomes, notices = learning.learn(model, table(model, x, y))
    return model, outcomes[:, 1], {notice.code for notice in notices}


def predict(model, x):
    return model.config.family.link.mean(model.scores(table(model, x)))[:, 0]


def late(x, y, delay, **spec):
    """For each block of `delay` rows: the model that has learned those before it, and the block."""
    model = create(**spec)
    for start in range(0, len(y), delay):
        block = slice(start, start + delay)
        yield model, block
        model = learning.learn(model, table(model, x[block], y[block])).model


def persistent(rng, rows, memory):
    """Noise of variance 1 that keeps this much of itself from row to row."""
    noise = rng.normal(size=rows) * np.sqrt(1 - memory**2)
    for i in range(1, rows):
        noise[i] += memory * noise[i - 1]
    return noise


def lagged(series):
    return np.column_stack([series[2:-1], series[1:-2], series[:-3]]), series[3:]


@pytest.mark.parametrize("delay", [48, 500])
def test_late_labels_cost_no_more_than_never_forgetting(delay):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(8000, 3))
    y = x @ [1, -1, 0.5] + persistent(rng, 8000, 0.9)
    ours = np.concatenate([predict(model, x[block]) for model, block in late(x, y, delay) if block.start])
    design = np.column_stack([np.ones(8000), x])
    still = [design[at : at + delay] @ np.linalg.lstsq(design[:at], y[:at])[0] for at in range(delay, 8000, delay)]
    assert np.square(ours - y[delay:]).mean() < 1.05 * np.square(np.concatenate(still) - y[delay:]).mean()
    assert np.square(stream(x, y, horizon=1)[1] - y).mean() < 0.35


@pytest.mark.parametrize("noise", [0.05, 5])
def test_a_meter_that_only_rises_is_followed(noise):
    rng, clock = np.random.default_rng(0), np.arange(4000)
    y = np.where(clock < 2000, 1.0, 5.0).cumsum() + noise * rng.normal(size=4000)
    _, found, codes = stream(np.column_stack([clock, rng.normal(size=4000)]), y)
    assert np.abs(found - y)[2100:].mean() < 1.2 * noise
    assert "sorted_rows" not in codes


@both_forms
def test_a_file_of_categories_sorted_by_its_target_ends_near_a_fit_and_says_so(rule):
    rng = np.random.default_rng(0)
    levels = rng.integers(12, size=(4000, 3))
    y = rng.normal(size=(3, 12))[np.arange(3), levels].sum(axis=1) + rng.normal(size=4000)
    records, order = [dict(zip("abc", map("v{}".format, row), strict=True)) for row in levels], np.argsort(y[:3000])
    model = create(rule=rule)
    model, _, notices = learning.learn(model, rows_of(model, [records[i] for i in order], y[order]))
    assert np.square(blocks.scores(model, records[3000:])[:, 0] - y[3000:]).mean() < (1.1 if rule == "auto" else 2)
    assert "sorted_rows" in {notice.code for notice in notices}


@pytest.mark.parametrize("data", [load_digits, load_breast_cancer])
def test_a_file_sorted_by_class_ends_near_a_fit_however_it_is_cut(data):
    x, held_x, y, held_y = train_test_split(*data(return_X_y=True), random_state=0)
    x, y = x[np.argsort(y, kind="stable")], np.sort(y)
    best = make_pipeline(StandardScaler(), LogisticRegression()).fit(x, y).predict_proba(held_x)
    model = create("logistic_regression")
    rows = Rows(table(model, x).names, x, labels=Coded(y.astype(np.int32), np.unique(y).tolist()))
    whole = learning.learn(model, rows).model
    assert log_loss(held_y, probabilities(whole.scores(table(whole, held_x)))) < 1.6 * log_loss(held_y, best)
    for start in range(0, len(y), 301):
        model = learning.learn(model, rows[start : start + 301]).model
    assert dump(model) == dump(whole)


@both_forms
@pytest.mark.parametrize("seed", range(4))
def test_a_mostly_zero_target_is_predicted_by_its_mean(rule, seed):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(4000, 3)), (rng.random(4000) < 0.02) * rng.lognormal(7.5, 1.2, 4000)
    assert predict(stream(x, y, rule=rule)[0], x).mean() == pytest.approx(y.mean(), rel=0.06)


@both_forms
def test_rare_large_targets_count_in_full(rule):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(5000, 3)), 10 + rng.normal(size=5000)
    y[[700, 1500, 2600, 3100, 4200]] = 9e3, 2e4, 1.2e4, 7e3, 3e4
    assert predict(stream(x, y, rule=rule)[0], x).mean() == pytest.approx(y.mean(), rel=0.02)
    model, _, codes = stream(x[:1000], y[:1000], rule=rule)
    assert "outlier_held" in codes
    assert not any(name.startswith("held") for name in model.state.without_rows().online.shared)
    assert predict(learning.learn(load(dump(model)), table(model, x[1000:], y[1000:])).model, x).mean() > 25


@both_forms
def test_blanks_beside_a_rare_level_leave_it_near_its_rows(rule):
    rng = np.random.default_rng(0)
    records = [{"g": level} for level in ["a"] * 300 + ["b"] + ["a", "a", "a", None] * 100]
    y = [{"a": 100, "b": 100, None: 70}[row["g"]] + rng.uniform(-3, 3) for row in records]
    assert blocks.scores(blocks.learn(create(rule=rule), records, y), [{"g": "b"}])[0, 0] == pytest.approx(100, abs=5)


@pytest.mark.parametrize(("fitted", "l2"), [(0, 0.01), (100, 0.01), (100, None)])
def test_without_a_bias_it_ends_at_ridge_through_the_origin(fitted, l2):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 4)) + 1
    y = x @ [1, -2, 3, 0] + rng.normal(size=3000)
    model = create(bias=False, l2=l2)
    if fitted:
        model = fit(model.config, LocalPartitions(list(numbered([table(model, x[:fitted], y[:fitted])]))))
    model = learning.learn(model, table(model, x[fitted:], y[fitted:])).model
    expected = np.linalg.solve(x.T @ x + 3000 * (l2 or 0) * np.eye(4), x.T @ y)
    np.testing.assert_allclose(model.predictor.weights[:, 0], expected, atol=0.01)


def test_a_fit_with_large_weights_counts_as_its_rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 5))
    rows = table(model := create(), x, x.sum(axis=1) + 3 * rng.normal(size=2000))
    rows.weight = rng.uniform(1000, 2000, 2000)
    few, every = (fit(model.config, LocalPartitions(list(numbered([each])))) for each in (rows[:60], rows))
    weights = learning.learn(few, rows[60:]).model.predictor.weights
    np.testing.assert_allclose(weights, every.predictor.weights, atol=0.1)


@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_a_wild_early_score_does_no_lasting_harm_under_a_log_link(family):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 3))
    mean = np.exp(2 + x @ [1, 0.5, 0])
    y = rng.poisson(mean) if family == "poisson" else mean * rng.gamma(5, 0.2, 3000)
    x[20, 0], x[21, 0] = 17, -17
    assert np.median(np.abs(np.log(predict(stream(x, y, family=family)[0], x) / mean))) < 0.25


@pytest.mark.parametrize("family", ["poisson", "gamma", "tweedie", "huber", "quantile"])
@pytest.mark.parametrize("horizon", [1, 400])
def test_no_first_target_spoils_a_stream(family, horizon):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 1))
    y = rng.gamma(100, np.exp(0.2 * x[:, 0]) / 5)
    for y[0] in range(15, 30):
        model, found, _ = stream(x, y, family=family, horizon=horizon)
        assert np.abs(found - y)[100:].mean() < 2.2, y[0]
        assert np.abs(layers_of(model.state.online.shared["table"])[..., :INFORMATION]).max() < 1e3


@pytest.mark.parametrize(("column", "row", "tiny"), [(0, 1, 0), (3, 30, 20)])
def test_a_glitch_is_held_in_a_flag_and_while_another_column_changes_its_units(column, row, tiny):
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.random(1000) < 0.3, rng.normal(size=(1000, 2))])
    x[:tiny, 2] *= 1e-15
    y = x @ [5, 1, 0.1] + rng.normal(size=1000)
    spoiled = np.column_stack([x, y])
    spoiled[row, column] = 1e7
    assert np.square(predict(stream(spoiled[:, :3], spoiled[:, 3])[0], x) - y).mean() < 1.1


def test_rates_that_open_with_zeros_may_be_in_any_unit():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    y = rng.poisson(np.exp(0.7 * x - 1)) * (np.arange(1000) > 3)
    small, whole = (predict(stream(x, unit * y, family="poisson")[0], x) / unit for unit in (1e-9, 1))
    np.testing.assert_allclose(small, whole, rtol=0.02)


def test_large_counts_are_not_shrunk_more_than_small_ones():
    rng = np.random.default_rng(0)
    levels, effects = rng.integers(30, size=600), rng.normal(size=30)
    y = rng.poisson(500 * np.exp(effects[levels]))
    model = blocks.learn(create(family="poisson"), [{"g": f"v{level}"} for level in levels], y.tolist())
    found = blocks.scores(model, [{"g": f"v{level}"} for level in range(30)])[:, 0]
    assert np.median(np.abs(found - np.log(500) - effects)) < 0.05


def test_rare_clicks_on_many_ids_are_calibrated():
    # With 3,000 clicks, chance moves one model's rate by about 3%.
    ratios = np.array([served_over_true_rate(seed) for seed in range(4)])
    assert ratios.mean() == pytest.approx(1, abs=0.025)
    assert ratios == pytest.approx(1, abs=0.07)


def served_over_true_rate(seed):
    rng, sizes = np.random.default_rng(seed), {"user": 20_000, "ad": 2000, "site": 300}
    ids = {name: (rng.zipf(1.2, 200_000) % size).astype(np.int32) for name, size in sizes.items()}
    odds = sum(0.5 * rng.normal(size=size)[ids[name]] for name, size in sizes.items())
    y = rng.random(200_000) < 1 / (1 + np.exp(4.2 - odds + odds.mean()))
    columns = {name: Coded(ids[name], [f"{name}{n}" for n in range(size)]) for name, size in sizes.items()}
    rows = Rows((), np.empty((200_000, 0)), columns, labels=Coded(y.astype(np.int32), [0, 1]))
    model = learning.learn(create("logistic_regression", classes=[0, 1]), rows[:150_000]).model
    return probabilities(model.scores(rows[150_000:]))[:, 1].mean() / y[:150_000].mean()


def test_clicks_on_crossed_ids_are_calibrated_as_they_are_served():
    rng, sizes, count = np.random.default_rng(3), {"user": 10_000, "ad": 400, "site": 300}, 200_000
    ids = {name: (size ** rng.random(count)).astype(np.int32) for name, size in sizes.items()}
    odds = sum(0.5 * rng.normal(size=size)[ids[name]] for name, size in sizes.items())
    odds += 0.6 * rng.normal(size=(sizes["ad"], sizes["site"]))[ids["ad"], ids["site"]]
    y = rng.random(count) < 1 / (1 + np.exp(3.8 - odds + odds.mean()))
    columns = {name: Coded(ids[name], [f"{name}{n}" for n in range(size)]) for name, size in sizes.items()}
    rows = Rows((), np.empty((count, 0)), columns, labels=Coded(y.astype(np.int32), [0, 1]))
    model, served = create("logistic_regression", classes=[0, 1], interactions=[["ad", "site"], ["user", "ad"]]), []
    for start in range(0, count, 5_000):
        served.append(probabilities(model.scores(rows[start : start + 5_000]))[:, 1])
        model = learning.learn(model, rows[start : start + 5_000]).model
    assert np.mean(served[1:]) == pytest.approx(y[5_000:].mean(), rel=0.05)


@both_forms
def test_balanced_weights_rank_a_late_rare_class_as_well(rule):
    rng = np.random.default_rng(0)
    y = (rng.random(60_000) < 0.002) & (np.arange(60_000) > 5000)
    x = rng.normal(size=(60_000, 10)) + np.outer(y, np.full(10, 0.7))
    plain, balanced = (
        stream(x[:20_000], y[:20_000], algorithm="logistic_regression", rule=rule, class_weight=option)[0]
        for option in (None, "balanced")
    )
    scores = [roc_auc_score(y[20_000:], predict(model, x[20_000:])) for model in (plain, balanced)]
    assert scores[1] > scores[0] - 0.015 > 0.89


@both_forms
def test_a_stray_label_starts_near_its_frequency(rule):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20_001, 5))
    y = np.append(x[:-1, 0] + rng.logistic(size=20_000) > 0, 2)
    model = stream(x, y, algorithm="logistic_regression", rule=rule)[0]
    assert probabilities(model.scores(table(model, x)))[:, 2].mean() < 0.001


@both_forms
@pytest.mark.parametrize("fault", ["units", 1, 20, 200])
def test_a_change_of_units_or_a_glitch_does_no_lasting_harm(rule, fault):
    series, end = 20 + 3 * persistent(np.random.default_rng(0), 3000, 0.98), 2000
    if fault == "units":
        series[end:] /= 1000
    else:
        series[end - fault : end] = 65535
    x, y = lagged(series)
    _, found, codes = stream(x, y, rule=rule)
    after = slice(end + 30, end + 130)
    assert np.abs(found - y)[after].mean() < 2 * np.abs(x[:, 0] - y)[after].mean()
    assert codes & {"restarted", "outlier_dropped"}


def test_a_model_comes_back_after_a_long_fault():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(6000, 30))
    y = x.sum(axis=1) + rng.normal(size=6000)
    y[5000:5300] = 9999
    assert np.square(stream(x, y)[1] - y)[5330:5430].mean() < 1.5


def test_trials_do_not_depend_on_how_rows_are_cut():
    series = 20 + 3 * persistent(np.random.default_rng(1), 900, 0.9)
    series[[3, 200]], series[300:340], series[600:] = (1e6, 900), 65535, series[600:] * 1e3
    x, y = lagged(series)
    *_, (model, block) = late(x, y, 7)
    assert dump(model) == dump(stream(x[: block.start], y[: block.start])[0])


def test_a_signal_between_nearly_equal_columns_is_found():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(6000, 12))
    x, y = (100 + z[:, :1] + 1e-4 * z) * np.logspace(-2, 4, 12), z.sum(axis=1) / 3 + rng.normal(size=6000)
    best = LinearRegression().fit(z[:5000], y[:5000]).predict(z[5000:])
    ours = predict(stream(x[:5000], y[:5000])[0], x[5000:])
    assert np.square(ours - y[5000:]).mean() < 1.02 * np.square(best - y[5000:]).mean()


@both_forms
@pytest.mark.parametrize("family", ["poisson", "gamma", "tweedie", "huber", "quantile"])
@pytest.mark.parametrize("unit", [1.0, 1e6])
def test_every_family_ends_near_its_truth(rule, family, unit):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(6000, 4))
    truth, options = np.exp(x @ [0.5, -0.4, 0.2, 0]), {}
    if family in ("huber", "quantile"):
        truth = np.log(truth) + 10
        y = truth + (rng.standard_t(2, 6000) if family == "huber" else rng.normal(size=6000) - 1.2816)
        options = {"quantile": 0.9} if family == "quantile" else {}
    else:
        y = truth * rng.gamma(2, 0.5, 6000) if family == "gamma" else rng.poisson(truth)
    found = predict(stream(x, y * unit, rule=rule, family=family, **options)[0], x) / unit
    assert np.abs(found - truth).mean() < 0.08


@pytest.mark.parametrize("start", ["fit", "learn"])
def test_a_lasso_stays_sparse(start):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 12))
    y = x[:, :3] @ [2, -1, 0.5] + rng.normal(size=3000)
    model = getattr(blocks, start)(create(l1=0.15), blocks.named(x[:500]), y[:500])
    found = np.array(list(weights(blocks.learn(model, blocks.named(x[500:]), y[500:]))["weights"].values()))
    assert not found[3:].any()
    np.testing.assert_allclose(found, Lasso(0.15).fit(x, y).coef_, atol=0.15)


RULES = [{}, {"rule": "adaptive"}, {"rule": "rls"}, {"rule": "rls", "forgetting": 0.98}, {"rule": "sgd"}]


@pytest.mark.parametrize("spec", RULES, ids=str)
@pytest.mark.parametrize("kind", ["steady", "persistent", "drifting"])
def test_intervals_hold_when_labels_come_a_day_late(spec, kind):
    rng, hours = np.random.default_rng(0), np.arange(6000)
    x = np.column_stack([np.sin(hours * np.pi / 12), np.cos(hours * np.pi / 12), rng.normal(size=6000)])
    noise = persistent(rng, 6000, 0.95) if kind == "persistent" else rng.standard_t(4, 6000)
    y = 10 + x @ [3, 1, 1] + noise + (kind == "drifting") * 0.1 * rng.normal(size=6000).cumsum()
    inside = []
    for model, block in late(x, y, 24, **spec):
        if block.start > 500:
            rows = table(model, x[block])
            lower, upper = intervals.bounds(model, rows, model.scores(rows), 0.9)
            inside.append((lower[:, 0] <= y[block]) & (y[block] <= upper[:, 0]))
    assert np.mean(inside) == pytest.approx(0.9, abs=0.03)


@both_forms
def test_intervals_are_narrow_after_a_glitch(rule):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1050, 2))
    y = 20 + x.sum(axis=1) + rng.normal(size=1050)
    y[1000:1005] = 9999
    model = stream(x, y, rule=rule)[0]
    lower, upper = intervals.bounds(model, table(model, x), model.scores(table(model, x)), 0.9)
    assert (upper - lower).mean() == pytest.approx(2 * 1.645, rel=0.2)
