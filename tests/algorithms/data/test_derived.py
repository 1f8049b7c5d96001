"""Columns that the encoder derives: gaps, interactions, waves, tags and shared columns."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from algorithms.data import encoding
from algorithms.data.rows import tag_set
from algorithms.model import learning
from algorithms.model.predict.inference import predict
from algorithms.model.reports.weights import weights
from algorithms.numerics.limits import Limits
from tests.algorithms.blocks import create, dump, fit, learn, load, rows_of, scores

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "a": RNG.normal(size=400),
        "b": RNG.normal(size=400),
        "g": RNG.choice(list("pqr"), 400),
        "h": RNG.choice(list("uv"), 400),
    }
)
RECORDS, Y = FRAME.to_dict("records"), RNG.normal(size=400)
CROSSES = [["g", "h"], ["g", "a"], ["a", "b"]]


@pytest.mark.parametrize("train", [fit, learn])
@pytest.mark.parametrize("is_number", [True, False])
def test_being_missing_is_learned(train, is_number):
    income, blank = RNG.normal(size=6_000), RNG.random(6_000) < 0.2
    defaulted = RNG.random(6_000) < np.where(blank, 0.57, 0.3 - 0.1 * np.sign(income))
    cells = income.tolist() if is_number else np.where(income > 0, "high", "low").tolist()
    records = [{"age": n % 9, "income": None if blank[n] else cell} for n, cell in enumerate(cells)]
    model = train(create("logistic_regression"), records, defaulted.tolist())
    found = predict(model, rows_of(model, [{"age": 4, "income": None}]), [])["probabilities"]
    assert np.ravel(found)[1] == pytest.approx(defaulted[blank].mean(), abs=0.03)


def test_blanks_are_reported_against_the_first_level():
    records = [{"g": level} for level in ["z", None, "a"] * 20]
    for train, rule in (fit, "auto"), (learn, "rls"), (learn, "auto"):
        found = weights(train(create(rule=rule), records, [3, 7, 1] * 20))
        assert found["weights"] == pytest.approx({"g=z": 2, "missing(g)": 6}, abs=0.1)


@pytest.mark.parametrize(("train", "cuts"), [(fit, [150]), (learn, []), (learn, [1, 2, 3, 50])])
def test_interactions_match_statsmodels(train, cuts):
    peer = smf.ols("y ~ g * h + g * a + a * b", FRAME.assign(y=Y)).fit()
    model = load(dump(train(create(rule="rls", interactions=CROSSES), RECORDS, Y, cuts=cuts)))
    assert model.state.width() + 1 == len(peer.params)
    assert_allclose(scores(model, RECORDS)[:, 0], peer.fittedvalues, atol=1e-6)
    assert weights(model)["weights"]["a*b"] == pytest.approx(peer.params["a:b"])


@pytest.mark.parametrize("train", [fit, learn])
def test_interactions_and_gaps_bypass_a_basis(train):
    records = [{"a": x["a"], "b": None if n % 5 == 4 else x["b"]} for n, x in enumerate(RECORDS)]
    model = train(create(basis={"type": "rbf", "centers": 5}, interactions=[["a", "b"]]), records, Y)
    assert sorted(model.state.term_names()[5:]) == ["a*b", "missing(b)"]


def test_a_sparse_model_crosses_its_names():
    records = [{"a": x["a"], f"g={x['g']}": 1} for x in RECORDS]
    y = FRAME.a * (FRAME.g == "q")
    model = fit(create(sparse=True, interactions=[["g", "a"]], l2=1e-9), records, y.tolist())
    assert_allclose(scores(model, records)[:, 0], y, atol=1e-4)


@pytest.mark.parametrize(("train", "cuts"), [(fit, [150]), (learn, [1, 2, 3, 50])])
def test_every_column_has_its_owner_and_its_moments(train, cuts):
    records = [x | {"h": None if n % 7 == 6 else x["h"], "t": tag_set(["c++", x["g"]])} for n, x in enumerate(RECORDS)]
    weight = RNG.random(400)
    model = load(dump(train(create(interactions=CROSSES), records, Y, weight, cuts)))
    schema = model.state.schema
    names, owner = schema.owners()
    found = dict(zip(schema.columns.names(), np.array(names)[owner], strict=True))
    assert [found[name] for name in ("a", "missing(h)", "t=c++", "g=q*h=v", "a*b")] == ["a", "h", "t", "g*h", "a*b"]
    x = encoding.encode(schema, model.spec, rows_of(model, records)).terms(schema)
    mean = np.average(x, axis=0, weights=weight)
    assert_allclose(schema.column_moments(), [mean, np.sqrt(np.average((x - mean) ** 2, 0, weight))], atol=1e-7)


@pytest.mark.parametrize("train", [fit, learn])
def test_waves_draw_two_rush_hours_on_working_days(train):
    when = pd.date_range("2024-01-01", periods=24 * 28, freq="h")
    rush = np.exp(-0.5 * ((when.hour - 8) / 1.5) ** 2) + np.exp(-0.5 * ((when.hour - 17) / 1.5) ** 2)
    y = np.asarray(rush * (when.day_of_week < 5))
    records = [{"when": each.isoformat(), "working": int(each.day_of_week < 5)} for each in when]
    model = train(create(rule="rls", interactions=[["when", "working"]]), records, y)
    assert np.abs(scores(model, records)[:, 0] - y).max() < 0.02


def test_a_stream_whose_first_dates_span_a_year_gets_its_seasons():
    when = pd.date_range("2020-01-01", periods=200, freq="3D")
    records, y = [{"when": str(each.date())} for each in when], np.cos(2 * np.pi * when.day_of_year.to_numpy() / 365)
    whole, cut = (scores(learn(create(), records, y, cuts=cuts), records)[:, 0] for cuts in ([], [50, 121, 150]))
    assert_allclose(whole, y, atol=0.05)
    assert_allclose(whole, cut, atol=1e-8)


def test_a_stream_gets_its_harmonics_at_the_same_row_however_it_is_cut():
    records = [{"when": each.isoformat()} for each in pd.date_range("2024-01-01", periods=130, freq="h")]
    whole = learning.learn(create(), rows_of(create(), records, Y[:130]))
    early = learn(create(), records[:119], Y[:119], cuts=[1, 50])
    rest = learning.learn(early, rows_of(early, records[119:], Y[119:130]))
    assert (early.state.width(), rest.model.state.width()) == (5, 19)
    assert_allclose(rest.outcomes, whole.outcomes[119:], atol=1e-8)


@pytest.mark.parametrize("sparse", [False, True])
def test_ever_new_ids_share_columns_and_never_stop_a_stream(sparse):
    users = np.where(RNG.random(6_000) < 0.3, -1, np.arange(6_000))
    users[:3_000] = np.arange(3_000)
    records = [{f"user={u}": 1, f"ad={u % 3}": 1} if sparse else {"user": f"u{u}", "ad": f"a{u % 3}"} for u in users]
    y = 5.0 * (users < 0)
    start = {"limits": Limits(max_features=2_000), "interactions": [["user", "ad"]], "sparse": sparse}
    whole, cut = (learn(create(**start), records, y, cuts=cuts) for cuts in ([], [300, 749, 750, 751, 4_000]))
    assert 1_500 < whole.state.width() <= 2_000
    assert whole.state.term_names() == cut.state.term_names()
    frequent = [records[users.argmin()]]
    assert scores(whole, frequent) == pytest.approx(scores(load(dump(cut), start["limits"]), frequent))
    assert scores(whole, frequent).item() == pytest.approx(5, abs=0.5)
