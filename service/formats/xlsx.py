"""Excel workbooks. The table is on the first visible sheet that has the target column."""

import functools
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from string import ascii_letters, digits
from typing import BinaryIO

import fastexcel
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from algorithms.numerics.errors import InvalidInput
from service.formats.header import LOOK_AHEAD, Header, find_header
from service.formats.numerals import Numerals, floats, holds, matches, plain_numbers
from service.formats.reading import BLOCK, Format, Piece, Reading, quote
from service.formats.roles import plan_table
from service.formats.table import Table

_REFERENCE = re.compile(rb"""r(?<=\sr)\s*=\s*["']([A-Za-z]{0,7}\d{1,10})""")
_LIKE_THOUSANDS = r"^-?[1-9]\d{0,2}\.\d{3}$"
_DATE_EDITS = (
    (r"^1899-12-3[01] (\d\d:)", r"\1"),
    (r"^(\d{4}-\d\d-\d\d) 00:00:00$", r"\1"),
    (r"^(\d{4}-\d\d-\d\d) (\d\d:\d\d:[\d.]+)$", r"\1T\2"),
)
_CELL_BYTES = 100
"""What the library and Arrow hold for each cell of a sheet's rectangle, empty or not."""
_UNREADABLE = (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)


def read(file: BinaryIO, reading: Reading) -> Iterator[Piece]:
    try:
        content = file.read()
        _check_size(content, reading)
        header, sheet = _find_table(fastexcel.read_excel(content), reading)
    except _UNREADABLE as error:
        raise InvalidInput(f"The body is not a valid xlsx file ({str(error)[:200]}). Save it again.") from None
    table = Table(plan_table(header.names, reading), reading, False, Numerals(reading.decimal, trust_points=False))
    body = sheet.slice(header.row + 1)
    for at, name in enumerate(header.names):
        if not name and matches(body.column(at), r"\S").any():
            reading.note("unnamed_column", f"Column {at + 1} has no name, so it is left out.")
    yield from table.read_batch(body)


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


def _find_table(book: fastexcel.ExcelReader, reading: Reading) -> tuple[Header, pa.RecordBatch]:
    """Where no sheet has the target, the one with the most cells."""
    found: list[tuple[str, Header, pa.RecordBatch]] = []
    refusal = InvalidInput("The workbook has no table on a visible sheet.")
    for name in book.sheet_names:
        sheet = _load(book, name, bool(reading.decimal))
        head = sheet.slice(0, LOOK_AHEAD).columns
        rows = [[(cell or "").strip() for cell in row] for row in zip(*(c.to_pylist() for c in head), strict=True)]
        try:
            header = find_header({"": rows}, reading, final=True)
        except InvalidInput as error:
            refusal = error
            continue
        if header is not None:
            found.append((name, header, sheet))
    if not found:
        raise refusal
    matched = [entry for entry in found if entry[1].matched and entry[2].num_rows > entry[1].row + 1]
    name, header, sheet = (
        matched[0] if matched else max(found, key=lambda entry: entry[2].num_rows * len(entry[1].names))
    )
    if len(found) > 1:
        reading.note("several_sheets", f"Only the sheet {quote(name)} was read.")
    return header, sheet


def _load(book: fastexcel.ExcelReader, name: str, declared: bool) -> pa.RecordBatch:
    """A sheet's rows that are not blank, as text. `declared` is whether the request names a decimal mark."""
    sheet = book.load_sheet(name, header_row=None, dtypes="string")
    if sheet.visible != "visible" or not sheet.width:
        return pa.record_batch({})
    texts = sheet.to_arrow()
    numbers = book.load_sheet(name, header_row=None, dtypes="float").to_arrow()
    # Text that spells a number loads as a float too, but only a real number loads as a boolean.
    booleans = functools.cache(lambda: book.load_sheet(name, header_row=None, dtypes="boolean").to_arrow())
    cells = [text.cast(pa.string()) for text in texts.columns]
    commas = declared or any(holds(text, ",") for text in cells)
    filled = np.zeros(texts.num_rows, bool)
    columns = []
    for at, (text, number) in enumerate(zip(cells, numbers.columns, strict=True)):
        if not filled.all():
            filled |= matches(text, r"\S")
        # The library rounds the numbers that it turns into text.
        spelled, exact = plain_numbers(pc.if_else(number.is_valid(), text, None)), floats(number)
        if (rounded := (spelled != exact) & np.isfinite(spelled) & np.isfinite(exact)).any():
            text = pc.if_else(rounded, number.cast(pa.string()), text)
        # A fourth decimal keeps a number from being read as thousands among text with decimal commas.
        if (doubtful := matches(text, _LIKE_THOUSANDS)).any():
            if commas:
                doubtful = doubtful & booleans().column(at).is_valid().to_numpy(zero_copy_only=False)
            text = pc.if_else(doubtful, pc.binary_join_element_wise(text, "0", ""), text)
        for pattern, replacement in _DATE_EDITS if holds(text, ":") else ():
            text = pc.replace_substring_regex(text, pattern, replacement)
        columns.append(text)
    return pa.record_batch(columns, names=texts.schema.names).filter(filled)


FORMAT = Format(("application/vnd.openxmlformats-officedocument.spreadsheetml.sheet", "application/xlsx"), read)
