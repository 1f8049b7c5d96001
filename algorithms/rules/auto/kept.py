"""Rows that `auto` keeps for a while: those of a trial, and wild ones held back.

Each group is two arrays of the state. Its `heads` have a row each, and its `cells` a term and a value for each entry.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from algorithms.numerics.arrays import NO_FLOATS, Array, Floats, flat
from algorithms.numerics.errors import require
from algorithms.rules.auto.present import FENCE
from algorithms.rules.auto.state import outputs_of, terms_of
from algorithms.rules.rule import Batch, State

_PLACE, _LENGTH, _TARGETS = 2, 4, 5
"""A head is the first fields of a `Kept`, the count of its cells, and its targets."""


class Kept(NamedTuple):
    """One row."""

    weight: float
    miss: float
    """The loss of the score that was served, or 0 among a model's first rows."""
    place: float
    value: float
    """Its wildest value, and where: term j at 1 + j, target k at −1 − k, and 0 in a row that has none."""
    y: Floats
    terms: Array
    x: Floats


def load(state: State, name: str) -> list[Kept]:
    found, at, cells = [], 0, state.get(f"{name} cells", NO_FLOATS)
    for head in state.get(f"{name} heads", ()):
        (weight, miss, place, value), own = head[:_LENGTH].tolist(), cells[at : (at := at + int(head[_LENGTH]))]
        found.append(Kept(weight, miss, place, value, head[_TARGETS:], own[:, 0].astype(np.int32), own[:, 1]))
    return found


def places(state: State, name: str) -> list[float]:
    """The `place` of each row."""
    return [] if (heads := state.get(f"{name} heads")) is None else heads[:, _PLACE].tolist()


def add(state: State, name: str, rows: Sequence[Kept]) -> None:
    heads = [np.array([[*row[:_LENGTH], len(row.x), *row.y.tolist()] for row in rows])]
    cells = [np.array((row.terms, row.x)).T for row in rows]
    for key, parts in (f"{name} heads", heads), (f"{name} cells", cells):
        state[key] = np.ascontiguousarray(np.concatenate([state[key], *parts] if key in state else parts))


def store(state: State, name: str, rows: Sequence[Kept]) -> None:
    for key in f"{name} heads", f"{name} cells":
        state.pop(key, None)
    if rows:
        add(state, name, rows)


def check(state: State, name: str, most: int, width: int, targets: int, classes: int) -> None:
    heads, cells = state.get(f"{name} heads", np.empty((0, _TARGETS + targets))), state.get(f"{name} cells", NO_FLOATS)
    fits = (
        heads.shape[1:] == (_TARGETS + targets,) and len(heads) <= most and (cells.shape[1:] == (2,) or not len(heads))
    )
    require(fits and np.isfinite(heads).all() and np.isfinite(cells).all(), "the kept rows")
    require((heads[:, _LENGTH] >= 0).all() and (heads[:, _LENGTH] // 1).sum() == len(cells), "the kept rows' cells")
    require(not len(cells) or (0 <= cells[:, 0].min() <= cells[:, 0].max() < width), "the kept rows' terms")
    for row in load(state, name):
        require((np.diff(row.terms) > 0).all() and row.place <= width, "a kept row's terms")
        require(row.weight > 0 and (not classes or 0 <= row.y[0] < classes), "a kept row's label")


def as_batch(rows: Sequence[Kept], state: State) -> Batch:
    """A numeric term that has joined since a row was kept is missing from it, and so lies at its centre."""
    terms, xs, columns = terms_of(state), [], []
    numeric = terms["place"].argsort()[len(terms) - np.count_nonzero(terms["place"]) :].astype(np.int32)
    for row in rows:
        missing = np.setdiff1d(numeric, row.terms, assume_unique=True)
        xs.append(np.append(row.x, terms["center"][missing]))
        columns.append(np.append(row.terms, missing))
    ends = np.cumsum([0, *map(len, xs)], dtype=np.int32)
    x = csr_array((np.concatenate(xs), np.concatenate(columns), ends), (len(rows), len(terms)))
    return Batch(x, np.array([row.y for row in rows]), np.array([row.weight for row in rows]), numeric=numeric)


def from_batch(state: State, batch: Batch, rows: range, y: Floats, misses: list[float]) -> list[Kept]:
    """Those of the `rows` that have weight, with the targets `y`."""
    (values, indices, indptr), width, numeric = flat(batch.x), batch.x.shape[1], terms_of(state)["place"]
    found = []
    for i, target, miss in zip(rows, y, misses, strict=True):
        if len(indptr):
            cells = indptr[i] + indices[indptr[i] : indptr[i + 1]].argsort()
            cells = cells[np.logical_or(values[cells], numeric[indices[cells]])]
            terms = indices[cells]
        else:
            terms = np.logical_or(values[i * width : (i + 1) * width], numeric).nonzero()[0]
            cells = i * width + terms
        if weight := float(batch.weight[i]) if len(batch.weight) else 1.0:
            found.append(Kept(weight, miss, 0.0, 0.0, target, terms.astype(np.int32), values[cells]))
    return found


def wildest(state: State, row: Kept, least_scale: float, classifies: bool) -> tuple[float, float, float]:
    """(times as far out as any value learned, place, value) of the row's wildest value."""
    terms, outputs = terms_of(state)[row.terms], outputs_of(state)[: 0 if classifies else None]
    values = np.append(row.x, row.y[: len(outputs)])
    reach = np.append(np.maximum(terms["reach"], least_scale) * (terms["place"] > 0), outputs["reach"])
    far = np.abs(values - np.append(terms["center"], outputs["center"])) / np.where(reach > 0, reach, np.inf)
    at = int(far.argmax())
    return float(far[at]), float(np.append(1 + row.terms, -1 - np.arange(len(outputs)))[at]), float(values[at])


def is_stuck(run: Sequence[Kept]) -> bool:
    """Whether a run of wild rows repeats its values, as a failed sensor does, or one reading does among lags."""
    return len(run) > 1 and 2 * len({row.value for row in run}) <= len(run)


def vouched(rows: Sequence[Kept], others: Sequence[Kept], far: Callable[[Kept], float]) -> list[bool]:
    """For each row, whether it lies inside the fence, or would if the `others` had been learned."""
    reach: dict[float, float] = {}
    for other in others:
        reach[other.place] = max(reach.get(other.place, 1.0), far(other))
    return [far(row) <= FENCE * reach.get(row.place, 1.0) for row in rows]


def _values(rows: Sequence[Kept], classifies: bool) -> Floats:
    """Rows × the terms that they hold, and then a regression's targets."""
    columns, cells = np.unique(np.concatenate([row.terms for row in rows]), return_inverse=True)
    values = np.zeros((len(rows), len(columns)))
    owners = np.repeat(np.arange(len(rows)), [len(row.x) for row in rows])
    values[owners, cells] = np.concatenate([row.x for row in rows])
    return values if classifies else np.hstack([values, [row.y for row in rows]])


def after_the_turn(rows: list[Kept], classifies: bool) -> list[Kept]:
    """A trial's rows, without the first ones whose values, such as lags, are still from before the change."""
    values, half = _values(rows, classifies), len(rows) // 2
    far = np.abs(values - values[half:].mean(axis=0))
    reach = far[half:].max(axis=0)
    stale = np.flatnonzero(((far[:half] > FENCE * reach) & (reach > 0)).any(axis=1))
    return rows[1 + stale.max(initial=-1) :]


def early_glitch(rows: Sequence[Kept], classifies: bool) -> int | None:
    """Of rows that no fence can judge, such as a model's first, the one that the others show to be wild, if any."""
    values = _values(rows, classifies)
    far = np.abs(values - np.median(values, axis=0))
    second, first = np.sort(far, axis=0)[-2:]
    # A few rows show little of a tail, so the margin is wider.
    # A target that is mostly one value may well have such a tail.
    varied = second > 0
    if not classifies:
        varied[-len(rows[0].y) :] = np.median(far[:, -len(rows[0].y) :], axis=0) > 0
    wild = np.flatnonzero((first > FENCE**2 * second) & varied)
    return int(far[:, wild[0]].argmax()) if len(wild) else None
