"""A row's terms: fetching them from the table, scoring them, and keeping up their centres and scales.

They are held as `state.GROUP`s. The numeric terms have the first groups, and stay there for a whole block.
"""

from typing import Any

import numpy as np

from algorithms.numerics import lanes
from algorithms.numerics.arrays import Floats, Ints
from algorithms.numerics.compiled import inlined
from algorithms.numerics.lanes import WIDTH, if_less, larger, load, smaller, store
from algorithms.rules.auto.state import AGED, INFORMATION, SETTLED, TINY, inverse_scale

FENCE = 9.7
"""A value is wild if it lies this many times further out than any before it. The largest of a hundred log-normal
values seldom does. It is not round, so that round data never lie on the fence."""
_USUAL_SQUARE = 9.0
"""A term adds at most this, three scales squared, to the mean length of a row."""
_SPARSE_FENCE = 1.5
"""The same for a term that is not numeric, whose values are never held back."""
_BOTH_SIGNS = 1.001
"""A term that has had both signs reaches a little past its values, so that ±1 is not taken for an indicator."""


@inlined
def enter(groups: Any, slot: int, term: Any, value: float) -> None:
    group, lane = groups[np.uint64(slot) >> np.uint64(2)], slot & (WIDTH - 1)
    group.term[lane], group.x[lane], group.real[lane] = term, value, 1.0


@inlined
def close(groups: Any, slots: int) -> int:
    """Pad the last group with copies of its first term. Returns the count of groups."""
    for lane in range(slots & (WIDTH - 1) or WIDTH, WIDTH):
        group = groups[slots // WIDTH]
        group.term[lane], group.x[lane], group.real[lane] = group.term[0], 0.0, 0.0
    return (slots + WIDTH - 1) // WIDTH


@inlined
def swap(table: Floats, groups: Any, copies: Floats, first: int, last: int, fetching: bool) -> None:
    """Copy these groups' rows of the table, transposed; or put them back."""
    size = table.shape[1]
    for g in range(first, last):
        term = groups[g].term
        one, two, three, four = term[0] * size, term[1] * size, term[2] * size, term[3] * size
        for step in range(size // WIDTH):
            at, to = step * WIDTH, (g * size + step * WIDTH) * WIDTH
            if fetching:
                a, b, c, d = (
                    load(table, one + at),
                    load(table, two + at),
                    load(table, three + at),
                    load(table, four + at),
                )
                for n, each in enumerate(lanes.transposed(a, b, c, d)):
                    store(copies, to + n * WIDTH, each)
            else:
                a, b, c = load(copies, to), load(copies, to + WIDTH), load(copies, to + 2 * WIDTH)
                a, b, c, d = lanes.transposed(a, b, c, load(copies, to + 3 * WIDTH))
                # The first term goes last, over any copies of it.
                store(table, four + at, d)
                store(table, three + at, c)
                store(table, two + at, b)
                store(table, one + at, a)


@inlined
def gather(terms: Any, groups: Any, numerics: int, values: Floats, indices: Ints, indptr: Ints, i: int) -> int:
    """Set x for the numeric terms, and enter row i's others that are not 0. Returns how many those are."""
    numeric, width = (numerics + WIDTH - 1) // WIDTH, len(terms)
    slot = numeric * WIDTH
    if len(indptr):
        for at in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            place = int(terms[np.uint64(indices[at]), 0].place) if numerics else 0
            if 0 < place <= numerics:
                groups[(place - 1) // WIDTH].x[(place - 1) & (WIDTH - 1)] = values[at]
            elif values[at] != 0:
                enter(groups, slot, np.int64(indices[at]), values[at])
                slot += 1
        return slot - numeric * WIDTH
    row = values[i * width :]
    for g in range(numeric):
        term = groups[g].term
        a, b, c, d = np.uint64(term[0]), np.uint64(term[1]), np.uint64(term[2]), np.uint64(term[3])
        store(groups[g].x, 0, lanes.of(row[a], row[b], row[c], row[d]))
    for j in range(width if numerics < width else 0):
        if row[j] != 0 and not 0 < terms[j, 0].place <= numerics:
            enter(groups, slot, j, row[j])
            slot += 1
    return slot - numeric * WIDTH


@inlined
def age(terms: Any, weights: Any, first: int, last: int, epoch: float) -> None:
    for g in range(first, last):
        since = load(terms[g, 0].epoch, 0)
        store(terms[g, 0].epoch, 0, larger(since, epoch))
        for k in range(1, weights.shape[1]):
            own = weights[g, k]
            for n, tracked in enumerate((load(own.slow, 0), load(own.medium, 0), load(own.fast, 0))):
                store(own.aged, n * WIDTH, if_less(since, epoch, tracked, load(own.aged, n * WIDTH)))


@inlined
def centre(groups: Any, terms: Any, numeric: int, count: int, least: float) -> tuple[bool, bool]:
    """Set z. Returns whether that of any term lies past its fence, and whether that of a numeric one does."""
    past = wild = lanes.of(0.0, 0.0, 0.0, 0.0)
    for g in range(count):
        z = (load(groups[g].x, 0) - load(terms[g, 0].center, 0)) * load(groups[g].real, 0)
        store(groups[g].z, 0, z)
        fence = (FENCE if g < numeric else _SPARSE_FENCE) * larger(abs(load(terms[g, 0].reach, 0)), least)
        past += if_less(fence, abs(z), fence, 0.0)
        wild = past if g < numeric else wild
    return total(past) > 0, total(wild) > 0


@inlined
def shrink_outgrown(
    groups: Any, terms: Any, weights: Any, numeric: int, count: int, least: float, prior: float
) -> None:
    """Shrink the weights of terms past their fences, so that they move the score no further than the fence would.

    Those were learned on far smaller values, perhaps rounding errors, and one row cannot correct two of them. A term
    that is not numeric may have had only a value or two, so its weight is made what the prior of its new scale implies.
    """
    for g in range(count):
        size, reach = abs(load(groups[g].z, 0)), larger(abs(load(terms[g, 0].reach, 0)), least)
        share = if_less(FENCE * reach, size, FENCE * reach / size, 1.0)
        for k in range(1, weights.shape[1]):
            if g >= numeric:
                known = load(weights[g, k].information, 0)
                implied = (known + prior * reach * reach) / (known + prior * size * size + TINY**3)
                share = if_less(_SPARSE_FENCE * reach, size, implied, 1.0)
            for layer in range(INFORMATION):
                store(weights[g, k].settled, layer * WIDTH, share * load(weights[g, k].settled, layer * WIDTH))


@inlined
def total(values: Any) -> float:
    a, b, c, d = lanes.apart(values)
    return float((a + b) + (c + d))


@inlined
def multiply(groups: Any, weights: Any, bias: Floats, numeric: int, count: int, k: int, row: Any) -> None:
    """Set the row's `layers` and `moving` for output k."""
    a = b = c = d = e = f = h = zero = lanes.of(0.0, 0.0, 0.0, 0.0)
    for part in range(2):
        for g in range(numeric if part else 0, count if part else numeric):
            z, own = load(groups[g].z, 0), weights[g, 1 + k]
            a, b, c = a + z * load(own.settled, 0), b + z * load(own.slow, 0), c + z * load(own.medium, 0)
            d, e = d + z * load(own.fast, 0), e + z * load(own.aged, 0)
            f, h = f + z * load(own.aged, WIDTH), h + z * load(own.aged, 2 * WIDTH)
        now, aged = lanes.sums(a, b, c, d), lanes.sums(e, f, h, zero)
        if not part:
            store(row.moving, SETTLED, now)
            store(row.moving, AGED, aged)
        store(row.layers, SETTLED, now + load(bias, SETTLED))
        store(row.layers, AGED, aged + load(bias, AGED))
        if numeric == count:
            break


@inlined
def observe(
    groups: Any, terms: Any, numeric: int, count: int, weight: float, share: float, least: float
) -> tuple[float, float]:
    """Count the row in the terms' scales, and move the numeric ones' centres by `share` of z.

    Returns its squared length in scaled terms, in full and with each capped.
    """
    length = usual = lanes.of(0.0, 0.0, 0.0, 0.0)
    for g in range(count):
        term, z, reach = terms[g, 0], load(groups[g].z, 0), load(terms[g, 0].reach, 0)
        size, absolute, square = if_less(TINY, abs(z), abs(z), 0.0), load(term.absolute, 0), load(term.square, 0)
        store(term.absolute, 0, absolute + weight * size)
        store(term.square, 0, square + weight * size * size)
        if g < numeric:
            store(term.center, 0, load(term.center, 0) + share * z)
            store(term.reach, 0, larger(abs(reach), size))
        else:
            further = if_less(abs(reach), size, z, reach)
            store(term.reach, 0, if_less(z * reach, 0.0, larger(abs(reach), size * _BOTH_SIGNS), further))
        # The scale is that before this value, so a weight learned on far smaller values takes the blame for them.
        absolute, square = if_less(0.0, square, absolute, size), if_less(0.0, square, square, size * size)
        inverse = inverse_scale(absolute, square, least)
        store(groups[g].unit, 0, inverse * inverse)
        scaled = smaller(size * inverse, 1e50)
        length, usual = length + scaled * scaled, usual + smaller(scaled * scaled, _USUAL_SQUARE)
    return total(length), total(usual)


@inlined
def move(
    groups: Any, weights: Any, count: int, k: int, push: float, pushes: tuple[float, float, float], curvature: float
) -> None:
    """Add `push`·gain to output k's settled weights, `pushes`·z/scale² to its trackers, and the row's information."""
    for g in range(count):
        own, z = weights[g, 1 + k], load(groups[g].z, 0)
        scaled = z * load(groups[g].unit, 0)
        store(own.settled, 0, load(own.settled, 0) + push * load(groups[g].gain, 0))
        store(own.slow, 0, load(own.slow, 0) + pushes[0] * scaled)
        store(own.medium, 0, load(own.medium, 0) + pushes[1] * scaled)
        store(own.fast, 0, load(own.fast, 0) + pushes[2] * scaled)
        store(own.information, 0, load(own.information, 0) + curvature * z * z)
