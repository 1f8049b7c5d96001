"""`fit` for Rescorla-Wagner: the trials once, in order, through the online rule."""

import numpy as np

from algorithms.numerics.arrays import NO_FLOATS, Floats
from algorithms.objectives.losses import losses
from algorithms.rules.rule import Batch
from algorithms.rules.sgd import Sgd
from algorithms.solvers.design import Design
from algorithms.solvers.solution import Solution
from algorithms.specs.spec import Spec


def solve(design: Design, spec: Spec, rates: Floats = NO_FLOATS) -> Solution:
    """`loss_trace` holds the mean loss of the trials, each scored before its update."""
    trials = design.whole()
    rule = Sgd(spec)
    state = rule.start(design.width, design.outputs)
    weight = NO_FLOATS if trials.weight is None else trials.weight
    scores = rule.learn(state, Batch(trials.x, trials.y, weight, rates=rates))
    loss = np.average(losses(spec.loss_family, trials.y, scores), weights=trials.weight)
    return Solution(rule.predictor(state), [float(loss)])
