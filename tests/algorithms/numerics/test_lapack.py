import numpy as np
import pytest
from numba import njit

from algorithms.numerics import lapack


@njit
def solved(matrix, sides):
    is_definite = lapack.factor(matrix)
    lapack.solve(matrix, sides)
    return is_definite


@njit
def tridiagonalised(matrix, sides, room):
    lapack.tridiagonalise(matrix, sides, room)


def system(size):
    rng = np.random.default_rng(size)
    x = rng.normal(size=(2 * size + 1, size))
    return x.T @ x, rng.normal(size=(3, size))


@pytest.mark.parametrize("size", [1, 2, 7, 150])
def test_a_solve_is_numpys(size):
    matrix, sides = system(size)
    expected = np.linalg.solve(matrix, sides.T).T
    assert solved(matrix, sides)
    np.testing.assert_allclose(sides, expected, atol=1e-12)


def test_an_indefinite_matrix_is_reported():
    assert not solved(np.array([[1.0, 2.0], [2.0, 1.0]]), np.ones((1, 2)))


@pytest.mark.parametrize("size", [1, 2, 7, 150])
def test_the_tridiagonal_form_keeps_eigenvalues_and_quadratic_forms(size):
    matrix, sides = system(size)
    values, forms = np.linalg.eigvalsh(matrix), sides @ np.linalg.solve(matrix, sides.T)
    tridiagonalised(matrix, sides, np.empty((lapack.ROOM, size)))
    beside = np.diag(matrix.diagonal(1), 1)
    band = np.diag(matrix.diagonal()) + beside + beside.T
    np.testing.assert_allclose(np.linalg.eigvalsh(band), values)
    np.testing.assert_allclose(sides @ np.linalg.solve(band, sides.T), forms, atol=1e-12)
