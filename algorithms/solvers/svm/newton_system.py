"""The linear SVM's Newton system: (J + AᵀDA)·step = −gradient.

A is the rows in the smoothing band with a last column of ones for the bias, D their curvatures, and J the identity
with 0 for the bias. It is factored over columns or over rows, whichever are fewer, unless both are many.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, cg

from algorithms.numerics.arrays import Array, Floats, Indices, OutMatrix, Terms, Vector, dense, flat
from algorithms.numerics.compiled import compiled
from algorithms.predictors.kernels import squared_norms
from algorithms.solvers.svm.problem import Problem

MAX_FACTOR = 1_500
"""The side of the largest matrix that is factored at every step."""
_MAX_HEAVY = 256


def newton_step(problem: Problem, band: Array, curvature: Floats, gradient: Floats) -> Floats:
    """`gradient` and the step end with the bias if there is one. `band` is not empty."""
    x = problem.table.take(band)
    rows, width = x.shape
    if width <= min(MAX_FACTOR, max(400, 2 * rows)):
        return -_solver(_hessian(x, curvature, problem.biased))(gradient)
    # The bias and columns of outsize scale would swamp the rest, so they are solved for apart.
    heavy = np.flatnonzero(problem.scales > 3 * np.median(problem.scales[problem.scales > 0]))
    heavy = heavy[np.argsort(-problem.scales[heavy])[:_MAX_HEAVY]]
    method = _by_rows if rows <= MAX_FACTOR else _by_gradients
    return -method(problem, x, curvature, gradient, heavy)


@compiled
def _add_products(values: Vector, indices: Indices, indptr: Indices, weight: Vector, out: OutMatrix) -> None:
    """Add half of Σ weightᵢ·xᵢxᵢᵀ, such that `out` plus its transpose is the whole."""
    for i in range(len(weight)):
        for a in range(indptr[i], indptr[i + 1]):
            row, factor = out[indices[a]], weight[i] * values[a]
            row[indices[a]] += 0.5 * factor * values[a]
            for b in range(np.uint64(indptr[i]), np.uint64(a)):
                row[np.uint32(indices[b])] += factor * values[b]


def _hessian(x: Terms, curvature: Floats, biased: bool) -> Floats:
    width = x.shape[1]
    hessian = np.zeros((width + biased, width + biased))
    if isinstance(x, np.ndarray):
        scaled = x * np.sqrt(curvature)[:, None]
        hessian[:width, :width] = scaled.T @ scaled
    else:
        _add_products(*flat(x), curvature, hessian)
        hessian = hessian + hessian.T
    hessian[np.diag_indices(width)] += 1
    if biased:
        hessian[width] = hessian[:, width] = np.append(curvature @ x, curvature.sum())
    return hessian


def _solver(matrix: Floats) -> Callable[[Floats], Floats]:
    """Multiplication by the inverse. The diagonal is raised as far as rounding error makes necessary."""
    if not matrix.size:
        return np.copy
    diagonal = matrix.diagonal().copy()
    for lift in (1e-15, 1e-13, 1e-10, 1.0):
        np.fill_diagonal(matrix, diagonal * (1 + lift))
        factor, failed = lapack.dpotrf(matrix.T, lower=True, clean=False)
        if not failed:
            break
    return lambda right: lapack.dpotrs(factor, right, lower=True)[0] if right.size else right


def _by_rows(problem: Problem, x: Terms, curvature: Floats, right: Floats, heavy: Array) -> Floats:
    """Woodbury's identity on the light columns, and a Schur complement for the heavy ones."""
    rows, width = x.shape
    is_light = np.ones(width)
    is_light[heavy] = 0
    light = x * is_light if len(heavy) else x
    columns = np.hstack([dense(x[:, heavy]), np.ones((rows, int(problem.biased)))])
    apart = np.append(heavy, np.arange(width, len(right)))
    products = dense(light @ light.T)
    products[np.diag_indices(rows)] += 1 / curvature
    solved = _solver(products)(np.column_stack([columns, light @ right[:width]]))
    schur = columns.T @ solved[:, :-1] + np.diag(apart < width)
    step = right.copy()
    heavy_step = _solver(schur)(right[apart] - columns.T @ solved[:, -1])
    step[:width] -= (solved[:, :-1] @ heavy_step + solved[:, -1]) @ light
    step[apart] = heavy_step
    return step


def _by_gradients(problem: Problem, x: Terms, curvature: Floats, right: Floats, heavy: Array) -> Floats:
    """Conjugate gradients, preconditioned by the heavy columns' own block and a damped diagonal."""
    width, size = x.shape[1], len(right)
    apart = np.append(heavy, np.arange(width, size))
    solve_apart = _solver(_hessian(x[:, heavy], curvature, problem.biased))
    squares = curvature.mean() * squared_norms(x.T)
    diagonal = np.append(1 + squares + np.median(squares[squares > 0]), np.ones(size - width))
    transposed = x.T

    def multiply(vector: Floats) -> Floats:
        problem.poll()
        pulls = curvature * (x @ vector[:width] + vector[width:].sum())
        return np.append(vector[:width] + transposed @ pulls, np.full(size - width, pulls.sum()))

    def precondition(vector: Floats) -> Floats:
        out: Floats = vector / diagonal
        out[apart] = solve_apart(vector[apart])
        return out

    operators = [LinearOperator((size, size), function, dtype=np.float64) for function in (multiply, precondition)]
    step: Floats = cg(operators[0], right, rtol=1e-2, maxiter=250, M=operators[1])[0]
    return step
