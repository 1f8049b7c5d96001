"""CSV and its relatives, as people save them. A block is split into cells, and its plain numbers are read at once."""

import re
from collections.abc import Generator
from functools import partial

import numpy as np
import pyarrow as pa

from algorithms.numerics.arrays import Ints
from algorithms.numerics.errors import InvalidInput
from algorithms.numerics.partitions import CORES
from service.formats.csv_numbers import read_numbers
from service.formats.csv_records import Records, split_records
from service.formats.header import LOOK_AHEAD, Header, extent, find_header
from service.formats.levels import read_levels
from service.formats.lines import LineDecoder, Recoder
from service.formats.numerals import Numerals, holds, is_padded
from service.formats.pieces import Faults
from service.formats.reading import Format, Piece, Reading
from service.formats.roles import plan_table
from service.formats.table import BLOCK_CELLS, Numbers, Table

_SEPARATORS = "\t;|,"
_STUDIED_ROWS = 1000
"""Rows that are searched for a decimal mark, and for cells such as 007, before any is read."""
_PROBED_ROWS = 16
_LIKE_THOUSANDS = re.compile(rb"\.\d{3}")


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
        # A stream's rows are being learned meanwhile, and that must not wait for a core.
        self._body = _Body(table, numerals, separator, 1 if self._stream else CORES)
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

    def __init__(self, table: Table, numerals: Numerals, separator: str, threads: int) -> None:
        self._table = table
        self._numerals = numerals
        self._separator = separator
        self._threads = threads
        self._width = extent(table.plan.names)
        self._studied = 0
        self._textual = set(table.plan.keep)
        """Columns that go to the table as text, since they are kept or have had a cell that is no plain number."""

    def read(self, block: bytes) -> Generator[Piece, None, int]:
        plan, records = self._table.plan, split_records(block, self._separator, width=self._width)
        if is_early := self._studied < _STUDIED_ROWS:
            self._study(block)
        if records.quoted_na.any():
            # R and Spark quote the word NA, and not the missing value.
            self._table.quoted_na.update(plan.names[at] for at in plan.features if records.quoted_na[at])
        is_doubtful = bool(self._numerals.doubtful and _LIKE_THOUSANDS.search(block))
        lengths = np.diff(records.starts)
        ragged = (lengths < self._width) | (records.extents > self._width)
        starts = np.where(ragged, np.int32(-1), records.starts[:-1])
        if is_early and len(starts) > _STUDIED_ROWS and not is_doubtful:
            # Columns of words mostly show it in their first rows, and a whole block of them takes long to fail.
            self._numbers(records.cells, starts[:_PROBED_ROWS])
        # Short rows under a wide header become far more cells than they have bytes.
        step = max(4 * BLOCK_CELLS // self._width, 1)
        for part in (slice(start, start + step) for start in range(0, len(starts), step)):
            faults = Faults((row, self._ragged(lengths[part][row])) for row in np.flatnonzero(ragged[part]).tolist())
            numbers, columns = (None, {}) if is_doubtful else self._numbers(records.cells, starts[part])
            read = {*columns, *(numbers.columns if numbers else ())}
            columns |= {at: read_levels(records.cells, starts[part], at) for at in plan.used if at not in read}
            yield from self._table.read(columns, len(starts[part]), faults, numbers)
        return records.used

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

    def _numbers(self, cells: pa.Array, starts: Ints) -> tuple[Numbers, dict[int, pa.Array]]:
        """The features, and the targets by column, that are plain numbers."""
        table, plan = self._table, self._table.plan
        features = self._plain(cells, starts, [at for at in plan.features if not table.is_words(plan.names[at])])
        targets = self._plain(cells, starts, [] if table.reading.classify else plan.target)
        return features, dict(zip(targets.columns, map(pa.array, targets.matrix.T), strict=True))

    def _plain(self, cells: pa.Array, starts: Ints, columns: list[int]) -> Numbers:
        plan, mark = self._table.plan, self._numerals.usual
        columns = [at for at in columns if at not in self._textual and self._numerals.mark(plan.names[at]) == mark]
        if (matrix := read_numbers(cells, starts, columns, mark, self._threads)) is not None:
            return Numbers(columns, matrix)
        self._textual.update(at for at in columns if read_numbers(cells, starts, [at], mark) is None)
        return self._plain(cells, starts, columns)

    def _ragged(self, cells: int) -> str:
        if cells == 1:
            return f"It has 1 cell, but the header has {self._width}. If it is a note, delete it; else complete it."
        return (
            f"It has {cells} cells, but the header has {self._width}. "
            f"Send one for each column, and quote any cell that holds {self._separator!r}."
        )


FORMAT = Format.in_blocks(partial(CsvDecoder, stream=False), CsvDecoder)
