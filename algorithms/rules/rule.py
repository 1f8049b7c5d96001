"""What an online rule is: a way to make state, and a compiled loop that updates it row by row."""

import math
from typing import NamedTuple, TypeAlias

import numpy as np
from msgspec import Struct

from algorithms.numerics.arrays import NO_FLOATS, NO_INDICES, Array, Floats, Ints, Terms
from algorithms.numerics.errors import Notice, require
from algorithms.predictors.linear import Predictor, Spread

MAX_FACTOR_WIDTH = 2_048
"""The widest design for which least squares leaves its factor, and so the widest that `rls` takes."""

MAX_SCORE = 1e150
"""Past this a score's square overflows."""

KEPT_ROWS = "trial ", "held "
"""An array of a state whose name begins so holds some of the user's rows, which the rule can do without."""

State: TypeAlias = dict[str, Array]
"""Named arrays. A rule that costs O(non-zeros) keeps all that it knows of each term in `state["terms"]`, a
float matrix with a row a term, and nothing else whose size depends on the width. The model then adds zero
rows itself as terms join, undoes only the rows that a block touched, and may hand `predictor` just some rows
(always with the `numeric` ones). Such a rule must treat a zero value as an absent one, `numeric` terms aside."""

Shapes: TypeAlias = dict[str, tuple[int, ...]]


def floats_in(record: np.dtype[np.void]) -> int:
    """State is stored as plain floats, and viewed as records for the sake of their names."""
    return record.itemsize // 8


class Batch(NamedTuple):
    """Rows to learn, in order. Every value is finite and within `MAX_MAGNITUDE`."""

    x: Terms
    """Dense or CSR; which one may change from block to block, and must not change the result."""
    y: Floats
    """Targets as `losses` has them."""
    weight: Floats = NO_FLOATS
    """Importance by row, 0 or more; empty for all ones."""
    is_error: bool = False
    """`y` is target minus prediction, so the target is the row's score plus `y`."""
    numeric: Ints = NO_INDICES
    """Terms that every row stores, zeros too: the ones that a rule can centre at no cost. They only grow."""
    rates: Floats = NO_FLOATS
    """Learning rates by term, where the spec names them. Terms past its end take the spec's `rate`."""


class Fitted(Struct):
    """What a `fit` leaves for a rule to carry on from."""

    predictor: Predictor
    rows: float
    """The sum of the row weights."""
    mean: Floats
    deviation: Floats
    """The mean and standard deviation of each term."""
    numeric: Ints
    target_mean: Floats
    target_deviation: Floats
    """By output, for regression; empty for classifiers."""
    loss: float
    """The mean training loss."""
    carry: dict[str, Array]
    """From the solver, where it has them. With A = √weight · [1, φ − predictor.center], whose first column is
    zero without a bias, and no penalty in any of them:

    - `factor`, from least squares: R, upper triangular or its first rows, with RᵀR = BᵀB for
      B = [A, √weight·(y − bias)].
    - `curvature`, from Newton's method: (outputs, 1 + width, 1 + width), AᵀDA with each row's expected curvature in D.
    - `penalty` and `l1`: by term, where the fit minimised the summed loss + Σ ½·penalty·w² + l1·|w|.
    - `scale`, for a robust family: the noise by output.
    - Anything that a solver and its own rule agree on.
    """
    mean_weight: float = 1.0
    """Of the rows that have any."""


class Rule:
    """Built from a spec, shared by all versions of a model, and without state of its own.

    A result never depends on how rows are cut into blocks. The model helps: it cuts a block at the row where
    a class or a numeric term first appears (any term, unless the state has `terms`), and calls `grow` there.
    """

    revision = 1
    """Raised when a release changes the rule's state or its results. `migration.py` then converts older state."""

    def shapes(self, width: int, outputs: int) -> Shapes:
        """Those of the state's arrays, which hold floats. `start`, `grow`, `size` and `check` follow from them."""
        raise NotImplementedError

    def start(self, width: int, outputs: int) -> State:
        """State that scores every row 0. `width` may be 0."""
        return {name: np.zeros(shape) for name, shape in self.shapes(width, outputs).items()}

    def resume(self, fitted: Fitted) -> State:
        """State that scores as `fitted.predictor` does, and is as sure of itself as the fit's rows allow."""
        raise NotImplementedError

    def grow(self, state: State, width: int, outputs: int) -> State:
        """New state with more terms, which were 0 so far, or more classes. `state` is left as it is.

        When a third class joins, the one score u becomes (−u/2, u/2, …), or (−u, u, …) for the hinge.
        For state with `terms`, this is called only for more classes.
        """
        grown = self.start(width, outputs)
        for name, array in state.items():
            grown[name][tuple(map(slice, array.shape))] = array
        return grown

    def backfill(self, state: State, terms: Ints, values: Floats) -> None:
        """Take the rows so far to have held `values`, and not 0, in these numeric terms, which `grow` just added.

        For a rule that remembers every row: to it, zeros in a column that lies far from 0 would be outliers.
        """

    def learn(self, state: State, batch: Batch) -> Floats:
        """Update `state` in place, and return each row's scores before its update, rows × outputs.

        Arrays may be replaced instead, as `terms` must be to change a row that the batch does not hold.
        Raises `RowError`, with code `diverged`, at a row whose
        update would wreck the weights; the model then discards `state`.
        """
        raise NotImplementedError

    def predictor(self, state: State) -> Predictor:
        """Scores as the next `learn` would. It may share memory with `state`, and does not change it."""
        raise NotImplementedError

    def notices(self, before: State, after: State) -> list[Notice]:
        """What the user should know of the rows between two states. `before` may be empty, and both lack `terms`."""
        return []

    def spread(self, state: State) -> Spread | None:
        """The weights' uncertainty, for a rule that knows it but leaves it out of `predictor` as too costly."""
        return None

    def late_errors(self, state: State, errors: Floats) -> Floats:
        """From a regression's latest errors, each made just before its row was learned, to those under late labels."""
        return errors

    def size(self, width: int, outputs: int) -> int:
        """The bytes that state of this shape needs, about, so that it can be refused before it is made."""
        return 8 * sum(map(math.prod, self.shapes(width, outputs).values()))

    def size_after(self, start: Fitted | State, width: int, outputs: int) -> int:
        """`size`, for state that is resumed or grown from `start`."""
        return self.size(width, outputs)

    def check(self, state: State, width: int, outputs: int) -> None:
        """`require` that state from a file is safe for compiled code. Extend this if values serve as indices."""
        blank = self.start(width, outputs)
        layouts = [{name: (array.shape, array.dtype) for name, array in each.items()} for each in (state, blank)]
        require(layouts[0] == layouts[1], "the rule's state")
