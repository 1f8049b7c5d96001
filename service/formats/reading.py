"""What every format is given, and what it returns."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO, Protocol, TypeAlias

from msgspec import Struct, field

from algorithms.data.rows import Label, Rows, listed
from algorithms.numerics.errors import Notice, RowError, TooLarge

BLOCK = 4 << 20
"""Bytes of a body that are parsed at a time."""
CURL_ADVICE = " With curl, use --data-binary: -d strips line ends."
NO_ROWS = "The body has no rows of data." + CURL_ADVICE


@dataclass(frozen=True)
class BodyLimits:
    """Each is a setting of the service under the same name, so VERMIS_MAX_LINE for `max_line`."""

    max_line: int = 16 << 20
    """One row of a stream."""
    max_json: int = 512 << 20
    """A JSON body, or one Arrow message: what must be held whole before it can be read."""
    max_decompressed: int = 8 << 30
    """What a whole body may unpack to: gzip, Parquet, xlsx or compressed Arrow."""
    max_cells: int = 500_000_000
    """The numbers that a whole body, or one block of a stream, may become."""

    def check(self, setting: str, size: int, what: str) -> None:
        limit = getattr(self, setting)
        if size > limit:
            unit = "cells" if setting == "max_cells" else "bytes"
            raise TooLarge(
                f"{what} is past the limit of {limit:,} {unit}. Send less at a time, or raise VERMIS_{setting.upper()}."
            )


class Roles(Struct):
    """Which of a table's columns is which. Names match exactly or, failing that, in any case and padding."""

    target: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    weight: str | None = None
    id: str | None = None
    error: tuple[str, ...] = ()
    remembered: tuple[str, ...] = ()
    """Columns that earlier requests gave a role: left out where present, and not missed where absent."""

    def leaves_out(self, name: str) -> bool:
        return name in self.remembered or any(name in map(str.strip, value.split(",")) for value in self.ignore)

    @property
    def need_a_table(self) -> bool:
        """Whether the request gives a role that would be lost on rows without columns."""
        return bool(self.error or self.id or (self.weight and self.weight not in self.remembered))


class Reading(Struct):
    """One request's instructions to its format, and what the format found."""

    labelled: bool
    """Rows must carry targets. Otherwise any that they carry are left out."""
    classify: bool
    """Targets go to `Rows.labels`, and not to `Rows.y`."""
    roles: Roles = field(default_factory=Roles)
    sparse: bool = False
    """The model is sparse, so named JSON values go to `Rows.sparse`, a string as `name=value` with value 1."""
    array_names: tuple[str, ...] | None = None
    """What array positions are called, where the model declares `features`; else x1, x2, …"""
    words: frozenset[str] = frozenset()
    """The features that the model holds as a category, text or date. Such a column always goes to
    `Rows.coded`, sparse model or not, with its cells as spelled, even if they all look like numbers."""
    missing: tuple[float | str, ...] = ()
    """The spec's codes for missing values. They apply to features and targets, in every format."""
    limits: BodyLimits = field(default_factory=BodyLimits)
    classes: tuple[Label, ...] = ()
    """The model's classes. A label spelled like one, such as NA, is that class and not a missing value."""
    known: Container[str] = ()
    """The model's features, and its levels as `name=level`. Such a level, too, is never a missing value."""
    outputs: tuple[str, ...] = ()
    """The columns that the model's outputs were learned from, in their order."""
    charset: str | None = None
    decimal: str | None = None
    """The decimal mark of a text table, "." or ",". The catalogue sets this and `charset` from `Content-Type`."""
    categories: frozenset[str] = frozenset()
    """The features that the spec declares as categories. There NA is a level."""
    keep: tuple[str, ...] = ()
    """Columns to hand back beside the predictions. They are features too only if the model knows them."""
    sheet: str | None = None
    """The sheet to read, and afterwards the one that was."""
    first_index: int | None = None
    """What LIBSVM text counts from, 0 or 1. Where neither the model nor `Content-Type` says, the format sets it."""

    notices: list[Notice] = field(default_factory=list)
    sheets: tuple[str, ...] = ()
    """A workbook's visible sheets."""
    kept: dict[str, list[Any]] = field(default_factory=dict)
    """The cells of the columns in `keep`, for the rows so far."""
    resolved: Roles | None = None
    """Set by a table format: `roles` as the header spells them."""

    def is_feature(self, name: str) -> bool:
        """Whether the model reads this column. A fleet's key is among the `words`."""
        return name in self.known or name in self.words

    def has_words(self, names: Iterable[str]) -> bool:
        return bool(self.words) and not self.words.isdisjoint(names)

    def note(self, code: str, detail: str) -> None:
        """Add a notice, once for each code."""
        if all(notice.code != code for notice in self.notices):
            self.notices.append(Notice(code, detail))


@dataclass(frozen=True)
class LeftOut:
    """A run of table rows that have no target. They count as data rows."""

    count: int


def left_out_notices(count: int) -> list[Notice]:
    return [Notice("missing_target", f"Rows with no target were left out: {count:,}.")] if count else []


Piece: TypeAlias = Rows | LeftOut | RowError
"""A body is read as pieces in row order. A `RowError` stands for exactly one data row, and reading goes on
after it. Blank lines, titles and headers are not data rows. What spoils the whole body is raised instead."""


def piece_length(piece: Piece) -> int:
    """The data rows that a piece stands for."""
    return len(piece) if isinstance(piece, Rows) else piece.count if isinstance(piece, LeftOut) else 1


class Decoder(Protocol):
    """Reads a body that may never end, in bounded memory. Cutting the bytes elsewhere never changes the rows."""

    def feed(self, *parts: bytes) -> Iterator[Piece]:
        """Every row that these bytes complete."""
        ...

    def finish(self) -> Iterator[Piece]:
        """The body ended cleanly, so an unterminated last line is whole."""
        ...


class Whole(Protocol):
    """Reads a whole body, of which the first blocks may come before the rest."""

    def feed(self, *parts: memoryview) -> Iterator[Piece]:
        """`BLOCK` bytes that are not the last."""
        ...

    def give_back(self) -> list[memoryview]:
        """The last bytes that were fed, if they are better read as part of the rest."""
        ...

    def read(self, file: BinaryIO) -> Iterator[Piece]:
        """The rest."""
        ...


@dataclass(frozen=True)
class Format:
    read: Callable[[BinaryIO, Reading], Iterator[Piece]]
    """Reads a whole, seekable body."""
    decoder: Callable[[Reading], Decoder] | None = None
    """For formats that can stream."""
    whole: Callable[[Reading], Whole] | None = None

    @staticmethod
    def in_blocks(whole: Callable[[Reading], Whole], decoder: Callable[[Reading], Decoder]) -> "Format":
        return Format(lambda file, reading: whole(reading).read(file), decoder, whole)


def quote(value: object) -> str:
    """A value for a message, cut short."""
    text = repr(value[:60] if isinstance(value, str) else value)
    return text if len(text) <= 60 else text[:59] + "…"


def listing(names: Sequence[str]) -> str:
    """A table's columns, for a message: enough of them to pick one from."""
    return listed(names, 40)
