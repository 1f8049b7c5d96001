"""Eye-blink conditioning: a tone, and after a fixed interval a puff of air.

    granule cells    φ(t), a `time` basis of the time since the tone
    Purkinje cell    1 − w·φ: w is how far each parallel-fibre synapse is depressed
    output nucleus   max(0, w·φ), released as the Purkinje cell pauses
    climbing fibre   puff − nucleus, which is the `error` of `sgd`
    eyelid           nucleus + the reflex to the puff, which bypasses the cerebellum

A block silences the nucleus and the climbing fibre. A trial's errors are learned when it ends.
"""

from typing import Literal

import numpy as np
from pydantic import Field

from algorithms.brain.experiment import Lab, Parameters, Report
from algorithms.data.rows import Rows
from algorithms.model.learning import learn
from algorithms.model.model import Model
from algorithms.numerics.arrays import Floats
from algorithms.terms.bases.basis import context_of
from algorithms.terms.bases.time import TimeCells, TimeOptions

_STEP = 5.0
_TIME = np.arange(-100.0, 2_000.0, _STEP)
_TONE = Rows(("tone",), _TIME[:, None])
_PUFF, _BURST = 20.0, 3.0
"""The puff's duration, and the climbing fibre's answer to it."""
_REFLEX_LATENCY, _REFLEX_RISE = 20.0, 30.0
_ONSET = 0.1
"""As a share of the blink's own peak: later blinks are lower, so a fixed threshold would mislead."""

Stage = Literal["acquisition", "extinction"]


class Eyeblink(Parameters):
    """A blink that is learned, timed and extinguished by the cerebellum."""

    interval: float = Field(250.0, ge=100, le=1_500, description="Milliseconds from the tone to the puff.")
    acquisition_trials: int = Field(100, ge=1, le=1_000, description="Tone and puff.")
    extinction_trials: int = Field(100, ge=0, le=1_000, description="Then the tone alone.")
    block: Stage | None = Field(None, description="The phase during which the cerebellum is blocked.")
    learning_rate: float = Field(0.1, ge=1e-6, le=1, description="About the share of its error that a trial removes.")
    cells: int = Field(48, ge=16, le=200, description="Granule cells, with peaks from 50 to 2,000 ms.")
    width: float = Field(0.2, ge=0.05, le=0.5, description="A cell's σ over its peak time.")
    jitter: float = Field(0.0, ge=0, le=50, description="The standard deviation of the interval, in milliseconds.")


class TimeCourse(Report):
    """One trial, at each `time`."""

    eyelid: list[float] = Field(description="0 is open, and 1 is shut.")
    purkinje: list[float] = Field(description="1 is the resting rate.")
    nucleus: list[float]
    climbing_fiber: list[float] = Field(description="Above or below its resting rate.")


class BlinkPhase(Report):
    name: Stage
    blocked: bool
    amplitudes: list[float] = Field(description="The learned blink's peak on each trial.")
    first_trial: TimeCourse
    last_trial: TimeCourse
    probe: TimeCourse = Field(description="The tone alone after this phase, with any block lifted.")
    amplitude: float = Field(description="The peak of the probe's blink.")
    peak_time: float | None = Field(description="Null where there is no blink.")
    onset_time: float | None = Field(description="When it reaches a tenth of its peak.")


class EyeblinkReport(Report):
    time: list[float] = Field(description="Milliseconds since the tone.")
    interval: float
    phases: list[BlinkPhase]


def run(options: Eyeblink, lab: Lab) -> tuple[EyeblinkReport, Model]:
    model, phases = _purkinje_cell(options, lab), []
    intervals = np.random.default_rng(options.seed).normal(
        options.interval, abs(options.jitter), options.acquisition_trials
    )
    stages: dict[Stage, list[float | None]] = {
        "acquisition": np.clip(intervals, 50, 1_900).tolist(),
        "extinction": [None] * options.extinction_trials,
    }
    for name, puffs in stages.items():
        if puffs:
            phase, model = _run_phase(model, name, puffs, options.block == name, lab)
            phases.append(phase)
    return EyeblinkReport(time=_TIME.tolist(), interval=options.interval, phases=phases), model


def _purkinje_cell(options: Eyeblink, lab: Lab) -> Model:
    basis = {"type": "time", "count": options.cells, "start": 50.0, "stop": 2_000.0, "width": options.width}
    cells = TimeOptions.model_validate(basis).build(context_of(_TONE.numbers))
    assert isinstance(cells, TimeCells)
    # Late cells fire for longer. Dividing by each cell's overlap with all makes every interval learn equally fast.
    terms = cells.expand(_TONE.numbers)
    rates = options.learning_rate / (terms.sum(axis=1) @ terms)
    by_name = dict(zip(cells.names(_TONE.names), rates.tolist(), strict=True))
    return lab.model(algorithm="linear_regression", rule="sgd", bias=False, basis=basis, learning_rate=by_name)


def _trial(model: Model, puff_time: float | None, blocked: bool) -> dict[str, Floats]:
    pause = model.scores(_TONE)[:, 0] if model.is_trained else np.zeros(len(_TIME))
    puff = reflex = np.zeros(len(_TIME))
    if puff_time is not None:
        # The share of each time step that the puff covers.
        puff = np.diff(np.clip(np.append(_TIME, _TIME[-1] + _STEP) - _STEP / 2 - puff_time, 0, _PUFF)) / _STEP
        since = np.maximum(_TIME - puff_time - _REFLEX_LATENCY, 0) / _REFLEX_RISE
        reflex = since * np.exp(1 - since)
    working = float(not blocked)
    nucleus = working * np.maximum(pause, 0)
    return {
        "eyelid": np.minimum(nucleus + reflex, 1),
        "purkinje": np.maximum(1 - pause, 0),
        "nucleus": nucleus,
        "climbing_fiber": working * _BURST * puff - nucleus,
    }


def _run_phase(
    model: Model, name: Stage, puffs: list[float | None], blocked: bool, lab: Lab
) -> tuple[BlinkPhase, Model]:
    trials = []
    for puff_time in puffs:
        lab.poll()
        trials.append(_trial(model, puff_time, blocked))
        errors = trials[-1]["climbing_fiber"][:, None]
        model = learn(model, Rows(_TONE.names, _TONE.numbers, y=errors, is_error=True)).model
    probe = _trial(model, None, blocked=False)
    blink = probe["nucleus"]
    first, last, alone = (
        TimeCourse(**{part: trace.tolist() for part, trace in each.items()}) for each in (trials[0], trials[-1], probe)
    )
    return BlinkPhase(
        name=name,
        blocked=blocked,
        amplitudes=[trial["nucleus"].max() for trial in trials],
        first_trial=first,
        last_trial=last,
        probe=alone,
        amplitude=blink.max(),
        peak_time=_TIME[blink.argmax()] if blink.any() else None,
        onset_time=_TIME[np.argmax(blink >= _ONSET * blink.max())] if blink.any() else None,
    ), model
