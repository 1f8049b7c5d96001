"""A JSON body: one row, many rows, or an array of one-row objects."""

import math
from array import array
from collections.abc import Iterator
from typing import Any, BinaryIO

import msgspec
import numpy as np
import simdjson

from algorithms.data.merge import form, merge
from algorithms.data.rows import FIRST_LEVEL, Coded, Rows
from algorithms.numerics.errors import InvalidInput, RowError
from service.formats.json_records import FIELDS, SHAPES, Records, decode, target_field
from service.formats.json_rows import add_ids, add_targets, add_weights, dropped_keys, features, show
from service.formats.pieces import Faults, cut
from service.formats.reading import Format, LeftOut, Piece, Reading, left_out_notices
from service.formats.roles import array_names

_LARGE = 4096
"""Bytes from which simdjson's set-up pays for itself."""


def parse(body: bytes, reading: Reading) -> Rows:
    """A whole body as one block. The first bad row is raised, and rows with no target are counted in a notice."""
    if len(body) > reading.limits.max_json:
        reading.limits.check("max_json", len(body), "The JSON body")
    if len(body) >= _LARGE and (pieces := _matrix(body, reading)) is not None:
        return _whole(pieces, reading)
    document = _decode(body, reading)
    return _one_row(document, reading) or _whole(_pieces(document, reading), reading)


def from_object(document: dict[str, Any], reading: Reading) -> Rows:
    """Like `parse`, for a body that is decoded already, and so is valid Unicode."""
    return _one_row(document, reading) or _whole(_pieces(document, reading), reading)


def read(file: BinaryIO, reading: Reading) -> Iterator[Piece]:
    reading.limits.check("max_json", file.seek(0, 2), "The JSON body")
    file.seek(0)
    body = file.read()
    return _matrix(body, reading) or _pieces(_decode(body, reading), reading)


def _decode(body: bytes, reading: Reading) -> Any:
    """Under the name .json, Spark and DuckDB write an object a line, and pandas an object of columns by row label."""
    try:
        document = decode(body)
    except InvalidInput as error:
        try:
            return msgspec.json.Decoder(dict).decode_lines(body) or decode(body)
        except (ValueError, RecursionError):
            raise error from None
    if type(document) is not dict or not document or (len(document) == 1 and "x" in document):
        return document
    for column in document.values():
        if type(column) is not dict:
            return document
    first = next(iter(document.values()))
    if not all(column.keys() == first.keys() for column in document.values()):
        return document
    if not (all(map(str.isdigit, first)) or document.keys() & set(reading.roles.target)):
        return document
    return [{name: column[label] for name, column in document.items()} for label in first]


def _one_row(document: Any, reading: Reading) -> Rows | None:
    """The commonest request, with few allocations: one plain row. None leaves it to the general reader."""
    if type(document) is not dict or reading.missing or reading.keep or reading.roles.need_a_table:
        return None
    x, roles = document.get("x"), reading.roles
    y: Any = document.get("y")
    if len(document) != (1 if y is None else 2):
        return None
    if type(xs := document.get("X")) is list and len(xs) == 1 and (y is None or (type(y) is list and len(y) == 1)):
        x, y = xs[0], y and y[0]
    if type(x) is list and x:
        names, values = array_names(len(x), reading), x
    elif type(x) is dict and not reading.sparse:
        names, values = tuple(x), list(x.values())
        if (roles.ignore or roles.target or roles.remembered) and not dropped_keys(names, reading).isdisjoint(names):
            return None
    else:
        return None
    words: dict[str, Coded] = {}
    order: tuple[str, ...] = ()
    positional = values is x
    if reading.has_words(names):
        if type(x) is not dict:
            return None
        order, x = names, x.copy()
        for name in filter(reading.words.__contains__, order):
            if not _is_plain_level(level := x.pop(name)):
                return None
            words[name] = Coded(FIRST_LEVEL, [level])
        names, values = tuple(x), list(x.values())
    try:
        if not math.isfinite(sum(values)):
            return None
        rows = Rows(names, np.ndarray((1, len(names)), np.float64, array("d", values)), words, None, positional)
        rows.order = order
        if not reading.labelled:
            return rows
        if reading.classify and ((y and y == y.strip()) if type(y) is str else abs(y) < 2**63):
            rows.labels = Coded(FIRST_LEVEL, [y])
        elif not reading.classify and math.isfinite(y):
            rows.y = np.array(y, np.float64, ndmin=2)
        else:
            return None
    except (TypeError, OverflowError):
        return None
    return rows


def _is_plain_level(value: Any) -> bool:
    return value != "" and value == value.strip() if type(value) is str else type(value) is int and abs(value) < 2**63


def _pieces(document: Any, reading: Reading) -> Iterator[Piece]:
    if type(document) is dict and type(document.get("X")) in (list, dict):
        return _many(document, reading)
    if type(document) is dict and document:
        return Records(reading).read([document])
    if type(document) is list and document and type(document[0]) is dict:
        return Records(reading).read(document, split=False)
    raise InvalidInput(f"The body holds no rows. {SHAPES}")


def _many(document: dict[str, Any], reading: Reading) -> Iterator[Piece]:
    xs, faults = document["X"], Faults()
    if type(xs) is not list or not xs:
        raise InvalidInput(f"X must be a list of one or more rows. {SHAPES}")
    first = xs[0]
    if type(first) not in (list, dict) or first == []:
        raise RowError(
            f"It is {'empty' if first == [] else show(first)}. Each row of X is a list or an object. {SHAPES}"
        )
    blank = [None] * len(first) if type(first) is list else {}
    reading.limits.check("max_cells", len(xs) * len(blank), "X")
    for row, x in enumerate(xs):
        if type(x) is not type(first):
            faults[row] = f"It is {show(x)}, but the first row is {show(first)}. Send all rows in one form."
        elif blank and len(x) != len(first):
            faults[row] = f"It has {len(x)} values, but the first row has {len(first)}. Send null where one is missing."
    if faults:
        xs = [blank if row in faults else x for row, x in enumerate(xs)]
    return _complete(features(xs, reading, faults, {}), document, reading, faults)


def _complete(rows: Rows, document: dict[str, Any], reading: Reading, faults: Faults) -> Iterator[Piece]:
    """Add the fields beside X."""

    def column(field: str) -> list[Any]:
        values = document[field]
        if type(values) is not list or len(values) != len(rows):
            found = f"has {len(values)} entries" if type(values) is list else f"is {show(values)}"
            raise InvalidInput(f"X has {len(rows)} rows, but {field} {found}. Send a list with one for each row.")
        return values

    field = target_field(document, "X", reading)
    if reading.labelled:
        ys = column(field)
        if not set(map(type, ys)).isdisjoint((list, type(None))):
            for row, y in enumerate(ys):
                if y is None or (type(y) is list and None in y):
                    faults.setdefault(row, f"{field} is null. Send each row's target.")
        add_targets(rows, ys, field, reading, faults)
        if document.get("weight") is not None:
            add_weights(rows, column("weight"), faults)
    if document.get("id") is not None:
        add_ids(rows, column("id"), faults)
    return cut(rows, faults, reading)


def _matrix(body: bytes, reading: Reading) -> Iterator[Piece] | None:
    """A body whose X is a matrix of numbers, without a Python object for each. None for any other."""
    if b'"X"' not in body:
        return None
    try:
        parsed: Any = simdjson.Parser().parse(body)
        keys = list(parsed.keys())
        if len(set(keys)) < len(keys) or not set(keys) - {"X"} <= FIELDS:
            return None
        matrix = parsed["X"]
        values = np.frombuffer(matrix.as_buffer(of_type="d"))
        (width,) = set(map(len, matrix))
        numbers = values.reshape(len(matrix), width)
        document = {key: parsed[key].as_list() for key in keys if key != "X"}
    except (AttributeError, KeyError, RuntimeError, TypeError, ValueError):
        return None
    # The buffer flattens any nesting, so every bracket must be accounted for.
    lists = 1 + len(numbers) + sum(1 + list(map(type, field)).count(list) for field in document.values())
    data, step = np.frombuffer(body, np.uint8), 1 << 18
    brackets = sum(np.count_nonzero(data[at : at + step] == ord("[")) for at in range(0, len(data), step))
    names = array_names(width, reading)
    if not width or brackets != lists or reading.has_words(names):
        return None
    reading.limits.check("max_cells", numbers.size, "X")
    return _complete(Rows(names, numbers, positional=True), document, reading, Faults())


def _whole(pieces: Iterator[Piece], reading: Reading) -> Rows:
    blocks: list[Rows] = []
    seen = left_out = 0
    for piece in pieces:
        if isinstance(piece, RowError):
            raise piece.shifted(seen)
        if isinstance(piece, LeftOut):
            left_out += piece.count
            seen += piece.count
            continue
        if blocks and form(blocks[0]) != form(piece):
            raise RowError("It differs in form from the first row. Send all rows alike, or as NDJSON.", seen)
        blocks.append(piece)
        seen += len(piece)
    if not blocks:
        raise RowError("The target is missing. Send each row's target.")
    for notice in left_out_notices(left_out):
        reading.note(*notice)
    return merge(blocks)


FORMAT = Format(read)
