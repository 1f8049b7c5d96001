"""A fleet's numbers as a value. Members go by number here, and a version costs the members that its rows touched."""

from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from scipy.sparse import csr_array

from algorithms.numerics.arrays import NO_FLOATS, NO_INDICES, Array, Floats, Ints, Terms, flat
from algorithms.numerics.errors import RowError, require
from algorithms.objectives.family import Family
from algorithms.objectives.losses import loss_of
from algorithms.predictors.linear import Linear
from algorithms.rules.fleet import loop, pooling
from algorithms.rules.fleet.line import HEAD, PRIOR, Solved, line_type
from algorithms.rules.rule import Batch, floats_in
from algorithms.rules.term_table import TermTable

FIRST_COLUMNS = 24
"""A member has its own weight for every numeric column, and for any other among this many that joined first."""
MAX_OWN = 128
"""A member's size goes as the square of its own columns, and a row's work as their cube."""
_NO_SHARED = np.empty((0, 1), loop.TERM), NO_FLOATS, NO_INDICES, NO_INDICES


class Scored(NamedTuple):
    """Each is rows × outputs."""

    scores: Floats
    leverages: Floats
    heads: Array
    """Those of each row's member."""


class Records(NamedTuple):
    """A fleet's numbers with their names, for the rare changes that touch them all."""

    lines: Array
    """(Members + 1) × outputs. The last row is the pool."""
    priors: Array
    columns: Array
    shared: Array


class Lines(Struct):
    """Records are stored as plain floats."""

    members: TermTable
    """A row for each member, with a line for each output."""
    pool: Floats
    priors: Floats
    own: Ints
    """The columns that each member has a weight for, in order."""
    columns: Floats
    shared: TermTable
    """A row for every column, with a `TERM` for each output. Those of the own columns stay 0."""

    @staticmethod
    def blank(outputs: int = 1, own: Ints = NO_INDICES, members: int = 0, width: int = 0) -> "Lines":
        priors, size = np.zeros((outputs, 1 + len(own)), PRIOR), floats_in(line_type(len(own)))
        priors["precision"] = priors["least"] = priors["unit"] = 1.0
        table, shared = np.zeros((members, outputs * size)), np.zeros((width, outputs * floats_in(loop.TERM)))
        pool, columns = np.zeros((outputs, size)), np.zeros(len(own) * floats_in(pooling.COLUMN))
        return Lines(TermTable(table), pool, priors.view(np.float64), own, columns, TermTable(shared))

    @property
    def outputs(self) -> int:
        return len(self.pool)

    def heads(self, members: Ints | None = None) -> Array:
        """Members × outputs, for these sorted, distinct members, or for all."""
        return self.members.take(members).view(line_type(len(self.own)))["head"]

    def records(self) -> Records:
        """A copy of everything, to alter and hand to `Lines.of`."""
        lines = np.vstack([self.members.take(), self.pool.reshape(1, -1)]).view(line_type(len(self.own)))
        priors, columns = self.priors.copy().view(PRIOR), self.columns.copy().view(pooling.COLUMN)
        return Records(lines, priors, columns, self.shared.take().view(loop.TERM))

    @staticmethod
    def of(records: Records, own: Ints) -> "Lines":
        lines, priors, columns, shared = (each.view(np.float64) for each in records)
        pool = lines[-1].reshape(len(priors), -1).copy()
        return Lines(TermTable(lines[:-1]), pool, priors, own, columns, TermTable(shared))

    def noise(self, heads: Array) -> Floats:
        found: Floats = pooling.member_noise(heads["noise"], heads["rows"], self.pool.view(HEAD)["noise"][:, 0])
        return found

    def learn(self, family: Family, members: Ints, batch: Batch, first: int) -> tuple["Lines", Floats, int]:
        """A new version, each row's scores before its update, and how many members had their first row."""
        table, array = self.members.edit(max(self.members.length, int(members.max()) + 1), members)
        born = len(set(members[array.view(HEAD)["rows"][members, 0] == 0].tolist()))
        (x, others), shared, rest = self._split(batch.x), self.shared, _NO_SHARED
        if others is not None:
            shared, terms = shared.edit(shared.length, others.indices)
            rest = terms.view(loop.TERM), *flat(others)
        after = Lines(table, self.pool.copy(), self.priors.copy(), self.own, self.columns.copy(), shared)
        fleet: tuple[Any, ...] = after._arrays(array), after.columns.view(pooling.COLUMN), *rest
        rows: tuple[Any, ...] = members, x, batch.y, batch.weight, batch.is_error, first
        scores = np.empty((len(x), self.outputs))
        rows += scores, np.empty(self.outputs)
        if (done := loop.learn(loss_of(family), *fleet, *rows)) < len(x):
            raise RowError("its values are so far from earlier rows' that its score overflows.", done, code="diverged")
        return after, scores, born

    def score(self, members: Ints, x: Terms) -> Scored:
        """Member −1 is one that has learned nothing."""
        distinct, places = (members, np.zeros(1, int)) if len(members) == 1 else np.unique(members, return_inverse=True)
        table, (own, others) = self._rows(distinct), self._split(x)
        scores, leverages = np.empty((2, len(own), self.outputs))
        loop.score(self._arrays(table), places.astype(np.int32), own, scores, leverages)
        if others is not None:
            used, indices = np.unique(others.indices, return_inverse=True)
            weights = self.shared.take(used).view(loop.TERM)["weight"]
            scores += csr_array((others.data, indices, others.indptr), (len(own), len(used))) @ weights
        return Scored(scores, leverages, table.view(line_type(len(self.own)))["head"][places])

    def predictor(self, member: int = -1) -> Linear:
        arrays, centre = self._arrays(self._rows(np.array([member], np.int32))), np.zeros(self.shared.length)
        centre[self.own] = arrays.priors["centre"][0, 1:]
        level, leverage = np.empty((2, 1, self.outputs))
        loop.score(arrays, np.zeros(1, np.int32), centre[self.own][None], level, leverage)
        weights = self.shared.take().view(loop.TERM)["weight"].copy()
        weights[self.own] = Solved(*arrays.room.swapaxes(0, 1)).slopes.T
        return Linear(centre, weights, level[0])

    def cleared(self, member: int) -> "Lines":
        table, array = self.members.edit(self.members.length, np.array([member], np.int32))
        array[member] = 0.0
        return replace(self, members=table)

    def only(self, members: Ints) -> "Lines":
        return replace(self, members=TermTable(self.members.take(members)))

    def last_seen(self, members: Ints, rows: Array) -> "Lines":
        """With these numbers for the rows of these members, which were learned in another order."""
        table = self.members.take()
        last = table.view(line_type(len(self.own)))["head"]["last"][:, 0]
        last[:] = 0.0
        np.maximum.at(last, members, rows)
        return replace(self, members=TermTable(table))

    def grown(self, family: Family, own: Ints, first: Floats, numeric: Array, outputs: int) -> "Lines":
        """With more own columns or outputs. Earlier rows count as having held the new columns' `first` values."""
        was, now = self.records(), Lines.blank(outputs, own, self.members.length, self.shared.length).records()
        # When a third class joins, the one score u becomes two.
        splits = family.classifies and self.outputs == 1 < outputs
        scale = np.array([-family.split, family.split]) if splits else np.ones(self.outputs)
        old, had = len(self.own), len(scale)
        now.columns[:old], now.columns["numeric"] = was.columns, numeric
        now.columns["mean"][old:] = now.priors["centre"][:, 1 + old :] = (first * numeric)[old:]
        now.priors["centre"][:, : 1 + old] = was.priors["centre"][0]
        lines, priors, shared = now.lines[:, :had], now.priors[:had], now.shared[:, :had]
        lines["head"], lines["mean"], priors[:, : 1 + old], shared[:] = (
            was.lines["head"],
            now.columns["mean"],
            was.priors,
            was.shared,
        )
        for part in "mean", "cross", "products":
            lines[part][..., : was.lines[part].shape[-1]] = was.lines[part]
        lines["head"]["push"] = 0.0
        lines["head"]["target"] *= scale
        lines["cross"][..., :old] *= scale[:, None]
        priors["mean"] *= scale[:, None]
        # Adding 0 makes −0 the 0 of a column that joins later, so that no cut changes a stored byte.
        shared["weight"] = scale * shared["weight"] + 0.0
        return Lines.of(now, own)

    def check(self, width: int, outputs: int) -> None:
        """`own` has been checked."""
        require(len(self.own) <= MAX_OWN and self.shared.length == width, "the members' columns")
        blank = Lines.blank(outputs, self.own)
        for name in "members", "shared":
            ours, usual = getattr(self, name).take(), getattr(blank, name).take()
            require(ours.shape[1:] == usual.shape[1:] and np.isfinite(ours).all(), "the members' numbers")
        for name in "pool", "priors", "columns":
            ours, usual = getattr(self, name), getattr(blank, name)
            require(ours.shape == usual.shape and np.isfinite(ours).all(), "the members' numbers")
        for heads in self.heads(), self.pool.view(HEAD)[:, 0]:
            counts = np.stack([heads[name] for name in ("rows", "last", "held", "since")])
            sizes = np.stack([heads[name] for name in ("weight", "noise", "distrust", "agreement_squares")])
            require(((counts >= 0) & (counts < 2**53)).all() and (sizes >= 0).all(), "the members' counts")
        require(all((self.priors.view(PRIOR)[name] > 0).all() for name in ("least", "unit")), "the members' prior")

    def _rows(self, members: Ints) -> Floats:
        """Those of sorted, distinct members, of which the first may be −1."""
        if members[0] >= 0:
            return self.members.take(members)
        return np.vstack([np.zeros(self.pool.size), self.members.take(members[1:])])

    def _arrays(self, table: Floats) -> loop.Arrays:
        lines, width = table.reshape(-1, self.pool.shape[1]), len(self.own)
        room = np.empty((self.outputs, len(Solved._fields), width)), np.empty((width, width))
        return loop.Arrays(lines, lines.view(HEAD), self.pool, self.pool.view(HEAD), self.priors.view(PRIOR), *room)

    def _split(self, x: Terms) -> tuple[Floats, csr_array | None]:
        """The own columns, dense; and the others, in one order whichever form `x` has."""
        if isinstance(x, np.ndarray) and x.shape[1] == len(self.own):
            return x, None
        others, own = csr_array(x, copy=True), np.zeros((x.shape[0], len(self.own)))
        others.sort_indices()
        mine = np.isin(others.indices, self.own)
        rows = np.repeat(np.arange(len(own)), np.diff(others.indptr))
        own[rows[mine], np.searchsorted(self.own, others.indices[mine])] = others.data[mine]
        others.data[mine] = 0.0
        others.eliminate_zeros()
        return own, others if others.nnz else None
