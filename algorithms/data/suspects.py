"""Whole numbers that are probably not quantities: row counters, and codes."""

import re

import numpy as np

from algorithms.data.identifiers import MANY_LEVELS
from algorithms.data.options import ColumnOptions
from algorithms.data.rows import Rows, listed
from algorithms.data.schema import Schema
from algorithms.numerics.arrays import Array, Floats
from algorithms.numerics.errors import Notice

_CODE_NAME = re.compile(r"(?i:(^|[ _.-])(id|code|zip|zipcode|postcode|sku|key))$|[a-z]I[Dd]$")
_PADDED = re.compile(r"0[0-9]+")
_STUDIED_CELLS = 1 << 17
"""The search takes a sort of each column, so it is bounded."""
_LEVEL_ROWS = 20
"""A value needs this many rows for their mean target to say anything."""
_MIN_LEVELS = 10
"""With fewer values, one bend in a curve looks like disorder."""
_SHAPED_LEVELS, _THINNING = 30, 3
"""With this many values, codes seldom have a middle fifth this many times as common as both outer fifths."""
_DISORDER = 0.6
"""The least ratio that counts as jagged. It is 1 for effects in no order, and near 0 for a smooth curve."""
_DEVIATIONS = 6.0
"""Of the statistic in `_is_jagged`, so that chance does not raise a warning even in a wide table."""


def find(rows: Rows) -> dict[str, str]:
    """The code of a warning for each suspect column of a first block."""
    if len(rows) < MANY_LEVELS or rows.positional:
        return {}
    head = rows.numbers[:MANY_LEVELS]
    places = np.flatnonzero(~(head > np.floor(head)).any(axis=0)).tolist()
    count = max(_STUDIED_CELLS // max(len(places), 1), MANY_LEVELS)
    found = {}
    for at in places:
        name, x = rows.names[at], rows.numbers[:count, at]
        if (x > np.floor(x)).any() or not np.isfinite(x).any() or np.nanmax(x) - np.nanmin(x) < 2:
            continue
        if (np.diff(x) == 1).all() and (x[0] in (0, 1) or _CODE_NAME.search(name)) and rows.cells > len(rows):
            found[name] = "row_counter"
        elif _CODE_NAME.search(name) or _is_jagged(x, _target(rows, count)):
            found[name] = "code_like"
    for name, column in rows.coded.items():
        if column.readings and None not in column.readings and any(_PADDED.fullmatch(str(x)) for x in column.levels):
            found[name] = "code_like"
    return found


def notices(schema: Schema, spec: ColumnOptions, found: dict[str, str]) -> list[Notice]:
    advice = {
        "row_counter": "These only count the rows, but were learned as numbers: {}. Leave them out with ?ignore=.",
        "code_like": "These look like codes, but were learned as numbers: {}. Give each as `category` in `kinds`, "
        "or as `number` to end this warning.",
    }
    numbers = [name for name, f in schema.features.items() if name in found and f.kind == "number"]
    names = {code: [name for name in numbers if found[name] == code and name not in spec.declared] for code in advice}
    return [Notice(code, advice[code].format(listed(names[code]))) for code in advice if names[code]]


def _target(rows: Rows, count: int) -> Floats:
    if rows.labels is not None:
        codes = rows.labels.codes[:count]
        return np.asarray(codes == np.bincount(codes).argmax(), float)
    return np.zeros(min(count, len(rows))) if rows.y is None else rows.y[:count, 0].clip(-1e100, 1e100)


def _is_spread_as_a_quantity(levels: Floats, counts: Array) -> bool:
    """Whether it is mostly 0, as amounts are, or thins out towards both ends, as measurements do."""
    if 2 * counts[levels == 0].sum() > counts.sum():
        return True
    low, _, middle, _, high = map(np.median, np.array_split(counts[np.isfinite(levels)], 5))
    return len(levels) >= _SHAPED_LEVELS and bool(_THINNING * max(low, high) < middle)


def _is_jagged(x: Floats, y: Floats) -> bool:
    """Whether the target's mean jumps about from one value to the next, where a quantity's would move smoothly.

    This is von Neumann's ratio: for effects in no order, half the mean squared step equals their variance.
    """
    levels, inverse, counts = np.unique(x, return_inverse=True, return_counts=True)
    kept = (counts >= _LEVEL_ROWS) & np.isfinite(levels)
    if kept.sum() < _MIN_LEVELS or _is_spread_as_a_quantity(levels, counts):
        return False
    means = np.bincount(inverse, y) / counts
    # One value that stands apart, as 0 often does, is no disorder.
    kept[np.argmax(kept * counts * np.square(means - np.median(means[kept])))] = False
    squares = np.bincount(inverse, np.square(y - means[inverse]))[kept]
    # A value's own variance counts where it is the larger, as where a rare class gathers.
    noise = np.maximum(squares / counts[kept], squares.sum() / counts[kept].sum()) / counts[kept]
    means = means[kept]
    steps, chance = np.square(np.diff(means)), noise[1:] + noise[:-1]
    if not chance.all():
        return bool(steps.mean() > means.var() > 0)
    # Each squared step over its chance is χ² with variance 2, and neighbours add 1 more.
    is_real = (steps / chance).sum() > len(steps) + _DEVIATIONS * np.sqrt(3 * len(steps))
    step = np.average(steps - chance, weights=1 / chance) / 2
    spread = np.average(np.square(means - np.average(means, weights=1 / noise)) - noise, weights=1 / noise)
    # For effects in no order the ratio has a deviation of 1/√levels, so more levels must come nearer to 1.
    return bool(is_real and step > max(_DISORDER, 1 - 2 / np.sqrt(len(means))) * spread)
