"""A basis in its place among a model's columns: its terms come first, then the columns that bypass it."""

import numpy as np
import scipy.sparse
from msgspec import Struct

from algorithms.arrays import NO_INDICES, Floats, Ints, Terms, dense
from algorithms.bases.basis import Context
from algorithms.bases.catalog import StoredBasis
from algorithms.errors import LimitExceeded, require
from algorithms.features import moments
from algorithms.features.feature import INDICATOR_KINDS
from algorithms.features.schema import Schema
from algorithms.limits import Limits
from algorithms.specs import Spec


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

    def _rest(self, columns: int) -> Ints:
        return np.delete(np.arange(columns, dtype=np.int32), self.inputs)

    def check(self, schema: Schema) -> None:
        ordered = self.inputs.ndim == 1 and (np.diff(self.inputs, prepend=-1, append=schema.columns.size) > 0).all()
        require(ordered and len(self.inputs), "the basis' inputs")
        self.basis.check(len(self.inputs))


def select(x: Terms, columns: Ints) -> Floats:
    return np.ascontiguousarray(dense(x if len(columns) == x.shape[1] else x[:, columns]))


def basis_inputs(schema: Schema, spec: Spec) -> Ints:
    assert spec.basis is not None
    words = [name for name, f in schema.features.items() if f.kind in INDICATOR_KINDS and spec.basis.numbers_only]
    bypass = np.concatenate([NO_INDICES, *map(schema.columns_of, words)])
    return np.delete(np.arange(schema.columns.size, dtype=np.int32), bypass)


def check_size(spec: Spec, limits: Limits, inputs: int, rows: int) -> None:
    """Refuse a basis that would explode, before any of it is made."""
    assert spec.basis is not None
    width = spec.basis.width(inputs, rows)
    if width > limits.max_features:
        raise LimitExceeded(
            f"On {inputs:,} inputs this basis has more than {limits.max_features:,} terms. Ask for a smaller basis, "
            "or raise VERMIS_MAX_FEATURES."
        )
    limits.check_memory(8 * inputs * min(rows, spec.basis.sample_rows() or rows), "Choosing this basis")


def build(spec: Spec, inputs: Ints, sample: Floats, table: Floats) -> Expansion:
    """From a sample of the input columns, and their `moments` over all rows."""
    assert spec.basis is not None
    # The centred polynomial spans the same functions only with a bias, and is penalised differently.
    as_sent = spec.textbook or bool(spec.penalty) or not spec.bias
    ranges = table[moments.LOW].copy(), table[moments.HIGH].copy()
    scales = moments.mean(table), moments.deviation(table, constant=1.0)
    basis = spec.basis.build(Context(sample, *ranges, *scales, spec.seed, bool(spec.standardize), as_sent))
    assert isinstance(basis, StoredBasis)
    return Expansion(basis, inputs)
