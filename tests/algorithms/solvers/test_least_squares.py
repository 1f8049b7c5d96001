import dataclasses
import json
import pickle
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression, Ridge, RidgeCV

from algorithms.numerics.arrays import dense
from algorithms.numerics.errors import LimitExceeded
from algorithms.numerics.limits import Limits
from algorithms.numerics.partitions import LocalPartitions
from algorithms.objectives.penalty import Penalty
from algorithms.solvers import cross_validation
from algorithms.solvers.design import Block, design_of
from algorithms.solvers.least_squares import least_squares, wide
from algorithms.solvers.least_squares.wide import WideLeastSquares
from algorithms.specs.regressions import LinearRegressionSpec
from algorithms.terms.bases.basis import Context
from algorithms.terms.bases.polynomial import PolynomialOptions

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{i}" for i in range(1, 6))]
SIZES = {"qr": 60, "cholesky": 20_000}


class Shipped(LocalPartitions):
    """Pickles the functions and the result, as a cluster would."""

    def reduce(self, function, combine):
        return pickle.loads(pickle.dumps(super().reduce(*pickle.loads(pickle.dumps((function, combine))))))


def spec(bias=True):
    return LinearRegressionSpec(algorithm="linear_regression", bias=bias)


def design(x, y, weight=None, parts=3):
    block = Block(x, np.ascontiguousarray(y.reshape(len(y), -1)), weight)
    step = -(-len(y) // parts)
    blocks = [block.take(slice(start, start + step)) for start in range(0, len(y), step)]
    return dataclasses.replace(design_of(block, block.y.shape[1]), parts=Shipped(blocks))


def fit(x, y, weight=None, bias=True, l2=0.0):
    return least_squares.LeastSquares(design(x, y, weight), spec(bias)).solve(Penalty(l2))


def sample(rows, width=5, outputs=1):
    rng = np.random.default_rng(rows)
    x = rng.normal(size=(rows, width)) * rng.uniform(0.5, 5, width) + rng.normal(size=width)
    return x, x @ rng.normal(size=(width, outputs)) + 3 + rng.normal(size=(rows, outputs)), rng.uniform(0.2, 3, rows)


def sent(line):
    """[bias; weights] of the first output, exactly, and the factor of their covariance."""
    exact = np.vectorize(Fraction, otypes=[object])
    theta = exact(np.vstack([line.bias, line.weights])) + (0 if line.low is None else exact(line.low))
    theta[0] -= exact(line.center) @ theta[1:]
    factor = line.spread.factor[0] * line.spread.noise[0]
    factor[0] -= line.center @ factor[1:]
    return theta[:, :1], factor


def codes(solution):
    return [notice.code for notice in solution.notices]


@pytest.mark.parametrize("name", NIST)
def test_nist_certified_values(data, name):
    certified = json.loads((data / "nist/certified.json").read_text())[name]
    table = np.genfromtxt(data / "nist" / certified["file"], delimiter=",", names=True)
    x, bias = np.column_stack([table[column] for column in certified["predictors"]]), certified["intercept"]
    problem, convert = design(x, table["y"]), np.asarray
    if (certified["degree"] or 1) > 1:
        context = Context(x, x.min(0), x.max(0), x.mean(0), x.std(0), 0, standardize=False, as_sent=False)
        basis = PolynomialOptions(type="polynomial", degree=certified["degree"]).build(context)
        problem = dataclasses.replace(problem, width=basis.width, expand=basis.expand, expand_low=basis.expand_low)
        convert = basis.to_sent
    solution = least_squares.LeastSquares(problem, spec(bias)).solve(Penalty())
    theta, factor = (convert(each)[0 if bias else 1 :] for each in sent(solution.predictor))
    assert_allclose(theta[:, 0].astype(float), np.array(certified["coefficients"], float), rtol=1e-13)
    errors = np.array(certified["coefficient_sd"], float)
    assert_allclose(np.linalg.norm(factor, axis=1), errors, rtol=1e-11, atol=0 if errors.all() else 1e-14)
    assert solution.statistics["residual_sd"] == pytest.approx(float(certified["residual_sd"]), rel=1e-12, abs=1e-14)
    assert solution.statistics["r2"] == pytest.approx(float(certified["r_squared"]), rel=1e-12)
    assert not solution.notices


@pytest.mark.parametrize("method", SIZES)
@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_weighted_fit_matches_statsmodels(method, bias, form):
    x, y, weight = sample(SIZES[method])
    solution = fit(form(x), y, weight, bias)
    oracle = sm.WLS(y, sm.add_constant(x) if bias else x, weight).fit()
    theta, factor = (each[0 if bias else 1 :] for each in sent(solution.predictor))
    assert_allclose(theta[:, 0].astype(float), oracle.params, rtol=1e-11)
    assert_allclose(np.linalg.norm(factor, axis=1), oracle.bse, rtol=1e-10)
    expected = {"residual_sd": oracle.scale**0.5, "r2": oracle.rsquared, "log_likelihood": oracle.llf}
    assert solution.statistics.pop("method") == method
    assert solution.statistics == pytest.approx(expected | {"rank": 5 + bias}, rel=1e-10)
    assert solution.loss_trace == pytest.approx([oracle.ssr / weight.sum() / 2])


@pytest.mark.parametrize(("rows", "width"), [(60, 5), (20_000, 5), (20, 150), (400, 150)])
@pytest.mark.parametrize("bias", [True, False])
def test_ridge_matches_scikit_learn_and_leaves_its_factor(rows, width, bias):
    x, y, weight = sample(rows, width, outputs=2)
    solution = fit(x, y, weight, bias, l2=0.3)
    line, penalty = solution.predictor, 0.3 * weight.sum()
    oracle = Ridge(penalty, fit_intercept=bias, solver="svd").fit(x, y, weight)
    assert_allclose(line.weights, oracle.coef_.T, atol=1e-10)
    assert_allclose(line.scores(x), oracle.predict(x), atol=1e-9)
    a = np.sqrt(weight)[:, None] * np.column_stack([np.full(rows, bias), x - line.center, y - line.bias])
    gram, root = a.T @ a, solution.carry["factor"]
    assert_allclose(root.T @ root, gram, atol=1e-12 * gram.max())
    assert not np.tril(root, -1).any()
    posterior = np.linalg.pinv(gram[:-2, :-2] + penalty * np.diag(np.arange(1 + width) > 0))
    assert_allclose(line.spread.factor[0] @ line.spread.factor[0].T, posterior, atol=1e-12)
    assert len(solution.statistics["r2"]) == 2


@pytest.mark.parametrize("method", SIZES)
@pytest.mark.parametrize("unit", [1e-30, 1.0, 1e30])
def test_collinear_columns_share_their_weight_whatever_the_other_units(method, unit):
    a, other = sample(SIZES[method], 2)[0].T
    x = np.column_stack([other * unit, a, np.full(len(a), 0.1), a + 5])
    solution = fit(x, 2 * a + 1 + other)
    assert_allclose(solution.predictor.weights[:, 0], [1 / unit, 1, 0, 1], rtol=1e-10)
    assert (codes(solution), solution.statistics["rank"]) == (["rank_deficient"], 3)
    assert solution.statistics["method"] == method


@pytest.mark.parametrize("l2", [0.0, 1e-4])
def test_sparse_categories_with_an_offset_column(l2):
    rng = np.random.default_rng(0)
    levels = np.hstack([np.eye(60)[rng.integers(60, size=4_000)] for _ in range(2)])
    x = np.column_stack([levels, rng.integers(10, size=4_000)])
    y = x @ rng.normal(size=121) + rng.normal(size=4_000)
    oracle = (Ridge(l2 * 4_000, solver="svd") if l2 else LinearRegression()).fit(x, y)
    x[:, -1] += 1.7e9
    solution = fit(scipy.sparse.csr_array(x), y, l2=l2)
    assert_allclose(solution.predictor.weights[:, 0], oracle.coef_, atol=1e-10)
    assert solution.statistics["method"] == "cholesky"


@pytest.mark.parametrize(("rows", "width"), [(1, 0), (5, 0), (1, 3), (4, 9), (6, 5), (30, 200)])
@pytest.mark.parametrize("bias", [True, False])
def test_few_rows_or_no_terms_give_the_least_norm(rows, width, bias):
    x, y, _ = sample(rows, width)
    solution = fit(x, y, bias=bias)
    weights = np.linalg.pinv(x - bias * x.mean(0), rtol=1e-10) @ (y - bias * y.mean())
    assert_allclose(solution.predictor.weights, weights, atol=1e-10)
    assert_allclose(solution.predictor.scores(x), (x - bias * x.mean(0)) @ weights + bias * y.mean(), atol=1e-10)
    assert (solution.predictor.spread is None) == (rows <= width + bias)
    json.dumps(solution.statistics, allow_nan=False)


def test_few_rows_in_very_different_units_use_the_large_ones():
    x, y, _ = sample(6, 14)
    solution = fit(x * np.repeat([1e-20, 1e20], 7), y)
    expected = LinearRegression().fit(x[:, 7:], y).coef_.T
    assert_allclose(solution.predictor.weights * 1e20, np.vstack([np.zeros((7, 1)), expected]), atol=1e-10)


@pytest.mark.parametrize("gap", [1e-11, 3e-12, 1e-12, 1e-13])
def test_rows_at_the_edge_of_the_rank_still_fit(gap):
    x, y, _ = sample(8, 12)
    x[-1] = x[0] + x[1] + gap * x[-1]
    x *= 10.0 ** np.resize([-6, 0, 6], 12)
    fitted = fit(x, y, bias=False).predictor.scores(x)
    assert_allclose(fitted[2:-1], y[2:-1], atol=0.1)


@pytest.mark.parametrize("method", SIZES)
def test_offset_and_near_perfect_fit(method):
    i = np.arange(SIZES[method], dtype=float)
    noise = np.random.default_rng(0).integers(-4, 5, len(i)) * 2.0**-20
    solution = fit(np.column_stack([1.7e9 + 60 * i, i % 7, i % 5]), i + noise)
    oracle = sm.OLS(noise, np.column_stack([i**0, i, i % 7, i % 5])).fit()
    assert solution.predictor.weights[0, 0] == pytest.approx((1 + oracle.params[1]) / 60, rel=1e-14)
    assert solution.statistics["residual_sd"] == pytest.approx(oracle.scale**0.5, rel=1e-10)
    assert solution.statistics["method"] == method


@pytest.mark.parametrize(("bits", "method"), [(11, "cholesky"), (20, "qr"), (34, "qr")])
def test_nearly_collinear_columns_keep_their_digits(bits, method):
    x = np.random.default_rng(0).integers(-99, 100, (20_000, 3)).astype(float)
    x[:, 1] = x[:, 0] + x[:, 1] * 2.0**-bits
    solution = fit(x, x @ [3.0, -2.0, 1.0] + 7)
    assert_allclose(solution.predictor.weights[:, 0], [3, -2, 1], rtol=1e-13)
    assert (solution.statistics["method"], codes(solution)) == (method, [])


def test_a_constant_target_has_no_r2():
    solution = fit(sample(30)[0], np.full(30, 0.1))
    assert not solution.predictor.weights.any()
    assert [solution.statistics[name] for name in ("r2", "log_likelihood", "residual_sd")] == [None, None, 0.0]


@pytest.mark.parametrize(("l2", "bias", "offset"), [(0.0, True, 0), (1e-3, True, 1.7e9), (1e-3, False, 0)])
@pytest.mark.parametrize("iterative", [True, False])
def test_wide_sparse_terms_need_no_matrix(l2, bias, offset, iterative):
    rng = np.random.default_rng(0)
    x = dense(scipy.sparse.random_array((150, 2_100), density=0.01, rng=rng))
    x[:, 0] = rng.integers(9, size=150)
    y, weight = rng.normal(size=(150, 2)), rng.uniform(0.5, 2, 150)
    oracle = (Ridge(l2 * weight.sum(), fit_intercept=bias) if l2 else LinearRegression()).fit(x, y, weight)
    expected = oracle.predict(x)
    x[:, 0] += offset
    problem = design(scipy.sparse.csr_array(x), y, weight)
    solver = WideLeastSquares(problem, bias) if iterative else least_squares.LeastSquares(problem, spec(bias))
    solution = solver.solve(Penalty(l2))
    assert solution.statistics["method"] == ("row_space" if l2 and not iterative else "conjugate_gradients")
    assert_allclose(solution.predictor.weights, oracle.coef_.T, atol=1e-7)
    assert_allclose(solution.predictor.scores(x), expected, atol=1e-6)
    assert (solution.converged, codes(solution)) == (True, [] if l2 else ["rank_deficient"])
    objective = weight @ np.square(y - expected).sum(1) / weight.sum() + l2 * np.square(oracle.coef_).sum()
    assert solution.loss_trace[-1] == pytest.approx(objective / 2, abs=1e-9)


def test_past_a_matrix_l2_is_the_one_that_folds_of_exact_fits_choose():
    rng = np.random.default_rng(0)
    x = scipy.sparse.random_array((1_100, 2_100), density=0.02, format="csr", rng=rng)
    rows = design(x, (x @ rng.normal(size=2_100) + rng.normal(size=1_100))[:, None])
    curve = least_squares.LeastSquares(rows, spec()).curve(Penalty())
    exact = cross_validation.l2_curve(lambda fold: WideLeastSquares(fold, True), rows, spec(), Penalty())
    assert (curve.best, list(curve.values)) == (exact.best, list(exact.values))
    assert_allclose(curve.loss, exact.loss, rtol=1e-3)


def test_running_out_of_passes_is_reported(monkeypatch):
    monkeypatch.setattr(wide, "_PASSES", (2, 2))
    solution = fit(*sample(20, 2_100)[:2])
    assert (solution.converged, codes(solution)) == (False, ["rank_deficient", "not_converged"])


@pytest.mark.parametrize(("rows", "width"), [(40, 12), (5_000, 12), (15, 40), (30, 300), (20_000, 12)])
@pytest.mark.parametrize("bias", [True, False])
def test_choosing_l2_matches_ridge_cv(rows, width, bias):
    x, y, weight = sample(rows, width, outputs=2)
    scales = np.linspace(0.5, 2, width)
    curve = least_squares.LeastSquares(design(x, y, weight), spec(bias)).curve(Penalty(scales=scales))
    oracle = RidgeCV(curve.values * weight.sum(), fit_intercept=bias, store_cv_results=True).fit(x / scales, y, weight)
    losses = oracle.cv_results_.sum(axis=(0, 1)) / weight.sum() / 2
    assert_allclose(curve.loss, losses, rtol=1e-5 if rows <= 5_000 else 1e-4)
    assert losses[curve.values == curve.best] == pytest.approx(losses.min(), rel=1e-5)


def test_too_little_memory_is_refused():
    with pytest.raises(LimitExceeded):
        least_squares.LeastSquares(
            dataclasses.replace(design(*sample(9, 99)), limits=Limits(max_memory=1 << 16)), spec()
        ).solve(Penalty())


@pytest.mark.parametrize("odd", ["none", "constant", "repeated row", "large units"])
def test_few_rows_get_the_smallest_weights_that_fit_them(odd):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(20, 90)) + 5, rng.normal(size=(20, 2))
    if odd == "constant":
        x[:, 3] = 0.1
    elif odd == "repeated row":
        x[7], y[7] = x[2], y[2]
    elif odd == "large units":
        x[:, 3] *= 1e3
    solution = fit(x, y)
    expected = np.linalg.pinv(x - x.mean(axis=0), 1e-10) @ (y - y.mean(axis=0))
    assert_allclose(solution.predictor.weights, expected, atol=1e-11)
    assert (solution.statistics["rank"], codes(solution)) == (19 if odd == "repeated row" else 20, ["rank_deficient"])
