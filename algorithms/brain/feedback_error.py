"""An arm learns a movement, adapts to a load, and shows the after-effect when the load is taken away.

Errors before and after each phase are measured with learning off. While it is on, it also acts as integral feedback,
which would lower the error even if nothing were remembered.
"""

from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from algorithms.brain import arm, control
from algorithms.brain.control import PERIOD, Path, Servo
from algorithms.brain.experiment import Lab, Parameters, Report, check_cost, thinned
from algorithms.model.model import Model
from algorithms.model.reports.weights import weights
from algorithms.numerics.arrays import Floats
from algorithms.numerics.errors import InvalidInput, LimitExceeded

_MOST_STEPS, _MOST_UPDATES = 1_000_000, 60_000
_PHYSICS_RATES = {"theta_ddot": 0.002, "theta_dot": 0.1, "sin_theta": 2.0}
_CODE_RATE = 4.0
"""Rates are for each second. This one is for terms of length 1."""
_TILINGS = 32
_CYCLE_POINTS = 200

Stage = Literal["learning", "load", "washout"]


class FeedbackErrorLearning(Parameters):
    """An inverse model that learns from its own feedback controller, with a load and its after-effect."""

    arm: Literal["one-link", "two-link"] = "one-link"
    basis: Literal["physics", "granule", "cmac"] | None = Field(
        None, description="By default `physics`, (θ̈, θ̇, sin θ), for one link and `granule` for two."
    )
    cycles: int = Field(30, ge=1, le=300, description="Of the 2-second movement, before the load.")
    load_cycles: int = Field(10, ge=0, le=100, description="With the load.")
    washout_cycles: int = Field(10, ge=0, le=100, description="After it is taken away.")
    load: float = Field(0.5, ge=0, le=10, description="Kilograms in the hand.")
    kp: float = Field(20.0, ge=0.1, le=10_000, description="The servo's stiffness.")
    kd: float | None = Field(None, ge=0, le=1_000, description="Its damping. By default 3 for one link and 5 for two.")
    speed: float = Field(1.0, ge=1e-6, le=10_000, description="Multiplies the learning rates.")
    steps_per_second: int = Field(1_000, ge=50, le=10_000)
    update_every: int = Field(25, ge=1, le=1_000, description="The steps that are predicted, then learned, together.")

    @model_validator(mode="after")
    def _physics_is_for_one_link(self) -> Self:
        if self.basis == "physics" and self.arm == "two-link":
            raise ValueError("the `physics` basis is for one link; use `granule` or `cmac` for two")
        return self


class Cycle(Report):
    """One movement with learning off. Traces are joints × `time`."""

    error: float = Field(description="The root-mean-square tracking error, in radians.")
    angle: list[list[float]]
    feedforward: list[list[float]]
    feedback: list[list[float]]


class MotorPhase(Report):
    name: Stage
    start: float = Field(description="In seconds.")
    stop: float
    before: Cycle = Field(description="In `learning` this is the servo alone, and in `washout` the after-effect.")
    after: Cycle
    weights: dict[str, float] | None = Field(description="At its end, under the `physics` basis.")
    true_weights: dict[str, float] | None = Field(description="The arm's inertia, friction and ½mgl, with any load.")


class Practice(Report):
    """A value for each cycle, with learning on."""

    time: list[float] = Field(description="Seconds, at the cycle's end.")
    error: list[float] = Field(description="Root mean square, in radians.")
    feedback: list[float] = Field(description="The servo's torque, root mean square.")
    weights: dict[str, list[float]] = Field(description="Under the `physics` basis; otherwise empty.")


class FeedbackErrorLearningReport(Report):
    time: list[float] = Field(description="Seconds within a cycle.")
    desired: list[list[float]] = Field(description="Joints × `time`.")
    practice: Practice
    phases: list[MotorPhase]
    improvement: float = Field(description="The error before the `learning` phase over the error after it.")


def run(options: FeedbackErrorLearning, lab: Lab) -> tuple[FeedbackErrorLearningReport, Model]:
    joints, build, kd = (1, arm.one_link, 3.0) if options.arm == "one-link" else (2, arm.two_link, 5.0)
    basis = options.basis or ("physics" if joints == 1 else "granule")
    free = Servo(build(), options.kp, kd if options.kd is None else options.kd)
    stages: list[tuple[Stage, int, Servo]] = [
        ("learning", options.cycles, free),
        ("load", options.load_cycles, free._replace(arm=build(load=options.load))),
        ("washout", options.washout_cycles, free),
    ]
    steps = PERIOD * options.steps_per_second * sum(cycles for _, cycles, _ in stages)
    check_cost(steps, _MOST_STEPS, "steps", "Run fewer cycles, or lower `steps_per_second`.")
    check_cost(steps / options.update_every, _MOST_UPDATES, "updates", "Run fewer cycles, or raise `update_every`.")

    path = control.path(joints, options.steps_per_second, basis == "physics")
    session = _Session(_inverse_model(options, basis, path, lab), path, options.update_every, lab)
    phases = [session.phase(*stage) for stage in stages if stage[1]]
    shown = thinned(len(path.desired), _CYCLE_POINTS)
    return FeedbackErrorLearningReport(
        time=(shown * path.dt).tolist(),
        desired=path.desired[shown, :joints].T.tolist(),
        practice=session.practice,
        phases=phases,
        improvement=phases[0].before.error / phases[0].after.error,
    ), session.model


def _inverse_model(options: FeedbackErrorLearning, basis: str, path: Path, lab: Lab) -> Model:
    step, x = options.speed * path.dt, path.inputs.numbers
    ranges = np.column_stack([x.min(axis=0), x.max(axis=0)]).tolist()
    specs: dict[str, dict[str, Any]] = {
        "physics": {"learning_rate": {name: rate * step for name, rate in _PHYSICS_RATES.items()}},
        "granule": {
            "learning_rate": _CODE_RATE * step,
            "basis": {"type": "granule", "coding_level": 0.1, "ranges": ranges},
        },
        "cmac": {
            "learning_rate": _CODE_RATE * step / _TILINGS,
            "basis": {"type": "cmac", "tilings": _TILINGS, "tiles": 4, "ranges": ranges},
        },
    }
    shared = {"bias": False, "l2": 0.0, "features": list(path.inputs.names), "seed": options.seed}
    return lab.model(algorithm="linear_regression", rule="sgd", **shared, **specs[basis])


class _Session:
    """The model and the arm's state, carried from one phase to the next."""

    def __init__(self, model: Model, path: Path, update_every: int, lab: Lab) -> None:
        self.model, self.path, self.lab = model, path, lab
        self.pieces, self.state = path.cut(update_every), path.desired[0]
        self.joints = len(self.state) // 2
        self.names = path.inputs.names if model.spec.basis is None else ()
        self.practice = Practice(time=[], error=[], feedback=[], weights={name: [] for name in self.names})

    def phase(self, name: Stage, cycles: int, servo: Servo) -> MotorPhase:
        start, alone = PERIOD * len(self.practice.time), self._servo_alone(servo)
        try:
            before = self._test(self.model, servo)
            for _ in range(cycles):
                self._practise(servo)
            after = self._test(self.model, servo)
        except InvalidInput as error:
            raise error if isinstance(error, LimitExceeded) else self._diverged(servo) from None
        if after.error > 1.5 * max(alone, before.error):
            raise self._diverged(servo)
        return MotorPhase(
            name=name,
            start=start,
            stop=start + PERIOD * cycles,
            before=before,
            after=after,
            weights={term: trace[-1] for term, trace in self.practice.weights.items()} or None,
            true_weights=dict(zip(self.names, servo.arm, strict=False)) or None,
        )

    def _practise(self, servo: Servo) -> None:
        self.lab.poll()
        self.model, motion = servo.practise(self.model, self.state, self.pieces)
        self.state, practice = motion.end, self.practice
        practice.time.append(float(PERIOD * (len(practice.time) + 1)))
        practice.error.append(self._error(motion.states))
        practice.feedback.append(_rms(motion.feedback))
        for name, trace in practice.weights.items():
            trace.append(weights(self.model)["weights"][name])

    def _test(self, model: Model | None, servo: Servo) -> Cycle:
        """The second of two cycles: the first lets the start die away."""
        settled = servo.track(model, self.path.desired[0], self.path)[0].end
        motion, torque = servo.track(model, settled, self.path)
        shown = thinned(len(torque), _CYCLE_POINTS)
        return Cycle(
            error=self._error(motion.states),
            angle=motion.states[shown, : self.joints].T.tolist(),
            feedforward=torque[shown].T.tolist(),
            feedback=motion.feedback[shown].T.tolist(),
        )

    def _error(self, states: Floats) -> float:
        return _rms((states - self.path.desired)[:, : self.joints])

    def _servo_alone(self, servo: Servo) -> float:
        try:
            return self._test(None, servo).error
        except InvalidInput:
            raise InvalidInput(
                f"With `kp` {servo.kp:g} and `kd` {servo.kd:g} the servo is unstable, even without learning. Lower "
                "the gains, keep `kd` above `kp` / `steps_per_second`, or raise `steps_per_second`.",
                code="unstable_controller",
            ) from None

    def _diverged(self, servo: Servo) -> InvalidInput:
        friction, needed = servo.arm.friction, servo.arm.largest_inertia * servo.kp
        advice = "Lower `speed` or `update_every`."
        if servo.kd * (servo.kd + friction) <= needed:
            least = (np.sqrt(friction**2 + 4 * needed) - friction) / 2
            advice = f"The servo has too little damping to teach: raise `kd` above {least:.3g}, or lower `kp`."
        return InvalidInput(
            f"Learning diverged within {PERIOD * (len(self.practice.time) + 1)} s. {advice}", code="diverged"
        )


def _rms(values: Floats) -> float:
    return float(np.sqrt(np.square(values).mean()))
