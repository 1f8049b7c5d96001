"""A model's terms as blocks. A block knows the columns that it is made from, and is penalised as one."""

from typing import Literal, NamedTuple

import numpy as np

from algorithms.data.feature import INDICATOR_KINDS
from algorithms.data.schema import Schema
from algorithms.numerics.arrays import Ints
from algorithms.terms.expansion import Expansion


class TermBlock(NamedTuple):
    kind: Literal["basis", "numbers", "indicators"]
    """A basis has units of its own, numbers have those that were sent, and indicators are 0 or 1."""
    name: str
    """The category or text, for indicators."""
    columns: Ints
    terms: Ints
    """Outside a basis, term i is column i as it is."""


def blocks_of(schema: Schema, expansion: Expansion | None) -> list[TermBlock]:
    """Every term is in just one block, and no block is empty."""
    columns = np.arange(schema.columns.size, dtype=np.int32)
    blocks: list[TermBlock] = []
    term = columns
    if expansion is not None:
        blocks += [TermBlock("basis", "", block.inputs, terms) for block, terms in expansion.spans()]
        term = expansion.own_terms(len(columns))
    numbers = term >= 0
    for name, feature in schema.features.items():
        if feature.kind in INDICATOR_KINDS:
            levels = schema.columns_of(name)
            levels = levels[numbers[levels]]
            blocks.append(TermBlock("indicators", name, levels, term[levels]))
            numbers[levels] = False
    blocks.append(TermBlock("numbers", "", columns[numbers], term[numbers]))
    return [block for block in blocks if len(block.terms)]
