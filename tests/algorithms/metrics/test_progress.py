import numpy as np
import pytest

from algorithms.metrics.progress import POINTS, RECENT, Progress
from algorithms.metrics.report import Scoring
from algorithms.model.stored import codec
from algorithms.numerics.arrays import NO_FLOATS
from algorithms.objectives.gaussian import Gaussian
from algorithms.objectives.logistic import Logistic

GAUSSIAN = Gaussian()


def record(y, family=GAUSSIAN, scores=None, blocks=7):
    progress = Progress.start(family, 2 if family.classifies else 1)
    scores = np.zeros(len(y)) if scores is None else scores
    for targets, guesses in zip(np.array_split(y, blocks), np.array_split(scores, blocks), strict=True):
        progress, _ = progress.record(family, targets[:, None], guesses[:, None], NO_FLOATS)
    return progress


def test_the_trace_covers_every_row_at_a_fixed_size():
    y = np.random.default_rng(0).normal(size=100_001)
    progress = record(y)
    trace = progress.trace()
    assert POINTS // 2 <= len(trace["n"]) <= POINTS
    assert trace["n"][-1] == len(y)
    assert trace["loss"] == pytest.approx([run.mean() for run in np.split(y**2 / 2, trace["n"][:-1])])
    assert len(codec.pack(progress)) == len(codec.pack(record(y[:10])))
    assert codec.pack(progress) == codec.pack(record(y, blocks=1))


def test_recent_metrics_are_those_of_the_latest_rows():
    y = np.arange(1_000.0)
    found = record(y).metrics(Scoring(GAUSSIAN))
    assert (found["mae"], found["recent"]["mae"]) == (y.mean(), y[-RECENT:].mean())


@pytest.mark.parametrize("noise", ["normal", "laplace", "lognormal"])
def test_a_stationary_stream_shows_no_drift(noise):
    y = getattr(np.random.default_rng(0), noise)(size=50_000)
    y[20_000] = 1e6
    assert record(y).drift()["count"] == 0


def test_drift_is_found_once_and_soon_after_a_change():
    y = np.random.default_rng(0).normal(size=6_000)
    y[3_000:] += 4
    (row,) = record(y).drift()["rows"]
    assert 3_000 < row < 3_050


@pytest.mark.parametrize("sharpness", [1, 10])
def test_a_classifier_drifts_only_when_its_labels_flip(sharpness):
    rng = np.random.default_rng(0)
    scores = sharpness * rng.normal(size=30_000)
    y = (rng.logistic(size=30_000) < scores).astype(float)
    y[25_000:] = 1 - y[25_000:]
    (row,) = record(y, Logistic(), scores).drift()["rows"]
    assert 25_000 < row < 25_500
