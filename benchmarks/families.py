"""Generalised linear models and lasso paths, beside the peers that are installed.

Each peer runs at the loosest tolerance that reaches Vermis's optimum, to `SAME` of the objective.
"""

import functools
import importlib
import importlib.util
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from glum import GeneralizedLinearRegressor, TweedieDistribution
from sklearn.linear_model import TweedieRegressor, lasso_path
from threadpoolctl import threadpool_limits

from algorithms.model.catalog import SPECS
from algorithms.numerics.arrays import Floats, Terms
from algorithms.objectives.losses import losses
from algorithms.objectives.penalty import Penalty
from algorithms.predictors.linear import Linear
from algorithms.solvers.design import Block, design_of
from algorithms.solvers.glm.irls import Irls
from benchmarks.harness import Result, attempt, best_time

SAME = 1e-8
PATIENCE = 20.0
"""Seconds after which a peer that has not reached the optimum is given up."""
L2 = 1e-4
LEVELS = (5, 10, 20, 30, 50, 80, 100)

Peers = dict[str, Callable[[float], Any]]
"""By name, a fit at a tolerance."""


def run(quick: bool) -> Iterator[Result]:
    rows = 2_000 if quick else 500_000
    for family, power in ("poisson", 1.0), ("gamma", 2.0), ("tweedie", 1.5):
        yield from attempt(f"{family.title()}, {rows:,} × 50", _family, family, power, rows, False)
        yield from attempt(f"{family.title()}, {rows:,} × {len(LEVELS)} categories", _family, family, power, rows, True)
    for shape in [(300, 20), (30, 200)] if quick else [(50_000, 300), (500, 10_000)]:
        yield from attempt(f"Lasso path of 100 values, {shape[0]:,} × {shape[1]:,}", _path, *shape)


def _ours(work: Callable[[], Any]) -> tuple[float, Any]:
    """As in the service, with one BLAS thread for each of the solver's own."""
    with threadpool_limits(1, "blas"):
        work()
        return best_time(work)


def _times(peers: Peers, excess: Callable[[Any], float]) -> dict[str, float]:
    times = {}
    for name, fit in peers.items():
        for tol in 10.0 ** np.arange(-3, -13, -1):
            with warnings.catch_warnings(action="ignore"):
                taken, found = best_time(functools.partial(fit, tol), repeats=2)
            if excess(found) <= SAME:
                times[name] = taken
            if name in times or taken > PATIENCE:
                break
    return times


def _result(case: str, seconds: float, times: dict[str, float], beside: str = "") -> Result:
    note = "; ".join(f"{name} {taken:.3g} s" for name, taken in times.items())
    rivals = {name: taken for name, taken in times.items() if name != beside}
    best = min(rivals, key=rivals.__getitem__, default="")
    return Result(case, "s", seconds, rivals.get(best), best, "2x", note=note or "no peer reached the optimum")


def _family(case: str, family: str, power: float, rows: int, categorical: bool) -> Iterator[Result]:
    rng = np.random.default_rng(0)
    table: Any = rng.normal(size=(rows, 50))
    x: Terms = table
    if categorical:
        table = pd.DataFrame(
            {f"c{i}": pd.Categorical(rng.integers(count, size=rows)) for i, count in enumerate(LEVELS)}
        )
        x = scipy.sparse.csr_array(pd.get_dummies(table, sparse=True, dtype=float).sparse.to_coo())
    mean = np.exp(x @ rng.normal(size=x.shape[1]) * (0.25 if categorical else 0.1))
    counts = rng.poisson(mean).astype(float)
    y = {"poisson": counts, "gamma": rng.gamma(2, mean / 2), "tweedie": rng.gamma(counts, 1.0)}[family]
    spec = SPECS.validate_python({"algorithm": "linear_regression", "family": family, "l2": L2})

    def objective(scores: Floats, weights: Floats) -> float:
        return float(losses(spec.loss_family, y[:, None], scores.reshape(-1, 1)).mean() + L2 / 2 * np.sum(weights**2))

    seconds, solution = _ours(lambda: Irls(design_of(Block(x, y[:, None]), 1), spec).solve(Penalty(L2)))
    optimum = objective(solution.predictor.scores(x), solution.predictor.weights)

    def scikit(solver: str, tol: float) -> Any:
        return TweedieRegressor(power=power, alpha=L2, link="log", solver=solver, tol=tol, max_iter=1_000).fit(x, y)

    def glum(tol: float) -> Any:
        shape = TweedieDistribution(power)
        return GeneralizedLinearRegressor(family=shape, link="log", alpha=L2, l1_ratio=0, gradient_tol=tol).fit(
            table, y
        )

    peers: Peers = {f"scikit-learn {name}": functools.partial(scikit, name) for name in ("lbfgs", "newton-cholesky")}
    times = _times(peers | {"glum": glum}, lambda it: objective(x @ it.coef_ + it.intercept_, it.coef_) / optimum - 1)
    yield _result(case, seconds, times)


def _path(case: str, rows: int, width: int) -> Iterator[Result]:
    """Centred columns that correlate by 0.3, so that no peer needs a bias."""
    rng = np.random.default_rng(0)
    x = 0.7**0.5 * rng.normal(size=(rows, width)) + 0.3**0.5 * rng.normal(size=(rows, 1))
    y = x[:, :20] @ rng.normal(size=20) + 2 * rng.normal(size=rows)
    x, y = x - x.mean(axis=0), y - y.mean()
    values = np.abs(x.T @ y).max() / rows * np.logspace(0, -3 if rows > width else -2, 100)
    spec = SPECS.validate_python({"algorithm": "linear_regression", "l1": "auto", "bias": False})

    def path() -> Floats:
        solver = Irls(design_of(Block(x, y[:, None]), 1), spec, rough=True)
        lines = [solver.solve(Penalty(l1=value)).predictor for value in values]
        return np.hstack([line.weights for line in lines if isinstance(line, Linear)])

    def objectives(weights: Floats) -> Floats:
        return np.asarray(np.square(x @ weights - y[:, None]).mean(axis=0) / 2 + values * np.abs(weights).sum(axis=0))

    def glum(tol: float) -> Any:
        options = {"alpha_search": True, "alphas": values, "l1_ratio": 1, "fit_intercept": False, "gradient_tol": tol}
        return GeneralizedLinearRegressor(family="normal", **options).fit(x, y).coef_path_.T

    def skglm(tol: float) -> Any:
        return importlib.import_module("skglm").Lasso(tol=tol, fit_intercept=False).path(x, y, values)[1]

    def adelie(tol: float) -> Any:
        library, options = importlib.import_module("adelie"), {"early_exit": False, "progress_bar": False}
        columns, loss = np.asfortranarray(x), library.glm.gaussian(y)
        return library.grpnet(columns, loss, lmda_path=values, intercept=False, tol=tol, **options).betas.toarray().T

    seconds, found = _ours(path)
    peers: Peers = {"scikit-learn": lambda tol: lasso_path(x, y, alphas=values, tol=tol, max_iter=100_000)[1]}
    # Glum forms a Hessian over every column, which in the wide case is 800 MB.
    peers |= {"glum": glum} if width < 5_000 else {}
    peers |= {peer.__name__: peer for peer in (skglm, adelie) if importlib.util.find_spec(peer.__name__)}
    optimum = objectives(found)
    yield _result(case, seconds, _times(peers, lambda it: float((objectives(it) / optimum).max()) - 1), "adelie")
