"""A model's score as a sum of parts, each of which can share itself out among the columns that it reads.

The columns that are terms as they stand make one part, which is explained exactly by its weights. Each basis makes
another, and a predictor that is not linear is one part as a whole. Those are explained by probing them.
"""

from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csr_array

from algorithms.model.explain.sources import Sources
from algorithms.model.model import Model
from algorithms.numerics.arrays import Array, Floats, Ints, Terms
from algorithms.numerics.errors import LimitExceeded
from algorithms.predictors.linear import Linear
from algorithms.solvers.design import BLOCK_VALUES
from algorithms.terms.bases.polynomial import Plain
from algorithms.terms.expansion import BasisBlock, select

MAX_PROBED = 1_000
"""The most features that are explained by probing, which takes two predictions for each."""
_BACKGROUND, _IMPORTANCE_ROWS, _PAIR_ROWS = 32, 128, 256
"""The imagined rows that an effect is averaged over, and that the importance of a column and a pair is measured on."""


class Shares(NamedTuple):
    """What sources add to rows' scores. Entries for the same row and source add up."""

    rows: Array
    sources: Array
    values: Floats
    """Entries × outputs."""


class Weighted:
    """Columns times their weights."""

    def __init__(self, sources: Sources, weights: Floats) -> None:
        self._sources, self._weights = sources, weights

    def shares(self, x: Terms) -> Shares:
        """They sum to this part's score on each row, less its score on the reference row."""
        sources, weights, count = self._sources, self._weights, x.shape[0]
        # Numbers are centred first, so that a column far from 0 keeps its digits. The others stay sparse.
        numeric = sources.schema.numeric
        rest = np.delete(np.arange(x.shape[1]), numeric)
        centred, stored = select(x, numeric) - sources.reference[numeric], coo_array(x[:, rest])
        offsets = _by_source(sources, rest, -sources.reference[rest, None] * weights[rest])[sources.in_every_row]
        always = np.r_[sources.owner[numeric], np.flatnonzero(sources.in_every_row)]
        values = np.hstack([centred[:, :, None] * weights[numeric], np.broadcast_to(offsets, (count, *offsets.shape))])
        columns = rest[stored.col]
        return Shares(
            np.r_[np.repeat(np.arange(count), len(always)), stored.row],
            np.r_[np.tile(always, count), sources.owner[columns]],
            np.vstack([values.reshape(-1, weights.shape[1]), stored.data[:, None] * weights[columns]]),
        )

    def effects(self, columns: Ints, settings: csr_array) -> Floats:
        """Settings × outputs: how the score differs from its usual value when these columns take each setting."""
        found: Floats = settings @ self._weights[columns] - self._sources.reference[columns] @ self._weights[columns]
        return found

    def variances(self) -> Floats:
        """Sources × outputs: the variance of each one's share over the rows."""
        sources, columns = self._sources, np.arange(len(self._weights))
        variances = _by_source(sources, columns, np.square(sources.deviation[:, None] * self._weights))
        for source, name in enumerate(sources.names):
            if name in sources.schema.features and sources.kind(source) == "category":
                # Levels exclude one another. Other columns count as independent.
                levels = sources.columns(source)
                shares, weights = sources.mean[levels], self._weights[levels]
                variances[source] = np.maximum(shares @ weights**2 - (shares @ weights) ** 2, 0)
        return variances


class Probed:
    """Any function of some columns. It answers what `Weighted` does.

    Its sources go one at a time from the reference row to the row itself, and each is given the change that it makes.
    The mean over that order and its reverse is the Shapley value, exactly so where no more than two sources interact.
    """

    def __init__(self, sources: Sources, columns: Ints, score: Callable[[Floats], Floats], work: int) -> None:
        """`work` is the values that scoring one row makes."""
        self._sources, self._columns, self._score = sources, columns, score
        self._owner, self._step = sources.owner[columns], max(1, BLOCK_VALUES // (work + len(columns)))
        self._owners = np.unique(self._owner)
        if len(self._owners) > MAX_PROBED:
            raise LimitExceeded(
                f"A model that is not linear in its features is explained for {MAX_PROBED:,} of them at most, and this "
                f"one has {len(self._owners):,}. Use fewer features, or no basis or kernel."
            )

    def shares(self, x: Terms) -> Shares:
        steps = range(0, x.shape[0], self._step)
        values = np.concatenate([self._walk(select(x[at : at + self._step], self._columns)) for at in steps])
        rows, owners = np.indices(values.shape[:2]).reshape(2, -1)
        return Shares(rows, self._owners[owners], values.reshape(len(rows), -1))

    def effects(self, columns: Ints, settings: csr_array) -> Floats:
        _, given, own = np.intersect1d(columns, self._columns, return_indices=True)
        if not len(own):
            return np.zeros((settings.shape[0], 1))
        background = self._sources.imagined(_BACKGROUND, self._columns)
        usual, found = self._scores(background).mean(axis=0), []
        for setting in settings[:, given].toarray():
            background[:, own] = setting
            found.append(self._scores(background).mean(axis=0) - usual)
        return np.array(found)

    def variances(self) -> Floats:
        shares = self._walk(self._sources.imagined(_IMPORTANCE_ROWS, self._columns))
        variances = np.zeros((len(self._sources.names), shares.shape[2]))
        variances[self._owners] = shares.var(axis=0)
        return variances

    def pair_variances(self, chosen: Array) -> Floats:
        """Chosen × chosen × outputs, above the diagonal: the variance of all that needs both of two sources.

        It is a quarter of the mean squared second difference when each is drawn again (Liu and Owen, 2006).
        """
        rows, others = np.split(self._sources.imagined(2 * _PAIR_ROWS, self._columns), 2)

        def redrawn(*sources: int) -> Floats:
            return self._scores(np.where(np.isin(self._owner, sources), others, rows))

        usual, alone = redrawn(), [redrawn(source) for source in chosen]
        variances = np.zeros((len(chosen), len(chosen), usual.shape[1]))
        for i, j in combinations(range(len(chosen)), 2):
            variances[i, j] = np.square(redrawn(chosen[i], chosen[j]) - alone[i] - alone[j] + usual).mean(axis=0) / 4
        return variances

    def _scores(self, x: Floats) -> Floats:
        return np.concatenate([self._score(x[at : at + self._step]) for at in range(0, len(x), self._step)])

    def _walk(self, x: Floats) -> Floats:
        """Rows × owners × outputs."""
        reference = self._sources.reference[None, self._columns]
        start = self._scores(reference)
        shares = np.zeros((len(x), len(self._owners), start.shape[1]))
        places = range(len(self._owners))
        for order in places, reversed(places):
            mixed, before = np.repeat(reference, len(x), axis=0), start
            for place in order:
                own = self._owner == self._owners[place]
                mixed[:, own] = x[:, own]
                after = self._scores(mixed)
                shares[:, place] += (after - before) / 2
                before = after
        return shares


def parts_of(model: Model, sources: Sources) -> list[Weighted | Probed]:
    state, predictor, count = model.state, model.predictor, model.state.schema.columns.size
    # The generations of a grown basis and the columns beside it all read the same columns, so they vary together.
    if not isinstance(predictor, Linear) or (model.spec.grows and state.expansion is not None):
        return [Probed(sources, np.arange(count, dtype=np.int32), model.column_scores, state.width())] if count else []
    parts: list[Weighted | Probed] = [Weighted(sources, column_weights(model, predictor))]
    for block, terms in () if state.expansion is None else state.expansion.spans():
        if not isinstance(block.basis, Plain):
            own = Linear(predictor.center[terms], predictor.weights[terms], 0 * predictor.bias)
            parts.append(_basis_part(sources, block, own))
    return parts


def column_weights(model: Model, predictor: Linear) -> Floats:
    """Columns × outputs, in the units sent: 0 for a column that is not a term itself."""
    state = model.state
    if state.scaler is not None:
        return predictor.weights / state.scaler.by_column(state.schema)[1][:, None]
    if state.expansion is None:
        return predictor.weights
    weights = np.zeros((state.schema.columns.size, state.outputs))
    weights[state.expansion.bypass(len(weights))] = predictor.weights[state.expansion.basis_width :]
    for block, terms in state.expansion.spans():
        if isinstance(block.basis, Plain):
            weights[block.inputs] = predictor.weights[terms] * block.basis.gain[:, None]
    return weights


def _basis_part(sources: Sources, block: BasisBlock, own: Linear) -> Probed:
    return Probed(sources, block.inputs, lambda x: own.scores(block.basis.expand(x)), block.basis.active)


def _by_source(sources: Sources, columns: Array, values: Floats) -> Floats:
    sums = np.zeros((len(sources.names), values.shape[1]))
    np.add.at(sums, sources.owner[columns], values)
    return sums
