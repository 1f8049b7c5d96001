import threading

import numpy as np
import pytest

from algorithms.brain import arm, control
from algorithms.brain.experiment import Lab
from algorithms.brain.feedback_error import FeedbackErrorLearning, run
from algorithms.data.rows import Rows
from algorithms.model.learning import learn
from algorithms.numerics.arrays import dense
from algorithms.numerics.errors import Cancelled, InvalidInput

UNLOADED = {"load_cycles": 0, "washout_cycles": 0}


def outcome(**options):
    return run(FeedbackErrorLearning(**options), Lab())


def test_one_link_learns_its_physics_and_then_the_load():
    report = outcome(load_cycles=30)[0]
    learning, load, _ = report.phases
    assert learning.before.error == pytest.approx(0.097, abs=0.001)
    assert report.improvement > 100
    assert list(learning.weights.values()) == pytest.approx([0.15, 0.1, 7.35], rel=0.05)
    assert list(load.weights.values()) == pytest.approx([0.195, 0.1, 8.82], rel=0.05)
    assert load.weights == pytest.approx(load.true_weights, rel=0.05)


@pytest.mark.parametrize(("links", "basis"), [("two-link", "granule"), ("two-link", "cmac"), ("one-link", "granule")])
def test_a_basis_without_physics_adapts_and_leaves_an_after_effect(links, basis):
    report = outcome(arm=links, basis=basis)[0]
    learning, load, washout = report.phases
    assert report.improvement > 10
    for phase in (load, washout):
        assert phase.before.error > max(5 * learning.after.error, 2 * phase.after.error)
    pushed, after_effect = (np.subtract(phase.before.angle, report.desired).ravel() for phase in (load, washout))
    assert np.corrcoef(pushed, after_effect)[0, 1] < -0.8


@pytest.mark.parametrize(("basis", "update_every"), [("physics", 1), ("physics", 25), ("granule", 7)])
def test_the_loop_equals_stepping_the_model_a_row_at_a_time(basis, update_every):
    trained = outcome(basis=basis, cycles=1, steps_per_second=200, update_every=update_every, **UNLOADED)[1]
    path = control.path(1, 200, basis == "physics")
    terms = dense(next(trained.terms(path.inputs)))
    rates = np.array(list(trained.spec.rates.values())) if basis == "physics" else trained.spec.rate
    model, state, by_hand = Lab().model(**trained.spec.model_dump()), path.desired[0], np.zeros(terms.shape[1])
    for step, piece in enumerate(path.cut(1)):
        if step % update_every == 0:
            in_use = by_hand.copy()
        torque = np.array([[terms[step] @ in_use]])
        _, error, state = arm.follow(arm.one_link(), state, torque, path.dt, piece.desired, 20.0, 3.0)
        by_hand += rates * error.item() * terms[step]
        model = learn(model, Rows(piece.inputs.names, piece.inputs.numbers, y=error, is_error=True)).model
    np.testing.assert_allclose(trained.predictor.weights, model.predictor.weights, atol=1e-10)
    np.testing.assert_allclose(trained.predictor.weights[:, 0], by_hand, atol=1e-10)


@pytest.mark.parametrize(
    ("options", "code", "advice"),
    [
        ({"kd": 1_000}, "unstable_controller", "Lower the gains"),
        ({"kp": 2_000, "kd": 0}, "unstable_controller", "keep `kd` above"),
        ({"kd": 0}, "diverged", "raise `kd` above 1.68"),
        ({"speed": 100}, "diverged", "Lower `speed`"),
        ({"speed": 10_000, "arm": "two-link"}, "diverged", "Lower `speed`"),
        ({"cycles": 300, "steps_per_second": 10_000}, "limit_exceeded", "fewer cycles"),
        ({"update_every": 1}, "limit_exceeded", "raise `update_every`"),
    ],
)
def test_refusals(options, code, advice):
    with pytest.raises(InvalidInput, match=advice) as refusal:
        outcome(**options)
    assert refusal.value.code == code


def test_it_stops_when_it_is_no_longer_wanted():
    stop = threading.Event()
    stop.set()
    with pytest.raises(Cancelled):
        run(FeedbackErrorLearning(), Lab(stop=stop))
