"""Ridge in which some blocks of terms have an l2 of their own: mean loss + ½·Σⱼ l2ⱼ·wⱼ².

A solver takes one l2 and a scale for each term, so it is given the largest l2ⱼ, and scales that make up the rest.
`own` holds the l2ⱼ of the first terms, with NaN for those that take the model's.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from algorithms.numerics.arrays import Array, Floats, Terms
from algorithms.objectives.penalty import Penalty
from algorithms.solvers import cross_validation
from algorithms.solvers.design import Design
from algorithms.solvers.solution import Curve, Solution, Solver
from algorithms.specs.spec import Spec

_FREE = 1e-20
"""The scale of a term with no penalty, since solvers divide by scales. Its square is far below rounding."""


def merged(penalty: Penalty, own: Floats, width: int) -> Penalty:
    """The model's penalty, with the blocks' own in their places."""
    if not len(own):
        return penalty
    l2 = penalty.l2_by_term(width)
    np.copyto(l2[: len(own)], own, where=~np.isnan(own))
    largest = float(l2.max())
    return Penalty(largest, scales=np.maximum(np.sqrt(l2 / largest), _FREE)) if largest else Penalty()


def without_own(design: Design, own: Floats) -> Design:
    """The design of the terms that take the model's l2. Only they can leave an exact fit undetermined."""
    if not len(own):
        return design
    assert design.expand is not None
    terms = np.delete(np.arange(design.width), np.flatnonzero(~np.isnan(own)))
    return replace(design, width=len(terms), expand=partial(_only, design.expand, terms), expand_low=None)


def _only(expand: Callable[[Terms], Terms], terms: Array, x: Terms) -> Terms:
    whole = expand(x)
    return whole.take(terms, axis=1) if isinstance(whole, np.ndarray) else whole[:, terms]


class ByBlock:
    """A `solution.Fitter` whose `l2` is that of the terms with none of their own."""

    def __init__(self, solver: Callable[[Design], Solver], spec: Spec, own: Floats, design: Design) -> None:
        self._make, self._spec, self._own, self._design = solver, spec, own, design
        self._solver = solver(design)

    def solve(self, penalty: Penalty) -> Solution:
        return self._solver.solve(merged(penalty, self._own, self._design.width))

    def curve(self, penalty: Penalty) -> Curve:
        """By folds, since the ways to leave one row out would move every term's penalty together."""

        def of_fold(design: Design) -> Solver:
            return ByBlock(self._make, self._spec, self._own, design)

        return cross_validation.l2_curve(of_fold, self._design, self._spec, penalty)
