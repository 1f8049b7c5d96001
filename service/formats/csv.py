"""CSV and its relatives, as people save them. Clean blocks go through Arrow's reader, and the rest cell by cell."""

import re
from collections.abc import Generator, Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from algorithms.numerics.arrays import Floats
from algorithms.numerics.errors import InvalidInput
from service.formats.cells import MISSING
from service.formats.csv_numbers import read_columns
from service.formats.csv_records import Records, split_records
from service.formats.header import LOOK_AHEAD, Header, extent, find_header
from service.formats.lines import LineDecoder, Recoder
from service.formats.numerals import Numerals, floats, holds, is_padded, matches
from service.formats.pieces import Faults
from service.formats.reading import Format, Piece, Reading
from service.formats.roles import plan_table
from service.formats.table import BLOCK_CELLS, Table

_SEPARATORS = "\t;|,"
_NULLS = [*MISSING, *(spelling.upper() for spelling in MISSING), "NaN"]
_STUDIED_ROWS = 1000
"""Rows that are searched for a decimal mark, and for cells such as 007, before any is read."""
_LIKE_THOUSANDS = re.compile(rb"\.\d{3}")
_THREADED_BYTES = 1 << 18


class CsvDecoder(LineDecoder):
    def __init__(self, reading: Reading, stream: bool = True) -> None:
        super().__init__(reading, Recoder(reading.charset))
        self._stream = stream
        self._body: _Body | None = None

    def consume(self, block: bytes, final: bool) -> Generator[Piece, None, int]:
        used = 0
        if self._body is None:
            used = self._open(block, final)
        if self._body is not None:
            used += yield from self._body.read(block[used:])
        if final and block[used:].strip():
            raise InvalidInput('A quoted cell is never closed. End it with ", and write a quote within it as "".')
        return used

    def _open(self, block: bytes, final: bool) -> int:
        """Look for the header, and return where it ends."""
        heads: dict[str, Records] = {}
        splits: dict[str, list[list[str]]] = {}
        for separators in _SEPARATORS, " ":
            for separator in separators:
                head = heads[separator] = split_records(block, separator, LOOK_AHEAD)
                splits[separator] = [head.row(at) for at in range(len(head.ends))]
            header = find_header(splits, self.reading, final)
            if header is not None and header.matched:
                break
        if header is None:
            return 0 if any(splits.values()) else heads[","].used
        separator, head, names = header.separator, heads[header.separator], header.names
        end = int(head.ends[header.row])
        if _has_row_names(header, splits[separator], block[end:]):
            names = ["", *names]
        # Spreadsheets part cells by semicolons where the comma marks decimals.
        numerals = Numerals(self.reading.decimal, trust_points=separator == ",", doubt_points=separator == ";")
        table = Table(plan_table(names, self.reading), self.reading, self._stream, numerals)
        self._body = _Body(table, numerals, separator)
        return end


def _has_row_names(header: Header, rows: list[list[str]], below: bytes) -> bool:
    """R's write.table, and pandas' to_string, start each row with a name that has no heading."""
    first = rows[header.row + 1] if header.row + 1 < len(rows) else []
    if extent(first) != (extent(header.names) if header.separator == " " else len(header.names)) + 1:
        return False
    # Between commas or semicolons, a cell too many is more often a mistake.
    is_quoted = below.lstrip().startswith(b'"')
    return is_quoted or header.separator == " " or (header.separator == "\t" and first[0].isdigit())


class _Body:
    """The rows below a header."""

    def __init__(self, table: Table, numerals: Numerals, separator: str) -> None:
        self._table = table
        self._numerals = numerals
        self._separator = separator
        self._width = extent(table.plan.names)
        self._studied = 0
        self._textual: set[int] = set()
        """Columns that Arrow's reader takes as text, since it could not read them as numbers."""

    def read(self, block: bytes) -> Generator[Piece, None, int]:
        # Only the cell splitter knows whether the last line end is inside quotes.
        records = split_records(block, self._separator) if b'"' in block else None
        used = len(block) if records is None else records.used
        if self._studied < _STUDIED_ROWS:
            self._study(block)
        if records is not None and b'"NA"' in block:
            self._note_quoted_na(block)
        if self._separator == " " or (self._numerals.doubtful and _LIKE_THOUSANDS.search(block)):
            yield from self._pick(records or split_records(block, self._separator))
            return used
        if records is None and (numbers := self._all_numbers(block)) is not None:
            columns = {at: pa.array(numbers[at]) for at in self._table.plan.used}
            yield from self._table.read(columns, numbers.shape[1], Faults())
            return used
        clean = self._parse(block, used, records is not None)
        if clean is not None and clean.num_rows and (records is None or len(records.ends) == clean.num_rows):
            columns = {
                int(name): clean[name].combine_chunks() for name in clean.column_names if int(name) < self._width
            }
            yield from self._table.read(columns, clean.num_rows, Faults())
        else:
            yield from self._pick(records or split_records(block, self._separator))
        return used

    def _study(self, block: bytes) -> None:
        plan, records = self._table.plan, split_records(block, self._separator, _STUDIED_ROWS)
        self._studied += len(records.ends)
        padded = records.columns_where(is_padded(records.cells)).intersection(plan.features)
        self._textual |= padded
        self._table.padded.update(plan.names[at] for at in padded)
        if self._numerals.known or (block.find(b".", 0, records.used) < 0 and not holds(records.cells, ",")):
            return
        whole = records.starts[:-1][np.diff(records.starts) >= self._width]
        for at in plan.features + plan.target:
            if not self._numerals.known and not self._table.is_words(plan.names[at]):
                self._numerals.observe(plan.names[at], records.cells.take(whole + at))

    def _note_quoted_na(self, block: bytes) -> None:
        """R and Spark quote the word NA, and not the missing value."""
        marked, plan = split_records(block.replace(b'"NA"', b'"\x7f"'), self._separator), self._table.plan
        for at in marked.columns_where(matches(marked.cells, "^\x7f$")).intersection(plan.features):
            self._table.quoted_na.add(plan.names[at])

    def _numeric(self) -> list[int]:
        """The columns that a library may read as numbers."""
        table, plan, mark = self._table, self._table.plan, self._numerals.usual
        numeric = [at for at in plan.features if not table.is_words(plan.names[at])]
        numeric += [] if table.reading.classify else plan.target
        numeric = [at for at in numeric if self._numerals.mark(plan.names[at]) == mark]
        return [at for at in numeric if at not in self._textual and at not in plan.keep]

    def _all_numbers(self, block: bytes) -> Floats | None:
        plan = self._table.plan
        if self._numerals.usual != "." or self._width < len(plan.names) or len(self._numeric()) < len(plan.used):
            return None
        return read_columns(block, self._separator.encode(), self._width)

    def _parse(self, block: bytes, size: int, quoted: bool) -> pa.Table | None:
        """The block by Arrow's reader, if every row is whole and its numbers plain."""
        plan, mark, numeric = self._table.plan, self._numerals.usual, self._numeric()
        if not numeric or (quoted and b' "' in block):
            return None
        types = dict.fromkeys(plan.used, pa.string()) | dict.fromkeys(numeric, pa.float64())
        types |= dict.fromkeys(range(self._width, len(plan.names)), pa.null())
        named = {str(at): kind for at, kind in types.items()}
        try:
            parsed = pa.csv.read_csv(
                pa.py_buffer(block)[:size],
                pa.csv.ReadOptions(
                    column_names=[str(at) for at in range(len(plan.names))],
                    use_threads=size > _THREADED_BYTES,
                    block_size=max(1 << 19, 2_048 * len(plan.names)),
                ),
                pa.csv.ParseOptions(delimiter=self._separator, newlines_in_values=quoted),
                pa.csv.ConvertOptions(
                    column_types=named, include_columns=list(named), null_values=_NULLS, decimal_point=mark
                ),
            )
        except pa.ArrowInvalid as error:
            if column := re.match(r"In CSV column #(\d+)", str(error)):
                self._textual.add(int(column[1]))
            return None
        columns = [parsed[str(at)] for at in numeric]
        # A row with no number may be blank, and then it is no data row.
        if all(column.null_count for column in columns) and np.isnan([*map(floats, columns)]).all(axis=0).any():
            return None
        return parsed

    def _pick(self, records: Records) -> Iterator[Piece]:
        plan, lengths, starts = self._table.plan, np.diff(records.starts), records.starts[:-1]
        ragged = (lengths < self._width) | (records.extents > self._width)
        # Short rows under a wide header become far more cells than they have bytes.
        step = max(4 * BLOCK_CELLS // self._width, 1)
        for part in (slice(start, start + step) for start in range(0, len(starts), step)):
            faults = Faults()
            for row in np.flatnonzero(ragged[part]).tolist():
                faults[row] = self._ragged(lengths[part][row])
            columns = {at: records.cells.take(pa.array(starts[part] + at, mask=ragged[part])) for at in plan.used}
            yield from self._table.read(columns, len(starts[part]), faults)

    def _ragged(self, cells: int) -> str:
        if cells == 1:
            return f"It has 1 cell, but the header has {self._width}. If it is a note, delete it; else complete it."
        return (
            f"It has {cells} cells, but the header has {self._width}. "
            f"Send one for each column, and quote any cell that holds {self._separator!r}."
        )


def read(file: BinaryIO, reading: Reading) -> Iterator[Piece]:
    return CsvDecoder(reading, stream=False).read(file)


FORMAT = Format(read, CsvDecoder)
