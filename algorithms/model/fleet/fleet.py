"""A fleet's members by key, and their lines as the model's columns and classes grow."""

from itertools import pairwise
from typing import cast

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from algorithms.data.rows import Coded
from algorithms.data.vocabulary import Vocabulary
from algorithms.model.config import Config
from algorithms.numerics.arrays import NO_INDICES, Floats, Ints, dense
from algorithms.numerics.errors import LimitExceeded, Notice, RowError, require
from algorithms.objectives.family import Link
from algorithms.rules.fleet.line import line_type
from algorithms.rules.fleet.opening import ROWS, Opening, followed
from algorithms.rules.fleet.state import FIRST_COLUMNS, MAX_OWN, Lines
from algorithms.rules.rule import Batch

_KEY_BYTES = 128
_COPIES = 5
"""A commit holds the old version, the new, and three copies on the way to a snapshot."""
_MOST_STORED = 900_000_000
"""Bytes. A snapshot must stay within what a journal can hold, about 1 GB."""


class Fleet(Struct):
    """Never altered: its methods give new ones. A deleted member keeps its number, with a line of no rows."""

    keys: Vocabulary = field(default_factory=Vocabulary)
    lines: Lines = field(default_factory=Lines.blank)
    size: int = 0
    """The members that have not been deleted."""
    opening: Opening | None = None
    """None before the first row."""

    def work(self, rows: int) -> int:
        """The arithmetic of a block, about."""
        width = 4 + len(self.lines.own)
        return rows * self.lines.outputs * width * width * (10 + width // 6)

    def find(self, column: Coded) -> Ints:
        """Each row's member, or −1."""
        return np.append(self.keys.find(cast(list[str], column.levels)), np.int32(-1))[column.codes]

    def number_of(self, key: str) -> int | None:
        number = self.keys.find([key])
        return int(number[0]) if number[0] >= 0 and self.lines.heads(number)["rows"][0, 0] else None

    def learn(
        self, config: Config, column: Coded, batch: Batch, births: Ints, outputs: int, first: int
    ) -> tuple["Fleet", Floats]:
        """`births` are the rows at which the batch's last columns first appear, and `first` counts earlier rows."""
        keys, members = self._joined(column)
        lines, (count, width), family = self.lines, batch.x.shape, config.family
        if width == lines.shared.length and outputs == lines.outputs and self.opening == {}:
            if keys is not self.keys:
                _check_room(config, lines, members)
            lines, scores, born = lines.learn(family, members, batch, first)
            return Fleet(keys, lines, self.size + born, self.opening), scores
        held = self.opening
        if held is None:
            held = {} if family.link == Link.LOGIT else {~output: [] for output in range(outputs)}
        held = held | {column: [] for column in np.setdiff1d(batch.numeric, lines.own).tolist()}
        counted = np.flatnonzero(batch.weight) if len(batch.weight) else np.arange(count)
        verdicts = [counted[at] + 1 for each in held.values() if (at := ROWS - len(each) - 1) < len(counted)]
        if width > lines.shared.length:
            lines = replace(lines, shared=lines.shared.edit(width, NO_INDICES)[0])
        known, size, pieces = width - len(births), self.size, []
        # Each line grows at the very row that brings it a column.
        for start, stop in pairwise(sorted({0, count, *births[: max(FIRST_COLUMNS - known, 0)], *verdicts})):
            rows = slice(start, stop)
            piece = batch._replace(x=batch.x[rows], y=batch.y[rows], weight=batch.weight[rows])
            try:
                present = known + int(np.searchsorted(births, start, side="right"))
                lines = _with_room(config, lines, piece, present, outputs)
                _check_room(config, lines, members[rows])
                lines, scores, born = lines.learn(family, members[rows], piece, first + int(start))
            except RowError as error:
                raise error.shifted(int(start)) from None
            if held:
                y, some = piece.y + family.link.mean(scores) if piece.is_error else piece.y, counted - start
                some = some[(some >= 0) & (some < len(y))]
                lines, held = followed(family.link, lines, held, piece.x[some], y[some])
            size += born
            pieces.append(scores)
        return Fleet(keys, lines, size, held), np.concatenate(pieces)

    def without(self, number: int) -> "Fleet":
        lines = self.lines.cleared(number)
        if 2 * (self.size - 1) > self.keys.size:
            return replace(self, lines=lines, size=self.size - 1)
        # Closing the gaps costs every member, so it waits until there are as many gaps.
        kept = np.flatnonzero(lines.heads()["rows"][:, 0]).astype(np.int32)
        return Fleet(Vocabulary(list(map(self.keys.name, kept.tolist()))), lines.only(kept), len(kept), self.opening)

    def check(self, width: int, outputs: int, numeric: Ints) -> None:
        require(np.array_equal(self.lines.own, _own(numeric, width)), "the members' columns")
        self.lines.check(width, outputs)
        for at, held in (self.opening or {}).items():
            is_known = -outputs <= at < 0 or at in numeric
            require(is_known and len(held) < ROWS and (np.isfinite(held)).all(), "the members' first rows")
        keys, rows = self.keys.names(), self.lines.heads()["rows"][:, 0]
        require(len(set(keys)) == len(keys) == len(rows) and np.count_nonzero(rows) == self.size, "the members")

    def _joined(self, column: Coded) -> tuple[Vocabulary, Ints]:
        """The keys with the new ones, in order of first appearance; and each row's member."""
        levels = cast(list[str], column.levels)
        members = self.keys.find(levels)[column.codes]
        if members.min() >= 0:
            return self.keys, members
        strangers = column.codes[members < 0]
        in_order = strangers[np.sort(np.unique(strangers, return_index=True)[1])]
        keys = self.keys.extended(list(dict.fromkeys(map(levels.__getitem__, in_order.tolist()))))
        return keys, keys.find(levels)[column.codes]


def _own(numeric: Ints, width: int) -> Ints:
    return np.union1d(numeric, np.arange(min(width, FIRST_COLUMNS), dtype=np.int32))


def _with_room(config: Config, lines: Lines, batch: Batch, width: int, outputs: int) -> Lines:
    own = _own(batch.numeric, width)
    if len(own) == len(lines.own) and outputs == lines.outputs:
        return lines
    if len(own) > MAX_OWN:
        detail = f"it would give each member {len(own):,} weights of its own, and a fleet's have {MAX_OWN} at most."
        raise RowError(f"{detail} Send fewer numeric features.", code=LimitExceeded.code)
    if lines.members.length > (most := _most_members(config, len(own), outputs)):
        raise _too_many(most, len(own), 0)
    return lines.grown(config.family, own, dense(batch.x[:1, own])[0], np.isin(own, batch.numeric), outputs)


def _check_room(config: Config, lines: Lines, members: Ints) -> None:
    most = max(_most_members(config, len(lines.own), lines.outputs), lines.members.length)
    if members.max() >= most:
        raise _too_many(most, len(lines.own), int((members >= most).argmax()))


def _most_members(config: Config, width: int, outputs: int) -> int:
    return min(config.limits.max_memory // _COPIES, _MOST_STORED) // (outputs * line_type(width).itemsize + _KEY_BYTES)


def _too_many(most: int, width: int, row: int) -> RowError:
    detail = (
        f"the fleet has room for {most:,} members of {width:,} weights. Check that `by` names a column whose values "
        f"repeat. If it does, delete members, split the fleet, or raise VERMIS_MAX_MEMORY, which helps up to "
        f"{_COPIES * _MOST_STORED:,}."
    )
    return RowError(detail, row, code=LimitExceeded.code)


def stranger_notices(by: str, column: Coded, rows: Floats) -> list[Notice]:
    """For predictions. `rows` says how many rows each one's member has learned."""
    if rows.all():
        return []
    served = "They get the prediction of the fleet's typical member."
    lacking = column.codes < 0
    notices = [Notice("no_key", f"Some rows have no {by!r}. {served}")] * bool(lacking.any())
    if (new := (rows == 0) & ~lacking).any():
        key = column.levels[column.codes[new.argmax()]]
        notices.append(Notice("new_member", f"Some rows have a {by!r} that is new, such as {key!r:.80}. {served}"))
    return notices
