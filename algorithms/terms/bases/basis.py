"""What a basis is: a spec that users write, and the fixed expansion that it builds from a sample of inputs."""

from collections.abc import Sequence
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from msgspec import Struct
from pydantic import Field, field_validator

from algorithms.numerics.arrays import Array, Floats, Terms
from algorithms.numerics.options import NonNegative, Options


class Basis(Struct, tag_field="kind"):
    """Stored as its fields, so subclasses hold only arrays and plain values, and set a `tag`."""

    sparse: ClassVar[bool] = False
    """Whether `expand` returns CSR."""
    shifted: ClassVar[bool] = False
    """Whether `expand_low` and `to_sent` are there: the terms are not the ones that `names` reports."""

    beside: ClassVar[bool] = False
    """Whether its inputs stay terms too. They are then the model's first columns, which `expand` takes as they come,
    dense or sparse, and with any that have joined since."""

    @property
    def width(self) -> int:
        """The number of terms, without a constant."""
        raise NotImplementedError

    @property
    def active(self) -> int:
        """The stored values in a row of `expand`, about."""
        return self.width

    @property
    def cancellation(self) -> float:
        """How many times `to_sent` may magnify the rounding error of a weight."""
        return 1.0

    def work(self, inputs: int) -> int:
        """The arithmetic that a row of `expand` takes, about."""
        return self.active * (4 + inputs)

    def expand(self, x: Floats) -> Terms:
        """Rows × terms, from finite rows × inputs. A row's terms do not depend on the other rows."""
        raise NotImplementedError

    def names(self, inputs: Sequence[str]) -> list[str]:
        """A readable, distinct name for each term."""
        raise NotImplementedError

    def check(self, inputs: int) -> None:
        """`require` that a basis read from a file is safe for its compiled loops."""
        raise NotImplementedError

    def expand_low(self, x: Floats) -> Floats:
        """What rounding took from `expand(x)`: the two sum to the terms in double-double precision."""
        raise NotImplementedError

    def to_sent(self, coefficients: Array) -> Array:
        """Turn [bias; weights], (1 + width) × any, on `expand`'s terms into those on the named terms.

        A linear map. It takes floats, or `Fraction` objects, with which it is exact.
        """
        raise NotImplementedError


class Context(NamedTuple):
    """What a basis is built from."""

    sample: Floats
    """Rows × inputs, one or more of each: a sample of a fit's rows, or a stream's first rows."""
    low: Floats
    high: Floats
    """Each input's range over all rows so far."""
    mean: Floats
    deviation: Floats
    """Each input's mean and standard deviation over all rows so far. A constant input has deviation 1."""
    seed: int
    standardize: bool
    """Geometry that the user gave is in standardised units."""
    as_sent: bool
    """The terms must be the named ones exactly, not an equivalent set that is better conditioned."""


def context_of(x: Floats, seed: int = 0, *, standardize: bool = False, as_sent: bool = False) -> Context:
    """The context of rows that are all in memory."""
    low, high = x.min(axis=0), x.max(axis=0)
    return Context(x, low, high, x.mean(axis=0), np.where(low < high, x.std(axis=0), 1.0), seed, standardize, as_sent)


class BasisOptions(Options):
    """One basis of a spec. Subclasses narrow `type`, and add their own options."""

    numbers_only: ClassVar[bool] = False
    """Categories and words bypass the basis and join its terms as they are."""
    grown: ClassVar[bool] = False
    """Whether it is grown from rows with their targets, again and again under `learn`, and has no `build`."""

    type: str
    columns: Annotated[list[str], Field(min_length=1)] | None = Field(
        None, description="The features that it takes in, in the order of its other options. By default all."
    )
    l2: NonNegative | None = Field(None, description="The penalty on its weights, in place of the model's `l2`.")

    @field_validator("columns")
    @classmethod
    def _each_once(cls, columns: list[str] | None) -> list[str] | None:
        if columns is not None and len(set(columns)) < len(columns):
            raise ValueError("`columns` must name each feature once")
        return columns

    @property
    def by_input(self) -> bool:
        """Whether some option has an entry for each input."""
        return any(isinstance(value, list) for name, value in self if name != "columns")

    @property
    def memorises(self) -> bool:
        """Whether its terms often rival the rows in number, so that a fit needs a penalty."""
        return False

    def sample_rows(self) -> int | None:
        """How many of a fit's rows `build` wants to see; None for all."""
        return 1

    def width(self, inputs: int, rows: int) -> int:
        """The terms that `build` would make, at most, found without allocating them."""
        raise NotImplementedError

    def build(self, context: Context) -> Basis:
        """Raises `InvalidInput` where the options do not fit the inputs."""
        raise NotImplementedError
