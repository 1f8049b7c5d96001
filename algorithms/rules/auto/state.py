"""The state of `auto`. It is stored as float arrays, and read through the named records below."""

import functools
import threading
from typing import Annotated, NamedTuple, TypeAlias

import numpy as np

from algorithms.numerics.arrays import Array, Floats, Layout, OutCube, OutIndices, OutMatrix, OutVector
from algorithms.objectives.losses import Loss
from algorithms.rules.rule import State

TINY = 1e-100
"""Smaller distances count as none, so that their squares can be inverted."""

TRACKERS = 3
SETTLED, TRACKED, AGED, INFORMATION, LAYERS = 0, 1, 1 + TRACKERS, 1 + 2 * TRACKERS, 2 + 2 * TRACKERS
"""The layers of a weight: its value if nothing ever changes; what each tracker adds to that; what each added when this
epoch began; and the loss's curvature along the weight, summed over the rows."""


def _record(*fields: str | tuple[str, tuple[int, ...]]) -> np.dtype[np.void]:
    shaped = [(each, ()) if isinstance(each, str) else each for each in fields]
    return np.dtype([(name, "f8", shape) for name, shape in shaped], align=True)


TERM = _record(
    "place",  # from 1 among the numeric terms, which every row has and which are centred; 0 for any other
    "origin",  # its first value, about which the exact sums are taken
    "center",  # its running mean
    "absolute",  # Σ|z| and Σz², with z the distance from `center`
    "square",
    "reach",  # the largest |z| so far
    "epoch",  # when its trackers were last aged
    "paid",  # the clock up to which it has paid its l2
)
"""A row of the table of terms is one of these, and then the layers of its weight for each output."""

OUTPUT = _record(
    "origin",  # the score about which the exact sums are taken
    "squares",  # the sum of the squared working responses about it
    "curvature",  # recent means of h, of g², and of the distance from score to target
    "noise",
    "miss",
    "center",  # a regression's target, as for a term
    "square",
    "reach",
    "target",  # the last row's target and settled score, and how far that score had moved
    "score",
    "move",
    "rises",  # how often the target has gone each way
    "falls",
    "jitter",  # how far the settled score has jumped about, beyond chance
    ("trust", (TRACKERS,)),  # see `drift`
    ("evidence", (TRACKERS, TRACKERS + 1)),  # the normal equations of the trust, and their right-hand side
)
TALLY = _record(
    "rows",  # the rows learned, and their weights as sent and as used
    "total",
    "clock",
    "numeric",  # how many terms are
    "length",  # the mean squared length of a row, in scaled terms
    "prior",  # the precision of a scaled weight before any row; 0 until the rows have chosen one
    "surprise",  # Σg², and the values of it and of `rows` at which the weights are next solved for
    "surprise_due",
    "rows_due",
    "chosen",  # `rows` when the prior was last chosen
    "burst",  # the size of the latest errors; that at the last check; the most before that
    "last_burst",
    "record",
    "error",  # the last error, and the mean product of the signs of successive ones
    "persistence",
    "prompt",  # the mean error of the scores served, and of those that would have been an epoch ago
    "late",
    "sparse",  # 1 once an l1 penalty has set weights to 0, where the steps then leave them
    "monotone",  # 1 while the target has gone almost only one way
    "sorted",  # 1 while the rows look sorted by it
    "overruled",  # the checks at which that has kept the trackers from serving
    "curvature",  # Σh, and what has been added to that because the rows looked sorted
    "inflation",
)

Terms: TypeAlias = Annotated[Array, Layout(TERM, 2, writable=True)]
Outputs: TypeAlias = Annotated[Array, Layout(OUTPUT, 1, writable=True)]
Tally: TypeAlias = Annotated[Array, Layout(TALLY, 1, writable=True)]


class Settings(NamedTuple):
    loss: Loss
    smooth: bool
    robust: bool
    bias: bool
    penalty: float
    least_scale: float
    horizon: int


class Sums(NamedTuple):
    """What a narrow model keeps beside its weights. With a = [1, x − origin], and r the working response:"""

    gram: OutMatrix
    """Σh·aaᵀ as packed lower triangles: one for each output, or one that all share."""
    moment: OutMatrix
    """Σh·a·r for each output."""
    doubt: OutCube
    """Under a short horizon, the covariances of the trackers that are Kalman filters."""


class Present(NamedTuple):
    """The terms of the row being learned, copied from the table so that loops over them run on vectors.

    The bias is first. The numeric terms follow, and stay for the whole block. Then come the others that are not 0.
    """

    terms: OutIndices
    table: OutMatrix
    """Their rows of the table, transposed. `moments` and `weights` are views of it."""
    weights: OutCube
    """Outputs × layers × terms."""
    z: OutVector
    """Their distances from their centres."""
    units: OutVector
    """1/scale²."""
    gain: OutVector
    shift: OutVector


class Moments(NamedTuple):
    """Of the present terms: see TERM."""

    origin: OutVector
    center: OutVector
    absolute: OutVector
    square: OutVector
    reach: OutVector
    epoch: OutVector
    paid: OutVector


SCORED = _record(
    ("layers", (2, LAYERS)),  # each layer times z: over the numeric terms, and over all with the bias
    "target",
    ("score", (LAYERS,)),  # settled; by each tracker; as served an epoch ago; either side of the settled
    ("gradient", (LAYERS,)),
    ("curvature", (LAYERS,)),
)
Scored: TypeAlias = Annotated[Array, Layout(SCORED, 1, writable=True)]

PENDING = 4
"""Rows join the Gram matrices this many at a time, which reads those less often and rounds just the same."""


class Pending(NamedTuple):
    rows: OutMatrix
    """Each one's a."""
    curvatures: OutMatrix
    """Gram matrices × rows."""


def triangle(size: int) -> int:
    return size * (size + 1) // 2


def shapes(width: int, outputs: int, grams: int, filters: int, lasso: bool) -> dict[str, tuple[int, ...]]:
    """Of each array of a state. Only a wide model, which has no Gram matrix, has its table called `terms`."""
    found: dict[str, tuple[int, ...]] = {
        "table" if grams else "terms": (width, LAYERS * (1 + outputs)),
        "bias": (1, LAYERS * (1 + outputs)),
        "outputs": (outputs, OUTPUT.itemsize // 8),
        "tally": (TALLY.itemsize // 8,),
    }
    if grams:
        # `given` is the precision that a fit's penalty put on each weight.
        found |= {"gram": (grams, triangle(width + 1)), "moment": (outputs, width + 1), "given": (width,)}
        # The l1 penalty by term, on the mean loss, where a fit has set one.
        found |= {"lasso": (width,)} if lasso else {}
    return found | ({"doubt": (filters * outputs, width + 1, width + 1)} if grams and filters else {})


def table_of(state: State) -> Floats:
    return state["terms" if "terms" in state else "table"]


def owned(state: State) -> State:
    """The state, free to change any term: of a wide model's, only those of the block being learned may be in place."""
    if "terms" in state:
        state["terms"] = state["terms"].copy()
    return state


def terms_of(state: State) -> Array:
    return table_of(state).view(TERM)[:, 0]


def layers_of(table: Floats) -> Floats:
    """Terms × outputs × layers, of the table of terms or of the bias."""
    return table.reshape(len(table), table.shape[1] // LAYERS, LAYERS)[:, 1:]


def outputs_of(state: State) -> Array:
    return state["outputs"].view(OUTPUT)[:, 0]


def tally_of(state: State) -> np.void:
    tally: np.void = state["tally"].view(TALLY)[0]
    return tally


_NO_SUMS = Sums(np.empty((0, 0)), np.empty((0, 0)), np.empty((0, 0, 0)))


def sums_of(state: State) -> Sums:
    return Sums(state["gram"], state["moment"], state.get("doubt", _NO_SUMS.doubt)) if "gram" in state else _NO_SUMS


def scratch(longest: int, outputs: int) -> tuple[Present, Moments, Scored, Pending]:
    """For rows of up to `longest` terms. Making it takes longer than learning a row, so a small one is kept."""
    # An odd multiple of a cache line, so that the rows of the scratch do not evict each other.
    size = (longest + 8) // 8 * 8 | 8
    return (_kept_scratch if size * outputs < 4096 else _scratch)(size, outputs, threading.get_ident())


def _scratch(size: int, outputs: int, thread: int) -> tuple[Present, Moments, Scored, Pending]:
    table, vectors = np.zeros((1 + outputs, LAYERS, size)), np.zeros((4, size))
    present = Present(np.zeros(size, np.int32), table.reshape(-1, size), table[1:], *vectors)
    fields = dict(zip(TERM.names or (), table[0], strict=True))
    pending = Pending(np.zeros((PENDING, size)), np.zeros((outputs, PENDING)))
    return present, Moments(*map(fields.__getitem__, Moments._fields)), np.zeros(outputs, SCORED), pending


_kept_scratch = functools.lru_cache(maxsize=32)(_scratch)


def inverse_scales(terms: Array, least: float) -> Floats:
    """1/scale, or 0 for a term that has not varied. See `present.observe`."""
    inverse: Floats = terms["absolute"] / np.maximum(terms["square"], np.maximum(least * terms["absolute"], TINY**3))
    return inverse
