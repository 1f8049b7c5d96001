"""`l1`, against scikit-learn and against the conditions for an optimum."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from pydantic import ValidationError
from sklearn.linear_model import ElasticNet, LassoCV, QuantileRegressor

from algorithms.model.catalog import SPECS
from algorithms.model.reports import summary
from algorithms.objectives.losses import expanded_loss
from algorithms.objectives.penalty import Penalty
from algorithms.solvers.design import Block, design_of
from algorithms.solvers.glm import irls
from tests.algorithms.blocks import create, dump, fit, learn, load, named, scores

FORMS = pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])


def draw(rows, width):
    """Correlated columns, half zeros, of which the first three matter."""
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(rows, width)) + rng.normal(size=(rows, 1))) * (rng.random((rows, width)) < 0.5)
    return x, x[:, :3] @ [1.0, -1.0, 0.5], rng


def solve(x, y, penalty, outputs=1, weight=None, algorithm="linear_regression", **options):
    spec = SPECS.validate_python({"algorithm": algorithm, "l1": penalty.l1, **options})
    solution = irls.Irls(design_of(Block(x, y.astype(float)[:, None], weight), outputs), spec).solve(penalty)
    assert solution.converged
    return solution.predictor, spec.loss_family


@FORMS
@pytest.mark.parametrize(("rows", "width"), [(200, 20), (60, 500)])
@pytest.mark.parametrize(("l2", "bias"), [(0.0, True), (0.05, True), (0.0, False)])
def test_the_elastic_net_matches_scikit_learn(rows, width, l2, bias, form):
    x, score, rng = draw(rows, width)
    y, weight = 5 + score + rng.normal(size=rows), rng.uniform(0.5, 2, rows)
    line, _ = solve(form(x), y, Penalty(l2, 0.05), weight=weight, bias=bias)
    oracle = ElasticNet(0.05 + l2, l1_ratio=0.05 / (0.05 + l2), fit_intercept=bias, tol=1e-13, max_iter=10**5)
    oracle.fit(x, y, weight)
    assert_allclose(line.weights[:, 0], oracle.coef_, atol=1e-7)
    assert_allclose(line.scores(x)[:, 0], oracle.predict(x), atol=1e-6)
    assert ((line.weights[:, 0] == 0) == (oracle.coef_ == 0)).all()


@FORMS
@pytest.mark.parametrize(("rows", "width"), [(300, 20), (100, 400)])
@pytest.mark.parametrize("kind", ["poisson", "gamma", 2, 4])
def test_every_weight_is_at_rest_or_held_at_zero(kind, rows, width, form):
    x, score, rng = draw(rows, width)
    x[:, 5] += 100
    penalty = Penalty(0.001, 0.03, rng.uniform(0.5, 2, width))
    if isinstance(kind, int):
        y = (np.outer(score, np.arange(kind)) + rng.gumbel(size=(rows, kind))).argmax(axis=1)
        line, family = solve(form(x), y, penalty, 1 if kind == 2 else kind, algorithm="logistic_regression")
    else:
        y = rng.poisson(np.exp(score / 2)) + 0.1
        line, family = solve(form(x), y, penalty, family=kind)
    slopes = expanded_loss(family, y.astype(float)[:, None], line.scores(x)).gradients
    pull = (x - x.mean(axis=0)).T @ slopes / rows + penalty.l2_by_term(width)[:, None] * line.weights
    pull /= penalty.l1_by_term(width)[:, None]
    assert_allclose(slopes.mean(axis=0), 0, atol=1e-8)
    assert_allclose(pull[line.weights != 0], -np.sign(line.weights[line.weights != 0]), atol=1e-6)
    assert np.abs(pull).max() < 1 + 1e-6
    assert 0 < np.count_nonzero(line.weights) < 0.8 * line.weights.size


def test_a_sparse_quantile_matches_the_linear_programme():
    x, score, rng = draw(150, 12)
    y = score + rng.standard_t(2, 150)
    line, _ = solve(x, y, Penalty(l1=0.04), family="quantile", quantile=0.7)
    oracle = QuantileRegressor(quantile=0.7, alpha=0.04).fit(x, y)
    assert_allclose(line.weights[:, 0], oracle.coef_, atol=1e-4)
    assert ((line.weights[:, 0] == 0) == (oracle.coef_ == 0)).all()


def test_auto_finds_what_matters_whatever_the_units():
    x, score, rng = draw(1_080, 26)
    y, units = score + rng.normal(size=len(x)), 10.0 ** rng.integers(-6, 7, 26)
    plain, scaled = (load(dump(fit(create(l1="auto"), named(each[:80]), y[:80]))) for each in (x, x * units))
    assert_allclose(scores(scaled, named(x * units)), scores(plain, named(x)), atol=1e-6)
    found = summary.fit_results(plain)
    used = [name for name, weight in found["weights"].items() if weight]
    assert used[:3] == ["a", "b", "c"]
    assert found["statistics"]["nonzero"] == len(used) < 26
    assert found["statistics"]["l1"] in found["statistics"]["l1_curve"]["l1"]
    assert found["statistics"]["std_errors"] is None
    oracle = LassoCV().fit(x[:80], y[:80])
    assert np.mean((scores(plain, named(x))[80:, 0] - y[80:]) ** 2) < 1.05 * np.mean((oracle.predict(x) - y)[80:] ** 2)


@pytest.mark.parametrize("spec", [{"l1": "auto", "l2": "auto"}, {"l1": 0.02, "l2": "auto"}, {"l1": "auto", "l2": 0.01}])
def test_classes_under_both_penalties(spec):
    x, score, rng = draw(120, 10)
    y = 2 * score + rng.logistic(size=120) > 0
    found = summary.fit_results(load(dump(fit(create("logistic_regression", **spec), named(x), y.tolist()))))
    weights = list(found["weights"].values())
    assert weights[0] > 0 > weights[1]
    assert 0 in weights
    assert [name for name in ("l1", "l2") if f"{name}_curve" in found["statistics"]] == [
        name for name, value in spec.items() if value == "auto"
    ]


@pytest.mark.parametrize("l1", [0.15, "auto"])
@pytest.mark.parametrize("width", [26, 400])
def test_learn_carries_on_and_stays_sparse(l1, width):
    x, score, rng = draw(900, width)
    y, records = score + rng.normal(size=900), [{f"c{j}": value for j, value in enumerate(row)} for row in x.tolist()]
    begun = load(dump(fit(create(l1=l1), records[:200], y[:200])))
    later = learn(begun, records[200:600], y[200:600])
    before, after = (np.mean((scores(model, records[600:])[:, 0] - y[600:]) ** 2) for model in (begun, later))
    assert after < 1.03 * before
    assert np.count_nonzero(later.predictor.weights) < width / 2


def test_rls_refuses_it():
    with pytest.raises(ValidationError, match="cannot keep to `l1`"):
        create(rule="rls", l1=0.1)
