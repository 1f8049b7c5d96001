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
from algorithms.solvers.glm.irls import Irls
from algorithms.solvers.solution import Curve, Fitter, Solution, Solver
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
    """The design of the terms that take the model's l2."""
    return _with_terms(design, _others(own, design.width)) if len(own) else design


def _others(own: Floats, width: int) -> Array:
    return np.delete(np.arange(width), np.flatnonzero(~np.isnan(own)))


def _with_terms(design: Design, terms: Array) -> Design:
    return replace(design, width=len(terms), expand=partial(_only, design.expand, terms), expand_low=None)


def _only(expand: Callable[[Terms], Terms] | None, terms: Array, x: Terms) -> Terms:
    whole = expand(x) if expand else x
    return whole.take(terms, axis=1) if isinstance(whole, np.ndarray) else whole[:, terms]


class ByBlock:
    """A `solution.Fitter` whose `l2` is that of the terms with none of their own."""

    def __init__(self, fitter: Callable[[Design], Fitter], spec: Spec, own: Floats, design: Design) -> None:
        self._make, self._spec, self._own, self._design = fitter, spec, own, design
        self._whole = fitter(design)

    def solve(self, penalty: Penalty) -> Solution:
        width = self._design.width
        whole = merged(penalty, self._own, width)
        solution, free = self._whole.solve(whole), np.flatnonzero(whole.scale_by_term(width) == _FREE)
        if len(free):
            # The solver takes every term for penalised. Only the free ones can be redundant or separate the rows.
            alone = self._make(_with_terms(self._design, free)).solve(Penalty())
            solution.notices += [each for each in alone.notices if each.code in ("rank_deficient", "separable")]
            solution.statistics["rank"] = alone.statistics.get("rank")
        return solution

    def curve(self, penalty: Penalty) -> Curve:
        """By folds, since the ways to leave one row out would move every term's penalty together."""
        design, others = self._design, _others(self._own, self._design.width)

        def of_fold(fold: Design) -> Solver:
            return ByBlock(self._make, self._spec, self._own, fold)

        curvature = self._whole.curvature if isinstance(self._whole, Irls) else 1.0
        curve = cross_validation.l2_curve(of_fold, design, self._spec, penalty, curvature)
        if not (self._spec.loss_family.classifies and len(others)):
            return curve
        # Folds flatter a weak penalty on classes that nearly separate. The evidence for these terms alone bounds it.
        scales = penalty.scale_by_term(design.width)[others]
        alone = self._make(_with_terms(design, others)).curve(penalty._replace(scales=scales))
        return curve._replace(likeliest=alone.likeliest).credible()
