"""The linear SVM's Newton system: (J + AᵀDA)·step = −gradient, for a step in [bias; weights].

A is the rows in the smoothing band after a first column of ones, D their curvatures, and J the identity with 0 for the
bias. Without a bias, that column is 0 and J is whole. The system is factored over columns or over rows, whichever are
fewer, unless both are many.
"""

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from algorithms.numerics.arrays import Array, Floats, Terms, dense
from algorithms.predictors.kernels import squared_norms
from algorithms.solvers.cholesky import Cholesky
from algorithms.solvers.grams import Frame, half_grams, mirrored
from algorithms.solvers.svm.problem import Problem

MAX_FACTOR = 1_500
"""The side of the largest matrix that is factored at every step."""
_CHEAP_FACTOR = 400
"""Up to this many columns, it is not worth looking for a smaller one."""
_HEAVY, _MAX_HEAVY = 3.0, 256
"""Columns of this many times the median scale would swamp the rest. Like the bias, they are solved for apart."""


def newton_step(problem: Problem, band: Array, curvature: Floats, gradient: Floats) -> Floats:
    """`band` is not empty."""
    x = problem.table.take(band)
    rows, width = x.shape
    if width <= min(MAX_FACTOR, max(_CHEAP_FACTOR, 2 * rows)):
        return -_by_columns(x, curvature, problem.biased)(gradient)
    heavy = np.flatnonzero(problem.scales > _HEAVY * np.median(problem.scales[problem.scales > 0]))
    heavy = heavy[np.argsort(-problem.scales[heavy])[:_MAX_HEAVY]]
    method = _by_rows if rows <= MAX_FACTOR else _by_gradients
    return -method(problem, x, curvature, gradient, heavy)


def _by_columns(x: Terms, curvature: Floats, biased: bool) -> Cholesky:
    hessian = mirrored(half_grams(x, Frame.about(np.zeros(x.shape[1])), curvature[None])[0])
    if not biased:
        hessian[0] = hessian[:, 0] = 0.0
    hessian.flat[:: len(hessian) + 1] += np.arange(len(hessian)) >= biased
    return Cholesky(hessian)


def _by_rows(problem: Problem, x: Terms, curvature: Floats, right: Floats, heavy: Array) -> Floats:
    """Woodbury's identity on the light columns, and a Schur complement for the heavy ones."""
    (rows, width), apart = x.shape, np.append(0, 1 + heavy)
    light = x * np.isin(np.arange(width), heavy, invert=True) if len(heavy) else x
    columns = np.hstack([np.full((rows, 1), float(problem.biased)), dense(x[:, heavy])])
    products = dense(light @ light.T)
    products[np.diag_indices(rows)] += 1 / curvature
    solved = Cholesky(products)(np.column_stack([columns, light @ right[1:]]))
    schur = columns.T @ solved[:, :-1] + np.diag(apart >= problem.biased)
    step, heavy_step = right.copy(), Cholesky(schur)(right[apart] - columns.T @ solved[:, -1])
    step[1:] -= (solved[:, :-1] @ heavy_step + solved[:, -1]) @ light
    step[apart] = heavy_step
    return step


def _by_gradients(problem: Problem, x: Terms, curvature: Floats, right: Floats, heavy: Array) -> Floats:
    """Conjugate gradients, preconditioned by the heavy columns' own block and a damped diagonal."""
    apart, transposed = np.append(0, 1 + heavy), x.T
    solve_apart = _by_columns(
        x.take(heavy, axis=1) if isinstance(x, np.ndarray) else x[:, heavy], curvature, problem.biased
    )
    squares = curvature.mean() * squared_norms(transposed)
    diagonal = np.append(1.0, 1 + squares + np.median(squares[squares > 0]))

    def multiply(vector: Floats) -> Floats:
        problem.poll()
        pulls = curvature * (x @ vector[1:] + vector[0])
        return np.append(problem.biased * pulls.sum(), vector[1:] + transposed @ pulls)

    def precondition(vector: Floats) -> Floats:
        out: Floats = vector / diagonal
        out[apart] = solve_apart(vector[apart])
        return out

    system, inverse = (LinearOperator((len(right),) * 2, each, dtype=float) for each in (multiply, precondition))
    return np.asarray(cg(system, right, rtol=1e-2, maxiter=250, M=inverse)[0])
