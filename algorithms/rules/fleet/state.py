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
from algorithms.rules.fleet.line import HEAD, HEAD_SIZE, PRIOR, Line, Solved, line_size
from algorithms.rules.rule import Batch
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
        priors, size = np.zeros((outputs, 1 + len(own)), PRIOR), line_size(len(own))
        priors["precision"] = priors["least"] = priors["unit"] = 1.0
        table, shared = np.zeros((members, outputs * size)), np.zeros((width, outputs * loop.TERM.itemsize // 8))
        _heads(table, outputs)["trust"] = 1.0
        pool, columns = np.zeros((outputs, size)), np.zeros(len(own) * pooling.COLUMN.itemsize // 8)
        return Lines(TermTable(table), pool, priors.view(np.float64), own, columns, TermTable(shared))

    @property
    def outputs(self) -> int:
        return len(self.pool)

    def heads(self, members: Ints | None = None) -> Array:
        """Members × outputs, for these sorted, distinct members, or for all."""
        return _heads(self.members.take(members), self.outputs)

    def noise(self, heads: Array) -> Floats:
        found: Floats = pooling.member_noise(heads["noise"], heads["rows"], self.pool.view(HEAD)["noise"][:, 0])
        return found

    def learn(self, family: Family, members: Ints, batch: Batch, first: int) -> tuple["Lines", Floats, int]:
        """A new version, each row's scores before its update, and how many members had their first row."""
        touched, known, outputs = (
            members if len(members) == 1 else np.unique(members),
            self.members.length,
            self.outputs,
        )
        table, array = self.members.edit(max(known, int(touched[-1]) + 1), touched)
        heads = _heads(array, outputs)
        if len(array) > known:
            heads["trust"][known:] = 1.0
        born = len(touched) - int(np.count_nonzero(heads["rows"][touched, 0]))
        (x, others), shared, rest = self._split(batch.x), self.shared, _NO_SHARED
        if others is not None:
            shared, terms = shared.edit(shared.length, others.indices)
            rest = terms.view(loop.TERM), *flat(others)
        after = Lines(table, self.pool.copy(), self.priors.copy(), self.own, self.columns.copy(), shared)
        fleet: tuple[Any, ...] = after._arrays(array), after.columns.view(pooling.COLUMN), *rest
        rows: tuple[Any, ...] = members, x, batch.y, batch.weight, batch.is_error, first
        scores = np.empty((len(x), outputs))
        rows += scores, np.empty(outputs)
        if (done := loop.learn(loss_of(family), *fleet, *rows)) < len(x):
            raise RowError("its values are so far from earlier rows' that its score overflows.", done, code="diverged")
        return after, scores, born

    def score(self, members: Ints, x: Terms) -> Scored:
        """Member −1 is one that has learned nothing."""
        distinct, places = (
            (members, np.zeros(1, np.int32)) if len(members) == 1 else np.unique(members, return_inverse=True)
        )
        table, (own, others) = self._rows(distinct), self._split(x)
        scores, leverages = np.empty((2, len(own), self.outputs))
        loop.score(self._arrays(table), places.astype(np.int32), own, scores, leverages)
        if others is not None:
            used, indices = np.unique(others.indices, return_inverse=True)
            weights = self.shared.take(used).view(loop.TERM)["weight"]
            scores += csr_array((others.data, indices, others.indptr), (len(own), len(used))) @ weights
        return Scored(scores, leverages, _heads(table, self.outputs)[places])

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
        array[member] = self._rows(np.array([-1], np.int32))
        return replace(self, members=table)

    def only(self, members: Ints) -> "Lines":
        return replace(self, members=TermTable(self.members.take(members)))

    def last_seen(self, members: Ints, rows: Array) -> "Lines":
        """With these numbers for the rows of these members, which were learned in another order."""
        table = self.members.take()
        last = _heads(table, self.outputs)["last"][:, 0]
        last[:] = 0.0
        np.maximum.at(last, members, rows)
        return replace(self, members=TermTable(table))

    def grown(self, family: Family, own: Ints, first: Floats, numeric: Array, outputs: int) -> "Lines":
        """With more own columns or outputs. Earlier rows count as having held the new columns' `first` values."""
        grown, old, had = (
            Lines.blank(outputs, own, self.members.length, self.shared.length),
            len(self.own),
            self.outputs,
        )
        columns, priors = grown.columns.view(pooling.COLUMN), grown.priors.view(PRIOR)
        columns[:old], columns["numeric"] = self.columns.view(pooling.COLUMN), numeric
        columns["mean"][old:] = priors["centre"][:, 1 + old :] = (first * numeric)[old:]
        priors["centre"][:, : 1 + old] = self.priors.view(PRIOR)["centre"][0]
        # When a third class joins, the one score u becomes two.
        splits = family.classifies and had == 1 < outputs
        sources = [(0, -family.split), (0, family.split)] if splits else [(k, 1.0) for k in range(had)]
        table, shared = grown.members.take(), grown.shared.take()
        pairs = (self.members.take(), table), (self.pool.reshape(1, -1), grown.pool.reshape(1, -1))
        for k, (source, scale) in enumerate(sources):
            priors[k, : 1 + old] = self.priors.view(PRIOR)[source]
            priors["mean"][k] *= scale
            shared.view(loop.TERM)[:, k] = self.shared.take().view(loop.TERM)[:, source]
            # Adding 0 makes −0 the 0 of a column that joins later, so that no cut changes a stored byte.
            shared.view(loop.TERM)["weight"][:, k] = scale * shared.view(loop.TERM)["weight"][:, k] + 0.0
            for before, after in pairs:
                was, now = lines_of(before, had, source, old), lines_of(after, outputs, k, len(own))
                now.head[:], now.mean[:] = was.head, columns["mean"]
                now.head["target"] *= scale
                now.head["push"] = 0.0
                now.mean[:, :old], now.cross[:, :old] = was.mean, scale * was.cross
                now.products[:, : old * (old + 1) // 2] = was.products[:, : old * (old + 1) // 2]
        return replace(grown, members=TermTable(table), shared=TermTable(shared))

    def check(self, width: int, outputs: int) -> None:
        own = self.own
        inside = own.ndim == 1 and len(own) <= MAX_OWN and (np.diff(own, prepend=-1, append=width) > 0).all()
        require(inside and self.shared.length == width, "the members' columns")
        blank = Lines.blank(outputs, own)
        for name in ("members", "shared", "pool", "priors", "columns"):
            ours, usual = getattr(self, name), getattr(blank, name)
            ours, shape = (
                (ours.take(), (ours.length, usual.take().shape[1]))
                if name in ("members", "shared")
                else (ours, usual.shape)
            )
            require(ours.shape == shape and np.isfinite(ours).all(), "the members' numbers")
        for heads in (self.heads(), _heads(self.pool, 1)):
            counts = np.stack([heads[name] for name in ("rows", "last", "held", "since")])
            sizes = np.stack([heads[name] for name in ("weight", "noise", "trust", "agreement_squares")])
            require(((counts >= 0) & (counts < 2**53)).all() and (sizes >= 0).all(), "the members' counts")
        require(all((self.priors.view(PRIOR)[name] > 0).all() for name in ("least", "unit")), "the members' prior")

    def _rows(self, members: Ints) -> Floats:
        """Those of sorted, distinct members, of which the first may be −1."""
        if members[0] >= 0:
            return self.members.take(members)
        table = np.vstack([np.zeros(self.pool.size), self.members.take(members[1:])])
        _heads(table[:1], self.outputs)["trust"] = 1.0
        return table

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


def _heads(table: Floats, outputs: int) -> Array:
    return table.view(HEAD)[:, :: table.shape[1] // (outputs * HEAD_SIZE)]


def lines_of(table: Floats, outputs: int, output: int, width: int) -> Line:
    """One output's line of every member at once, as views with a row a member."""
    size = table.shape[1] // outputs
    parts = np.split(table[:, output * size + HEAD_SIZE : (output + 1) * size], [width, 2 * width, 3 * width], axis=1)
    return Line(_heads(table, outputs)[:, output], *parts)
