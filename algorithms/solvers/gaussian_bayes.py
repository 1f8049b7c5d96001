"""Gaussian Bayes: minimise the mean of −log p(φ, class), with a Gaussian for each class.

For a row's terms φ, p(φ, k) = priorₖ·N(φ; meanₖ, covarianceₖ), and each of the three is its class's own weighted
average (Bishop, 2006, section 4.2.2). Means are classes × terms, and a covariance is terms × terms.

One pass finds each class's weight, mean and scatter, and `class_moments` turns them into densities.
A scatter matrix that is near singular has lost digits, so its classes get a second pass, by QR.
"""

import functools
import operator

import numpy as np

from algorithms.numerics.arrays import Floats
from algorithms.numerics.givens import echelon
from algorithms.numerics.partitions import CORES
from algorithms.numerics.triangular import cholesky, merge
from algorithms.predictors.class_moments import ClassMoments, blank
from algorithms.solvers.design import Block, Design
from algorithms.solvers.solution import Solution
from algorithms.solvers.summaries import Form, Summary, combine, summarise
from algorithms.specs.classifiers import GaussianBayesSpec

_LEAST_PIVOT = 1e-6
"""The share of a term's scatter that the earlier terms must leave for Cholesky to keep ten digits."""


def solve(design: Design, spec: GaussianBayesSpec) -> Solution:
    width, classes, diagonal = design.width, max(2, design.outputs), spec.covariance == "diagonal"
    hint = "" if diagonal else ' (far less with "covariance": "diagonal")'
    needed = 8 * classes * width * (4 if diagonal else width) * (8 + min(CORES, 8))
    design.limits.check_memory(needed, f"The covariances of {width:,} terms in {classes} classes{hint}")
    moments = blank(spec.covariance, width, design.outputs)
    summaries = _by_class(design, "diagonal" if diagonal else "scatter", list(range(classes)))
    for k, summary in summaries.items():
        moments.rows[k], moments.weights[k] = summary.rows, summary.weight
        moments.origins[k], moments.offsets[k] = summary.origin, summary.offset
        moments.squares[k % len(moments.squares)] += summary.squares
    if not diagonal:
        _fill_roots(design, moments, summaries)
    priors = (moments.weights / moments.weights.sum()).tolist()
    return Solution(moments.predictor(), [moments.entropy()], statistics={"priors": priors}, carry=moments._asdict())


def _fill_roots(design: Design, moments: ClassMoments, summaries: dict[int, Summary]) -> None:
    groups = {0: sorted(summaries)} if len(moments.squares) == 1 else {k: [k] for k in summaries}
    roots: dict[int, Floats] = {}
    for g, members in groups.items():
        scatter = functools.reduce(operator.add, (summaries[k].scatter for k in members))
        root = cholesky(scatter, _LEAST_PIVOT * moments.squares[g])
        if root.diagonal()[moments.squares[g] > 0].all():
            roots[g] = root
    if unsure := [k for g, members in groups.items() if g not in roots for k in members]:
        exact = _by_class(design, "root", unsure)
        for g in groups.keys() - roots.keys():
            roots[g] = functools.reduce(merge, (exact[k].scatter for k in groups[g]))
    for g, members in groups.items():
        moments.roots[g] = echelon(
            roots[g], np.abs(moments.origins[members]).max(axis=0), moments.weights[members].sum()
        )


def _by_class(design: Design, form: Form, classes: list[int]) -> dict[int, Summary]:
    summaries = design.reduce(functools.partial(_summarise, form, classes), _combine)
    return {k: summary.centred() for k, summary in summaries.items()}


def _summarise(form: Form, classes: list[int], block: Block) -> dict[int, Summary]:
    terms = block._replace(y=np.empty((len(block.y), 0)))
    members = ((k, np.flatnonzero(block.y[:, 0] == k)) for k in classes)
    return {k: summarise(form, terms.take(rows)) for k, rows in members if len(rows)}


def _combine(a: dict[int, Summary], b: dict[int, Summary]) -> dict[int, Summary]:
    return a | b | {k: combine(a[k], b[k]) for k in a.keys() & b.keys()}
