"""What the folds of a large table share must leave their results those of fits made apart."""

import numpy as np
import pytest

from algorithms.data.rows import Rows, coded
from algorithms.model import fitting, folds
from algorithms.model.reports.evaluation import Evaluation
from algorithms.numerics.partitions import LocalPartitions
from algorithms.solvers.glm import problem
from tests.algorithms.blocks import create

ROWS = 3_000
LOGISTIC = {"algorithm": "logistic_regression"}


@pytest.fixture(autouse=True)
def all_is_large(monkeypatch):
    monkeypatch.setattr(folds, "_LEAST_SHARE", 1)
    monkeypatch.setattr(problem, "_LARGE", 1)


def table(classes=0):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(ROWS, 4))
    mean = np.exp(x @ [0.5, -0.3, 0.2, 0])
    rows = Rows(tuple("abcd"), x * [1, 10, 0.1, 1] + [0, 1e4, 0, 5], weight=rng.uniform(0.5, 2, ROWS))
    y = rng.gamma(3, mean / 3)
    if classes:
        rows.labels = coded((y.argsort().argsort() * classes // ROWS).tolist())
    else:
        rows.y = y[:, None]
    return rows


def parts(rows):
    return LocalPartitions(list(fitting.numbered([rows[:700], rows[700:]])))


def assert_as_if_apart(rows, spec, ordered=False, rel=1e-5):
    config = create(**spec).config
    whole = fitting.fit(config, parts(rows))
    found = folds.cross_validated(whole, parts(rows), 3, ordered).state.report.held_out["fold_losses"]
    dealt, expected = folds._runs(ROWS, 3) - 1 if ordered else folds._dealt(whole, [rows], 3), []
    for fold in range(3):
        train = rows[np.flatnonzero(dealt < fold if ordered else dealt != fold)]
        evaluation = Evaluation(fitting.fit(config, parts(train)))
        evaluation.add(rows[np.flatnonzero(dealt == fold)])
        expected.append(evaluation.report()["metrics"]["loss"])
    assert found == pytest.approx(expected, rel=rel)


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize(
    ("classes", "spec"),
    [
        (0, {}),
        (0, {"l2": "auto"}),
        (0, {"l2": 0.1, "standardize": True}),
        (0, {"l1": 0.01}),
        (0, {"family": "gamma"}),
        (0, {"basis": {"type": "polynomial", "degree": 2}}),
        (2, LOGISTIC),
        (2, LOGISTIC | {"l2": 0.01, "bias": False, "class_weight": "balanced"}),
        (3, LOGISTIC),
    ],
)
def test_shared_sums_and_a_lent_start_change_no_fold(classes, spec, ordered):
    assert_as_if_apart(table(classes), spec, ordered)


@pytest.mark.parametrize("l2", [None, 0.01])
def test_gaps_and_levels_are_judged_by_each_fold_alone(l2):
    rows = table(2)
    rows.numbers[::3, 0] = np.nan
    rows.coded = {"kind": coded(["only", *(["u", "v", "w"] * ROWS)[1:ROWS]])}
    assert_as_if_apart(rows, LOGISTIC | {"l2": l2})


@pytest.mark.parametrize(("l2", "rel"), [(None, 1e-5), (0, 1e-2)])
def test_a_fold_that_can_be_separated_owes_nothing_to_the_whole(l2, rel):
    """Unpenalised, it stops at weights that are merely large. With the whole's, its loss would be 3% lower."""
    rows = table(2)
    # The whole has an optimum only thanks to one row, and the fold that holds that row out has none.
    marked = [*np.flatnonzero(rows.labels.codes == 0)[:6], np.flatnonzero(rows.labels.codes == 1)[0]]
    rows.numbers[:, 3] = np.isin(np.arange(ROWS), marked)
    assert_as_if_apart(rows, LOGISTIC | {"l2": l2}, rel=rel)
