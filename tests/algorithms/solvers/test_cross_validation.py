import dataclasses

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

from algorithms.numerics.partitions import LocalPartitions
from algorithms.objectives.penalty import Penalty
from algorithms.solvers.cross_validation import l2_curve
from algorithms.solvers.design import Block, design_of
from algorithms.solvers.glm.irls import Irls
from algorithms.solvers.least_squares.least_squares import LeastSquares
from algorithms.solvers.svm.fitter import Svm
from algorithms.specs.classifiers import LogisticRegressionSpec, SvmSpec
from algorithms.specs.regressions import LinearRegressionSpec

LOGISTIC = LogisticRegressionSpec(algorithm="logistic_regression", l2="auto")
RIDGE = LinearRegressionSpec(algorithm="linear_regression", l2="auto")


def design(x, y, outputs=1):
    return design_of(Block(x, np.array(y, float)[:, None]), outputs)


def choose_l2(solver, problem, spec):
    curve = l2_curve(lambda fold: solver(fold, spec), problem, spec, Penalty())
    return curve.best, {"l2": curve.values.tolist(), "loss": curve.loss.tolist()}


def draw(rows, width=30):
    rng = np.random.default_rng(0)
    w = rng.normal(size=width) * 0.3
    x = rng.normal(size=(rows, width))
    return x, x @ w + rng.logistic(size=rows) > 0


@pytest.mark.parametrize(("form", "scale"), [(np.array, 1.0), (np.array, 1e4), (csr_array, 1e-3)])
def test_a_sorted_file_gets_the_penalty_that_scikit_learn_picks(form, scale):
    x, y = draw(5200)
    order = np.argsort(y[:200])
    l2, curve = choose_l2(Irls, design(form(scale * x[order]), y[order]), LOGISTIC)
    assert curve["l2"][0] < l2 < curve["l2"][-1]
    assert curve["loss"][curve["l2"].index(l2)] == min(curve["loss"])

    penalties = np.logspace(-3, 1, 9)
    models = [LogisticRegression(C=1 / (180 * penalty)) for penalty in penalties]
    scores = [cross_val_score(model, x[:200], y[:200], cv=10, scoring="neg_log_loss").mean() for model in models]
    assert 0.3 < l2 / scale**2 / penalties[np.argmax(scores)] < 3.3


@pytest.mark.parametrize(("rows", "width", "prior"), [(300, 100, 0.1), (150_000, 20, 0.01)])
def test_ridge_finds_the_ratio_of_noise_to_prior(rows, width, prior):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(rows, width))
    l2, _ = choose_l2(LeastSquares, design(x, x @ rng.normal(size=width) * prior + rng.normal(size=rows)), RIDGE)
    assert 0.1 < l2 * rows * prior**2 < 10


def test_partitions_and_expansion_change_nothing():
    x, y = draw(120, 4)
    plain = design(np.tanh(x), y)
    parts = LocalPartitions([design(x, y).whole().take(slice(start, start + 7)) for start in range(0, 120, 7)])
    split = dataclasses.replace(plain, parts=parts, expand=np.tanh)
    assert choose_l2(Irls, split, LOGISTIC) == choose_l2(Irls, plain, LOGISTIC)


def test_the_svm_is_judged_by_its_hinge():
    l2, curve = choose_l2(Svm, design(*draw(150, 10)), SvmSpec(algorithm="svm", l2="auto"))
    assert curve["l2"][0] < l2 < curve["l2"][-1]
    assert min(curve["loss"]) < 0.95


@pytest.mark.parametrize(("y", "outputs"), [([0, 1], 1), ([0, 0, 1], 1), ([0, 0, 1, 1, 3], 4)])
@pytest.mark.parametrize("width", [0, 2])
def test_tiny_data(y, outputs, width):
    l2, curve = choose_l2(Irls, design(draw(len(y), width)[0], y, outputs), LOGISTIC)
    assert 0 < l2 < np.inf
    assert np.isfinite(curve["loss"]).all()
