"""The state of `auto`. It is stored as float arrays, and read through the named records below."""

from typing import Any, NamedTuple

import numpy as np

from algorithms.numerics.arrays import Array, Floats, OutVector
from algorithms.numerics.compiled import inlined
from algorithms.numerics.lanes import WIDTH
from algorithms.objectives.losses import Loss
from algorithms.rules.rule import Shapes, State, floats_in

TINY = 1e-100
"""Smaller distances count as none, so that their squares can be inverted."""
NO_SUMS: Floats = np.empty((0, 0))
"""In place of the exact sums that a wide model lacks."""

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
    "reach",  # the largest |z| so far, with its sign if the term is not numeric
    "epoch",  # when its trackers were last aged
    "paid",  # the clock up to which it has paid its l2
)
WEIGHT = _record(("layers", (LAYERS,)))
"""A row of the table of terms is a TERM, and then a WEIGHT for each output. The bias has a table of one row."""

OUTPUT = _record(
    "origin",  # the score about which the exact sums are taken
    "squares",  # the sum of the squared working responses about it
    "curvature",  # recent means of h, of g², and of the distance from score to target
    "noise",
    "miss",
    "gradient",  # the last row's g
    "center",  # a regression's target, as for a term
    "square",
    "reach",
    "target",  # the last row's target and settled score, and how far that score had moved
    "score",
    "move",
    "rises",  # how often the target has gone each way
    "falls",
    "jitter",  # how far the settled score has jumped about, beyond chance
    ("trust", (TRACKERS,)),  # see `drift`. A classifier's first output has those of all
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
    "slack",  # by how many rows a surprise may bring that forward
    "echo",  # Σg·g of the row before
    "chosen",  # `rows` when the prior was last chosen
    "epoch",  # the count of epochs; the length of this one, and its rows so far
    "span",
    "spanned",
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
_TALLY_PLACES = {name: at for at, name in enumerate(TALLY.names or ())}


class Settings(NamedTuple):
    loss: Loss
    quadratic: bool
    smooth: bool
    robust: bool
    bias: bool
    penalty: float
    least_scale: float
    horizon: int
    own_penalties: OutVector
    """For the first terms, the l2 that each has in place of `penalty`."""


@inlined
def l2_of(settings: Settings, term: int) -> float:
    return float(settings.own_penalties[term]) if term < len(settings.own_penalties) else settings.penalty


def l2_by_term(settings: Settings, width: int) -> Floats:
    return np.append(settings.own_penalties, np.full(width, settings.penalty))[:width]


GROUP = np.dtype([("term", "i8", WIDTH), *((name, "f8", WIDTH) for name in ("real", "x", "z", "unit", "gain"))])
"""The terms of the row being learned, four to a group, so that each has one of the `lanes`. For each: 1, or 0 if it
only pads the group; its value; that less its centre; 1/scale²; and its weight's step. The bias is not among them."""
GROUP_TERMS = _record(*((name, (WIDTH,)) for name in TERM.names or ()))
GROUP_WEIGHTS = _record(
    *((name, (WIDTH,)) for name in ("settled", "slow", "medium", "fast")),
    ("aged", (TRACKERS, WIDTH)),
    ("information", (WIDTH,)),
)
"""A group's rows of the table, transposed."""

SCORED = _record(
    ("layers", (LAYERS,)),  # each layer times z, with the bias
    ("moving", (LAYERS,)),  # the part of that from the numeric terms
    ("score", (LAYERS,)),  # settled; by each tracker; as served an epoch ago; either side of the settled
    ("gradient", (LAYERS,)),
    ("curvature", (LAYERS,)),
    "target",
)
"""An output of the row being learned."""


@inlined
def gram_start(j: Any) -> Any:
    """Where a Gram matrix keeps row j of its lower triangle. Each row is padded to whole `lanes`."""
    return WIDTH * (j // WIDTH + 1) * (j + j % WIDTH) // 2


def set_gram(gram: Floats, matrix: Floats) -> None:
    j, m = np.tri(len(matrix), dtype=bool).nonzero()
    gram[gram_start(j) + m] = matrix[j, m]


def shapes(width: int, outputs: int, grams: int, filters: int, lasso: bool) -> Shapes:
    """Of each array of a state. Only a wide model, which has no Gram matrix, has its table called `terms`."""
    found: Shapes = {
        "table" if grams else "terms": (width, LAYERS * (1 + outputs)),
        "bias": (1, LAYERS * (1 + outputs)),
        "outputs": (outputs, floats_in(OUTPUT)),
        "tally": (floats_in(TALLY),),
    }
    if grams:
        # With a = [1, x − origin] and r the working response, `gram` is Σh·aaᵀ and `moment` is Σh·a·r.
        # `given` is the precision that a fit's penalty put on each weight.
        found |= {
            "gram": (grams, gram_start(width + 1)),
            "moment": (outputs, (width // WIDTH + 1) * WIDTH),
            "given": (width,),
        }
        # The l1 penalty by term, on the mean loss, where a fit has set one.
        found |= {"lasso": (width,)} if lasso else {}
    # Under a short horizon, the covariances of the trackers that are Kalman filters.
    return found | ({"doubt": (filters * outputs, width + 1, width + 1)} if grams and filters else {})


def table_of(state: State) -> Floats:
    return state["terms" if "terms" in state else "table"]


def owned(state: State) -> State:
    """The state, free to change any term: of a wide model's, only those of the block being learned may be in place."""
    if "terms" in state:
        state["terms"] = state["terms"].copy()
    return state


def terms_of(state: State) -> Array:
    return _records(table_of(state), TERM)


def layers_of(table: Floats) -> Floats:
    """Terms × outputs × layers, of the table of terms or of the bias."""
    return table.reshape(len(table), table.shape[1] // LAYERS, LAYERS)[:, 1:]


def outputs_of(state: State) -> Array:
    return _records(state["outputs"], OUTPUT)


def tally_of(state: State) -> np.void:
    tally: np.void = np.frombuffer(state["tally"], TALLY)[0]
    return tally


def tallied(state: State, name: str) -> float:
    """One field of the tally, in a fifth of the time that `tally_of` takes."""
    value: float = state["tally"].item(_TALLY_PLACES[name])
    return value


def _records(table: Floats, record: np.dtype[np.void]) -> Array:
    """The start of each row. `view` would do, but checks the record's fields in Python each time."""
    return np.ndarray(len(table), record, table, 0, table.strides[:1])


@inlined
def inverse_scale(absolute: Any, square: Any, least: float) -> Any:
    """1/scale, or 0 for a term that has not varied; of one term or of many.

    A scale is Σz²/Σ|z|. That is 1.25 standard deviations of a normal term, but stays near 1 for an indicator however
    rare it is, where the standard deviation goes to 0.
    """
    return absolute / np.maximum(square, least * absolute + TINY**3)
