"""Excel workbooks. The table is on the sheet that is asked for, or the first visible one with the target column."""

import datetime
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from string import ascii_letters, digits
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from algorithms.numerics.errors import InvalidInput
from service.formats.header import LOOK_AHEAD, Header, find_header
from service.formats.numerals import Numerals, is_padded, matches
from service.formats.reading import BLOCK, Format, Piece, Reading, listing, quote
from service.formats.roles import Names, plan_table
from service.formats.table import Table

_REFERENCE = re.compile(rb"""r(?<=\sr)\s*=\s*["']([A-Za-z]{0,7}\d{1,10})""")
_CELL_BYTES = 100
"""What the library and Python hold for each cell of a sheet's rectangle, empty or not."""
_UNREADABLE = (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OverflowError)

_Cells = list[list[Any]]


def read(file: BinaryIO, reading: Reading) -> Iterator[Piece]:
    try:
        content = file.read()
        _check_size(content, reading)
        header, rows = _find_table(CalamineWorkbook.from_filelike(io.BytesIO(content)), reading)
    except _UNREADABLE as error:
        raise InvalidInput(f"The body is not a valid xlsx file ({str(error)[:200]}). Save it again.") from None
    table = Table(plan_table(header.names, reading), reading, False, Numerals(reading.decimal, trust_points=False))
    columns = [pa.array(map(_text, cells), pa.string()) for cells in zip(*rows[header.row + 1 :], strict=True)]
    for at, column in enumerate(columns):
        if not header.names[at] and matches(column, r"\S").any():
            reading.note("unnamed_column", f"Column {at + 1} has no name, so it is left out.")
        if is_padded(column).any():
            table.padded.add(table.plan.names[at])
    if columns:
        yield from table.read_batch(pa.record_batch(columns, names=header.names))


def _check_size(content: bytes, reading: Reading) -> None:
    """A sheet is loaded as a full rectangle, so one far cell in a small file could exhaust memory."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        parts = archive.infolist()
        reading.limits.check("max_decompressed", sum(part.file_size for part in parts), "The unpacked workbook")
        for part in parts:
            height = width = 0
            with archive.open(part) as xml:
                tail = b""
                while data := xml.read(BLOCK):
                    found = pa.array(_REFERENCE.findall(tail + data), pa.string())
                    tail = data[-64:]
                    height = max(height, pc.max(pc.ascii_ltrim(found, ascii_letters).cast(pa.int64())).as_py() or 0)
                    width = max([width, *map(_column_number, pc.ascii_rtrim(found, digits).unique().to_pylist())])
            reading.limits.check("max_cells", height * width, "A sheet")
            reading.limits.check("max_decompressed", height * width * _CELL_BYTES, "An unpacked sheet")


def _column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(reversed(letters.upper())))


def _find_table(book: CalamineWorkbook, reading: Reading) -> tuple[Header, _Cells]:
    """Where no sheet has the target, the one with the most cells."""
    found: list[tuple[str, Header, _Cells]] = []
    refusal = InvalidInput(f"The workbook has no table on {'that' if reading.sheet else 'a visible'} sheet.")
    for name in _candidates(book, reading):
        rows = _load(book.get_sheet_by_name(name, load_merged_cells=True))
        head = [[_text(cell, among_numbers=False).strip() for cell in row] for row in rows[:LOOK_AHEAD]]
        try:
            header = find_header({"": head}, reading, final=True)
        except InvalidInput as error:
            refusal = error
            continue
        if header is not None:
            found.append((name, header, rows))
    if not found:
        raise refusal
    matched = [entry for entry in found if entry[1].matched and len(entry[2]) > entry[1].row + 1]
    name, header, rows = matched[0] if matched else max(found, key=lambda entry: len(entry[2]) * len(entry[1].names))
    reading.sheet = name
    if len(found) > 1:
        reading.note("several_sheets", f"Only the sheet {quote(name)} was read. Name another with ?sheet=.")
    return header, rows


def _candidates(book: CalamineWorkbook, reading: Reading) -> list[str]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    reading.sheets = tuple(sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible)
    if (wanted := reading.sheet) is None:
        return list(reading.sheets)
    names = [sheet.name for sheet in sheets]
    if not (places := Names([name.strip() for name in names]).match(wanted)):
        raise InvalidInput(f"There is no sheet {quote(wanted)}. The sheets are {listing(names)}.", code="unknown_sheet")
    return [names[places[0]]]


def _load(sheet: CalamineSheet) -> _Cells:
    """The rows that are not blank. A merged cell's value stands in each of its places, unless it is a title."""
    rows: _Cells = sheet.to_python()
    top, left = sheet.start or (0, 0)
    room = sheet.height * sheet.width
    for (first_row, first), (last_row, last) in sheet.merged_cell_ranges:
        covered = rows[first_row - top : last_row - top + 1] if first_row >= top else []
        first, stop = first - left, min(last - left + 1, sheet.width)
        if not covered or not 0 <= first < stop:
            continue
        if (room := room - len(covered) * (stop - first)) < 0:
            raise ValueError("merged cells overlap")
        if covered[0].count("") < sheet.width - 1:
            for row in covered:
                row[first:stop] = [covered[0][first]] * (stop - first)
    return [row for row in rows if any(type(cell) is not str or cell.strip() for cell in row)]


def _text(cell: Any, among_numbers: bool = True) -> str:
    """A cell as CSV would hold it. A duration is seconds."""
    if type(cell) is str:
        return cell
    if type(cell) is datetime.timedelta:
        cell = cell.total_seconds()
    if type(cell) is float:
        text = repr(cell).removesuffix(".0")
        # A fourth decimal keeps a number from being read as thousands among text with decimal commas.
        return text + "0" if among_numbers and text[-4:-3] == "." else text
    return str(cell).lower() if isinstance(cell, int) else str(cell.isoformat())


FORMAT = Format(read)
