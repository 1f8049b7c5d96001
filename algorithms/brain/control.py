"""Feedback error learning (Kawato): τ = model(desired θ, θ̇, θ̈) + τ_fb, with τ_fb = Kp·e + Kd·ė as the model's `error`.

The model predicts a few steps' torques at once and then learns their errors, so it is taught with a short delay,
as the cerebellum is. The servo has no delay.
"""

from typing import NamedTuple

import numpy as np

from algorithms.brain.arm import Arm, Motion, follow
from algorithms.data.rows import Rows
from algorithms.model.learning import learn
from algorithms.model.model import Model
from algorithms.numerics.arrays import Floats
from algorithms.numerics.errors import InvalidInput

PERIOD = 2
"""Seconds: the path repeats."""
_LOST = 10.0
"""Radians from the path, which is more than a whole turn."""
_RUNAWAY_TORQUE = 1e5


class Path(NamedTuple):
    desired: Floats
    """Steps × [angles, velocities], at the start of each step."""
    inputs: Rows
    """What the model is told of each step."""
    dt: float

    def cut(self, steps: int) -> list["Path"]:
        starts = range(0, len(self.desired), steps)
        return [Path(self.desired[at : at + steps], self.inputs[at : at + steps], self.dt) for at in starts]


def path(joints: int, steps_per_second: int, physics: bool) -> Path:
    """One cycle. With `physics` the inputs are (θ̈, θ̇, sin θ), in which one link's torque is linear."""
    dt = 1 / steps_per_second
    time = np.arange(PERIOD * steps_per_second, dtype=np.float64) * dt
    desired = np.hstack(_kinematics(time, joints)[:2])
    # A torque is held for its step, so it must suit the middle of that step, or it would lag.
    angle, velocity, acceleration = _kinematics(time + dt / 2, joints)
    if physics:
        inputs = Rows(("theta_ddot", "theta_dot", "sin_theta"), np.hstack([acceleration, velocity, np.sin(angle)]))
    else:
        angles = ["theta"] if joints == 1 else ["shoulder", "elbow"]
        names = tuple(name + order for order in ("", "_dot", "_ddot") for name in angles)
        inputs = Rows(names, np.hstack([angle, velocity, acceleration]))
    return Path(desired, inputs, dt)


def _kinematics(time: Floats, joints: int) -> list[Floats]:
    """θ, θ̇ and θ̈ of 0.6 sin πt + 0.3 sin 3πt at the shoulder and 0.8 + 0.5 sin 2πt at the elbow.

    One frequency alone would not identify the weights, since θ̈ would be in proportion to θ.
    """
    speeds, sizes = np.pi * np.array([1, 2, 3]), np.array([[0.6, 0], [0, 0.5], [0.3, 0]])[:, :joints]
    waves = [(speeds**order * np.sin(np.outer(time, speeds) + order * np.pi / 2)) @ sizes for order in range(3)]
    waves[0] += [0.0, 0.8][:joints]
    return waves


class Servo(NamedTuple):
    arm: Arm
    kp: float
    kd: float

    def track(self, model: Model | None, state: Floats, piece: Path) -> tuple[Motion, Floats]:
        """Move along a piece of the path without learning. Also gives the model's torques."""
        if model is not None and model.is_trained:
            torque = model.scores(piece.inputs)
        else:
            torque = np.zeros((len(piece.desired), len(state) // 2))
        motion = follow(self.arm, state, torque, piece.dt, piece.desired, self.kp, self.kd)
        if not (abs(motion.end[0]) < _LOST and np.abs(motion.feedback).max() < _RUNAWAY_TORQUE):
            raise InvalidInput("The arm ran away from its path.", code="diverged")
        return motion, torque

    def practise(self, model: Model, state: Floats, pieces: list[Path]) -> tuple[Model, Motion]:
        """Move along the pieces in turn, and learn from each."""
        states, feedback = [], []
        for piece in pieces:
            (moved, errors, state), _ = self.track(model, state, piece)
            model = learn(model, Rows(piece.inputs.names, piece.inputs.numbers, y=errors, is_error=True)).model
            states.append(moved)
            feedback.append(errors)
        return model, Motion(np.concatenate(states), np.concatenate(feedback), state)
