"""Rows that `auto` keeps for a while: those of a trial, and wild ones held back. Each is an array of the state."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from algorithms.numerics.arrays import Array, Floats, flat
from algorithms.numerics.errors import require
from algorithms.rules.auto.present import FENCE
from algorithms.rules.auto.state import INFORMATION, layers_of, outputs_of, table_of, terms_of
from algorithms.rules.rule import Batch, State

_HEAD = 4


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

    def packed(self) -> Floats:
        return np.concatenate([self[:_HEAD], self.y, self.terms, self.x])


def load(state: State, name: str, targets: int) -> list[Kept]:
    found: list[Kept] = []
    while (stored := state.get(f"{name} {len(found)}")) is not None:
        weight, miss, place, value = stored[:_HEAD].tolist()
        terms, x = stored[_HEAD + targets :].reshape(2, -1)
        found.append(Kept(weight, miss, place, value, stored[_HEAD : _HEAD + targets], terms.astype(np.int32), x))
    return found


def places(state: State, name: str) -> list[float]:
    return [float(stored[Kept._fields.index("place")]) for key, stored in state.items() if key.startswith(f"{name} ")]


def store(state: State, name: str, rows: Sequence[Kept]) -> None:
    for key in [key for key in state if key.startswith(f"{name} ")]:
        del state[key]
    state.update({f"{name} {n}": row.packed() for n, row in enumerate(rows)})
    # In one order, so that the stored bytes do not depend on how the rows were cut.
    for key in sorted(state):
        state[key] = state.pop(key)


def check(stored: Floats, width: int, targets: int, classes: int) -> None:
    cells = stored.size - _HEAD - targets
    require(stored.ndim == 1 and cells >= 0 and cells % 2 == 0 and np.isfinite(stored).all(), "a kept row")
    terms = stored[_HEAD + targets :][: cells // 2]
    require(len(np.unique(terms // 1)) == len(terms) and ((terms >= 0) & (terms < width)).all(), "a kept row's terms")
    require(stored[2] <= width, "a kept row's wildest term")
    require(stored[0] > 0 and (not classes or 0 <= stored[_HEAD] < classes), "a kept row's label")


def as_batch(rows: Sequence[Kept], width: int) -> Batch:
    ends = np.cumsum([0, *(len(row.x) for row in rows)], dtype=np.int32)
    cells = np.concatenate([row.x for row in rows]), np.concatenate([row.terms for row in rows]), ends
    weights = np.array([row.weight for row in rows])
    return Batch(csr_array(cells, (len(rows), width)), np.array([row.y for row in rows]), weights)


def from_batch(state: State, batch: Batch, rows: range, y: Floats, misses: Floats) -> list[Kept]:
    """Those of the `rows` that have weight, with the targets `y`."""
    (values, indices, indptr), width, places = flat(batch.x), batch.x.shape[1], terms_of(state)["place"]
    found = []
    for i, target, miss in zip(rows, y, np.minimum(misses, 1e300).tolist(), strict=True):
        cells = slice(indptr[i], indptr[i + 1]) if len(indptr) else slice(i * width, (i + 1) * width)
        terms = indices[cells] if len(indptr) else np.arange(width, dtype=np.int32)
        stored = np.flatnonzero((values[cells] != 0) | (places[terms] != 0))
        stored = stored[terms[stored].argsort()]
        if weight := float(batch.weight[i]) if len(batch.weight) else 1.0:
            found.append(Kept(weight, miss, 0.0, 0.0, target, terms[stored], values[cells][stored]))
    return found


def wildest(state: State, row: Kept, least_scale: float, classifies: bool) -> tuple[float, float, float]:
    """(times as far out as any value learned, place, value) of the row's wildest value."""
    terms, outputs = terms_of(state)[row.terms], outputs_of(state)[: 0 if classifies else None]
    values = np.append(row.x, row.y[: len(outputs)])
    reach = np.append(np.maximum(terms["reach"], least_scale) * (terms["place"] > 0), outputs["reach"])
    far = np.abs(values - np.append(terms["center"], outputs["center"])) / np.where(reach > 0, reach, np.inf)
    at = int(far.argmax())
    return float(far[at]), float(np.append(1 + row.terms, -1 - np.arange(len(outputs)))[at]), float(values[at])


def shrink_outgrown(state: State, rows: Sequence[Kept]) -> None:
    """Shrink the weights of wild terms, so that their values move a score no further than the fence would."""
    terms, layers = terms_of(state), layers_of(table_of(state))
    for j, value in {int(row.place) - 1: row.value for row in rows if row.place > 0}.items():
        if (far := abs(value - terms["center"][j])) > (fence := FENCE * terms["reach"][j]):
            layers[j, :, :INFORMATION] *= fence / far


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
    """No fence can judge a model's first rows. The one of them that the others show to be wild, if any."""
    values = _values(rows, classifies)
    far = np.abs(values - np.median(values, axis=0))
    second, first = np.sort(far, axis=0)[-2:]
    # A few rows show little of a tail, so the margin is wider.
    wild = np.flatnonzero((first > FENCE**2 * second) & (np.median(far, axis=0) > 0))
    return int(far[:, wild[0]].argmax()) if len(wild) else None
