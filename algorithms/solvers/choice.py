"""What `fit` does when `l2` is left out: the exact answer where the rows determine it, and else a chosen penalty.

An exact fit of k weights to n rows has a held-out loss about 1 + k/n times the best possible (Akaike, 1974). For
classes and counts, n is the deviance: rows that are predicted with certainty tell nothing.
"""

from typing import NamedTuple

import numpy as np

from algorithms.numerics.errors import Notice
from algorithms.objectives.family import Family, Link
from algorithms.objectives.penalty import Penalty
from algorithms.rules.rule import MAX_FACTOR_WIDTH
from algorithms.solvers.design import Design
from algorithms.solvers.glm.irls import Irls
from algorithms.solvers.glm.separation import has_telltale
from algorithms.solvers.glm.targets import rows_above_zero
from algorithms.solvers.solution import Curve, Fitter, Solution

_AMPLE = 40
"""Rows a weight at which no penalty could gain more than about 2.5%, so none is looked for."""
_WORTHWHILE = 1.02
"""The exact fit stays unless its held-out loss is this many times a penalised one's."""
_COMPARABLE = 20
"""With less deviance than this a weight, classes nearly separate, and leave-one-out flatters the exact fit."""
_HANDFUL, _FEW = 5, 12
"""A model as small as a textbook's table is read for its weights, which must be the classical ones. That holds for a
handful of weights whenever they are determined, and for a few given the rows below."""
_ROWS_FOR_FEW, _DEVIANCE_FOR_FEW = 2, 10
"""For each weight. The second is near the usual rule of events per variable (Peduzzi et al., 1996)."""
_TRUTH_TABLE = 8
"""A truth table has at most so many rows, or one for each combination of its inputs. Leaving one out changes the
problem, and would have the fit ignore them all."""
_NOISE_FREE = 1e-12
"""A loss below this share of the targets' own is rounding."""
_WEAK = 0.1
"""In rows, a penalty that only keeps weights finite: about the prior of Gelman et al. (2008)."""


class Chosen(NamedTuple):
    solution: Solution
    penalty: Penalty
    curve: Curve | None = None
    l1_curve: Curve | None = None


def chosen_l2(fitter: Fitter, penalty: Penalty) -> Chosen:
    curve = fitter.curve(penalty)
    penalty = penalty._replace(l2=curve.best)
    return Chosen(fitter.solve(penalty), penalty, curve)


def chosen_l1(fitter: Irls, penalty: Penalty) -> Chosen:
    curve = fitter.l1_curve(penalty)
    penalty = penalty._replace(l1=curve.best)
    return Chosen(fitter.solve(penalty), penalty, l1_curve=curve)


def by_default(fitter: Fitter, design: Design, family: Family, bias: bool, penalty: Penalty, implied: int) -> Chosen:
    """`penalty` brings the scales. `implied` terms follow from the others by design, as one level does."""
    terms = design.width + bias - implied
    outputs = max(1, design.outputs - 1) if family.classifies else 1
    separable = bool(implied or design.sparse) and has_telltale(design, family)
    exact, rank = None, terms
    # With fewer rows a term than this, an exact fit would not be kept.
    least = _AMPLE if design.width > MAX_FACTOR_WIDTH else _COMPARABLE * outputs if family.classifies else 1
    if not separable and (terms <= _FEW or design.rows >= least * terms):
        exact = fitter.solve(penalty)
        rank = exact.statistics.get("rank") or terms
        separable = any(notice.code == "separable" for notice in exact.notices)
        if rank >= terms:
            exact.notices = [notice for notice in exact.notices if notice.code != "rank_deficient"]
        if separable or design.rows <= rank < terms:
            exact = None
        elif _is_determined(exact, design, family, rank * outputs):
            return Chosen(exact, penalty)

    if separable and not family.dispersed and design.rows >= _AMPLE * terms * outputs:
        # Only rare terms may be open. A prior worth one row settles them, and leaves the rest alone.
        light = penalty._replace(l2=1 / design.rows)
        solution = fitter.solve(light)
        if _evidence(solution, design, family) >= _AMPLE * terms * outputs:
            return _explained(Chosen(solution, light), design, separable)
    curve = fitter.curve(penalty)
    if design.rows < _ROWS_FOR_FEW * terms:
        # A fit that can nearly match the rows predicts those left out well by luck too often.
        curve = curve.credible()
        exact = exact if curve.loss[0] <= _WORTHWHILE * curve.unpenalised else None
    if exact is not None and curve.unpenalised <= _WORTHWHILE * curve.loss.min():
        comparable = _evidence(exact, design, family) >= _COMPARABLE * rank * outputs
        if comparable or not family.classifies:
            return Chosen(exact, penalty)
    tiny = family.classifies and separable and terms <= _FEW
    tiny = tiny and (design.rows <= _TRUTH_TABLE or design.rows == 2**design.width)
    penalty = penalty._replace(l2=min(curve.best, _WEAK / design.rows if tiny else np.inf))
    return _explained(Chosen(fitter.solve(penalty), penalty, curve), design, separable)


def _evidence(solution: Solution, design: Design, family: Family) -> float:
    """The rows that count. The deviance here includes any penalty, which is small where this matters."""
    rows = design.rows * (1.0 if family.dispersed else min(1.0, 2 * solution.loss_trace[-1]))
    return min(rows, rows_above_zero(design)) if family.link is Link.LOG else rows


def _is_determined(exact: Solution, design: Design, family: Family, weights: int) -> bool:
    evidence = _evidence(exact, design, family)
    needed = _AMPLE if weights > _FEW else _ROWS_FOR_FEW if family.dispersed else _DEVIANCE_FOR_FEW
    noise_free = design.rows > weights and exact.loss_trace[-1] <= _NOISE_FREE * exact.baseline
    return weights <= _HANDFUL or evidence >= needed * weights or noise_free


def _explained(chosen: Chosen, design: Design, separable: bool) -> Chosen:
    cause = f"{design.rows:,} rows do not pin down the weights of {design.width:,} terms"
    if separable:
        cause = "The likelihood has no maximum"
        detail = "Some or all rows can be separated perfectly, as when a level or a word occurs with one outcome only."
        chosen.solution.notices.append(Notice("separable", detail))
    detail = (
        f"{cause}, so `fit` chose the penalty l2 = {chosen.penalty.l2:.3g}, which shrinks them to predict new rows "
        'better. For the unpenalised fit, set "l2": 0.'
    )
    chosen.solution.notices.append(Notice("penalty_chosen", detail))
    return chosen
