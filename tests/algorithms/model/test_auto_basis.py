"""The `auto` basis under `fit`. Most data is made with known noise, so that the least possible loss is known."""

import functools

import numpy as np
import pytest
import statsmodels.api as sm
from msgspec.structs import replace
from pydantic import ValidationError
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss, mean_pinball_loss

from algorithms.model.model import Model
from algorithms.model.predict.inference import Asked, predict
from algorithms.numerics.errors import InvalidInput
from tests.algorithms.blocks import create, dump, fit, load, named, rows_of, scores

AUTO = {"type": "auto"}
TRAIN, TEST = slice(1_000), slice(1_000, None)


def inputs(columns=5, rows=3_000):
    rng = np.random.default_rng(0)
    return rng.uniform(-1, 1, (rows, columns)), rng


def bent(x):
    return np.sin(3 * x[:, 0] * x[:, 1]) + x[:, 2] ** 2 + (x[:, 3] > 0.3)


def fitted(x, y, algorithm="linear_regression", weight=None, **spec):
    return fit(create(algorithm, basis=AUTO, **spec), x if isinstance(x, list) else named(x), y, weight)


def answer(model, x, field="predictions", **options):
    return np.array(predict(model, rows_of(model, x if isinstance(x, list) else named(x)), [], Asked(**options))[field])


def rmse(errors):
    return np.sqrt(np.mean(np.square(errors)))


@functools.cache
def regression():
    x, rng = inputs()
    y = bent(x) + 0.2 * rng.normal(size=len(x))
    return fitted(x[TRAIN], y[TRAIN]), x, y


def test_it_beats_gradient_boosting_and_reports_an_honest_held_out_loss():
    model, x, y = regression()
    error = rmse(answer(model, x[TEST]) - y[TEST])
    assert error < 0.95 * rmse(HistGradientBoostingRegressor().fit(x[TRAIN], y[TRAIN]).predict(x[TEST]) - y[TEST])
    held_out = model.state.report.statistics["held_out"]
    assert np.sqrt(held_out["auto"]["mse"]) == pytest.approx(error, rel=0.15)
    line = np.linalg.lstsq(np.c_[x, np.ones(len(x))][TRAIN], y[TRAIN])[0]
    assert held_out["linear"]["mse"] == pytest.approx(np.mean((x @ line[:-1] + line[-1] - y)[TEST] ** 2), rel=0.1)


def test_on_a_handful_of_rows_it_does_as_well_as_a_penalised_line():
    grades = sm.datasets.spector.load()
    x, y, losses = np.array(grades.exog), np.array(grades.endog, bool), []
    for seed in range(40):
        train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [22])
        line = fit(create("logistic_regression", l2="auto"), named(x[train]), y[train].tolist())
        models = fitted(x[train], y[train].tolist(), "logistic_regression"), line
        losses.append([log_loss(y[test], answer(m, x[test], "probabilities"), labels=[False, True]) for m in models])
    grown, straight = np.mean(losses, axis=0)
    assert grown < 1.08 * straight


@pytest.mark.parametrize("classes", [2, 5])
def test_its_probabilities_beat_gradient_boosting(classes):
    x, rng = inputs()
    signal = np.column_stack([3 * bent(np.roll(x, k, axis=1)) for k in range(classes)])
    y = (signal + rng.gumbel(size=signal.shape)).argmax(axis=1)
    model = fitted(x[TRAIN], y[TRAIN].tolist(), "logistic_regression")
    peer = HistGradientBoostingClassifier(early_stopping=True, random_state=0).fit(x[TRAIN], y[TRAIN])
    assert log_loss(y[TEST], answer(model, x[TEST], "probabilities")) < log_loss(y[TEST], peer.predict_proba(x[TEST]))


def test_a_support_vector_machine_finds_a_ring():
    x, _ = inputs(3)
    y = (np.hypot(x[:, 0], x[:, 1]) < 0.8).astype(int)
    assert np.mean(answer(fitted(x[TRAIN], y[TRAIN].tolist(), "svm"), x[TEST]) == y[TEST]) > 0.95


@pytest.mark.parametrize("family", ["poisson", "gamma", "tweedie", "huber"])
def test_each_family_estimates_what_its_loss_asks_for(family):
    x, rng = inputs()
    mean, noise, spec = np.exp(bent(x) + 1), rng.normal(size=len(x)), {}
    if family == "huber":
        y = mean + noise + 1e3 * (rng.random(len(x)) < 0.03)
    else:
        y = rng.gamma(10, mean / 10) if family == "gamma" else rng.poisson(mean)
        spec = {"power": 1.5} if family == "tweedie" else {}
    found = answer(fitted(x[TRAIN], y[TRAIN], family=family, **spec), x[TEST])
    assert rmse(found - mean[TEST]) < 0.33 * mean.std()
    # A family is unbiased in its own estimating equation, which weighs a row by its mean over its variance.
    weight = found ** -{"gamma": 1.0, "tweedie": 0.5}.get(family, 0.0)
    assert weight @ found == pytest.approx(weight @ mean[TEST], rel=0.05)


def test_its_quantiles_beat_gradient_boosting():
    _, x, y = regression()
    found = answer(fitted(x[TRAIN], y[TRAIN], family="quantile", quantile=0.9), x[TEST])
    peer = HistGradientBoostingRegressor(loss="quantile", quantile=0.9).fit(x[TRAIN], y[TRAIN]).predict(x[TEST])
    assert mean_pinball_loss(y[TEST], found, alpha=0.9) < mean_pinball_loss(y[TEST], peer, alpha=0.9)
    assert np.mean(y[TEST] < found) == pytest.approx(0.9, abs=0.04)


def test_where_a_line_is_best_it_finds_the_line():
    x, rng = inputs(8)
    truth = x @ rng.normal(size=8)
    y = truth + rng.normal(size=len(x))
    line = np.linalg.lstsq(np.c_[x, np.ones(len(x))][TRAIN], y[TRAIN])[0]
    least = rmse((x @ line[:-1] + line[-1] - y)[TEST])
    assert rmse(answer(fitted(x[TRAIN], y[TRAIN]), x[TEST]) - y[TEST]) < 1.005 * least
    np.testing.assert_allclose(answer(fitted(x[TRAIN], truth[TRAIN]), 3 * x[TEST]), 3 * truth[TEST], atol=1e-4)


def test_a_trend_goes_on_beyond_the_range_and_then_levels_off():
    x, rng = inputs(2, 1_000)
    model = fitted(x, 5 * x[:, 0] + np.cos(4 * x[:, 1]) + 0.1 * rng.normal(size=len(x)))
    np.testing.assert_allclose(answer(model, [{"a": -4.0, "b": 0.0}, {"a": 3.0, "b": 0.0}]), [-19, 16], rtol=0.06)
    assert np.abs(answer(model, np.array([[1e99, 0], [-1e9, 1e99]]))).max() < 150


def test_thousands_of_levels_help_where_they_matter_and_do_no_harm_where_they_do_not():
    x, rng = inputs(1, 5_000)
    shop, customer, effect = rng.zipf(1.3, len(x)) % 500, rng.integers(3_000, size=len(x)), rng.normal(size=500)
    y = effect[shop] * (1 + x[:, 0]) + 0.3 * rng.normal(size=len(x))
    records = [{"a": a, "shop": f"s{s}", "customer": f"c{c}"} for a, s, c in zip(x[:, 0], shop, customer, strict=True)]
    model = fitted(records[:4_000], y[:4_000])
    errors = answer(model, records[4_000:]) - y[4_000:]
    assert rmse(errors[shop[4_000:] < 10]) < 0.36
    # A leak of targets through the levels would make this low. It is high, as held rows see only the rows before them.
    assert 0.95 < np.sqrt(model.state.report.statistics["held_out"]["auto"]["mse"]) / rmse(errors) < 1.25


def test_a_few_useful_columns_are_found_among_hundreds():
    x, rng = inputs(400, 700)
    records, y = [{f"c{j}": value for j, value in enumerate(row)} for row in x.tolist()], 3 * x[:, 7] + (x[:, 300] > 0)
    model = fitted(records[:250], (y + 0.2 * rng.normal(size=len(y)))[:250])
    assert rmse(answer(model, records[250:]) - y[250:]) < 0.25 * y.std()


def test_a_date_gives_its_trend_and_the_hours_of_some_days():
    hours, rng = np.arange(2_000), np.random.default_rng(0)
    # The first day is a Monday.
    records = [{"at": str(time)} for time in np.datetime64("2024-01-01T00:00:00") + hours * 3_600]
    y = hours / 500 + 3.0 * ((hours % 24 == 8) & (hours % 168 < 120))
    model = fitted(records[:1_400], (y + 0.1 * rng.normal(size=len(y)))[:1_400])
    assert rmse(answer(model, records[1_400:]) - y[1_400:]) < 0.15


def test_no_cell_tells_dates_apart_by_the_rounding_of_their_waves():
    days, rng = np.arange(400), np.random.default_rng(0)
    records = [{"on": str(day)} for day in np.datetime64("2024-01-01") + days]
    model = fitted(records, (days % 7 == 2) * (days % 60 < 30) + days % 7 % 3 + 0.1 * rng.normal(size=len(days)))
    columns = model.columns(rows_of(model, records))
    nudged = columns + 1e-12 * rng.normal(size=columns.shape)
    np.testing.assert_allclose(model.column_scores(nudged), model.column_scores(columns), atol=1e-8)


def test_words_and_gaps_are_taken_as_they_are():
    x, rng = inputs(1, 1_500)
    gap, words = rng.random(len(x)) < 0.3, rng.integers(40, size=(len(x), 6))
    y = 2.0 * (gap ^ (words == 0).any(axis=1)) + 0.1 * rng.normal(size=len(x))
    notes = [" ".join(f"w{word}" for word in row) for row in words]
    records = [{"a": None if lost else a, "note": note} for a, lost, note in zip(x[:, 0], gap, notes, strict=True)]
    model = fitted(records[TRAIN], y[TRAIN], features={"a": "number", "note": "text"})
    assert rmse(answer(model, records[TEST]) - y[TEST]) < 0.25


def test_intervals_hold_where_the_noise_is_small_and_where_it_is_large():
    x, rng = inputs(3, 5_000)
    loud = x[:, 1] > 0
    y = x[:, 0] ** 2 + np.where(loud, 1.0, 0.2) * rng.normal(size=len(x))
    model = fitted(x[:2_000], y[:2_000])
    lower, upper = (answer(model, x, end, interval=0.9) for end in ("lower", "upper"))
    for half, noise in (loud, 1.0), (~loud, 0.2):
        assert 0.86 < np.mean(((lower < y) & (y < upper))[2_000:][half[2_000:]]) < 0.95
        assert np.median((upper - lower)[half]) == pytest.approx(2 * 1.645 * noise, rel=0.2)


def test_row_weights_count():
    x, rng = inputs(2, 600)
    heavy = rng.random(len(x)) < 0.5
    model = fitted(x, np.abs(x[:, 0]) + heavy, weight=np.where(heavy, 9.0, 1.0))
    assert np.mean(answer(model, x) - np.abs(x[:, 0])) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("unit", [1e-60, 1e90])
def test_units_do_not_matter(unit):
    model, x, y = regression()
    errors = answer(fitted(unit * x[TRAIN], unit * y[TRAIN]), unit * x[TEST]) / unit - y[TEST]
    assert rmse(errors) == pytest.approx(rmse(answer(model, x[TEST]) - y[TEST]), rel=0.05)


@pytest.mark.parametrize("rows", [1, 2, 3, 5, 21, 120])
@pytest.mark.parametrize("flat", ["x", "y", "neither"])
def test_tiny_and_constant_tables_give_sound_models(rows, flat):
    x, rng = inputs(2, rows)
    y = np.full((rows, 2), 7.0) + (flat != "y") * rng.normal(size=(rows, 2))
    model = load(dump(fitted(x * (flat != "x"), y)))
    assert np.abs(answer(model, x) - 7).max() < (1e-9 if flat == "y" else 4)


def test_a_row_scores_the_same_alone_in_a_block_and_after_a_reload():
    model, x, _ = regression()
    together = scores(load(dump(model)), named(x[:300]))
    np.testing.assert_allclose([scores(model, [row])[0] for row in named(x[:20])], together[:20], rtol=1e-12)


def test_no_centre_is_a_row():
    model, x, _ = regression()
    radial = model.state.expansion.blocks[0].basis.radial
    s = (x[TRAIN] - radial.mean) / radial.deviation
    points = s / np.sqrt(1 + s**2 / 9) @ radial.metric
    assert np.abs(points[:, :, None] - radial.centres).max(axis=1).min() > 1e-4


@pytest.mark.parametrize("part", ["inputs", "line", "radial", "cells"])
def test_a_damaged_file_is_refused(part):
    model = regression()[0]
    block = model.state.expansion.blocks[0]
    own = getattr(block.basis, part)
    for name in own.__struct_fields__:
        value = getattr(own, name)
        beyond = value + 1_000 if np.asarray(value).dtype.kind == "i" else value * np.nan
        for damage in [beyond] if np.isscalar(value) else [beyond, value[1:]]:
            basis = replace(block.basis, **{part: replace(own, **{name: damage})})
            expansion = replace(model.state.expansion, blocks=[replace(block, basis=basis)])
            with pytest.raises(InvalidInput, match="inconsistent"):
                load(dump(Model(model.config, replace(model.state, expansion=expansion))))


@pytest.mark.parametrize(
    "spec", [{"rule": "sgd"}, {"l2": 1.0}, {"bias": False}, {"algorithm": "svm", "kernel": {"type": "rbf"}}]
)
def test_settings_that_it_would_ignore_are_refused(spec):
    with pytest.raises(ValidationError, match="the `auto` basis"):
        create(basis=AUTO, **spec)
