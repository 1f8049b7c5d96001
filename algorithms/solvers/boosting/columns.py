"""Choosing the inputs that the smooth surface and the cells read.

A number is an input as it is, and so is a common word. A category, or a text as a whole, becomes the mean pull of the
target at its levels. A row must not see its own target in that, so at a rare level it sees only the rows before it
(Prokhorenkova et al., 2018).
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse

from algorithms.numerics.arrays import NO_FLOATS, NO_INDICES, Array, Floats, Ints, Terms, dense
from algorithms.solvers.boosting.task import Task
from algorithms.terms.auto.inputs import Inputs

MAX_NUMBERS = 2_048
MAX_WORDS = 128
"""Columns past these reach the score only through the line, and words also through their text's statistic."""
_RARE_WORD = 5
_PRIOR_ROWS = 5.0
"""A level's statistic is shrunk as if it had this many more rows, all ordinary."""
_COMMON_ROWS, _COMMON_SHARE = 64, 1 / 16
"""At a level with this many rows, or this share of them, one row's own target hardly shows."""
_DIRECTIONS = 3
"""With many classes, a category's statistics are the few mixtures of classes in which its levels differ most."""
_MANY_LEVELS = 12
"""From this many, a level's rank by count is an input too. It tells the levels apart, and the rare from the common."""
_SMALLEST_SPREAD = 1e-100


class Groups(NamedTuple):
    """A model's columns by kind. Each is in just one group."""

    numeric: Ints
    categories: list[Ints]
    """A row has one level of each."""
    bags: list[Ints]
    """A row has any number of these: a text's words, or sparse numbers."""


class Columns:
    """Rows as dense numbers and sparse others, in one form however they came."""

    def __init__(self, x: Terms, numeric: Ints) -> None:
        self.width, self.numeric = x.shape[1], numeric
        self.others = np.delete(np.arange(self.width), numeric)
        self.numbers = np.ascontiguousarray(dense(x[:, numeric]))
        self.sparse = scipy.sparse.csc_array(x[:, self.others])
        self.sparse.eliminate_zeros()
        self.sparse.sort_indices()
        self.counts = np.diff(self.sparse.indptr)
        squares = self.sparse.power(2).sum(axis=0) / np.maximum(self.counts, 1)
        self.units = np.where(squares > _SMALLEST_SPREAD**2, np.sqrt(squares), 1.0)
        self.sparse.data /= np.repeat(self.units, self.counts)


class _Input(NamedTuple):
    columns: Array
    factors: Array
    values: Array
    """On the rows at hand."""
    is_column: bool = False


class Chosen(NamedTuple):
    inputs: Inputs
    u: Floats
    direct: Array
    """For each input, the column that it is, or −1."""


def standardised(x: Floats) -> tuple[Floats, Floats, Floats]:
    """(mean, deviation, standard scores). A constant's deviation is 1, and its scores 0."""
    mean = x[0] + (x - x[0]).mean(axis=0)
    z = x - mean
    deviation = np.sqrt(np.einsum("ij,ij->j", z, z) / len(z))
    deviation[deviation < _SMALLEST_SPREAD] = 1.0
    z /= deviation
    return mean, deviation, z


def choose_inputs(task: Task, columns: Columns, groups: Groups) -> Chosen:
    rows, one = len(task.y), np.ones(1)
    found = [
        _Input(columns.numeric[at : at + 1], one, columns.numbers[:, at], True)
        for at in np.flatnonzero(np.ptp(columns.numbers, axis=0))[:MAX_NUMBERS]
    ]
    bags = [np.searchsorted(columns.others, bag) for bag in groups.bags]
    words = np.concatenate([NO_INDICES, *bags])
    words = words[np.argsort(-columns.counts[words], kind="stable")[:MAX_WORDS]]
    words = words[columns.counts[words] >= _RARE_WORD]
    for at, values in zip(words, columns.sparse[:, words].T.toarray(), strict=True):
        found.append(_Input(columns.others[at : at + 1], one, values * columns.units[at], True))
    pull = -task.start.gradients
    pull /= np.abs(pull).max() or 1.0
    for bag in bags:
        if not np.isin(bag[columns.counts[bag] >= _RARE_WORD], words).all():
            found += _statistics(columns, bag, pull, task.weight)
    for category in groups.categories:
        levels = np.searchsorted(columns.others, category)
        found += _statistics(columns, levels, pull, task.weight)
        if np.count_nonzero(columns.counts[levels]) >= _MANY_LEVELS:
            ranks = np.argsort(np.argsort(columns.counts[levels], kind="stable")) + 1.0
            found.append(_Input(category, ranks, columns.sparse[:, levels] @ ranks))
    found = [each for each in found if np.ptp(each.values) > 0]
    u = np.empty((rows, len(found)))
    for at, each in enumerate(found):
        u[:, at] = each.values
    sources = np.concatenate([NO_INDICES, *(each.columns for each in found)])
    targets = np.repeat(np.arange(len(found)), np.array([len(each.columns) for each in found], int))
    factors = np.concatenate([NO_FLOATS, *(each.factors for each in found)])
    wiring = scipy.sparse.csr_array((factors, (sources, targets)), (columns.width, len(found)))
    indices = wiring.indptr.astype(np.int32), wiring.indices.astype(np.int32)
    inputs = Inputs(*indices, wiring.data, u.min(axis=0), u.max(axis=0))
    return Chosen(inputs, u, np.array([each.columns[0] if each.is_column else -1 for each in found], int))


def _statistics(columns: Columns, levels: Array, pull: Floats, weight: Floats) -> list[_Input]:
    """Σ weight·x·pull / (Σ weight·x² + prior) for each level, summed over the levels that a row has."""
    x, counts = columns.sparse[:, levels], columns.counts[levels]
    if not x.nnz:
        return []
    level, row = np.repeat(np.arange(len(levels)), counts), x.indices
    weighted = weight[row] * x.data
    masses = np.bincount(level, weighted * x.data, len(levels)) + _PRIOR_ROWS
    if pull.shape[1] > 1:
        table = x.T @ (weight[:, None] * pull)
        directions = np.linalg.eigh(table.T @ (table / masses[:, None])).eigenvectors[:, ::-1]
        pull = pull @ directions[:, : min(_DIRECTIONS, max(1, np.count_nonzero(counts) - 1))]
    common = (counts >= min(_COMMON_ROWS, _COMMON_SHARE * len(pull)))[level]

    def before(values: Floats) -> Floats:
        sums = np.cumsum(values) - values
        return np.asarray(sums - sums[x.indptr[level]])

    earlier_masses, found = before(weighted * x.data) + _PRIOR_ROWS, []
    for each in pull.T:
        final = np.bincount(level, weighted * each[row], len(levels)) / masses
        seen = np.where(common, final[level], before(weighted * each[row]) / earlier_masses)
        values = np.bincount(row, seen * x.data, len(pull))
        found.append(_Input(columns.others[levels], final / columns.units[levels], values))
    return found
