import numpy as np
import pytest
from scipy import signal, stats

from algorithms.metrics.paired import Paired


def test_the_interval_is_the_t_interval_of_the_runs_means_however_rows_are_cut():
    first, second = np.random.default_rng(0).exponential(size=(2, 1_024, 1))
    paired = Paired()
    for part in np.split(np.arange(1_024), [1, 2, 40, 41, 700]):
        paired = paired.added(first[part], second[part], None)
    means = (second - first).reshape(32, 32).mean(axis=1)
    for later_half, runs in (False, means), (True, means[16:]):
        rows, [found] = paired.report(0.9, later_half)
        assert (rows, found.difference) == (32 * len(runs), pytest.approx(runs.mean()))
        assert (found.lower, found.upper) == pytest.approx(tuple(stats.ttest_1samp(runs, 0).confidence_interval(0.9)))


def test_it_covers_the_truth_where_neighbouring_rows_are_alike():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(400):
        noise = signal.lfilter([1], [1, -0.9], rng.normal(size=(5_000, 1)), axis=0)
        _, [found] = Paired().added(np.zeros_like(noise), 1 + noise, rng.uniform(0, 2, 5_000)).report(0.95)
        covered += found.lower < 1 < found.upper
    assert 0.92 < covered / 400 < 0.98


def test_few_rows_give_no_interval_and_no_weight_gives_nothing():
    ones = np.ones((5, 1))
    assert Paired().report(0.95) == (0, [])
    assert Paired().added(ones, ones, np.zeros(5)).report(0.95) == (5, [])
    assert Paired().added(ones, 3 * ones, None).report(0.95)[1] == [pytest.approx((1, 3, 2, None, None))]
