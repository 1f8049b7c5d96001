"""The coordinates that the solver works in, z = [1, (φ − center)/scale], and which of them the data determine."""

import functools
import operator
from typing import NamedTuple

import numpy as np
import scipy.linalg

from algorithms.numerics import moments
from algorithms.numerics.arrays import Array, Floats
from algorithms.numerics.limits import MAX_MAGNITUDE
from algorithms.solvers.cholesky import Elimination, columns_apart
from algorithms.solvers.design import Block, Design
from algorithms.solvers.grams import Frame, half_grams, mirrored
from algorithms.solvers.summaries import typical_row

_CENTRING_ROWS = 63
_DEPENDENT = 1e-13
"""A column is collinear when the others leave less than this share of its variance."""
_FEW_COLUMNS = 8
"""Past this many, that share grows in proportion, as does the rounding in a relation among them all."""
_NO_PART = 1e-9
"""Rounding must not tie in a column that has no part in a relation: in the units sent it could look large."""
_LEAST_LEFT = 1e-4
"""Of the constant, once other columns are eliminated. With less, rounding would pass for variance."""


class Span(NamedTuple):
    free: Array
    """The columns of z that get a weight."""
    null: Floats
    """(1 + width) × the rest: weights on z that change no score."""


def frame_of(design: Design, table: Floats, bias: bool) -> Frame:
    """From the design's `moments`. Every z lies within ±1, so a change in a weight bounds the change in a score."""
    columns, center = moments.fields(table), np.zeros(design.width)
    if bias:
        # A median, since one outlier would drag a mean away from all the other rows.
        center = typical_row(design.sample(_CENTRING_ROWS))[: design.width]
    if design.sparse:
        # Only columns that every row stores can be centred. Those that reach zero have no need of it.
        center = np.where((columns.low > 0) | (columns.high < 0), center, 0.0)
    reach = np.maximum(columns.high - center, center - columns.low)
    return Frame(center, 1 / np.where(reach > 0, np.maximum(reach, 1 / MAX_MAGNITUDE), 1.0))


def _gram(frame: Frame, block: Block) -> Floats:
    return half_grams(block.x, frame, block.weights[None])


def mean_gram(design: Design, frame: Frame) -> Floats:
    """The weighted mean of zzᵀ."""
    gram = mirrored(design.reduce(functools.partial(_gram, frame), operator.iadd)[0])
    gram /= gram[0, 0]
    return gram


def everything(width: int, bias: bool) -> Span:
    return Span(np.arange(0 if bias else 1, width + 1), np.empty((width + 1, 0)))


def independent(gram: Floats, bias: bool, run: int = 0) -> Span:
    """A largest set of independent columns. `gram` is the mean of zzᵀ, with up to `run` rows added one by one."""
    variance = gram.diagonal() - bias * np.square(gram[0])
    varies = variance > _DEPENDENT * gram.diagonal()
    unit = varies / np.sqrt(np.where(varies, variance, 1.0))
    least = _DEPENDENT * max(1.0, len(gram) / _FEW_COLUMNS) + run * float(np.finfo(float).eps)
    if len(apart := columns_apart(gram)):
        # All of a category's levels would add up to the constant, which must stay.
        first = Elimination(gram, np.delete(apart, gram.diagonal()[apart].argmax()))
        if first.left[0, 0] > _LEAST_LEFT:
            span = _pivoted(first.left, bias, unit[first.rest[1:]], least)
            null = first.completed(span.null)
            null[first.apart] *= np.abs(null[first.apart]) > _NO_PART * unit[first.apart, None]
            return Span(np.union1d(first.rest[span.free], first.apart), null)
    return _pivoted(gram, bias, unit[1:], least)


def _pivoted(gram: Floats, bias: bool, unit: Floats, least: float) -> Span:
    """By pivoted Cholesky on the correlations. `unit` is 1/deviation, or 0 for a column that does not vary."""
    width, varies = len(unit), unit > 0
    mean = gram[0, 1:] / gram[0, 0] if bias else np.zeros(width)
    factor, order, rank = np.empty((0, width)), np.arange(width), 0
    if varies.any():
        covariance = np.outer(mean, -gram[0, 1:])
        covariance += gram[1:, 1:]
        covariance *= unit
        covariance *= unit[:, None]
        lower, order, rank, _ = scipy.linalg.lapack.dpstrf(covariance.T, least, lower=True, overwrite_a=True)
        factor, order = lower.T, order - 1
    kept, dropped = order[:rank], order[rank:]
    if rank == width:
        return everything(width, bias)
    mixtures = scipy.linalg.solve_triangular(factor[:rank, :rank], factor[:rank, rank:], check_finite=False)
    mixtures[np.abs(mixtures) < _NO_PART] = 0.0
    null = np.zeros((width + 1, width - rank))
    null[1 + kept] = -mixtures * unit[kept, None]
    null[1 + dropped, np.arange(width - rank)] = np.where(varies, unit, 1.0)[dropped]
    null[0] = -mean @ null[1:]
    return Span(np.flatnonzero(np.r_[bias, np.isin(np.arange(width), kept)]), null)


def as_sent(weights: Floats, frame: Frame, span: Span) -> Floats:
    """From columns of weights on the free z to [bias; weights] on φ − center: the shortest that score the same."""
    units = np.append(1.0, frame.shrink)[:, None]
    sent = np.zeros((len(units), weights.shape[1]))
    sent[span.free] = weights
    sent *= units
    if span.null.size and sent.size:
        null = span.null * units
        null /= np.abs(null[1:]).max(axis=0)
        sent -= null @ (scipy.linalg.pinv(null[1:], rtol=np.finfo(float).eps, check_finite=False) @ sent[1:])
    return sent
