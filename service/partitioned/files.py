"""What a worker reads: a whole file, or some row groups of a Parquet file, a block at a time."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import BinaryIO, NamedTuple

from msgspec import structs

from algorithms.data.merge import joined
from algorithms.data.rows import Rows
from algorithms.data.survey import Part
from algorithms.model.fitting import numbered
from algorithms.numerics.errors import Conflict, InvalidInput, RowError, UnsupportedFormat, VermisError
from service.formats import catalog, parquet
from service.formats.media_types import MEDIA_TYPES, format_of
from service.formats.reading import Piece, Reading, piece_length

SPAN_CELLS = 1 << 21
"""Row groups are joined up to about this size: enough to hide the cost of a task."""


class Census(NamedTuple):
    """What a first reading of a span found."""

    span: "Span"
    reading: Reading
    rows: int
    left_out: int
    size: int
    """Bytes in memory, about."""
    columns: frozenset[str]


@dataclass(frozen=True)
class Span:
    path: str
    stamp: tuple[int, int]
    """The file's size and time. Every pass must see the same rows."""
    reading: Reading
    groups: range | None = None
    first_row: int = 0
    """In the file, counting rows without a target."""
    start: int = 0
    """The number of its first row among those that are fitted."""

    def __iter__(self) -> Iterator[Part]:
        blocks = (piece for _, piece in self._pieces(self._fresh()) if isinstance(piece, Rows))
        return numbered(joined(blocks), self.start)

    def census(self) -> Census:
        reading, rows, left_out, size = self._fresh(), 0, 0, 0
        columns: set[str] = set()
        for _, piece in self._pieces(reading):
            if isinstance(piece, Rows):
                rows, size = rows + len(piece), size + _size(piece)
                columns.update(piece.names, piece.coded)
            else:
                left_out += piece_length(piece)
        return Census(self, reading, rows, left_out, size, frozenset(columns))

    def located(self, error: RowError) -> VermisError:
        """An error that counts fitted rows, as one that names the row in the file."""
        index = error.index - self.start
        for row, piece in self._pieces(self._fresh()):
            if isinstance(piece, Rows):
                if index < len(piece):
                    return _in_file(self.path, error.shifted(row + index - error.index))
                index -= len(piece)
        return error

    def _fresh(self) -> Reading:
        return structs.replace(self.reading, notices=[])

    def _pieces(self, reading: Reading) -> Iterator[tuple[int, Piece]]:
        """Each with its first row's number in the file. A bad row is raised."""
        with _opened(self.path) as file:
            row = self.first_row
            self._check_stamp()
            for piece in self._read(file, reading):
                if isinstance(piece, RowError):
                    raise piece.shifted(row - piece.index)
                yield row, piece
                row += piece_length(piece)
            self._check_stamp()

    def _check_stamp(self) -> None:
        if _stamp(self.path) != self.stamp:
            raise Conflict("The file changed during the fit. Fit again once it is written.", code="file_changed")

    def _read(self, file: BinaryIO, reading: Reading) -> Iterator[Piece]:
        if self.groups is None:
            return catalog.read_body(file, MEDIA_TYPES[_format(self.path)], None, reading)
        return parquet.read(file, reading, self.groups)


def spans_of(reading: Reading, path: str) -> list[Span]:
    with _opened(path) as file:
        whole = Span(path, _stamp(path), reading)
        if _format(path) != "parquet" or path.lower().endswith(".gz"):
            return [whole]
        return [replace(whole, groups=groups, first_row=row) for groups, row in parquet.shares(file, SPAN_CELLS)]


def _format(path: str) -> str:
    if (found := format_of(path)) is None:
        raise UnsupportedFormat(f"Its name does not tell its format. End it in one of: .{', .'.join(MEDIA_TYPES)}.")
    return found


def _stamp(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


def _size(rows: Rows) -> int:
    """Targets, weights and the text of levels count too."""
    levels = sum(64 + len(str(level)) for column in rows.coded.values() for level in column.levels)
    return 8 * (rows.cells + len(rows) + (len(rows) if rows.y is None else rows.y.size)) + levels


@contextlib.contextmanager
def _opened(path: str) -> Iterator[BinaryIO]:
    """Whatever goes wrong inside names the file."""
    try:
        with open(path, "rb") as file:
            yield file
    except VermisError as error:
        raise _in_file(path, error) from None
    except OSError as error:
        raise InvalidInput(
            f"{path}: A worker cannot read it ({error.strerror}). Every worker needs the files under the same paths.",
            code="unreadable_file",
        ) from None


def _in_file(path: str, error: VermisError) -> VermisError:
    if isinstance(error, RowError):
        row = error.index + 1
        return InvalidInput(f"{path}, row {row}: {error.detail}", code=error.code, file=path, row=row)
    return type(error)(f"{path}: {error.detail}", code=error.code, file=path, **error.extra)
