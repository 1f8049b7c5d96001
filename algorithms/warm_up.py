"""A scaler or basis chosen from a stream: chosen again as its first rows double, and final after ROWS of them."""

import functools
from collections.abc import Iterable

import numpy as np

from algorithms import expansion
from algorithms.arrays import Terms
from algorithms.features import encoding, moments
from algorithms.features.scaler import SETTLED_ROWS, new_scaler, peaks
from algorithms.memory import Memory
from algorithms.recipe import Recipe
from algorithms.rows import Rows

ROWS = SETTLED_ROWS


def choosing_rows(memory: Memory, count: int, joining: Iterable[int]) -> set[int]:
    """The rows of a block at which to choose: the stream's 1st, 2nd, 4th and so on, and where a feature joins."""
    if memory.warm_up is None:
        return set()
    doubling = (2**power - 1 - memory.rows for power in range(ROWS.bit_length()))
    return {row for row in (*doubling, *joining) if 0 <= row < min(count, ROWS - memory.rows)}


def remember(memory: Memory, rows: Rows) -> None:
    assert memory.warm_up is not None
    memory.warm_up = [*memory.warm_up, rows] if memory.rows + len(rows) < ROWS else None


def choose(recipe: Recipe, memory: Memory, row: Rows) -> list[tuple[Rows, Terms]]:
    """Choose from the rows so far and this one. Returns the earlier ones with their columns, to learn again."""
    assert memory.warm_up is not None
    schema, spec = memory.schema, recipe.spec
    encoded = [encoding.encode(schema, spec, rows) for rows in (*memory.warm_up, row)]
    if spec.basis is None:
        largest = functools.reduce(np.maximum, (peaks(schema.columns.size, block) for block in encoded))
        memory.scaler = new_scaler(schema, spec, largest)
        encoded = [memory.scaler.apply(block) for block in encoded]
    blocks = [block.terms(schema) for block in encoded]
    if spec.basis is not None and len(inputs := expansion.basis_inputs(schema, spec)):
        expansion.check_size(spec, recipe.limits, len(inputs), memory.rows + 1)
        sample = np.concatenate([expansion.select(x, inputs) for x in blocks])
        memory.expansion = expansion.build(spec, inputs, sample, moments.measure(sample))
    return list(zip(memory.warm_up, blocks, strict=False))
