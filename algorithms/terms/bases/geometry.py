"""Where a basis lies in the space of its inputs."""

from typing import Annotated, TypeVar

import numpy as np
from pydantic import AfterValidator, Field

from algorithms.numerics.arrays import Floats
from algorithms.numerics.errors import InvalidInput
from algorithms.numerics.limits import MAX_MAGNITUDE
from algorithms.numerics.options import Number
from algorithms.terms.bases.basis import Context
from algorithms.terms.bases.checks import check_floats

N = TypeVar("N", int, float)

SMALLEST = 1 / MAX_MAGNITUDE
"""No length is shorter, so each can be divided by."""


def _rising(pair: list[float]) -> list[float]:
    if pair[0] >= pair[1]:
        raise ValueError("a range is [low, high], with low below high")
    return pair


Range = Annotated[list[Number], Field(min_length=2, max_length=2), AfterValidator(_rising)]
Ranges = Annotated[
    Annotated[list[Range], Field(min_length=1)] | None,
    Field(description="[low, high] for each input. The basis then takes nothing from the data."),
]


def spread(context: Context) -> Floats:
    """Each input's standard deviation."""
    return bounded(context.deviation)


def bounded(lengths: Floats) -> Floats:
    return np.clip(lengths, SMALLEST, MAX_MAGNITUDE)


def require_each(option: str, given: int, inputs: int) -> None:
    if given != inputs:
        raise InvalidInput(
            f"The basis' `{option}` has length {given}, but the basis has {inputs} "
            f"{'input' if inputs == 1 else 'inputs'}. Give one entry for each input, "
            "in the order of its `columns`, or else of the features."
        )


def per_input(option: str, value: N | list[N], inputs: int) -> list[N]:
    """An option that is one number for all inputs, or a list with one for each."""
    if not isinstance(value, list):
        return [value] * inputs
    require_each(option, len(value), inputs)
    return value


def sent_lengths(option: str, value: float | list[float], context: Context) -> Floats:
    """A length along each input that the user gave, in the units sent."""
    lengths = np.array(per_input(option, value, len(context.mean)), np.float64)
    return bounded(lengths * context.deviation if context.standardize else lengths)


def sent_points(points: Floats, context: Context) -> Floats:
    """Points × inputs that the user gave, in the units sent."""
    if not context.standardize:
        return points
    return np.clip(context.mean + points * context.deviation, -MAX_MAGNITUDE, MAX_MAGNITUDE)


def box(context: Context, ranges: list[list[float]] | None = None, reach: float = np.inf) -> tuple[Floats, Floats]:
    """The middle and half the extent of `ranges`, or else of the data within `reach` deviations of its mean."""
    if ranges is not None:
        require_each("ranges", len(ranges), len(context.mean))
        low, high = sent_points(np.array(ranges, np.float64).T, context)
        return (low + high) / 2, bounded((high - low) / 2)
    low = np.maximum(context.low, context.mean - reach * spread(context))
    high = np.minimum(context.high, context.mean + reach * spread(context))
    # An input that has not varied yet is taken for a cue if it is 0 or 1, and is otherwise given room on both sides.
    constant = low >= high
    cue = constant & ((context.low == 0) | (context.low == 1))
    middle = np.where(cue, 0.5, (low + high) / 2)
    return middle, bounded(np.where(cue, 0.5, np.where(constant, 1.0, (high - low) / 2)))


def check_box(middle: Floats, half: Floats, inputs: int) -> None:
    check_floats("the basis' ranges", middle, (inputs,))
    check_floats("the basis' ranges", half, (inputs,), SMALLEST)
