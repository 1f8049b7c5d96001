"""CSR terms from arrays that a kernel has filled."""

import functools

from scipy.sparse import csr_array

from algorithms.numerics.arrays import Floats, Ints


def sparse_terms(values: Floats, indices: Ints, indptr: Ints, width: int) -> csr_array:
    # SciPy's constructor checks its arguments, which for one row costs several times the expansion.
    terms = csr_array.__new__(csr_array)
    vars(terms).update(vars(_empty(len(indptr) - 1, width)), data=values, indices=indices, indptr=indptr)
    return terms


@functools.lru_cache(maxsize=32)
def _empty(rows: int, width: int) -> csr_array:
    return csr_array((rows, width))
