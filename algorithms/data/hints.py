"""Signs that a column is not what it seems: codes for missing values, and identifiers."""

import numpy as np

from algorithms.data.options import ColumnOptions
from algorithms.data.rows import listed, spell
from algorithms.data.schema import Schema, declared_kind
from algorithms.numerics.arrays import Floats
from algorithms.numerics.errors import Notice
from algorithms.numerics.moments import LOW, is_code


def find_codes(numbers: Floats, table: Floats, before: Floats | None = None) -> set[tuple[float, int]]:
    """(value, slot) for each extreme in `table` that is a usual code and lies far from the column's other values."""
    found = set()
    for side, slot in np.ndindex(2, table.shape[1]):
        code = float(table[LOW + side, slot])
        if not is_code(code) or not (column := numbers[:, slot]).size or code not in column:
            continue
        others = column if before is None else np.append(column, before[LOW:, slot])
        others = others[np.isfinite(others) & (others != code)]
        if len(others) > 1:
            low, high = others.min(), others.max()
            gap = max(low - code, code - high)
            if gap > 2 * (high - low) or (code < 0 <= low and gap > 0.01 * (high - low) and len(others) > 20):
                found.add((code, slot))
    return found


def code_notices(schema: Schema, found: set[tuple[float, int]]) -> list[Notice]:
    notices = []
    for code in sorted({code for code, _ in found}):
        names = [schema.columns.name(schema.numeric[slot]) for value, slot in sorted(found) if value == code]
        detail = (
            f"{spell(code)} in {listed(names)} looks like a code for a missing value, but was learned as a number. "
            f'If it is one, create the model with "missing": [{spell(code)}].'
        )
        notices.append(Notice("suspected_missing_code", detail))
    return notices


def is_id_like(levels: int, values: int) -> bool:
    """Whether most of a category's values were new: too few repeat for their weights to mean anything."""
    return levels > 0.6 * values and levels >= 30


def id_notices(schema: Schema, spec: ColumnOptions) -> list[Notice]:
    """For a stream, where a column cannot be left out: its values may yet repeat."""
    return [
        Notice(
            "id_like",
            f"{name!r:.80} looks like an identifier: most rows bring a new value, which adds a weight and teaches "
            "nothing. Leave it out, or declare it as `category` or `text` in `features`.",
        )
        for name, feature in schema.features.items()
        if feature.closed
        or (feature.seen and is_id_like(feature.levels, feature.seen) and not declared_kind(spec, name))
    ]
