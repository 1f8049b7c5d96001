"""A forward model of the one-link arm: (θ, θ̇, τ) → the change in (θ, θ̇) over one step.

It is learned online by `rls` from random torques, and then run on its own predictions in new movements.
"""

from typing import Any, Literal

import numpy as np
from pydantic import Field

from algorithms.brain import arm
from algorithms.brain.experiment import Lab, Parameters, Report
from algorithms.data.rows import Rows
from algorithms.model.learning import Learned, learn
from algorithms.model.model import Model
from algorithms.numerics.arrays import Floats

_NAMES = ("theta", "theta_dot", "torque")
_BASES: dict[str, dict[str, Any] | None] = {
    "linear": None,
    "polynomial": {"type": "polynomial", "degree": 5},
    "rbf": {"type": "rbf", "centers": 60, "scale": [3, 15, 10]},
}
_EPISODE = 25
_HOLD = 5
"""Steps for which each random torque lasts."""
_TESTS = 50
_CURVE_POINTS = 100


class InternalModel(Parameters):
    """A forward model that predicts how the arm answers torque, many steps ahead."""

    basis: Literal["linear", "polynomial", "rbf"] = "polynomial"
    samples: int = Field(5_000, ge=500, le=100_000, description="Steps of random movement to learn from.")
    dt: float = Field(0.02, ge=0.001, le=0.05, description="Seconds a step.")
    horizon: int = Field(50, ge=1, le=400, description="Steps to predict ahead.")
    torque: float = Field(2.0, ge=0.01, le=4, description="The largest random torque, in newton-metres.")
    amplitude: float = Field(1.5, ge=0, le=2, description="The largest starting angle, in radians.")
    noise: float = Field(0.001, ge=0, le=1, description="The standard deviation of the noise on each sensed change.")


class HorizonErrors(Report):
    """The root-mean-square error in θ at each `time`, over 50 new movements."""

    model: list[float]
    linear: list[float] = Field(description="Of a linear model that learned the same steps.")
    no_change: list[float] = Field(description="Of predicting that the arm stays where it was.")


class Rollout(Report):
    """One of those movements."""

    torque: list[float] = Field(description="During the step that ends at each `time`.")
    actual: list[float]
    model: list[float]
    linear: list[float]


class LearningCurve(Report):
    n: list[int]
    loss: list[float] = Field(description="The median one-step loss since the last `n`, each before its update.")


class InternalModelReport(Report):
    time: list[float] = Field(description="Seconds ahead.")
    error: HorizonErrors
    rollout: Rollout
    learning: LearningCurve


def run(options: InternalModel, lab: Lab) -> tuple[InternalModelReport, Model]:
    random = np.random.default_rng(options.seed)
    states, torques = _babble(options, random, -(-options.samples // _EPISODE), _EPISODE)
    # Shuffled, so that the first rows, from which the basis is chosen, span the movements.
    order = random.permutation(torques.size)[: options.samples]
    x = np.concatenate([states[:, :-1], torques], axis=2).reshape(-1, 3)[order]
    y = random.normal(np.diff(states, axis=1).reshape(-1, 2)[order], abs(options.noise))
    model, outcomes, _ = _trained(options.basis, Rows(_NAMES, x, y=y), options.seed, lab)
    linear = _trained("linear", Rows(_NAMES, x, y=y), options.seed, lab).model
    ends = np.linspace(0, len(x), _CURVE_POINTS + 1, dtype=int)[1:]
    curve = LearningCurve(n=ends.tolist(), loss=[float(np.median(run)) for run in np.split(outcomes[:, 0], ends[:-1])])

    states, torques = _babble(options, random, _TESTS, options.horizon)
    actual, reach = states[:, 1:, 0], 2 * np.abs(states).max(axis=(0, 1))
    guesses = {
        name: _imagine(each, states[:, 0], torques, reach) for name, each in {"model": model, "linear": linear}.items()
    }
    errors = {
        name: np.sqrt(np.square(guess - actual).mean(axis=0)).tolist()
        for name, guess in (guesses | {"no_change": states[:, :1, 0]}).items()
    }
    shown = guesses | {"actual": actual, "torque": torques[:, :, 0]}
    return InternalModelReport(
        time=(options.dt * np.arange(1, options.horizon + 1)).tolist(),
        error=HorizonErrors(**errors),
        rollout=Rollout(**{name: traces[0].tolist() for name, traces in shown.items()}),
        learning=curve,
    ), model


def _babble(options: InternalModel, random: np.random.Generator, episodes: int, steps: int) -> tuple[Floats, Floats]:
    """Episodes × (steps + 1) × [θ, θ̇], from rest at random angles; and episodes × steps × 1 torques."""
    levels = options.torque * random.uniform(-1, 1, (episodes, -(-steps // _HOLD), 1))
    torques = np.ascontiguousarray(levels.repeat(_HOLD, axis=1)[:, :steps])
    starts = options.amplitude * random.uniform(-1, 1, (episodes, 2)) * [1, 0]
    rod = arm.one_link()
    return np.array([arm.swing(rod, *each, options.dt) for each in zip(starts, torques, strict=True)]), torques


def _trained(basis: str, rows: Rows, seed: int, lab: Lab) -> Learned:
    lab.poll()
    return learn(lab.model(algorithm="linear_regression", rule="rls", l2=0.0, basis=_BASES[basis], seed=seed), rows)


def _imagine(model: Model, state: Floats, torques: Floats, reach: Floats) -> Floats:
    """Episodes × steps of θ, with each prediction fed back in. One that runs away is held at `reach`."""
    angles = np.empty(torques.shape[:2])
    for step in range(torques.shape[1]):
        state = np.clip(state + model.scores(Rows(_NAMES, np.hstack([state, torques[:, step]]))), -reach, reach)
        angles[:, step] = state[:, 0]
    return angles
