"""Growing a generation of the `auto` basis.

1. Fit a line, and a smooth surface, each with the penalty that the held rows prefer.
2. Boost cells, starting from as much of those two as holds its own beside a few rough cells. From all of it they would
   have to undo its ripples, and from none they would have to build every slope out of steps.
3. Mix the three by their held-out loss. If nothing beats the line, keep just the line.
4. For a regression, boost a few cells on the size of the held-out errors.
"""

from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from msgspec import structs

from algorithms.numerics.arrays import Floats, Terms
from algorithms.numerics.partitions import both
from algorithms.objectives.family import Link
from algorithms.solvers.boosting.bins import Binned, binned
from algorithms.solvers.boosting.boost import Boosted, Pace, boost
from algorithms.solvers.boosting.columns import Chosen, Columns, Groups, choose_inputs
from algorithms.solvers.boosting.line import Straight, fit_line
from algorithms.solvers.boosting.mixing import best_shares, mixed
from algorithms.solvers.boosting.noise import fit_noise
from algorithms.solvers.boosting.surface import Size, Surface, fit_surface
from algorithms.solvers.boosting.task import Task
from algorithms.terms.auto.generation import Generation
from algorithms.terms.auto.inputs import Line

_FEWEST_ROWS, _LEAST_DEVIANCE = 20, 30.0
"""Fewer rows cannot tell a bend from noise. Nor can classes on which the line has made so few mistakes."""
_ROUGH_PACE = Pace(depth=6, rate=0.4, most=16)
_ROUGH_ROWS = 8_192
_HEAD_START = 0.8
"""Rough cells flatter the smooth parts, so these start with a little less than their share."""
_PROMISE = 0.9
"""A surface with less than this of the rough cells' loss is fitted again, larger."""
_EVIDENCE = 6.0
"""The least gain over the line, in rows' worth of loss. Choosing sizes and shares gains some by luck."""
_CROWDED = 0.25
"""The trend is carried in full past an end whose half of the range has this share of the rows. A long tail has too few
to show that the line holds out there."""
_REACH = {Link.IDENTITY: 10.0, Link.LOG: 2.0, Link.LOGIT: 0.25}
"""For how many of an input's ranges the trend goes on. Under the log link a trend is exponential, and in log-odds it
soon becomes a certainty that no row has vouched for."""


class Effort(NamedTuple):
    surfaces: tuple[Size, ...]
    pace: Pace


class Growth(NamedTuple):
    generation: Generation
    held_scores: Floats
    trace: list[float]
    """The held-out loss as it grew."""
    line_scores: Floats
    """The plain linear model's, for the held rows."""
    constant: Floats


class _Trial(NamedTuple):
    rough: Boosted
    surface: Surface


def grow(task: Task, x: Terms, groups: Groups, effort: Effort, rng: np.random.Generator) -> Growth:
    """The generation's `rows` are left for the caller to set."""
    task.announce("Fitting a line", None)
    columns, bends = Columns(x, groups.numeric), len(task.y) >= _FEWEST_ROWS
    straight = cache(partial(fit_line, task, columns))
    if bends and task.family.robust and task.family.smooth:
        # The loss is rounded over the size of the noise, which the line's errors bound.
        errors = np.abs(task.y[: task.held] - task.held_out(straight().scores))
        task = replace(task, family=task.family.with_scale(float(np.median(errors))))

    def prepare() -> tuple[Chosen, Binned, _Trial | None]:
        chosen = choose_inputs(task, columns, groups)
        inputs = binned(chosen.u)
        return chosen, inputs, _trial(task, chosen.u, inputs, effort, rng) if bends and chosen.u.size else None

    line, prepared = both(straight, prepare)
    chosen, inputs, trial = prepared
    line_scores = task.held_out(line.scores)
    growth = Growth(_straight(task, chosen, line, 1.0), line_scores, [line.loss], line_scores, task.constant)
    if trial and (not task.family.classifies or 2 * line.loss * task.held >= _LEAST_DEVIANCE):
        growth = _bent(task, chosen, inputs, line, trial, effort.pace, rng) or growth
    if not task.family.classifies:
        growth.generation.noise, growth.generation.errors = fit_noise(task, inputs, growth.held_scores, rng)
    return growth


def _straight(task: Task, chosen: Chosen, line: Straight, share: float) -> Generation:
    """The constant, a share of the line, and the line's trend beyond the inputs' ranges."""
    inputs, direct = chosen.inputs, chosen.direct
    slopes = np.where(direct[:, None] >= 0, line.weights[direct], 0.0)
    weights = share * line.weights
    weights[direct[direct >= 0]] = 0.0
    bias = task.constant + share * (line.bias + inputs.low @ slopes - task.constant)
    upper = (chosen.u[:_ROUGH_ROWS] > inputs.low / 2 + inputs.high / 2).mean(axis=0)
    trust = np.maximum(np.minimum(np.array([1 - upper, upper]) / _CROWDED, 1.0), share)
    reach = _REACH[task.family.link] * (inputs.high - inputs.low)
    return Generation(0, inputs, bias, Line(weights, share * slopes, trust[:, :, None] * slopes, reach))


def _trial(task: Task, u: Floats, inputs: Binned, effort: Effort, rng: np.random.Generator) -> _Trial:
    sample, rows = task.thinned(_ROUGH_ROWS)
    start = np.broadcast_to(task.constant, (*sample.trains.shape, task.outputs))
    rough = boost(sample, inputs.take(rows), start, _ROUGH_PACE, rng)
    task.announce("Fitting a surface", None)
    return _Trial(rough, fit_surface(task, u, effort.surfaces, _PROMISE * rough.trace[-1], rng))


def _bent(
    task: Task, chosen: Chosen, inputs: Binned, line: Straight, trial: _Trial, pace: Pace, rng: np.random.Generator
) -> Growth | None:
    """The line, the surface and the cells together. None if it does not beat the line."""
    constant, (sample, rows), (rough, surface) = task.constant, task.thinned(_ROUGH_ROWS), trial
    smooth = np.array([line.scores, surface.scores])
    members = np.array([*(sample.held_out(each[rows]) for each in smooth), rough.held_scores])
    halves = np.array([line.loss <= surface.loss, surface.loss < line.loss, True]) / 2
    head_start = _HEAD_START * _shares(sample, constant, members, halves)[:2]

    boosted = boost(task, inputs, mixed(constant, smooth, head_start), pace, rng)
    members = np.array([*map(task.held_out, smooth), boosted.held_scores])
    shares = _shares(task, constant, members, np.array([0.0, 0.0, 1.0]))
    held_scores = mixed(constant, members, shares)
    if (loss := task.loss(held_scores)) >= task.loss(members[0]) * (1 - _EVIDENCE / task.held):
        return None
    of_line, of_surface = shares[:2] + shares[2] * head_start
    generation = _straight(task, chosen, line, of_line)
    if of_surface:
        generation.bias += of_surface * (surface.bias - constant)
        generation.radial = structs.replace(surface.radial, weights=of_surface * surface.radial.weights)
    if shares[2] and (cells := boosted.finish()):
        generation.cells = structs.replace(cells, unit=float(shares[2] * cells.unit))
    if task.family.robust and not task.family.smooth:
        # Errors are smaller on rows that were fitted, so a quantile of theirs would cover too few new rows.
        shift = replace(task, y=task.y[: task.held] - held_scores, weight=task.weight[: task.held]).constant
        generation.bias += shift
        held_scores += shift
    return Growth(generation, held_scores, [*boosted.trace, loss], members[0], constant)


def _shares(task: Task, constant: Floats, members: Floats, prior: Floats) -> Floats:
    return best_shares(task.family, task.y[: task.held], task.weight[: task.held], constant, members, prior)
