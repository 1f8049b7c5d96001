"""Bases in their place among a model's columns: the terms of each in turn, then the columns that bypass them."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np
import scipy.sparse
from msgspec import Struct

from algorithms.data.feature import INDICATOR_KINDS
from algorithms.data.schema import Schema
from algorithms.numerics.arrays import NO_INDICES, Floats, Ints, Terms, dense
from algorithms.numerics.errors import LimitExceeded, require
from algorithms.numerics.limits import Limits
from algorithms.terms.bases.basis import BasisOptions
from algorithms.terms.bases.catalog import StoredBasis


class BasisBlock(Struct):
    basis: StoredBasis
    inputs: Ints
    """The columns that feed the basis. Those that join later bypass it."""

    def expand(self, x: Terms) -> Terms:
        return self.basis.expand(x if self.basis.beside else select(x, self.inputs))


class Expansion(Struct, dict=True):
    blocks: list[BasisBlock]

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
        return functools.reduce(
            np.union1d, [block.inputs for block in self.blocks if not block.basis.beside] or [NO_INDICES]
        )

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
        names = [name for block in self.blocks for name in block.basis.names([columns[at] for at in block.inputs])]
        return names + [columns[column] for column in self.bypass(len(columns))]

    def expand(self, x: Terms) -> Terms:
        return self.joined([block.expand(x) for block in self.blocks], x)

    def joined(self, terms: Sequence[Terms], x: Terms) -> Terms:
        """Each block's terms, and then the columns that bypass them."""
        parts = list(terms)
        if (taken := len(self.taken)) < x.shape[1]:
            parts.append(x[:, self.bypass(x.shape[1])] if taken else x)
        if len(parts) == 1:
            return parts[0]
        rest = parts.pop() if len(parts) > len(self.blocks) else None
        if all(isinstance(part, np.ndarray) for part in parts):
            if rest is None or isinstance(rest, np.ndarray):
                return np.ascontiguousarray(np.hstack(parts if rest is None else [*parts, rest]))
            return _in_front(np.hstack(parts), rest)
        return scipy.sparse.hstack(parts if rest is None else [*parts, scipy.sparse.csr_array(rest)], format="csr")

    def expand_low(self, x: Terms) -> Floats:
        """What rounding took from `expand(x)`, where a basis knows it."""
        low = np.zeros((x.shape[0], self.width(x.shape[1])))
        for block, terms in self.spans():
            if block.basis.shifted:
                low[:, terms[0] : terms[-1] + 1] = block.basis.expand_low(select(x, block.inputs))
        return low

    def own_terms(self, columns: int) -> Ints:
        """The term that each column is as it stands; −1 for those that a basis takes in."""
        terms, rest = np.full(columns, -1, np.int32), self.bypass(columns)
        terms[rest] = self.basis_width + np.arange(len(rest))
        return terms

    def bypass(self, columns: int) -> Ints:
        return np.delete(np.arange(columns, dtype=np.int32), self.taken)

    def check(self, schema: Schema) -> None:
        require(self.blocks, "the basis")
        for block in self.blocks:
            inputs = block.inputs
            ordered = inputs.ndim == 1 and (np.diff(inputs, prepend=-1, append=schema.columns.size) > 0).all()
            require(ordered and len(inputs), "the basis' inputs")
            require(not block.basis.beside or inputs[-1] == len(inputs) - 1, "the basis' inputs")
            block.basis.check(len(inputs))


def _in_front(terms: Floats, rest: scipy.sparse.csr_array) -> scipy.sparse.csr_array:
    """Side by side. Zeros are stored too: rules count on every row holding the numeric terms."""
    count, width = terms.shape
    places = np.repeat(rest.indptr[:-1], width)
    values = np.insert(rest.data, places, terms.reshape(-1))
    indices = np.insert(rest.indices + width, places, np.tile(np.arange(width), count))
    indptr = rest.indptr + np.arange(count + 1, dtype=np.int32) * width
    return scipy.sparse.csr_array((values, indices, indptr), (count, width + rest.shape[1]))


def select(x: Terms, columns: Ints) -> Floats:
    return np.ascontiguousarray(dense(x if len(columns) == x.shape[1] else x[:, columns]))


def basis_inputs(schema: Schema, options: BasisOptions) -> Ints:
    words = [name for name, f in schema.features.items() if f.kind in INDICATOR_KINDS and options.numbers_only]
    bypass = np.concatenate([schema.derived(), *map(schema.columns_of, words)])
    return np.delete(np.arange(schema.columns.size, dtype=np.int32), bypass)


def check_size(options: BasisOptions, limits: Limits, inputs: int, rows: int) -> None:
    """Refuse a basis that would explode, before any of it is made."""
    width = options.width(inputs, rows)
    if width > limits.max_features:
        raise LimitExceeded(
            f"On {inputs:,} inputs this basis has more than {limits.max_features:,} terms. Ask for a smaller basis, "
            "or raise VERMIS_MAX_FEATURES."
        )
    limits.check_memory(8 * inputs * min(rows, options.sample_rows() or rows), "Choosing this basis")
