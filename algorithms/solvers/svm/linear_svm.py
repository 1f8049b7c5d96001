"""The linear SVM: minimise the weighted mean of max(0, 1 − y(w·φ + b)), plus ½·l2·‖w‖², with b free.

That is Cortes and Vapnik's (1995) soft margin. φ is a row's terms, and y is ±1 for each class against the rest.

Wide data goes to coordinate descent first. Narrow data, and whatever that leaves unfinished, goes to Newton's method.
"""

import numpy as np

from algorithms.numerics.arrays import Floats
from algorithms.predictors.linear import Linear
from algorithms.solvers.design import BLOCK_VALUES, Design
from algorithms.solvers.solution import Solution
from algorithms.solvers.svm import coordinates, newton
from algorithms.solvers.svm.machines import Machine, costs_of, one_against_rest, report
from algorithms.solvers.svm.problem import Problem
from algorithms.solvers.svm.table import Shift, Table
from algorithms.specs.classifiers import SvmSpec

_WIDE = 256
"""Past this many terms, a Newton step costs more than many sweeps of coordinate descent."""
_TOL, _WIDE_TOL = 1e-6, 1e-4
"""The duality gap that may be left, as a share of the objective. Coordinate descent gains its last digits slowly."""
_MAX_ITER = 1_000


def default_l2(rows: float) -> float:
    """For standardised columns: LIBSVM's C = 1."""
    return 1 / rows


def solve(design: Design, spec: SvmSpec, l2: float) -> Solution:
    needed = 8 * (design.outputs + 8) * 2 * (design.rows + design.width)
    design.limits.check_memory(needed, "The SVM's weights and multipliers")
    blocks = design.blocks() if design.entries > BLOCK_VALUES else [design.whole()]
    labels = np.concatenate([block.y[:, 0] for block in blocks])
    weights = [block.weight for block in blocks if block.weight is not None]
    costs = costs_of(np.concatenate(weights) if weights else None, design.rows, l2)
    shift = Shift.find(Table([block.x for block in blocks]), spec.bias)
    table = Table([shift.apply(block.x) for block in blocks])
    scales, used = table.scales(), np.arange(design.width)
    if design.sparse and 2 * np.count_nonzero(scales) < design.width:
        used = np.flatnonzero(scales)
        table, scales = Table([x[:, used] for x in table.blocks]), scales[used]
    wide = table.width > _WIDE
    tol = spec.tol or (_WIDE_TOL if wide else _TOL)

    def train(signs: Floats) -> Machine:
        problem = Problem(table, signs, costs, spec.bias, scales, tol, design.poll)
        machine = problem.blank()
        if not scales.any():
            # With nothing to weigh, the constant is the optimum.
            machine.dual = machine.primal
        for method in (coordinates, newton) if wide else (newton,):
            if machine.gap > tol:
                method.descend(problem, machine, spec.max_iter or _MAX_ITER)
        return machine

    machines = one_against_rest(labels, design.outputs, train)
    solved = np.zeros((design.width, design.outputs))
    solved[used] = np.column_stack([machine.weights for machine in machines])
    predictor = Linear(*shift.restore(solved), np.array([machine.bias for machine in machines]))
    support = np.flatnonzero(sum(machine.alpha for machine in machines))
    return report(predictor, machines, support, l2, tol)
