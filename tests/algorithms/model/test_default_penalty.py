"""With `l2` left out, a fit is exact where the rows determine it, and penalised elsewhere."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, RidgeCV
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from algorithms.model.predict import intervals
from algorithms.model.predict.inference import predict
from algorithms.model.reports import summary
from algorithms.objectives.logistic import probabilities
from algorithms.objectives.penalty import Penalty
from algorithms.solvers.design import Block, design_of
from algorithms.solvers.glm.leave_one_out import leave_one_out
from algorithms.solvers.glm.problem import Problem
from tests.algorithms.blocks import create, dump, fit, load, named, rows_of, scores

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{i}" for i in range(1, 6))]


def records(x):
    return pd.DataFrame(x).add_prefix("c").to_dict("records")


def codes(model):
    return [notice.code for notice in model.state.notices]


def listed(found):
    return [found["bias"], *found["weights"].values()]


@pytest.mark.parametrize("name", NIST)
def test_nist_under_defaults(data, name):
    certified = json.loads((data / "nist/certified.json").read_text())[name]
    table, degree = (
        pd.read_csv(data / "nist" / certified["file"]),
        certified["degree"] or 1,
    )
    spec = {"basis": {"type": "polynomial", "degree": degree}} if degree > 1 else {}
    model = fit(create(bias=certified["intercept"], **spec), table[certified["predictors"]].to_dict("records"), table.y)
    found = listed(summary.fit_results(model))[not certified["intercept"] :]
    assert_allclose(found, np.array(certified["coefficients"], float), rtol=1e-13)
    assert codes(model) == []


@pytest.mark.parametrize("algorithm", ["linear_regression", "logistic_regression"])
@pytest.mark.parametrize("rows", [150, 6_000])
def test_categories_are_exact_and_reported_against_their_first_levels(algorithm, rows):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(size=rows), "g": rng.choice([*"pqr"], rows), "h": rng.choice([*"uv"], rows)})
    y = (frame.a + (frame.g == "q") + rng.logistic(size=rows) > 0).astype(int)
    model = fit(create(algorithm), frame.to_dict("records"), y.tolist())
    kind = smf.ols if algorithm == "linear_regression" else smf.glm
    options = {} if kind is smf.ols else {"family": sm.families.Binomial()}
    oracle, found = kind("y ~ a + g + h", frame.assign(y=y), **options).fit(), summary.fit_results(model)
    names = ["Intercept", "a", "g[T.q]", "g[T.r]", "h[T.v]"]
    assert list(found["weights"]) == ["a", "g=q", "g=r", "h=v"]
    assert_allclose(listed(found), oracle.params[names], rtol=1e-7)
    assert_allclose(listed(found["statistics"]["std_errors"]), oracle.bse[names], rtol=1e-5)
    assert_allclose(listed(found["statistics"]["p_values"]), oracle.pvalues[names], rtol=1e-3, atol=1e-30)
    limits = [listed(found["statistics"][end]) for end in ("lower", "upper")]
    assert_allclose(np.transpose(limits), oracle.conf_int().loc[names], atol=1e-6)
    assert (codes(model), summary.summary(model)["l2"]) == ([], 0)
    penalised = fit(create(algorithm, l2=0.1), frame.to_dict("records"), y.tolist())
    assert "p_values" not in summary.fit_results(penalised)["statistics"]


@pytest.mark.parametrize(("rows", "width"), [(2, 1), (4, 3), (33, 30)])
def test_rows_without_noise_are_exact(rows, width):
    x, weights = np.random.default_rng(0).normal(size=(rows, width)), np.arange(1.0, width + 1)
    assert_allclose(listed(summary.fit_results(fit(create(), records(x), 7 + x @ weights))), [7, *weights], rtol=1e-11)


@pytest.mark.parametrize(("rows", "width"), [(45, 40), (165, 1_107)])
def test_few_rows_for_the_terms_match_the_best_ridge_whatever_the_units(rows, width):
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(rows + 300, 4))
    x = causes @ rng.normal(size=(4, width)) + rng.normal(size=(len(causes), width))
    y, units = causes[:, 0] + rng.normal(size=len(x)), 10.0 ** rng.integers(-8, 9, width)
    model, exact = (load(dump(fit(create(**l2), records(x[:rows] * units), y[:rows]))) for l2 in ({}, {"l2": 0}))
    oracle = make_pipeline(StandardScaler(), RidgeCV(np.logspace(0, 5, 26))).fit(x[:rows], y[:rows]).predict(x[rows:])
    errors = [np.mean((scores(each, records(x[rows:] * units))[:, 0] - y[rows:]) ** 2) for each in (model, exact)]
    assert errors[0] == pytest.approx(np.mean((oracle - y[rows:]) ** 2), rel=0.02)
    assert errors[1] > 1.5 * errors[0]
    new = rows_of(model, records(x[rows:] * units))
    lower, upper = intervals.bounds(model, new, model.scores(new), 0.9)
    assert 0.8 < np.mean((lower[:, 0] < y[rows:]) & (y[rows:] < upper[:, 0])) < 0.97
    assert (codes(model), summary.summary(exact)["l2"]) == (["penalty_chosen"], 0)


@pytest.mark.parametrize(("rows", "is_known"), [(3, False), (9, True)])
def test_a_ridge_fit_has_intervals_only_with_a_row_to_spare(rows, is_known):
    rng = np.random.default_rng(0)
    model = fit(create(l2=0.1), records(rng.normal(size=(rows, 5))), rng.normal(size=rows))
    new = rows_of(model, records(rng.normal(size=(4, 5))))
    bounds = np.array(intervals.bounds(model, new, model.scores(new), 0.9))
    assert (np.abs(bounds) < 20).all() if is_known else np.isnan(bounds).all()


@pytest.mark.parametrize(("rows", "width", "classes"), [(150, 60, 2), (200, 30, 3), (80, 400, 2)])
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_classes_that_nearly_separate_do_as_well_as_cross_validation(rows, width, classes):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows + 1_000, width)) + rng.normal(size=(rows + 1_000, 1))
    y = (x @ rng.normal(size=(width, classes)) * 3 / width**0.5 + rng.gumbel(size=(len(x), classes))).argmax(axis=1)
    model = fit(create("logistic_regression"), records(x[:rows] * 1e3), y[:rows].tolist())
    oracle = LogisticRegressionCV(Cs=np.logspace(-2, 1, 7), scoring="neg_log_loss").fit(x[:rows], y[:rows])
    ours = log_loss(y[rows:], probabilities(scores(model, records(x[rows:] * 1e3))))
    assert ours < 1.1 * log_loss(y[rows:], oracle.predict_proba(x[rows:]))
    assert "penalty_chosen" in codes(model)


@pytest.mark.parametrize("rows", [600, 30_000])
def test_rare_levels_with_one_class_are_not_certain(rows):
    rng = np.random.default_rng(0)
    x, levels = rng.normal(size=rows), np.where(np.arange(rows) < 40, np.arange(rows) // 2, 20 + np.arange(rows) % 3)
    y = x + rng.logistic(size=rows) > 0
    table = [{"a": a, "g": f"g{level}"} for a, level in zip(x.tolist(), levels, strict=True)]
    model = fit(create("logistic_regression"), table, y.tolist())
    assert np.abs(scores(model, [{"a": 0.0, "g": f"g{level}"} for level in range(20)])).max() < 1.2
    assert summary.fit_results(model)["weights"]["a"] == pytest.approx(1, abs=0.2)
    assert codes(model) == ["separable", "penalty_chosen"]


@pytest.mark.parametrize("y", [[0, 0, 0, 1], [0, 1, 1, 1], [0, 1, 0, 1], [0] * 15 + [1], [0] + [1] * 31])
def test_a_truth_table_is_still_learned(y):
    table = named(list(itertools.product([0, 1], repeat=len(y).bit_length() - 1)))
    model = fit(create("logistic_regression"), table, y)
    assert predict(model, rows_of(model, table), [])["predictions"] == y


@pytest.mark.parametrize("classes", [2, 3])
def test_approximate_leave_one_out_is_near_the_real_one(classes):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(70, 6))
    y = (x[:, :classes] + rng.gumbel(size=(70, classes))).argmax(axis=1)
    design = design_of(Block(x, y[:, None].astype(float)), 1 if classes == 2 else classes)
    problem = Problem(design, create("logistic_regression").spec)
    problem.penalise(Penalty(0.05))
    point = problem.objective.at(problem.descend(None, None).point.theta, hessian=True)
    oracle, left_out = LogisticRegression(C=1 / (70 * 0.05)), np.eye(70, dtype=bool)
    chances = [oracle.fit(x[~row], y[~row]).predict_proba(x[row])[0] for row in left_out]
    found = leave_one_out(problem.objective, point, np.ones(1)).held_out
    assert found == pytest.approx([log_loss(y, chances)], rel=0.01)


@pytest.mark.parametrize(("algorithm", "width"), [("linear_regression", 13), ("logistic_regression", 10)])
def test_fifteen_rows_that_tell_little_are_not_much_worse_than_the_constant(algorithm, width):
    ratios = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(315, width))
        y = x[:, 0] + rng.logistic(size=len(x))
        if algorithm == "linear_regression":
            found = scores(fit(create(), records(x[:15]), y[:15]), records(x[15:]))[:, 0]
            ratios.append(np.mean((found - y[15:]) ** 2) / np.mean((y[:15].mean() - y[15:]) ** 2))
        else:
            found = scores(fit(create(algorithm), records(x[:15]), (y[:15] > 0).tolist()), records(x[15:]))
            ratios.append(log_loss(y[15:] > 0, probabilities(found)) / np.log(2))
    assert np.mean(ratios) < 1.3


def test_few_rows_with_slight_noise_stay_exact():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, 20))
    assert codes(fit(create(), records(x), x.sum(axis=1) + 1e-3 * rng.normal(size=30))) == []
