"""A basis in its place among a model's columns: its terms come first, then the columns that bypass it."""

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


class Expansion(Struct):
    basis: StoredBasis
    inputs: Ints
    """The columns that feed the basis. Those that join later bypass it."""

    def width(self, columns: int) -> int:
        return self.basis.width + columns - len(self.inputs)

    def numeric(self) -> Ints:
        return NO_INDICES if self.basis.sparse else np.arange(self.basis.width, dtype=np.int32)

    def names(self, columns: list[str]) -> list[str]:
        inputs = [columns[column] for column in self.inputs]
        return self.basis.names(inputs) + [columns[column] for column in self._rest(len(columns))]

    def expand(self, x: Terms) -> Terms:
        terms = self.basis.expand(select(x, self.inputs))
        if len(self.inputs) == x.shape[1]:
            return terms
        rest = x[:, self._rest(x.shape[1])]
        if isinstance(terms, np.ndarray) and isinstance(rest, np.ndarray):
            return np.ascontiguousarray(np.hstack([terms, rest]))
        if isinstance(terms, np.ndarray):
            # Zeros are stored too: rules count on every row holding the numeric terms.
            count, width = terms.shape
            indptr = np.arange(count + 1, dtype=np.int32) * width
            terms = scipy.sparse.csr_array((terms.reshape(-1), np.tile(self.numeric(), count), indptr), terms.shape)
        return scipy.sparse.hstack([terms, scipy.sparse.csr_array(rest)], format="csr")

    def expand_low(self, x: Terms) -> Floats:
        low, bypass = self.basis.expand_low(select(x, self.inputs)), x.shape[1] - len(self.inputs)
        return np.pad(low, ((0, 0), (0, bypass))) if bypass else low

    def own_terms(self, columns: int) -> Ints:
        """The term that each column is as it stands; −1 for those that the basis takes in."""
        terms, rest = np.full(columns, -1, np.int32), self._rest(columns)
        terms[rest] = self.basis.width + np.arange(len(rest))
        return terms

    def _rest(self, columns: int) -> Ints:
        return np.delete(np.arange(columns, dtype=np.int32), self.inputs)

    def check(self, schema: Schema) -> None:
        ordered = self.inputs.ndim == 1 and (np.diff(self.inputs, prepend=-1, append=schema.columns.size) > 0).all()
        require(ordered and len(self.inputs), "the basis' inputs")
        self.basis.check(len(self.inputs))


def select(x: Terms, columns: Ints) -> Floats:
    return np.ascontiguousarray(dense(x if len(columns) == x.shape[1] else x[:, columns]))


def basis_inputs(schema: Schema, options: BasisOptions) -> Ints:
    words = [name for name, f in schema.features.items() if f.kind in INDICATOR_KINDS and options.numbers_only]
    bypass = np.concatenate([NO_INDICES, *map(schema.columns_of, words)])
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
