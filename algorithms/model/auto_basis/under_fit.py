"""The `auto` basis under `fit`: it is grown from the rows in place of a solver's run, and its terms get weight 1."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from algorithms.data.schema import Schema
from algorithms.model.auto_basis import latest
from algorithms.model.auto_basis.latest import KeptRows
from algorithms.model.config import Config
from algorithms.model.model import Model
from algorithms.model.state import ModelState
from algorithms.numerics.arrays import Array, Floats
from algorithms.predictors.linear import Linear
from algorithms.solvers.boosting.boost import Pace
from algorithms.solvers.boosting.columns import MAX_NUMBERS, MAX_WORDS, Groups
from algorithms.solvers.boosting.grow import Effort, Growth, grow
from algorithms.solvers.boosting.surface import Size
from algorithms.solvers.boosting.task import Task
from algorithms.solvers.design import Block, Design
from algorithms.solvers.solution import Solution
from algorithms.terms.expansion import BasisBlock, Expansion

MAX_ROWS = 2_000_000
"""A larger table gives an even sample of this many."""
_FOLD_ROWS = 25_000
"""A larger fold judges no better, and is missed in training."""


class _Plan(NamedTuple):
    below_rows: float
    folds: int
    effort: Effort


# Few rows need every one of them as a judge. Many rows bear deeper tilings, and need fewer folds to average over.
_SURFACES = Size(3_000, 192), Size(16_384, 448)
_PLANS = (
    _Plan(3_000, 4, Effort(_SURFACES, Pace(6, 0.12, 800))),
    _Plan(100_000, 2, Effort(_SURFACES, Pace(8, 0.12, 1_200))),
    _Plan(np.inf, 1, Effort(_SURFACES, Pace(8, 0.2, 2_000))),
)


def fit(config: Config, state: ModelState, columns: Design) -> tuple[Solution, Design]:
    """Set the state's expansion. Returns the neuron, and the design of its terms."""
    each = _bytes_a_row(state.schema, columns)
    count = min(columns.rows, MAX_ROWS)
    config.limits.check_memory(count * each, "Growing the basis")
    block = columns.sample(count)
    rows = len(block.y)
    plan = next(plan for plan in _PLANS if rows < plan.below_rows)
    rng = np.random.default_rng(config.spec.seed)
    edges = np.arange(min(plan.folds, rows) + 1) * min(rows, 4 * _FOLD_ROWS) // min(4, rows)
    order = rng.permutation(rows)
    growth = grown(config, state, block, order, edges, plan.effort, rng, columns)
    state.expansion = Expansion([BasisBlock(growth.generation, np.arange(columns.width, dtype=np.int32))])
    weights = np.eye(state.width(), state.outputs)
    judged = partial(Model(config, state).metrics, block.take(order[: edges[-1]]))
    held_out = {"auto": judged(growth.held_scores), "linear": judged(growth.line_scores)}
    predictor = Linear(np.zeros(len(weights)), weights, np.zeros(state.outputs))
    entries = columns.entries + columns.rows * state.outputs
    design = replace(columns, width=len(weights), entries=entries, expand=state.expansion.expand)
    loss = held_out["auto"].get("loss")
    if config.keeps_rows:
        last = block.take(slice(max(rows - latest.MAX_ROWS, 0), rows))
        state.kept = KeptRows(state.rows).added(last, np.full(len(last.y), loss or 0.0), state.schema)
    return Solution(predictor, growth.trace, statistics={"held_out": held_out}, held_out_loss=loss), design


def grown(
    config: Config,
    state: ModelState,
    block: Block,
    order: Array,
    edges: Array,
    effort: Effort,
    rng: np.random.Generator,
    design: Design | None = None,
) -> Growth:
    """From the block's rows in this order, in which `edges` bound the folds. The design hears of the progress."""
    weight: Floats = np.ones(len(order)) if block.weight is None else block.weight[order]
    watchers = () if design is None else (design.poll, design.announce)
    task = Task(config.family, block.y[order], weight / weight.mean(), state.outputs, edges, *watchers)
    growth = grow(task, block.x[order], _groups(state.schema), effort, rng)
    growth.generation.rows = state.rows
    return growth


def _groups(schema: Schema) -> Groups:
    names, owner = schema.owners()

    def of(*kinds: str) -> list[Array]:
        chosen = [
            at for at, name in enumerate(names) if name in schema.features and schema.features[name].kind in kinds
        ]
        return [np.flatnonzero(owner == at) for at in chosen]

    categories, texts = of("category"), of("text", "tags")
    rest = np.delete(np.arange(len(owner), dtype=np.int32), np.concatenate([schema.numeric, *categories, *texts]))
    return Groups(schema.numeric, categories, [*texts, rest])


def _bytes_a_row(schema: Schema, columns: Design) -> int:
    """Three copies of the columns, four of the inputs, and about ten arrays of scores for each of two fits."""
    words = min(columns.width - len(schema.numeric), MAX_WORDS)
    inputs = min(len(schema.features), MAX_NUMBERS) + words * bool(schema.loose)
    return 3 * columns.bytes // columns.rows + 8 * (4 * inputs + 20 * columns.outputs)
