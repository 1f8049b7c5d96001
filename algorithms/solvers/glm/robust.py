"""Losses that grow as |t − u|, by Newton's method on the loss with its corner rounded over a scale.

The scale starts at the size of the targets and falls in rounds, each starting from the last one's optimum. A smooth
loss stops at the noise in its own residuals (Huber, 1964). One with a true corner goes on towards 0, which is the
barrier method for its linear programme (Portnoy and Koenker, 1997).
"""

import numpy as np

from algorithms.numerics.arrays import Floats
from algorithms.solvers.glm.newton import Outcome
from algorithms.solvers.glm.problem import Problem, Start
from algorithms.solvers.glm.targets import noise_scale

_FALL = 0.2
"""The least ratio of one scale to the last. Past it, the last optimum is a poor start."""
_WITHIN = 0.01
"""Each round ends within this share of its scale from its optimum, or nearer."""
_FAINT = 0.01
"""Noise below this share of the targets' size, as when there are rows enough to match them all, counts as that much."""
_NEGLIGIBLE = 1e-9
"""The least scale, as a share of that size."""
_MAX_ROUNDS = 100
_SAMPLE_BLOCKS = 8
"""The noise is measured on this many blocks' worth of rows, at most."""


def settle(problem: Problem, start: Start | None, precision: float) -> tuple[Outcome, float]:
    """The optimum and the noise there. The scale is left within `precision` of its goal, as a share of the noise."""
    objective = problem.objective
    design, family, reach = objective.design, objective.targets.family, objective.targets.reach
    sample = design.sample(_SAMPLE_BLOCKS * design.block_rows)

    def noise_at(theta: Floats) -> float:
        errors = sample.y - objective.neuron(theta).scores(sample)
        return max(noise_scale(errors, sample.weight) or float(np.abs(errors).mean()), _NEGLIGIBLE * reach)

    scale, trace = reach if start is None else noise_at(start.theta) * (1.0 if family.smooth else _FALL), []
    for _ in range(_MAX_ROUNDS):
        objective.targets = objective.targets._replace(family=family.with_scale(scale))
        outcome = problem.descend(
            start and Start(start.theta), scale / reach * min(precision if family.smooth else 1.0, _WITHIN)
        )
        trace += outcome.trace
        start, noise = Start(outcome.point.theta), noise_at(outcome.point.theta)
        settled = abs(scale - family.smooth * noise) <= precision * max(noise, _FAINT * reach)
        if settled or outcome.ending == "unfinished":
            break
        scale = max(family.smooth * noise, _FALL * scale)
    return outcome._replace(trace=trace), noise
