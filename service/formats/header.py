"""Finds the header among the first rows of a sheet or a text table, below any titles and notes."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from algorithms.numerics.errors import InvalidInput
from service.formats.reading import CURL_ADVICE, Reading, listing
from service.formats.roles import Names

LOOK_AHEAD = 50
"""The header is within this many rows that are not blank."""

_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")


class Header(NamedTuple):
    separator: str
    row: int
    names: list[str]
    matched: bool
    """It holds the columns that the request names."""


def extent(cells: list[str]) -> int:
    """The number of cells up to the last that is not blank."""
    return next((at + 1 for at in reversed(range(len(cells))) if cells[at]), 0)


def find_header(splits: Mapping[str, list[list[str]]], reading: Reading, final: bool) -> Header | None:
    """`splits` gives the first rows under each possible separator. None means that more rows are needed."""
    final = final or max(map(len, splits.values())) >= LOOK_AHEAD
    spaced = [row[1:] if row[0] == "#" and row[1:] else row for row in splits.get(" ", [])]
    splits = {separator: rows for separator, rows in splits.items() if separator != " "}
    header = _by_name(splits, reading)
    if header is None and _is_spaced(spaced, splits, final):
        # The words of a title must not pass for names.
        width = extent(spaced[-1])
        splits = {" ": [row if width - 1 <= extent(row) <= width else [""] for row in spaced]}
        header = _by_name(splits, reading)
    if header is not None and not final and header.row + 1 == len(splits[header.separator]):
        return None
    if header is None:
        if not any(splits.values()) or not (final or any(map(_has_data, splits.values()))):
            return None
        header = _by_shape(splits)
    names = [name for name in header.names if name]
    numbers = [name for name in names if _NUMBER.fullmatch(name)]
    counted = names == [str(at) for at in range(len(names))] or (header.matched and len(set(names)) == len(names))
    fractions = not all(map(str.isdigit, numbers))
    if (len(numbers) == len(names) and (fractions or not counted)) or (fractions and not header.matched):
        raise InvalidInput(
            f"The table has no header: its first row is {listing(names)}. Add a first line that names the columns."
            + (CURL_ADVICE if len(splits[header.separator]) == 1 else ""),
            code="no_header",
        )
    return header


def _is_spaced(rows: list[list[str]], others: Mapping[str, list[list[str]]], final: bool) -> bool:
    """Whether only spaces part the last rows, and into like numbers of cells, some of them numbers.

    Titles and single columns have spaces too, so this is the last resort.
    """
    last = rows[-2:]
    if len(rows) < (2 if final else 3) or not any(map(_NUMBER.fullmatch, last[-1])):
        return False
    if extent(last[-1]) < 2 or not 0 <= extent(last[-1]) - extent(last[0]) <= (len(rows) == 2):
        return False
    # Words and numbers below a single name, such as addresses, are one column.
    headed = any(extent(row) > 1 and not any(map(_NUMBER.fullmatch, row)) for row in rows) or extent(rows[0]) > 1
    return headed and not any(len(split[-1]) > 1 and len(split[0]) > 1 for split in others.values() if split)


def _uncommented(cells: list[str]) -> list[str]:
    """numpy writes its header as a comment."""
    return [cells[0].removeprefix("# "), *cells[1:]]


def _by_name(splits: Mapping[str, list[list[str]]], reading: Reading) -> Header | None:
    """The fullest row, and of those the first, that holds the target, or a feature where there need be no target."""
    roles = reading.roles
    wanted = roles.error or roles.target or roles.remembered
    best, most = None, 1
    for separator, rows in splits.items():
        for at, cells in enumerate(map(_uncommented, rows)):
            filled = sum(map(bool, cells))
            if filled > most and (
                (not reading.labelled and any(cell in reading.known for cell in cells))
                or any(Names(cells).find(name, optional=True) for name in wanted)
            ):
                best, most = Header(separator, at, cells, True), filled
    return best


def _has_data(rows: list[list[str]]) -> bool:
    """Whether the last two rows are mostly numbers, and so below the header."""
    return len(rows) > 2 and all(2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in row) > len(row) for row in rows[-2:])


def _by_shape(splits: Mapping[str, list[list[str]]]) -> Header:
    """The first row that is as wide as the table, under the separator that splits the most rows alike."""

    def agreement(separator: str) -> int:
        widths = Counter(len(row) for row in splits[separator] if len(row) > 1)
        alike = max(widths.values(), default=0)
        return alike if 3 * alike > len(splits[separator]) else 0

    usable = [separator for separator in splits if splits[separator]]
    separator = max(usable, key=agreement) if any(map(agreement, usable)) else usable[-1]
    rows = splits[separator]
    extents = sorted(map(extent, rows))
    width = extents[len(rows) // 2]
    full = (at for at, row in enumerate(rows) if extent(row) >= width and 2 * sum(map(bool, row)) >= width)
    at = next(full, 0)
    # Rows that are all one cell wider than a row of names above them are ragged; they do not make it a title.
    if at and width > 2 and extent(rows[at - 1]) == width - 1 > 2:
        at -= 1
    return Header(separator, at, _uncommented(rows[at]), False)
