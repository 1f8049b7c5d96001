"""A scaler or basis chosen from a stream: chosen again as its first rows double, and final after ROWS of them."""

import functools
from collections.abc import Iterable

import numpy as np

from algorithms.data import encoding
from algorithms.data.rows import Rows
from algorithms.data.scaler import SETTLED_ROWS, new_scaler, peaks
from algorithms.model.composing import compose
from algorithms.model.config import Config
from algorithms.model.state import ModelState
from algorithms.numerics import moments
from algorithms.numerics.arrays import Terms
from algorithms.solvers.design import joined

ROWS = SETTLED_ROWS


def choosing_rows(state: ModelState, count: int, joining: Iterable[int]) -> set[int]:
    """The rows of a block at which to choose: the stream's 1st, 2nd, 4th and so on, and where a feature joins."""
    if state.warm_up is None:
        return set()
    doubling = (2**power - 1 - state.rows for power in range(ROWS.bit_length()))
    return {row for row in (*doubling, *joining) if 0 <= row < min(count, ROWS - state.rows)}


def remember(state: ModelState, rows: Rows) -> None:
    assert state.warm_up is not None
    state.warm_up = [*state.warm_up, rows] if state.rows + len(rows) < ROWS else None


def choose(config: Config, state: ModelState, row: Rows) -> list[tuple[Rows, Terms]]:
    """Choose from the rows so far and this one. Returns the earlier ones with their columns, to learn again."""
    assert state.warm_up is not None
    schema, spec = state.schema, config.spec
    encoded = [encoding.encode(schema, spec, rows) for rows in (*state.warm_up, row)]
    if spec.basis is None:
        largest = functools.reduce(np.maximum, (peaks(schema.columns.size, block) for block in encoded))
        state.scaler = new_scaler(schema, spec, largest, config.scaler_follows)
        encoded = [state.scaler.apply(block) for block in encoded]
    blocks = [block.terms(schema) for block in encoded]
    if spec.bases:
        x = joined(blocks)
        state.expansion = compose(spec, config.limits, schema, x.shape[0], lambda _: x, moments.measure(x))
    return list(zip(state.warm_up, blocks, strict=False))
