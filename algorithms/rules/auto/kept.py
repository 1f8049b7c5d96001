"""Rows that `auto` keeps for a while: those of a trial, and wild ones held back.

Each group is two arrays of the state. Its `heads` have a row each. Its `cells` have each row's terms and then their
values, in one vector.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from algorithms.numerics.arrays import NO_FLOATS, Array, Floats, Terms
from algorithms.numerics.errors import require
from algorithms.rules.auto.present import FENCE
from algorithms.rules.auto.state import outputs_of, terms_of
from algorithms.rules.rule import Batch, State

_PLACE, _LENGTH, _TARGETS = 2, 4, 5
"""A head is the first fields of a `Kept`, the count of its terms, and its targets."""


class Kept(NamedTuple):
    """One row."""

    weight: float
    miss: float
    """The loss of the score that was served, or 0 among a model's first rows."""
    place: float
    value: float
    """Its wildest value, and where: term j at 1 + j, target k at −1 − k, and 0 in a row that has none."""
    y: list[float]
    terms: Array
    x: Floats


def load(state: State, name: str) -> list[Kept]:
    found, cells = [], state.get(f"{name} cells", NO_FLOATS)
    for weight, miss, place, value, length, *y in state.get(f"{name} heads", NO_FLOATS).tolist():
        terms, x, cells = cells[: (count := int(length))], cells[count : 2 * count], cells[2 * count :]
        found.append(Kept(weight, miss, place, value, y, terms.astype(np.intp), x))
    return found


def places(state: State, name: str) -> list[float]:
    """The `place` of each row."""
    return [] if (heads := state.get(f"{name} heads")) is None else heads[:, _PLACE].tolist()


def add(state: State, name: str, rows: Sequence[Kept]) -> None:
    heads = np.array([[*row[:_LENGTH], len(row.x), *row.y] for row in rows])
    cells = [part for row in rows for part in (row.terms, row.x)]
    state[f"{name} cells"] = np.concatenate([state.get(f"{name} cells", NO_FLOATS), *cells])
    state[f"{name} heads"] = np.concatenate([state.get(f"{name} heads", heads[:0]), heads])


def store(state: State, name: str, rows: Sequence[Kept]) -> None:
    for key in f"{name} heads", f"{name} cells":
        state.pop(key, None)
    if rows:
        add(state, name, rows)


def check(state: State, name: str, most: int, width: int, targets: int, classes: int) -> None:
    heads, cells = state[f"{name} heads"], state.get(f"{name} cells", NO_FLOATS)
    require(heads.shape[1:] == (_TARGETS + targets,) and len(heads) <= most, "the kept rows")
    require(np.isfinite(heads).all() and np.isfinite(cells).all(), "the kept rows")
    lengths = heads[:, _LENGTH]
    require((lengths >= 0).all() and cells.shape == (2 * (lengths // 1).sum(),), "the kept rows' cells")
    for row in load(state, name):
        require((np.diff(row.terms, prepend=-1, append=width) > 0).all() and row.place <= width, "a kept row's terms")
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
    x = csr_array((np.concatenate(xs), np.concatenate(columns, dtype=np.int32), ends), (len(rows), len(terms)))
    return Batch(x, np.array([row.y for row in rows]), np.array([row.weight for row in rows]), numeric=numeric)


def from_batch(state: State, batch: Batch, rows: range, y: Floats, misses: list[float]) -> list[Kept]:
    """Those of the `rows` that have weight, with the targets `y`."""
    found, numeric = [], terms_of(state)["place"]
    for i, target, miss in zip(rows, y.tolist(), misses, strict=True):
        if weight := batch.weight.item(i) if len(batch.weight) else 1.0:
            found.append(Kept(weight, miss, 0.0, 0.0, target, *_entries(batch.x, i, numeric)))
    return found


def _entries(x: Terms, i: int, numeric: Floats) -> tuple[Array, Floats]:
    """Row i's numeric terms and its others that are not 0, in order, and their values."""
    if isinstance(x, np.ndarray):
        terms = np.logical_or(row := x[i], numeric).nonzero()[0]
        return terms, row[terms]
    cells = x.indptr[i] + x.indices[x.indptr[i] : x.indptr[i + 1]].argsort()
    cells = cells[np.logical_or(x.data[cells], numeric[x.indices[cells]])]
    return x.indices[cells], x.data[cells]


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
    far = np.abs(values - np.sort(values, axis=0)[len(rows) // 2])
    ordered = np.sort(far, axis=0)
    # A target that is mostly one value may well have a long tail.
    varied = ordered[-2] > 0
    if not classifies:
        varied[-len(rows[0].y) :] = ordered[len(rows) // 2, -len(rows[0].y) :] > 0
    # A few rows show little of a tail, so the margin is wider.
    wild = np.flatnonzero((ordered[-1] > FENCE**2 * ordered[-2]) & varied)
    return int(far[:, wild[0]].argmax()) if len(wild) else None
