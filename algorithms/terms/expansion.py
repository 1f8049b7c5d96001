"""Bases in their place among a model's columns: the terms of each in turn, then the columns that bypass them."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np
import scipy.sparse
from msgspec import Struct

from algorithms.data.schema import Schema
from algorithms.numerics.arrays import NO_FLOATS, NO_INDICES, Floats, Ints, Terms, dense
from algorithms.numerics.errors import require
from algorithms.terms.bases.catalog import StoredBasis
from algorithms.terms.bases.checks import check_indices
from algorithms.terms.bases.polynomial import Plain
from algorithms.terms.bases.sparse_terms import sparse_terms


class BasisBlock(Struct):
    basis: StoredBasis
    inputs: Ints
    """The columns that feed the basis. Those that join later bypass it."""
    l2: float | None = None
    """In place of the model's."""

    def expand(self, x: Terms) -> Terms:
        return self.basis.expand(x if self.basis.beside else select(x, self.inputs))


class Expansion(Struct, dict=True):
    blocks: list[BasisBlock]
    """A `Plain` one comes last."""

    @functools.cached_property
    def active(self) -> int:
        """The values that the bases store for a row, about."""
        return sum([block.basis.active for block in self.blocks])

    @functools.cached_property
    def work(self) -> int:
        """The arithmetic that a row takes, about."""
        return sum([block.basis.work(len(block.inputs)) for block in self.blocks])

    @functools.cached_property
    def taken(self) -> Ints:
        """The columns that are not terms, because a basis takes them in."""
        return np.unique(np.concatenate([NO_INDICES, *(each.inputs for each in self.blocks if not each.basis.beside)]))

    @functools.cached_property
    def own_penalties(self) -> Floats:
        """The `l2` of each basis' terms, or NaN where that is the model's. Empty if it always is."""
        own = np.array([block.l2 for block in self.blocks], float)
        return NO_FLOATS if np.isnan(own).all() else own.repeat([block.basis.width for block in self.blocks])

    @functools.cached_property
    def basis_width(self) -> int:
        return sum([block.basis.width for block in self.blocks])

    @functools.cached_property
    def _dense_terms(self) -> Ints:
        return np.concatenate([NO_INDICES, *(terms for block, terms in self.spans() if not block.basis.sparse)])

    def spans(self) -> Iterator[tuple[BasisBlock, Ints]]:
        """Each block with its terms."""
        start = 0
        for block in self.blocks:
            yield block, np.arange(start, start + block.basis.width, dtype=np.int32)
            start += block.basis.width

    def width(self, columns: int) -> int:
        return self.basis_width + columns - len(self.taken)

    def numeric(self, columns: Ints) -> Ints:
        """The terms that every row stores, given the columns that it does."""
        return self._dense_terms if len(self.taken) else np.append(self._dense_terms, self.basis_width + columns)

    def names(self, columns: list[str]) -> list[str]:
        """A basis whose names an earlier one has used adds its place to them, as in `rbf1#2`.

        The columns that stay terms have the place after the last basis, and only one whose own name is used adds it.
        """
        names: list[str] = []
        bases = [block for block in self.blocks if not isinstance(block.basis, Plain)]
        for place, block in enumerate(bases, 1):
            own = block.basis.names([columns[at] for at in block.inputs])
            names += [f"{name}#{place}" for name in own] if names and not set(own).isdisjoint(names) else own
        rest = np.concatenate([*(block.inputs for block in self.blocks[len(bases) :]), self.bypass(len(columns))])
        used = set(names)
        return names + [f"{name}#{len(bases) + 1}" if (name := columns[at]) in used else name for at in rest]

    def expand(self, x: Terms) -> Terms:
        return self.joined([block.expand(x) for block in self.blocks], x)

    def joined(self, terms: Sequence[Terms], x: Terms) -> Terms:
        """Each block's terms, and then the columns that bypass them."""
        parts = list(terms)
        if (taken := len(self.taken)) < x.shape[1]:
            parts.append(x[:, self.bypass(x.shape[1])] if taken else x)
        if len(parts) == 1:
            return parts[0]
        if all(isinstance(part, np.ndarray) for part in parts):
            return np.ascontiguousarray(np.hstack(parts))
        return scipy.sparse.hstack([_stored(each) if isinstance(each, np.ndarray) else each for each in parts], "csr")

    def expand_low(self, x: Terms) -> Floats:
        """What rounding took from `expand(x)`, where a basis knows it."""
        low = np.zeros((x.shape[0], self.width(x.shape[1])))
        for block, terms in self.spans():
            if block.basis.shifted:
                low[:, terms[0] : terms[-1] + 1] = block.basis.expand_low(select(x, block.inputs))
        return low

    def bypass(self, columns: int) -> Ints:
        return np.delete(np.arange(columns, dtype=np.int32), self.taken)

    def check(self, schema: Schema) -> None:
        require(self.blocks, "the basis")
        for block in self.blocks:
            inputs = block.inputs
            check_indices("the basis' inputs", inputs, (len(np.unique(inputs)),), schema.columns.size)
            require(not block.basis.beside or (inputs == np.arange(len(inputs))).all(), "the basis' inputs")
            block.basis.check(len(inputs))


def _stored(terms: Floats) -> scipy.sparse.csr_array:
    """As CSR. Zeros are stored too: rules count on every row holding the numeric terms."""
    rows, width = terms.shape
    indices, indptr = np.tile(np.arange(width, dtype=np.int32), rows), np.arange(rows + 1, dtype=np.int32) * width
    return sparse_terms(terms.ravel(), indices, indptr, width)


def select(x: Terms, columns: Ints) -> Floats:
    if isinstance(x, np.ndarray) or len(columns) == x.shape[1]:
        return dense(x).take(columns, axis=1)
    return np.ascontiguousarray(x[:, columns].toarray())
