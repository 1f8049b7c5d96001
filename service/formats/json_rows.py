"""Decoded JSON values as Rows, a column at a time."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from types import NoneType
from typing import Any

import numpy as np

from algorithms.data.feature import NUMERAL
from algorithms.data.rows import TAGS, Coded, Rows, Sparse, coded, tag_set
from algorithms.numerics.arrays import Floats
from service.formats.pieces import Faults
from service.formats.reading import Reading, quote
from service.formats.roles import Names, array_names

_NUMERIC = {float, int, bool, NoneType}
MAX_DEPTH = 16
_LARGEST = 1.7976931348623157e308


def show(value: Any) -> str:
    """A JSON value, for a message."""
    if type(value) is int and abs(value) > _LARGEST:
        return "too large"
    if type(value) is float and not math.isfinite(value):
        return "NaN" if math.isnan(value) else "infinite"
    return {list: "a list", dict: "an object", NoneType: "null"}.get(type(value)) or quote(value)


def is_number(value: Any) -> bool:
    return type(value) in (float, int, bool) and abs(value) <= _LARGEST


def is_tags(value: Any) -> bool:
    return type(value) is list and all(type(tag) is str for tag in value)


def flattened(event: dict[str, Any], reading: Reading, depth: int = 0, prefix: str = "") -> dict[str, Any]:
    """Nested objects as dotted names. One that is to be ignored, or is too deep to be read, stays whole."""
    flat = {}
    for key, value in event.items():
        name = prefix + key
        if type(value) is dict and depth < MAX_DEPTH and not reading.roles.leaves_out(name):
            flat.update(flattened(value, reading, depth + 1, name + "."))
        else:
            flat[name] = value
    return flat


def _finite(values: Sequence[Any], gaps: bool = True) -> bool:
    """Whether all are finite numbers or, with `gaps`, null. Huge ones may fail too, and then get a closer look."""
    try:
        if not gaps:
            return math.isfinite(sum(values, 0.0))
        return set(map(type, values)) <= _NUMERIC and math.isfinite(sum(filter(None, values), 0.0))
    except (OverflowError, TypeError):
        return False


def _scalar(name: str, value: Any, row: int, faults: Faults, reading: Reading) -> Any:
    if type(value) is str:
        value = value.strip()
        return value if value and value not in reading.missing else None
    if value is None or is_number(value):
        return value
    if is_tags(value):
        return tag_set(value)
    faults.setdefault(
        row, f"{quote(name)} is {show(value)}. Send a finite number, a string, a boolean, a list of strings or null."
    )
    return None


def dropped_keys(keys: Sequence[str], reading: Reading) -> set[str]:
    """The keys of `x` that the request, or an earlier one, gave another role."""
    roles = reading.roles
    dropped = set(roles.remembered)
    for name in roles.ignore + roles.target:
        if name not in roles.remembered:
            dropped.update(keys[at] for at in Names(keys).find(name, optional=True))
    return dropped


def _kept_keys(keys: Sequence[str], reading: Reading) -> list[str]:
    """Events need not all have a key, so one that these lack is kept as null."""
    asked = (part.strip() for value in reading.keep for part in ([value] if value in keys else value.split(",")))
    return list(dict.fromkeys(filter(None, asked)))


def features(xs: list[Any], reading: Reading, faults: Faults, worded: dict[str, bool]) -> Rows:
    """Rows that are all objects, or all lists of one length. `worded` records whose first value was a word."""
    if _is_nested(xs[:1]):
        xs = [flattened(x, reading) for x in xs]
    found = Faults()
    rows = _features(xs, reading, found, worded)
    # Searching every row for objects would slow those that have none, so they show first as faults.
    if found and _is_nested(xs):
        xs, found = [flattened(x, reading) for x in xs], Faults()
        rows = _features(xs, reading, found, worded)
    faults.update(found | faults)
    for name in _kept_keys(list(xs[0]), reading) if reading.keep and type(xs[0]) is dict else ():
        reading.kept.setdefault(name, []).extend(x.get(name) for x in xs)
    return rows


def _is_nested(xs: list[Any]) -> bool:
    return type(xs[0]) is dict and dict in map(type, chain.from_iterable(map(dict.values, xs)))


def _features(xs: list[Any], reading: Reading, faults: Faults, worded: dict[str, bool]) -> Rows:
    count, positional, sparse = len(xs), type(xs[0]) is list, None
    columns: dict[str, Sequence[Any]]
    if positional:
        columns = dict(zip(array_names(len(xs[0]), reading), zip(*xs, strict=True), strict=True))
    else:
        sent, indices = _numbered(xs)
        dropped = dropped_keys(sent, reading)
        if reading.keep:
            dropped.update(name for name in _kept_keys(sent, reading) if not reading.is_feature(name))
        keys = [key for key in sent if (key in reading.words or not reading.sparse) and key not in dropped]
        if reading.sparse:
            sparse = _sparse(xs, sent, indices, dropped.union(keys), reading, faults)
        reading.limits.check("max_cells", count * len(keys), "The table of all rows by all names")
        columns = {key: [x.get(key) for x in xs] for key in keys}
    numbers: dict[str, Sequence[Any]] = {}
    words: dict[str, Coded] = {}
    for name, values in columns.items():
        plain = _finite(values)
        if not plain:
            values = [_scalar(name, value, row, faults, reading) for row, value in enumerate(values)]
            plain = str not in set(map(type, values))
        if name not in worded and (first := next((value for value in values if value is not None), None)) is not None:
            worded[name] = type(first) is str
        if plain and not worded.get(name) and name not in reading.words:
            numbers[name] = values
        else:
            words[name] = coded(list(values))
    matrix = np.array(list(numbers.values()), np.float64).reshape(len(numbers), count)
    order = tuple(columns) if words else ()
    return Rows(tuple(numbers), np.ascontiguousarray(matrix.T), words, sparse, positional, order=order)


def _numbered(xs: list[dict[str, Any]]) -> tuple[list[str], list[int]]:
    """The distinct keys in order of appearance, and each entry's place among them."""
    places: dict[str, int] = defaultdict(itertools.count().__next__)
    indices = list(map(places.__getitem__, chain.from_iterable(xs)))
    return list(places), indices


def _sparse(
    xs: list[dict[str, Any]], names: list[str], indices: list[int], dropped: set[str], reading: Reading, faults: Faults
) -> Sparse:
    values = list(chain.from_iterable(map(dict.values, xs)))
    if not _finite(values, gaps=False) or (dropped and not dropped.isdisjoint(names)):
        xs = [_indicators(x, row, dropped, reading, faults) for row, x in enumerate(xs)]
        values = list(chain.from_iterable(map(dict.values, xs)))
        names, indices = _numbered(xs)
    return Sparse(
        np.array(values, np.float64), np.array(indices, np.int32), np.cumsum([0, *map(len, xs)], dtype=np.int32), names
    )


def _indicators(x: dict[str, Any], row: int, dropped: set[str], reading: Reading, faults: Faults) -> dict[str, Any]:
    numbers: dict[str, Any] = {}
    for name, sent in x.items():
        value = None if name in dropped else _scalar(name, sent, row, faults, reading)
        if type(value) is str:
            numbers |= {f"{name}={tag}": 1.0 for tag in value.split(TAGS) if tag}
        elif value is not None:
            numbers[name] = value
    return numbers


def add_targets(rows: Rows, ys: list[Any], field: str, reading: Reading, faults: Faults) -> None:
    """Null is a missing target here. Lists of outputs have the first's length."""
    rows.is_error = field == "error"
    if reading.classify:
        if not _finite(ys):
            for row, y in enumerate(ys):
                if y is not None and type(y) is not str and not is_number(y):
                    faults.setdefault(row, f"The label is {show(y)}. Send a finite number, a string or a boolean.")
            ys = [_scalar(field, y, row, faults, reading) for row, y in enumerate(ys)]
        rows.labels = coded(ys)
        return
    width = (len(ys[0]) or 1) if type(ys[0]) is list else 1
    if not _finite(ys):
        outputs = [y if type(y) is list else [y] for y in ys]
        reading.limits.check("max_cells", len(ys) * width, "The table of targets")
        for row, y in enumerate(outputs):
            if len(y) != width:
                faults.setdefault(row, f"{field} has {len(y)} values. Send {width} in every row.")
                outputs[row] = [None] * width
        ys = [None if type(y) is str and y in reading.missing else y for y in chain.from_iterable(outputs)]
    rows.y = _numbers(ys, field, faults, width).reshape(len(rows), width)


def add_weights(rows: Rows, weights: list[Any], faults: Faults) -> None:
    rows.weight = _numbers([1.0 if weight is None else weight for weight in weights], "weight", faults, 1)


def add_ids(rows: Rows, ids: list[Any], faults: Faults) -> None:
    rows.ids = [str(id) if type(id) is str or (type(id) is int and is_number(id)) else "" for id in ids]
    for row, id in enumerate(rows.ids):
        if not id:
            faults.setdefault(row, f"id is {show(ids[row])}. Send an integer, or a string that is not empty.")


def _numbers(values: list[Any], field: str, faults: Faults, width: int) -> Floats:
    if not _finite(values):
        values = [float(value) if type(value) is str and NUMERAL.fullmatch(value) else value for value in values]
        for at, value in enumerate(values):
            if value is not None and not is_number(value):
                faults.setdefault(at // width, f"{field} is {show(value)}. Send a finite number.")
        values = [value if is_number(value) else None for value in values]
    return np.array(values, np.float64)
