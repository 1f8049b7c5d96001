"""Each family of `linear_regression`, through a whole fit, against statsmodels and scikit-learn."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from pydantic import ValidationError
from sklearn.linear_model import QuantileRegressor, TweedieRegressor
from sklearn.metrics import mean_pinball_loss

from algorithms.model.predict import intervals
from algorithms.model.reports import summary
from algorithms.numerics.errors import RowError
from algorithms.objectives.losses import losses
from algorithms.objectives.penalty import Penalty
from algorithms.solvers.design import Block, design_of
from algorithms.solvers.glm import irls
from tests.algorithms.blocks import create, dump, fit, learn, load, named, rows_of, scores

LOG = sm.families.links.Log()
LOG_LINKS = {
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(LOG),
    "tweedie": sm.families.Tweedie(LOG, var_power=1.5),
}


def draw(family, rows=400, width=3):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, width))
    score = 0.5 + x @ rng.normal(size=width) * 0.5 / width**0.5
    counts = rng.poisson(np.exp(score))
    targets = {"poisson": counts, "gamma": rng.gamma(3, np.exp(score) / 3), "tweedie": rng.gamma(counts, 1.0)}
    return x * np.resize([1, 50, 0.01], width) + 3, targets.get(family, score + rng.standard_t(2, rows) / 4)


def listed(found):
    return np.array([found["bias"], *found["weights"].values()])


def results(x, y, weight=None, **spec):
    return summary.fit_results(load(dump(fit(create(**spec), named(x), y, weight, cuts=[len(y) // 3]))))


@pytest.mark.parametrize("family", LOG_LINKS)
@pytest.mark.parametrize("unit", [1, 1e-6, 1e9])
def test_a_log_link_matches_statsmodels(family, unit):
    x, y = draw(family)
    weight = np.random.default_rng(1).uniform(0.5, 2, len(y))
    model = fit(create(family=family, l2=0), named(x), y * unit, weight, cuts=[100])
    found = summary.fit_results(model)
    oracle = sm.GLM(y * unit, sm.add_constant(x), LOG_LINKS[family], var_weights=weight).fit(
        tol=1e-12, tol_criterion="params"
    )
    assert_allclose(listed(found), oracle.params, rtol=1e-7)
    assert_allclose(listed(found["statistics"]["std_errors"]), oracle.bse, rtol=1e-6)
    assert summary.summary(model)["metrics"]["fit"]["deviance"] == pytest.approx(oracle.deviance / weight.sum())
    assert found["statistics"].get("log_likelihood", oracle.llf) == pytest.approx(oracle.llf)
    assert (found["converged"], model.state.notices) == (True, [])


@pytest.mark.parametrize("family", LOG_LINKS)
def test_many_rows_start_from_a_sample_and_end_at_the_same_optimum(family):
    x, y = draw(family, 50_000)
    spec = create(family=family).spec
    line = irls.Irls(design_of(Block(x, 1e3 * y[:, None]), 1), spec).solve(Penalty()).predictor
    oracle = sm.GLM(1e3 * y, sm.add_constant(x), LOG_LINKS[family]).fit(rtol=1e-12)
    assert_allclose(line.weights[:, 0], oracle.params[1:], rtol=1e-5)
    assert_allclose(np.linalg.norm(line.spread.factor[0, 1:], axis=1) * line.spread.noise, oracle.bse[1:], rtol=5e-4)


@pytest.mark.parametrize("noise", [1e-5, 3])
def test_a_large_gamma_fit_has_the_right_errors_whether_its_noise_is_faint_or_wild(noise):
    x = np.random.default_rng(0).normal(size=(50_000, 3))
    y = np.exp(x[:, 0] + noise * x[:, 2])
    solver = irls.Irls(design_of(Block(x[:, :2].copy(), y[:, None]), 1), create(family="gamma").spec)
    line = solver.solve(Penalty()).predictor
    terms, misses = sm.add_constant(x[:, :2]), y / np.exp(line.scores(x[:, :2])[:, 0]) - 1
    assert_allclose(misses @ terms / len(y), 0, atol=1e-7)
    errors = np.sqrt(misses.var() * np.linalg.inv(terms.T @ terms).diagonal())
    assert_allclose(np.linalg.norm(line.spread.factor[0, 1:], axis=1) * line.spread.noise, errors[1:], rtol=1e-3)


@pytest.mark.parametrize("power", [1.0, 1.2, 2.0])
@pytest.mark.parametrize("bias", [True, False])
def test_a_penalised_tweedie_matches_scikit_learn(power, bias):
    x, y = draw("gamma")
    oracle = TweedieRegressor(power=power, alpha=0.1, fit_intercept=bias, solver="newton-cholesky", tol=1e-12).fit(x, y)
    found = results(x, y, family="tweedie", power=power, l2=0.1, bias=bias)
    assert_allclose(listed(found), [oracle.intercept_, *oracle.coef_], atol=1e-7)


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-8, 0), (1e3, 1e9)])
def test_huber_matches_statsmodels(unit, offset):
    x, y = draw("huber")
    y[:5] = 1e6
    found = results(x, y * unit + offset, family="huber")
    oracle = sm.RLM(y, sm.add_constant(x)).fit(conv="coefs", tol=1e-12)
    assert_allclose((listed(found) - [offset, 0, 0, 0]) / unit, oracle.params, rtol=1e-6)
    assert_allclose(listed(found["statistics"]["std_errors"]) / unit, oracle.bse, rtol=0.01)
    assert found["statistics"]["scale"] == pytest.approx(oracle.scale * unit, rel=1e-5)
    assert found["converged"]


@pytest.mark.parametrize("level", [0.02, 0.5, 0.9])
@pytest.mark.parametrize("ties", [False, True])
def test_a_quantile_reaches_the_linear_programmes_optimum(level, ties):
    x, y = draw("poisson" if ties else "quantile")
    x = np.round(x) if ties else x
    model = fit(create(family="quantile", quantile=level), named(x), y)
    oracle = QuantileRegressor(quantile=level, alpha=0).fit(x, y)
    best = mean_pinball_loss(y, oracle.predict(x), alpha=level)
    assert summary.summary(model)["metrics"]["fit"]["loss"] == pytest.approx(best, rel=1e-6)
    assert model.state.report.converged
    assert summary.fit_results(model)["statistics"]["std_errors"] is None
    if not ties:
        assert_allclose(scores(model, named(x))[:, 0], oracle.predict(x), atol=1e-4)


@pytest.mark.parametrize("family", ["poisson", "gamma", "tweedie", "huber", "quantile"])
def test_rows_without_noise_are_matched(family):
    x = np.random.default_rng(0).normal(size=(25, 15))
    score = 1 + x @ np.linspace(-0.3, 0.3, 15)
    model = fit(create(family=family), named(x), np.exp(score) if family in LOG_LINKS else score)
    assert_allclose(scores(model, named(x))[:, 0], score, atol=1e-7)
    assert model.state.notices == []


@pytest.mark.parametrize("family", ["poisson", "tweedie", "huber", "quantile"])
@pytest.mark.parametrize("value", [0.0, 7.0])
def test_a_constant_target(family, value):
    x = draw(family, 30)[0]
    model = load(dump(fit(create(family=family), named(x), np.full(30, value))))
    assert_allclose(model.config.family.link.mean(scores(model, named(x))), value, atol=1e-6)


@pytest.mark.parametrize("family", ["poisson", "gamma", "tweedie", "huber", "quantile"])
def test_intervals_hold_their_share_and_keep_to_the_range(family):
    x, y = draw(family, 3_000)
    model = fit(create(family=family), named(x[:1_000]), y[:1_000])
    rows, y = rows_of(model, named(x[1_000:])), y[1_000:, None]
    lower, upper = intervals.bounds(model, rows, model.scores(rows), 0.9)
    # A target of 0 that is likely must be inside, so nothing then falls below.
    assert 0.87 < np.mean((lower <= y) & (y <= upper)) < (0.97 if y.min() == 0 else 0.93)
    assert family not in LOG_LINKS or lower.min() >= 0


@pytest.mark.parametrize("family", ["gaussian", "poisson", "gamma", "tweedie", "huber", "quantile"])
def test_intervals_do_not_depend_on_the_unit_of_the_row_weights(family):
    x, y = draw(family)
    weight, found = np.resize([0.5, 0, 1.5], len(y)), []
    for unit in 1, 1e-3, 1e3:
        model = load(dump(fit(create(family=family), named(x), y, weight * unit)))
        rows = rows_of(model, named(x))
        found.append(np.hstack(intervals.bounds(model, rows, model.scores(rows), 0.9)))
    assert np.mean((found[0][:, 0] <= y) & (y <= found[0][:, 1])) > 0.85
    assert_allclose(found[1:], [found[0]] * 2, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "gamma", "tweedie", "huber", "quantile"])
@pytest.mark.parametrize("first", [30, 300])
def test_learn_carries_on_from_a_penalised_or_an_exact_fit(family, first):
    x, y = draw(family, 1_600, 20)
    begun, whole = (fit(create(family=family), named(x[:rows]), y[:rows]) for rows in (first, 1_000))
    later = learn(load(dump(begun)), named(x[first:1_000]), y[first:1_000])
    held = [losses(whole.config.family, y[1_000:, None] * 1.0, scores(it, named(x[1_000:]))) for it in (later, whole)]
    assert held[0].mean() < 1.05 * held[1].mean()


@pytest.mark.parametrize("family", ["poisson", "huber"])
def test_several_targets_are_fitted_each_by_itself(family):
    x, y = draw(family)
    both = results(x, np.column_stack([y, 9 * y[::-1]]), family=family)
    for k, alone in enumerate(results(x, each, family=family) for each in (y, 9 * y[::-1])):
        assert_allclose(listed(both)[:, k], listed(alone))
        assert_allclose(listed(both["statistics"]["std_errors"])[:, k], listed(alone["statistics"]["std_errors"]))


def test_an_iteration_limit_is_reported():
    found = results(*draw("gamma"), family="gamma", max_iter=1)
    assert (found["converged"], len(found["loss_trace"])) == (False, 1)


def test_a_level_whose_counts_are_all_zero():
    x, y = draw("poisson")
    level = np.isin(np.arange(len(y)), np.flatnonzero(y == 0)[:4])
    records = named(np.column_stack([x, level]))
    exact, default = (fit(create(family="poisson", **l2), records, y) for l2 in ({"l2": 0}, {}))
    assert [notice.code for notice in exact.state.notices] == ["separable"]
    oracle = sm.GLM(y[~level], sm.add_constant(x[~level]), LOG_LINKS["poisson"]).fit()
    assert_allclose(listed(summary.fit_results(exact))[:-1], oracle.params, rtol=1e-3)
    assert -6 < summary.fit_results(default)["weights"]["d"] < -0.3


@pytest.mark.parametrize(("family", "bad"), [("poisson", -1), ("tweedie", -0.5), ("gamma", 0)])
def test_a_target_out_of_range_is_named(family, bad):
    with pytest.raises(RowError, match=f"its target is {bad}, but the `{family}` family") as caught:
        fit(create(family=family), named([[1], [2], [3]]), [1, 2, bad])
    assert caught.value.index == 2


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"family": "poisson", "rule": "rls"}, "cannot learn the `poisson` family"),
        ({"power": 1.5}, 'needs "family": "tweedie"'),
        ({"family": "huber", "quantile": 0.5}, 'needs "family": "quantile"'),
        ({"family": "tweedie", "power": 0.5}, "greater than or equal to 1"),
        ({"family": "quantile", "quantile": 1}, "less than 1"),
        ({"family": "logistic"}, "'gaussian', 'poisson'"),
    ],
)
def test_options_that_do_not_compose_are_refused(spec, message):
    with pytest.raises(ValidationError, match=message):
        create(**spec)


@pytest.mark.parametrize("quantile", [0.02, 0.9])
@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_a_penalty_is_chosen_well_for_a_far_quantile_and_learn_carries_on(quantile, penalty):
    x, y = draw("quantile", 3_000, 8)
    exact, chosen = (
        fit(create(family="quantile", quantile=quantile, **spec), named(x[:600]), y[:600])
        for spec in ({"l2": 0}, {penalty: "auto"})
    )
    first, *others = (
        mean_pinball_loss(y[700:], scores(model, named(x[700:])), alpha=quantile)
        for model in (exact, chosen, learn(chosen, named(x[600:700]), y[600:700]))
    )
    assert max(others) < 1.05 * first
    assert 0.3 * first < chosen.state.fitted.loss < 3 * first


@pytest.mark.parametrize("family", ["poisson", "tweedie"])
@pytest.mark.parametrize("width", [8, 26])
@pytest.mark.parametrize("unit", [1e-9, 1, 1e12])
def test_a_few_targets_above_0_are_not_matched_exactly_in_any_unit(family, width, unit):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        x, y = rng.normal(size=(300, width)), rng.exponential(unit, 300) * (np.arange(300) % 8 == 0)
        model = fit(create(family=family), named(x[:32]), y[:32])
        assert np.exp(scores(model, named(x[32:]))).mean() < 10 * y.mean()


@pytest.mark.parametrize("family", ["poisson", "tweedie"])
def test_a_wide_fit_that_matches_every_target_has_converged(family):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(60, 300)), rng.poisson(3, (60, 1)) + 1.0
    solution = irls.Irls(design_of(Block(x, y), 1), create(family=family).spec).solve(Penalty())
    assert (solution.converged, solution.notices) == (True, [])
    assert_allclose(np.exp(solution.predictor.scores(x)), y, rtol=1e-6)
