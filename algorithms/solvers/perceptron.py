"""The perceptron's `fit`: epochs of the online rule, in row order, until one makes no mistake.

A row with terms φ and class t = ±1 that is on the wrong side adds α·t·φ to the weights (Rosenblatt, 1958).

Where classes overlap that never happens, and the answer is the weights with the fewest training errors of all those
seen (Gallant's pocket). Row order alone would leave a poor choice, since an epoch over a file sorted by class ends
by favouring the last class. So a few more epochs follow, on shuffled, standardised rows, with their running average.
"""

import math
import operator

import numpy as np

from algorithms.numerics.arrays import NO_FLOATS, Floats
from algorithms.numerics.errors import Notice
from algorithms.objectives.losses import losses
from algorithms.objectives.penalty import Penalty
from algorithms.objectives.perceptron import Perceptron
from algorithms.predictors.linear import Linear
from algorithms.rules.rule import Batch, State
from algorithms.rules.sgd import Sgd
from algorithms.solvers.design import Block, Design, design_of, stack
from algorithms.solvers.glm.irls import Irls
from algorithms.solvers.solution import Solution
from algorithms.specs.classifiers import LogisticRegressionSpec, PerceptronSpec

_MOST_EPOCHS = 10_000
_EPOCH_WORK = 2e8
"""Multiplications that the default number of epochs may take."""
_SHUFFLED_WORK = 2e7
"""The same for the shuffled epochs."""
_FIRST_DOUBT = 3
"""The epoch after which it pays to ask whether the classes can be separated at all."""
_PIECE_VALUES = 1 << 18
_TIE = 2.0**-36
"""The share of a step below which scores tie. A power of two, so that adding steps to it loses nothing."""
_RATE_BITS = 40
"""The rate is rounded to this many bits, so that small multiples of it are exact and ties stay ties."""


class _Pocket:
    """The best weights so far."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self.best = Linear(np.zeros(design.width), np.zeros((design.width, design.outputs)), np.zeros(design.outputs))
        self.cost, self.errors = math.inf, design.rows

    def offer(self, linear: Linear) -> float:
        """Keep a copy if these weights are better, and return their summed loss."""
        weights, bias = linear.weights.copy(), linear.bias - linear.center @ linear.weights
        cost, errors, loss = self.design.reduce(lambda block: _tally(block, block.x @ weights + bias), operator.add)
        if cost < self.cost:
            self.best, self.cost, self.errors = Linear(self.best.center, weights, bias), cost, int(errors)
        return float(loss)


def _tally(block: Block, scores: Floats) -> Floats:
    """The weight of the wrong rows, their number, and their loss."""
    wrong = np.flatnonzero((scores[:, 0] > 0 if scores.shape[1] == 1 else scores.argmax(axis=1)) != block.y[:, 0])
    weight = np.ones(len(wrong)) if block.weight is None else block.weight[wrong]
    return np.array([weight.sum(), len(wrong), weight @ losses(Perceptron(), block.y[wrong], scores[wrong])])


def solve(design: Design, spec: PerceptronSpec, rates: Floats = NO_FLOATS) -> Solution:
    """`loss_trace` holds the mean loss after each epoch in row order."""
    # The rate only scales the weights. At 1, sums of whole numbers are exact, so ties fall as the rule says.
    rule, rates = Sgd(spec, unit=spec.rate), rates / spec.rate
    design.limits.check_memory(8 * rule.size(design.width, design.outputs), "Fitting this many weights")
    # Without a basis the blocks are in memory already, so no limit applies to listing them.
    blocks = design.reduce(lambda block: [block], operator.add) if design.expand is None else [design.whole()]
    pocket = _Pocket(design if design.expand is None else design_of(blocks[0], design.outputs))
    total = sum(len(block.y) if block.weight is None else float(block.weight.sum()) for block in blocks)
    work = (design.entries + 10 * design.rows + design.width) * design.outputs
    # A tie goes to the earlier class. A head start for it keeps rounding from deciding, here or in `predict`.
    handicap: Floats = -_TIE * rule.bias_rate * np.arange(max(2, design.outputs), dtype=np.float64)[-design.outputs :]
    handicap *= 2.0 ** round(math.log2(total / design.rows))
    state = rule.start(design.width, design.outputs)
    state["bias"] += handicap
    trace: list[float] = []
    seen: set[int] = set()
    for epoch in range(1, 1 + (spec.max_iter or int(np.clip(_EPOCH_WORK / work, 10, _MOST_EPOCHS)))):
        for block in blocks:
            design.poll()
            _learn(rule, state, block, rates)
        trace.append(spec.rate * pocket.offer(rule.predictor(state)) / total)
        # Weights that come round again, as on XOR, will cycle for ever.
        mark = hash(state["terms"].tobytes() + state["bias"].tobytes())
        if (
            not pocket.errors
            or mark in seen
            or (epoch == _FIRST_DOUBT and not spec.max_iter and _overlap(design, spec))
        ):
            break
        if len(seen) > _MOST_EPOCHS:
            seen.clear()
        seen.add(mark)
    if pocket.errors:
        epochs = min(int(np.clip(_SHUFFLED_WORK / work, 1, 30)), spec.max_iter or _MOST_EPOCHS)
        _try_shuffled(rule, blocks, rates, handicap, pocket, epochs, np.random.default_rng(spec.seed))

    # Without a bias there is no head start, but whole numbers times a rate with few bits still sum exactly.
    mantissa, exponent = math.frexp(spec.rate)
    rate = spec.rate if rule.bias_rate else math.ldexp(round(mantissa * 2**_RATE_BITS), exponent - _RATE_BITS)
    weights, bias = rate * pocket.best.weights, rate * pocket.best.bias
    statistics = {"epochs": len(trace), "training_errors": pocket.errors}
    solution = Solution(Linear(pocket.best.center, weights, bias), trace, not pocket.errors, statistics)
    if pocket.errors:
        detail = (
            f"No weights separated the classes; the best seen get {pocket.errors:,} of {design.rows:,} rows wrong. "
            "Add a `basis`, raise `max_iter`, or use `logistic_regression` or `svm` for classes that overlap."
        )
        solution.notices.append(Notice("not_converged", detail))
    return solution


def _learn(rule: Sgd, state: State, block: Block, rates: Floats) -> None:
    rule.learn(state, Batch(block.x, block.y, NO_FLOATS if block.weight is None else block.weight, rates=rates))


def _overlap(design: Design, spec: PerceptronSpec) -> bool:
    """Whether logistic regression, which separates what can be separated, fails to on a sample."""
    size = (design.width + 1) * design.outputs
    if size > 512:
        return False
    sample = design.sample(max(1_000, 10 * size))._replace(weight=None)
    if not len(sample.y) or not np.ptp(sample.y):
        return False
    logistic = LogisticRegressionSpec.model_validate({"algorithm": "logistic_regression", "bias": spec.bias})
    solution = Irls(design_of(sample, design.outputs, design.limits), logistic).solve(Penalty())
    return solution.converged and bool(_tally(sample, solution.predictor.scores(sample.x))[1])


def _try_shuffled(
    rule: Sgd,
    blocks: list[Block],
    rates: Floats,
    handicap: Floats,
    pocket: _Pocket,
    epochs: int,
    random: np.random.Generator,
) -> None:
    design = pocket.design
    sample = design.sample(max(64, _PIECE_VALUES * design.rows // max(1, design.entries))).x
    center = np.zeros(design.width)
    if isinstance(sample, np.ndarray):
        center = np.median(sample[:: len(sample) // 64 + 1], axis=0) if rule.bias_rate else center
        reach = np.abs(sample - center).max(axis=0)
    else:
        reach = abs(sample).max(axis=0).toarray() if design.width else center
    # A rate of 1/scale² learns as scaling the column would.
    rates = np.r_[rates, np.ones(design.width)][: design.width] / np.where(reach > 1e-50, reach, 1.0) ** 2

    state = rule.start(design.width, design.outputs)
    state["bias"] += handicap
    average = Linear(center, state["terms"].copy(), state["bias"].copy())
    pieces = int(np.clip(design.entries // max(_PIECE_VALUES, design.width), min(8, design.rows), 64))
    for _ in range(epochs):
        orders = [random.permutation(len(block.y)) for block in blocks]
        # Each piece draws on every block, and is then mixed, so the rows are never copied whole.
        for first in range(pieces):
            design.poll()
            piece = stack([block.take(order[first::pieces]) for block, order in zip(blocks, orders, strict=True)])
            piece = piece if len(blocks) == 1 else piece.take(random.permutation(len(piece.y)))
            _learn(rule, state, piece if design.sparse else piece._replace(x=piece.x - center), rates)
            average.weights += state["terms"]
            average.bias += state["bias"]
        pocket.offer(Linear(center, state["terms"], state["bias"]))
        pocket.offer(average)
        if not pocket.errors:
            return
