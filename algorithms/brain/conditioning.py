"""Classical conditioning: each group is one `rescorla_wagner` model, ΔVᵢ = αᵢβxᵢ(λ − V·x), given its trials in order.

A group with a granule layer is the same delta rule on a `granule` basis of the cues.
"""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from algorithms.brain.designs import PRESETS, Group, Preset, Title, Trial
from algorithms.brain.experiment import Lab, Parameters, Report, check_cost, thinned
from algorithms.data.rows import Rows, listed
from algorithms.model.learning import learn
from algorithms.model.model import Model
from algorithms.numerics.arrays import Array, Floats
from algorithms.numerics.errors import InvalidInput

MAX_TRIALS = 100_000
MAX_STIMULI = 32


class Conditioning(Parameters):
    """Pavlovian conditioning under the Rescorla-Wagner rule, for a classic design or your own."""

    preset: Preset | None = Field(None, description="A classic design. With no `groups` either, `blocking`.")
    groups: list[Group] | None = Field(None, min_length=1, max_length=8, description="Your design.")
    learning_rate: float = Field(0.1, ge=1e-6, le=1, description="β.")
    salience: dict[str, Annotated[float, Field(ge=1e-6, le=10)]] = Field(
        {}, max_length=MAX_STIMULI, description="α by cue; 1 for the others. A granule layer takes no account of it."
    )
    model_group: Title | None = Field(None, description="The group that `model_id` keeps. By default the first.")

    @property
    def design(self) -> list[Group]:
        return self.groups or PRESETS[self.preset or "blocking"]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        names = [group.name for group in self.design]
        if self.preset and self.groups:
            raise ValueError("give `preset` or `groups`, not both")
        if len(set(names)) < len(names):
            raise ValueError("give each group a `name` of its own")
        if self.model_group not in (None, *names):
            raise ValueError(f"`model_group` must be one of {listed(names)}")
        cues = {cue for group in self.design for stimulus in _stimuli(group) for cue in stimulus}
        if unknown := sorted(set(self.salience) - cues):
            raise ValueError(f"`salience` names {listed(unknown)}, but the cues are {listed(sorted(cues))}")
        return self


class PhaseEnd(Report):
    trial: int = Field(description="The trials run by the end of this phase.")
    responses: dict[str, float]


class GroupReport(Report):
    name: str
    design: Group
    trial: list[int] = Field(description="The trials run so far, from 0; thinned in long designs.")
    responses: dict[str, list[float]] = Field(
        description="At each `trial`, the response to each compound, and to each cue alone, which is its strength."
    )
    phases: list[PhaseEnd]


class ConditioningReport(Report):
    groups: list[GroupReport]


def run(options: Conditioning, lab: Lab) -> tuple[ConditioningReport, Model]:
    groups = options.design
    trials = sum(len(phase.trials) * phase.repeats for group in groups for phase in group.phases)
    check_cost(trials, MAX_TRIALS, "trials", "Lower `repeats`.")
    stimuli = max(len(_stimuli(group)) for group in groups)
    check_cost(stimuli, MAX_STIMULI, "cues and compounds in one group", "Use fewer.")
    runs = {group.name: _run_group(options, group, lab) for group in groups}
    kept = runs[options.model_group or groups[0].name][1]
    return ConditioningReport(groups=[report for report, _ in runs.values()]), kept


def _stimuli(group: Group) -> list[tuple[str, ...]]:
    """Each cue alone, and then the compounds."""
    shown = {Trial.parse(text).cues for phase in group.phases for text in phase.trials}
    return sorted(shown | {(cue,) for cues in shown for cue in cues}, key=lambda cues: (len(cues), cues))


def _subject(options: Conditioning, group: Group, cues: tuple[str, ...], lab: Lab) -> Model:
    shared = {"learning_rate": options.learning_rate, "seed": options.seed}
    if not group.granule:
        return lab.model(algorithm="rescorla_wagner", salience=options.salience, **shared)
    layer = {"features": list(cues), "basis": {"type": "granule", "coding_level": 0.1, "ranges": [[0, 1]] * len(cues)}}
    return lab.model(algorithm="linear_regression", rule="sgd", l2=0.0, bias=False, sparse=True, **layer, **shared)


def _schedule(group: Group, stimuli: list[tuple[str, ...]], seed: int) -> list[Floats]:
    """For each phase, trials × [stimulus, outcome]. A probe's outcome is NaN."""
    random, phases = np.random.default_rng(seed), []
    for phase in group.phases:
        kinds = np.array([(stimuli.index(cues), outcome) for cues, outcome in map(Trial.parse, phase.trials)], float)
        order = np.tile(np.arange(len(kinds)), (phase.repeats, 1))
        phases.append(kinds[(random.permuted(order, axis=1) if phase.shuffle else order).ravel()])
    return phases


def _run_group(options: Conditioning, group: Group, lab: Lab) -> tuple[GroupReport, Model]:
    stimuli = _stimuli(group)
    cues = tuple(each[0] for each in stimuli if len(each) == 1)
    tests = np.array([[cue in each for cue in cues] for each in stimuli], float)
    phases = _schedule(group, stimuli, options.seed)
    trials, ends = np.concatenate(phases), np.cumsum([len(phase) for phase in phases]).tolist()
    if not group.granule:
        _check_stable(options, [stimuli[int(i)] for i in np.unique(trials[~np.isnan(trials[:, 1]), 0])])

    blank, marks = _subject(options, group, cues, lab), sorted({*thinned(len(trials) + 1).tolist(), *ends})
    is_taught = ~np.isnan(trials[:, 1])
    taught = Rows(cues, tests[trials[is_taught, 0].astype(int)], y=trials[is_taught, 1:])
    responses = _responses(blank, taught, tests, np.append(0, is_taught.cumsum())[marks])
    lab.poll()
    model = learn(blank, taught).model if len(taught) else blank
    by_name = dict(zip(map("".join, stimuli), responses.T.tolist(), strict=True))
    at_ends = [
        PhaseEnd(trial=end, responses={name: trace[marks.index(end)] for name, trace in by_name.items()})
        for end in ends
    ]
    return GroupReport(name=group.name, design=group, trial=marks, responses=by_name, phases=at_ends), model


def _responses(blank: Model, taught: Rows, tests: Floats, counts: Array) -> Floats:
    """Counts × tests, after so many trials. The tests go among the trials with no weight, and so teach nothing."""
    assert taught.y is not None
    places, shown = counts.repeat(len(tests)), np.tile(tests, (len(counts), 1))
    x, y = np.insert(taught.numbers, places, shown, axis=0), np.insert(taught.y, places, 0.0, axis=0)
    weight = np.insert(np.ones(len(taught)), places, 0.0)
    predictions: Floats = learn(blank, Rows(taught.names, x, y=y, weight=weight)).outcomes[weight == 0, 1]
    return predictions.reshape(len(counts), len(tests))


def _check_stable(options: Conditioning, taught: list[tuple[str, ...]]) -> None:
    """A trial leaves 1 − βΣα of its error."""
    for cues in taught:
        salience = sum(options.salience.get(cue, 1.0) for cue in cues)
        if options.learning_rate * salience >= 2:
            raise InvalidInput(
                f"Each {''.join(cues)} trial would overshoot by its whole error or more, so learning cannot settle. "
                f"Set `learning_rate` below {2 / salience:.3g}, or lower `salience`.",
                code="diverged",
            )
