"""NDJSON: one object a line. Uniform blocks go through Arrow's reader, and the rest line by line."""

from collections.abc import Generator, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from algorithms.numerics.errors import InvalidInput, RowError
from service.formats.json_records import Records, decode, is_flat, target_field
from service.formats.json_rows import dropped_keys
from service.formats.lines import LineDecoder, Recoder
from service.formats.ndjson_numbers import read_columns
from service.formats.ndjson_sparse import SparseLines, with_features
from service.formats.pieces import Faults
from service.formats.reading import Format, Piece, Reading
from service.formats.roles import Plan
from service.formats.table import Table

_SMALL = 1 << 14
"""Bytes below which Arrow's set-up costs more than it saves."""
_SAMPLE = 1 << 13
_SCALARS = {float: pa.float64(), int: pa.float64(), bool: pa.bool_(), str: pa.string()}


class NdjsonDecoder(LineDecoder):
    def __init__(self, reading: Reading) -> None:
        charset = reading.charset
        super().__init__(reading, Recoder(charset) if charset and charset != "utf-8" else None)
        self._records = Records(reading)
        self._sparse = SparseLines(reading) if reading.sparse else None

    def consume(self, block: bytes, final: bool) -> Generator[Piece, None, int]:
        if self.reading.keep:
            yield from self._by_line(block)
        else:
            yield from self._read(block) if self._sparse is None else self._read_sparse(block, self._sparse)
        return len(block)

    def _read_sparse(self, block: bytes, lines: SparseLines) -> Iterator[Piece]:
        if len(block) >= _SMALL and (split := lines.split(block)):
            pieces = list(self._read(split[1]))
            # An error may give a place in the line, and that must be in the line as sent.
            if not any(isinstance(piece, RowError) for piece in pieces):
                return with_features(pieces, split[0])
        return self._by_line(block)

    def _read(self, block: bytes) -> Iterator[Piece]:
        return (self._uniform(block) if len(block) >= _SMALL else None) or self._by_line(block)

    def _by_line(self, block: bytes) -> Iterator[Piece]:
        return self._records.read(map(_decode_line, filter(bytes.strip, block.splitlines())))

    def _uniform(self, block: bytes) -> Iterator[Piece] | None:
        """The block, if all its lines have the fields and types of the first few."""
        reading = self.reading
        count = int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
        sample = block[: block.find(b"\n", _SAMPLE) + 1 or _SAMPLE].split(b"\n")[:-1]
        try:
            documents = [decode(line) for line in sample]
            if not count or not documents or set(map(type, documents)) != {dict} or not documents[0]:
                return None
            first, fields = documents[0], _fields(documents)
            flat = is_flat(first)
            width = sum(max(kind.num_fields, 1) for kind in fields.values())
            # Lines that share few of their keys would become a large table of nulls.
            if (flat and not reading.roles.target) or count * width > len(block):
                return None
            plan = self._records.plan(tuple(fields)) if flat else self._plan(first, fields)
            for at in (plan.id, *(plan.target if reading.classify else ())):
                # IDs and labels keep their spelling: 1 is not 1.0.
                if at is not None and type(first.get(name := list(fields)[at])) is int:
                    fields[name] = pa.int64()
            columns = read_columns(block, fields) or _any_columns(block, fields)
        except (InvalidInput, pa.ArrowException):
            return None
        if not columns or len(columns[0]) != count or not self._plain(plan, columns, flat):
            return None
        if not flat and type(first["x"]) is dict:
            x = columns[plan.features[0]]
            keys = [field.name for field in x.type]
            dropped = dropped_keys(keys, reading)
            plan.features = [len(columns) + at for at, key in enumerate(keys) if key not in dropped]
            plan.names += keys
            columns += x.flatten()
        table = Table(plan, reading, stream=True)
        table.worded = self._records.worded
        return table.read(dict(enumerate(columns)), count, Faults())

    def _plan(self, first: dict[str, Any], fields: dict[str, Any]) -> Plan:
        field = target_field(dict.fromkeys(fields) | first, "x", self.reading)
        positions = {name: at for at, name in enumerate(fields)}
        if not self.reading.labelled:
            return Plan(list(fields), [positions["x"]], [], None, positions.get("id"))
        target = [positions[field]]
        return Plan(
            list(fields), [positions["x"]], target, positions.get("weight"), positions.get("id"), field == "error"
        )

    def _plain(self, plan: Plan, columns: list[pa.Array], flat: bool) -> bool:
        """Whether the columns hold nothing that a table reads one way and JSON another."""
        numbers, lists = pa.float64(), pa.list_(pa.float64())
        targets = (pa.int64(), *_SCALARS.values()) if self.reading.classify else (numbers, lists)
        allowed = dict.fromkeys(plan.target, targets) | {plan.weight: (numbers,), plan.id: (pa.int64(), pa.string())}
        for at in plan.used:
            column = columns[at]
            if at in allowed and (column.type not in allowed[at] or column.null_count):
                return False
            # As floats, two long whole numbers could become one class.
            if self.reading.classify and at in plan.target and column.type == numbers:
                if np.abs(column.to_numpy()).max() >= 2**53:
                    return False
            elif pa.types.is_nested(column.type):
                if flat or column.null_count or not _even(column, nulls=at in plan.features):
                    return False
            elif not flat and at in plan.features:
                return False
        return True


def _decode_line(line: bytes) -> Any:
    try:
        return decode(line)
    except InvalidInput as error:
        return error


def _fields(documents: list[Any], depth: int = 0) -> dict[str, Any]:
    """The Arrow type of each key, by its first value that is not null."""
    fields = {}
    for key in {key: None for document in documents for key in document}:
        values = [value for document in documents if (value := document.get(key)) is not None]
        if values and type(values[0]) is dict and not depth:
            fields[key] = pa.struct(_fields([value for value in values if type(value) is dict], 1))
        elif values and type(values[0]) is list and not depth:
            fields[key] = pa.list_(pa.float64())
        else:
            fields[key] = _SCALARS.get(type(values[0]) if values else float, pa.float64())
    return fields


def _even(column: pa.Array, nulls: bool) -> bool:
    if pa.types.is_struct(column.type):
        return True
    lengths = np.diff(column.offsets.to_numpy())
    return bool(0 < lengths.min() == lengths.max() and (nulls or not column.values.null_count))


def _any_columns(block: bytes, fields: dict[str, Any]) -> list[pa.Array] | None:
    """By Arrow's reader, if each line is in braces: it would also take objects that share or span lines."""
    data = np.frombuffer(block, np.uint8)
    ends = np.flatnonzero(data == ord("\n"))
    last = np.where(data[ends - 1] == ord("\r"), data[ends - 2], data[ends - 1])
    if not ((last == ord("}")).all() and (data[ends[:-1] + 1] == ord("{")).all()):
        return None
    options = pa.json.ParseOptions(pa.schema(fields), unexpected_field_behavior="error")
    parsed = pa.json.read_json(pa.py_buffer(block), pa.json.ReadOptions(block_size=1 << 19), options)
    return [column.combine_chunks() for column in parsed.columns]


FORMAT = Format.in_blocks(NdjsonDecoder, NdjsonDecoder)
