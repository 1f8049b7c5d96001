import numpy as np
import pytest
from scipy.linalg import expm

from algorithms.brain.experiment import Lab
from algorithms.brain.forward_model import InternalModel, run
from algorithms.model.reports.weights import weights


@pytest.mark.parametrize("basis", ["polynomial", "rbf"])
def test_a_basis_predicts_further_ahead_than_a_line(basis):
    report = run(InternalModel(basis=basis), Lab())[0]
    model, linear, still = (np.mean(errors) for _, errors in report.error)
    assert 10 * model < linear < still
    assert report.error.model[0] < report.error.model[-1]
    np.testing.assert_allclose(report.rollout.model, report.rollout.actual, atol=0.05)


def test_small_movements_give_the_linearised_physics():
    model = run(InternalModel(basis="linear", amplitude=0.01, torque=0.01, noise=0), Lab())[1]
    step = expm(0.02 * np.array([[0, 1, 0], [-49, -0.1 / 0.15, 1 / 0.15], [0, 0, 0]])) - np.eye(3)
    np.testing.assert_allclose(list(weights(model)["weights"].values()), step[:2].T, rtol=1e-3)


def test_a_hopeless_model_still_gives_finite_errors():
    report = run(InternalModel(amplitude=0, torque=0.01, noise=1, horizon=400, samples=500), Lab())[0]
    assert report.error.no_change[-1] < report.error.model[-1] < 1
