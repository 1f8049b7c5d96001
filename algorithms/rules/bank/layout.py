"""Where the bank keeps what: three arrays, `columns`, `bank` and `tally`.

`bank[block, row, FILTERS·j + f]` belongs to weight j (0 is the bias) of filter f, so that one long loop serves all
filters. Regression has one block, in units of the noise variance; a classifier has a block for each score. A block's
rows are PRIOR, PAID, the covariance P, and the weights of each output that shares P.

P is symmetric, and stored as its wrapped diagonals: row DIAGONAL + r holds P[j, (j + r) mod n] for r ≤ n/2. That
halves the memory and the work. It needs n odd, so a weight that is always 0 may pad the end.
"""

import numpy as np

from algorithms.numerics.arrays import Array, Floats
from algorithms.numerics.compiled import lean
from algorithms.rules.moments import TARGET_MOMENTS

STILL, SETTLING, SLOW, FAST, FILTERS = range(5)

PRIOR, PAID, DIAGONAL = range(3)
"""Each weight's prior precision, and the clock up to which it has paid its l2."""

# `columns` has a row for each output, then one for each term: its moments, and these.
CENTER, UNIT, MISS, EXPLAINED, FIELDS = range(TARGET_MOMENTS, TARGET_MOMENTS + 5)
"""A term's centre in the filters, and 1/scale², or 0 until it has varied. MISS and EXPLAINED serve `order`."""
OBJECTIVE, RECENT = CENTER, UNIT
"""A target has these instead: STILL's squared error with its penalties, and the recent squared error served."""

ROWS, TOTAL, CLOCK, AGE, LAG, TRIED, ORDERED, DUE, REVIEWED, LENGTH, LEVERAGE, SIGNAL, EXACT, FITTED, SHARE = range(15)
"""
- ROWS, TOTAL, CLOCK: the rows learned, and their weights as sent and as used.
- AGE, LAG: the clock since SETTLING started, and how far it lags SLOW.
- TRIED, ORDERED: 1 once the bank has started again; 1 while the rows look sorted.
- DUE, REVIEWED: the row of the next review, and the clock at the last.
- LENGTH, LEVERAGE: a scaled row's mean squared length; the recent variance of the scores served.
- SIGNAL: the filters' lead, in nats, over an even guess.
- EXACT, FITTED: 1 once the first rows have proved free of noise; 1 if the bank goes on from a well-determined fit.
"""
BELIEF, BOOST, SURENESS, TALLIES = range(SHARE + FILTERS, SHARE + 5 * FILTERS, FILTERS)
"""For each filter: its share of the scores served; its probability; by what part its log-odds prove too small; and
the evidence behind that."""


@lean
def first_weights(bank: Floats) -> int:
    """The row after P."""
    return int(DIAGONAL + bank.shape[2] // FILTERS // 2 + 1)


@lean
def place(bank: Floats, j: int, m: int) -> tuple[int, int]:
    """The row of P[j, m], and filter 0's position in it."""
    size = bank.shape[2] // FILTERS
    ahead = m - j if m >= j else m - j + size
    return (DIAGONAL + ahead, FILTERS * j) if ahead <= size // 2 else (DIAGONAL + size - ahead, FILTERS * m)


def bank_shape(width: int, blocks: int, shared: int) -> tuple[int, int, int]:
    size = (width + 1) | 1
    return blocks, DIAGONAL + size // 2 + 1 + shared, FILTERS * size


def by_filter(bank: Floats) -> Floats:
    """A view as blocks × rows × weights × filters."""
    return bank.reshape(*bank.shape[:2], -1, FILTERS)


def covariance(bank: Floats) -> Floats:
    """P in full: blocks × weights × weights × filters."""
    size = bank.shape[2] // FILTERS
    full = np.empty((len(bank), size, size, FILTERS))
    j, m = _wrapped(size)
    full[:, j, m] = full[:, m, j] = by_filter(bank)[:, DIAGONAL : first_weights(bank)]
    return full


def set_covariance(bank: Floats, full: Floats) -> None:
    """Store P, which may cover only the first blocks and weights, and have one filter stand for all."""
    size = bank.shape[2] // FILTERS
    missing = 0, max(size - full.shape[1], 0)
    j, m = _wrapped(size)
    padded = np.pad(full, ((0, 0), missing, missing, (0, 0)))
    by_filter(bank)[: len(full), DIAGONAL : first_weights(bank)] = padded[:, j, m]


def _wrapped(size: int) -> tuple[Array, Array]:
    j = np.arange(size)
    return j, (j + np.arange(size // 2 + 1)[:, None]) % size
