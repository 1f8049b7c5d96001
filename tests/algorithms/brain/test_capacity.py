import numpy as np
import pytest
from scipy.optimize import linprog

from algorithms.brain.capacity import Cerebellum, longest_stored, patterns, run
from algorithms.brain.experiment import Lab
from algorithms.numerics.arrays import dense
from algorithms.numerics.errors import LimitExceeded

NO_SWEEPS = {"cell_counts": [], "in_degrees": [], "coding_levels": []}


def separable(terms, labels):
    signed = np.column_stack([terms, np.ones(len(terms))]) * (2 * labels - 1)[:, None]
    return linprog(np.zeros(signed.shape[1]), -signed, -np.ones(len(signed)), bounds=(None, None)).status == 0


@pytest.mark.parametrize(("cells", "in_degree", "level"), [(40, 4, 0.3), (40, 1, 0.3), (40, 4, 0.03), (80, 4, 0.1)])
@pytest.mark.parametrize("seed", range(3))
def test_the_capacity_is_where_a_linear_programme_finds_it(cells, in_degree, level, seed):
    layer = {"cells": cells, "in_degree": in_degree, "coding_level": level}
    basis = {"type": "granule", "fibers": 1, "ranges": [[0, 1]] * 20, **layer}
    blank = Lab().model(algorithm="logistic_regression", l2=0.0, classes=[-1, 1], basis=basis, seed=seed)
    rows = patterns(20, 4 * cells, seed)
    stored, model = longest_stored(blank, rows, Lab())
    terms, labels = dense(next(model.terms(rows))), rows.labels.codes
    assert separable(terms[:stored], labels[:stored])
    assert not separable(terms[: stored + 1], labels[: stored + 1])


def test_expansion_raises_the_capacity_to_covers_bound():
    report, model = run(Cerebellum(**NO_SWEEPS | {"cell_counts": [30, 60]}, repeats=10), Lab())
    points = [report.without_granule_layer, *report.by_cells]
    assert [point.cover_bound for point in points] == [42, 62, 122]
    for point in points:
        assert point.patterns == pytest.approx(point.cover_bound, rel=0.15)
    assert model.state.report.metrics["accuracy"] == 1


def test_a_thin_code_stores_less_and_so_does_a_hurried_perceptron():
    sweeps = NO_SWEEPS | {"coding_levels": [0.03, 0.3], "in_degrees": [1, 4]}
    report = run(Cerebellum(**sweeps), Lab())[0]
    thin, usual = report.by_coding_level
    assert thin.patterns < 0.5 * usual.patterns
    assert report.by_in_degree[0].dimension < report.by_in_degree[1].dimension
    hurried = run(Cerebellum(**NO_SWEEPS | {"cell_counts": [40]}, algorithm="perceptron"), Lab())[0].by_cells[0]
    assert 0.4 * usual.patterns < hurried.patterns <= usual.patterns


def test_the_cost_is_bounded():
    with pytest.raises(LimitExceeded, match="repeats"):
        run(Cerebellum(cells=400, repeats=100), Lab())
