"""Array types. They serve mypy, and `compiled` reads its signatures from them."""

from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np
from scipy.sparse import csr_array


class Layout(NamedTuple):
    """A C-contiguous array as compiled code takes it. A read-only parameter accepts writable arrays too."""

    dtype: Any
    """As `np.dtype` takes it. A structured one gives each element named fields."""
    ndim: int
    writable: bool = False


Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Floats: TypeAlias = np.ndarray[Any, np.dtype[np.float64]]
Ints: TypeAlias = np.ndarray[Any, np.dtype[np.int32]]

Vector: TypeAlias = Annotated[Floats, Layout("float64", 1)]
Matrix: TypeAlias = Annotated[Floats, Layout("float64", 2)]
Cube: TypeAlias = Annotated[Floats, Layout("float64", 3)]
Indices: TypeAlias = Annotated[Ints, Layout("int32", 1)]
OutVector: TypeAlias = Annotated[Floats, Layout("float64", 1, writable=True)]
OutMatrix: TypeAlias = Annotated[Floats, Layout("float64", 2, writable=True)]
OutCube: TypeAlias = Annotated[Floats, Layout("float64", 3, writable=True)]
OutIndices: TypeAlias = Annotated[Ints, Layout("int32", 1, writable=True)]

Terms: TypeAlias = Floats | csr_array
"""Rows × terms: a C-contiguous float64 matrix, or CSR with int32 indices, distinct but in any order in a row."""

NO_FLOATS: Floats = np.empty(0)
NO_INDICES: Ints = np.empty(0, np.int32)


def dense(terms: Terms) -> Floats:
    return terms if isinstance(terms, np.ndarray) else terms.toarray()


def flat(terms: Terms) -> tuple[Floats, Ints, Ints]:
    """(values, indices, indptr), so that one loop serves both forms. Dense terms have an empty indptr."""
    if isinstance(terms, np.ndarray):
        return terms.reshape(-1), NO_INDICES, NO_INDICES
    return terms.data, terms.indices, terms.indptr
