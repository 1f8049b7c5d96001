"""The `auto` basis under `learn`."""

import functools
import math

import numpy as np
import pytest
from msgspec.structs import replace

from algorithms.model.auto_basis import latest, under_learn
from algorithms.model.model import Model
from algorithms.model.predict.inference import Asked, predict
from algorithms.numerics.errors import InvalidInput
from tests.algorithms.blocks import create, dump, fit, learn, load, named, rows_of, scores

AUTO = {"type": "auto"}
NOISE = 0.2


def saddle(rows, seed=0, sign=1.0):
    """Records, noisy targets and true ones. No line does better than 0.94."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (rows, 3))
    truth = sign * 2 * x[:, 0] * x[:, 1] + np.cos(3 * x[:, 2])
    return named(x), truth + NOISE * rng.normal(size=rows), truth


def error(model, sign=1.0):
    records, _, truth = saddle(500, 99, sign)
    return np.sqrt(np.mean(np.square(scores(model, records)[:, 0] - truth)))


@functools.cache
def streamed():
    return learn(create(basis=AUTO), *saddle(2_048)[:2])


def test_from_nothing_it_goes_on_getting_better():
    assert error(streamed()) < 0.6 * error(learn(create(basis=AUTO), *saddle(256)[:2])) < NOISE
    assert len(streamed().state.expansion.blocks) <= 3


def test_it_renews_itself_soon_after_an_abrupt_change():
    assert error(learn(streamed(), *saddle(1_100, 1, -1.0)[:2]), -1.0) < NOISE


@pytest.mark.parametrize("kind", ["turning", "meter"])
def test_growth_does_not_interrupt_the_following_of_a_change(kind):
    rng, time = np.random.default_rng(0), np.arange(3_200)
    x = rng.normal(size=(len(time), 2)) if kind == "turning" else time[:, None]
    y = 3 * (x[:, 0] * np.cos(time / 700) + x[:, -1] * np.sin(time / 700)) if kind == "turning" else time**2 / 1e3
    y += 0.3 * rng.normal(size=len(y))
    grown, plain = (learn(create(**spec), named(x[:3_072]), y[:3_072]) for spec in ({"basis": AUTO}, {}))
    assert grown.state.grown == 3_072
    misses = [np.abs(scores(model, named(x[3_072:]))[:, 0] - y[3_072:]).mean() for model in (grown, plain)]
    assert misses[0] < 1.5 * misses[1]


def test_a_long_stream_grows_less_often_while_its_loss_holds(monkeypatch):
    model, (records, y, truth) = streamed(), saddle(2_048, 1)
    for name, value in ("MAX_ROWS", 2_048), ("MAX_WAIT", 1_024), ("_STEADY_WAIT", 2_048):
        monkeypatch.setattr(under_learn, name, value)
    quiet, shifted = (y + truth) / 2, y + NOISE * np.sign(np.cos(40 * truth))
    assert learn(model, records[:1_024], shifted[:1_024]).state.grown == 3_072
    model = learn(model, records[:-1], quiet[:-1])
    assert model.state.grown == 2_048
    assert learn(model, records[-1:], quiet[-1:]).state.grown == 4_096


def test_a_glitch_does_no_lasting_harm():
    records, y, _ = saddle(1_100, 1)
    y[100:103] = 9999
    assert error(learn(streamed(), records, y)) < 1.5 * error(streamed())


def test_what_a_fit_taught_outlasts_its_rows_and_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(latest, "MAX_ROWS", 256)
    model = fit(create(basis=AUTO), *saddle(2_500)[:2])
    later = learn(model, *saddle(1_600, 1)[:2])
    assert later.state.grown > 3_500
    assert sum(len(chunk.y) for chunk in later.state.kept.chunks) <= 256 + 128
    assert error(later) < 1.25 * error(model)


def changing_stream():
    """With gaps, and with levels, a number and a class that come late."""
    rng = np.random.default_rng(0)
    records, y = [], []
    for i, (a, b, c) in enumerate(rng.normal(size=(330, 3)).tolist()):
        record = {"a": None if i % 9 == 4 else a, "b": b, "kind": f"k{rng.integers(2 + i // 2)}"}
        records.append(record | ({"c": 100 + c} if i > 70 else {}))
        y.append("far" if i > 150 and c > 0.8 else "in" if a * a + b * b < 1.4 else "out")
    return records, y


def test_cuts_and_reloads_do_not_matter():
    records, y = changing_stream()
    whole = learn(create("logistic_regression", basis=AUTO), records, y)
    cut = learn(create("logistic_regression", basis=AUTO), records[:170], y[:170], cuts=[1, 31, 32, 33, 100, 129])
    cut = learn(load(dump(cut)), records[170:], y[170:], cuts=range(1, 160, 7))
    np.testing.assert_allclose(scores(cut, records), scores(whole, records), atol=1e-6)
    assert np.mean(np.array(predict(whole, rows_of(whole, records[200:]), [])["predictions"]) == y[200:]) > 0.85


def test_only_rows_that_may_grow_the_basis_are_long_work():
    model, (records, y, _) = streamed(), saddle(512, 1)
    assert model.learning_work(rows_of(model, records[:1], y[:1])) < 1e6
    assert model.learning_work(rows_of(model, records, y)) == math.inf


def test_intervals_widen_where_the_noise_is_larger():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (4_000, 2))
    loud = x[:, 1] > 0
    y = x[:, 0] ** 2 + np.where(loud, 1.0, 0.2) * rng.normal(size=len(x))
    model = learn(create(basis=AUTO), named(x[:2_500]), y[:2_500])
    reply = predict(model, rows_of(model, named(x[2_500:])), [], Asked(interval=0.9))
    inside = (reply["lower"] < y[2_500:]) & (y[2_500:] < reply["upper"])
    assert all(0.84 < inside[half[2_500:]].mean() < 0.97 for half in (loud, ~loud))


def test_without_its_rows_a_model_predicts_the_same_and_goes_on_growing():
    model = streamed()
    bare = load(dump(Model(model.config, model.state.without_rows())))
    assert not bare.state.kept.chunks
    assert error(bare) == error(model)
    later = learn(bare, *saddle(1_024, 1)[:2])
    assert later.state.grown == 3_072
    assert error(later) < 1.25 * error(model)


def test_with_no_sample_no_rows_are_kept_and_the_fitted_basis_stays():
    model = fit(create(basis=AUTO, keep_sample=False), *saddle(300)[:2])
    later = learn(model, *saddle(300, 1)[:2])
    assert later.state.kept is None
    assert later.state.expansion is model.state.expansion


@pytest.mark.parametrize("field", latest.Chunk.__struct_fields__)
def test_damaged_kept_rows_are_refused(field):
    model = streamed()
    first, *rest = model.state.kept.chunks
    value = getattr(first, field)
    for damage in value[1:], value - 1_000 if value.dtype.kind == "i" else value * np.nan:
        kept = replace(model.state.kept, chunks=[replace(first, **{field: damage}), *rest])
        with pytest.raises(InvalidInput, match="inconsistent"):
            load(dump(Model(model.config, replace(model.state, kept=kept))))


def test_learn_keeps_what_a_fit_knew_of_a_target_in_small_units():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 2))
    y = 1e-9 * (np.square(x[:, 0]) + 0.1 * rng.normal(size=400))
    fitted = fit(create(basis={"type": "auto"}), named(x[1:]), y[1:])
    before, after = (scores(model, named(x)) for model in (fitted, learn(fitted, named(x[:1]), y[:1])))
    assert np.abs(after - before).mean() < 0.05 * y.std()
