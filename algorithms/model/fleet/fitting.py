"""A fleet's `fit`: its rule, twice over the rows in a random order. The first pass only finds the prior."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace

from algorithms.data.merge import merge_coded
from algorithms.data.rows import Coded
from algorithms.data.survey import Part, on_rows
from algorithms.model.config import Config, shared_config
from algorithms.model.fleet.fleet import Fleet
from algorithms.model.fleet.keys import keyed
from algorithms.model.model import Model
from algorithms.model.state import FitReport, ModelState
from algorithms.numerics.arrays import NO_FLOATS, NO_INDICES
from algorithms.numerics.errors import RowError
from algorithms.objectives.losses import losses
from algorithms.rules.rule import Batch
from algorithms.solvers.design import Design

_PASSES = 2
_ROWS_A_STEP = 1 << 16
"""Between reports of progress."""


def keyed_part(by: str, part: Part) -> Part:
    return part[0], on_rows(partial(keyed, by), part)


def keys_of(part: Part) -> list[Coded]:
    assert part[1].members is not None
    return [part[1].members]


def fit(config: Config, state: ModelState, design: Design, keys: list[Coded], kept: Sequence[int]) -> Model:
    """`keys` are those of all rows, part by part, and `kept` says which rows the design has."""
    model = Model(shared_config(config.spec, config.limits), state)
    config.limits.check_memory(3 * design.bytes, "Fitting this fleet", "Use `learn`")
    whole, column, family = design.whole(), merge_coded(keys), config.family
    column.codes = column.codes[kept]
    weight = NO_FLOATS if whole.weight is None else whole.weight
    order, fleet, trace = np.random.default_rng(config.spec.seed).permutation(design.rows), Fleet(), []
    for done in range(_PASSES):
        fleet, total = Fleet(lines=fleet.lines.only(NO_INDICES), opening=fleet.opening), 0.0
        for start in range(0, design.rows, _ROWS_A_STEP):
            design.poll()
            design.announce("Fitting members", (done + start / design.rows) / _PASSES)
            rows = order[start : start + _ROWS_A_STEP]
            block = whole.take(rows)
            batch = Batch(block.x, block.y, weight[rows] if len(weight) else weight, False, state.schema.numeric)
            try:
                some = replace(column, codes=column.codes[rows])
                fleet, scores = fleet.learn(config, some, batch, NO_INDICES, state.outputs, start)
            except RowError as error:
                raise RowError(error.detail, int(rows[error.index]), code=error.code) from None
            total += float(losses(family, block.y, scores) @ block.weights)
        trace.append(total / float(whole.weights.sum()))
    members = fleet.find(column)
    fleet.lines, scores = fleet.lines.last_seen(members, np.add(kept, 1.0)), fleet.lines.score(members, whole.x).scores
    state.fleet, state.report = fleet, FitReport(trace, True, {}, model.metrics(whole, scores))
    return model
