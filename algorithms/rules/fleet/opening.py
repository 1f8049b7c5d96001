"""Glitches among the first values of a target or a column, which only later values can show up.

The loop judges each value by those before it, so the first few are learned as they come. Once there are `ROWS`, they
are judged by each other. If any was a glitch, what they taught is dropped, and the others give the loop its scale.
"""

from typing import TypeAlias

import numpy as np

from algorithms.numerics.arrays import Floats, Terms, dense
from algorithms.objectives.family import Link
from algorithms.rules.fleet import pooling
from algorithms.rules.fleet.line import HEAD
from algorithms.rules.fleet.state import Lines

Opening: TypeAlias = dict[int, list[float]]
"""The values so far of each numeric column that has fewer than `ROWS`, by its number; and of target k, under ~k."""

ROWS = 16
_MOST_GLITCHES = ROWS // 4
_GAP = 32.0
"""A glitch lies this many times further from the median than any ordinary value."""


def followed(link: Link, lines: Lines, opening: Opening, x: Terms, y: Floats) -> tuple[Lines, Opening]:
    """After `lines` has learned these rows, which take no column past `ROWS` values."""
    opening = {at: held + (y[:, ~at] if at < 0 else dense(x[:, [at]])[:, 0]).tolist() for at, held in opening.items()}
    for at in [at for at, held in opening.items() if len(held) == ROWS]:
        usual = _without_glitches(np.array(opening.pop(at)))
        # A late column's first value has stood in for all the rows before it, and its usual value does that better.
        if at >= 0 and (len(usual) < ROWS or lines.pool.view(HEAD)["rows"][0, 0] > 2 * ROWS):
            lines = _without_column(lines, at, usual)
        # Rare events among zeros are what a log link is for.
        elif len(usual) < ROWS and (link == Link.IDENTITY or usual.mean() > 0):
            lines = _without_target(link, lines, ~at, usual)
    return lines, opening


def _without_glitches(values: Floats) -> Floats:
    distances = np.abs(values - np.median(values))
    top = np.sort(distances)[-_MOST_GLITCHES - 1 :]
    gaps = np.flatnonzero(top[1:] > _GAP * top[:-1])
    return values[distances <= top[gaps[0]]] if len(gaps) else values


def _without_column(lines: Lines, column: int, usual: Floats) -> Lines:
    """As if all rows so far had held the column's usual value."""
    at, records = int(np.searchsorted(lines.own, column)), lines.records()
    records.columns[at] = usual.mean(), usual.var(), ROWS, 1.0
    prior, sums = records.priors[:, 1 + at], records.lines
    prior[:] = 0.0
    prior["centre"], prior["unit"] = usual.mean(), 1.0
    prior["precision"] = prior["least"] = usual.var() or 1.0
    products = (np.array(np.tril_indices(len(lines.own))) == at).any(axis=0)
    sums["mean"][..., at] = usual.mean()
    sums["cross"][..., at] = sums["push"][..., at] = sums["products"][..., products] = 0.0
    return Lines.of(records, lines.own)


def _without_target(link: Link, lines: Lines, output: int, usual: Floats) -> Lines:
    """All that the output then knows is one row at the usual target, with the targets' variance for its noise."""
    level, noise = (np.log(usual.mean()), 1.0) if link == Link.LOG else (usual.mean(), usual.var())
    records = lines.records()
    sums, prior = records.lines[:, output], records.priors[output]
    heads, counts = sums["head"], sums["head"][["rows", "last"]].copy()
    sums[:] = records.shared[:, output] = 0.0
    heads[["rows", "last"]], heads["noise"] = counts, noise * (counts["rows"] > 0)
    pool = heads[-1]
    pool["rows"], pool["target"], pool["noise"], pool["largest"] = ROWS, level, noise, usual.max()
    pool["weight"] = 1 / (max(noise, pooling.LEAST_NOISE) if noise else pooling.UNKNOWN_NOISE)
    sums["mean"][-1] = prior["centre"][1:]
    prior[["mean", "log_spread", "gradient_squares", "trend", "trend_squares"]] = 0.0
    prior["mean"][0] = level
    return Lines.of(records, lines.own)
