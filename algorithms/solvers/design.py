"""The design matrix as solvers see it: blocks to map over and reduce, never the whole unless they ask."""

import functools
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
import scipy.sparse

from algorithms.numerics import moments
from algorithms.numerics.arrays import Array, Floats, Terms
from algorithms.numerics.errors import RowError
from algorithms.numerics.limits import Limits
from algorithms.numerics.partitions import LocalPartitions, Partitions

T = TypeVar("T")

BLOCK_VALUES = 1 << 20
"""Values in a block, about: enough to hide the cost of a call, and small beside the data."""
_KEPT_BYTES = 256 << 20


class Block(NamedTuple):
    """Finite terms with their targets (see `losses`) and positive row weights. Never written to."""

    x: Terms
    y: Floats
    weight: Floats | None = None
    start: int = 0
    """The first row's number in the whole design."""
    low: Floats | None = None
    """What rounding took from dense `x`, where a basis knows it and the solver asked."""

    @property
    def weights(self) -> Floats:
        return np.ones(len(self.y)) if self.weight is None else self.weight

    def take(self, rows: slice | Array) -> "Block":
        start = self.start + (rows.start or 0) if isinstance(rows, slice) else self.start
        # On narrow rows, `take` is several times as fast as an index.
        x = (
            self.x.take(rows, axis=0)
            if isinstance(self.x, np.ndarray) and not isinstance(rows, slice)
            else self.x[rows]
        )
        return Block(x, self.y[rows], None if self.weight is None else self.weight[rows], start)


@dataclass(frozen=True)
class Design:
    parts: Partitions[Block]
    rows: int
    width: int
    outputs: int
    """Scores a row: one for two classes."""
    sparse: bool
    """Whether blocks are CSR."""
    entries: int
    """Stored values in all the blocks, at most."""
    limits: Limits = field(default_factory=Limits)
    expand: Callable[[Terms], Terms] | None = None
    """Turns a part's inputs into terms, a block at a time, on every pass."""
    expand_low: Callable[[Terms], Floats] | None = None
    cancellation: float = 1.0
    """How many times the weights' rounding errors may grow on the way to the units sent."""

    def reduce(self, function: Callable[[Block], T], combine: Callable[[T, T], T], *, low: bool = False) -> T:
        """One pass over the data. Blocks run on several threads or machines at once; see `Partitions`."""
        blocks = functools.partial(_blocks, self.block_rows, self.expand, self.expand_low if low else None)
        results: list[T] = self.parts.reduce(
            functools.partial(_fold, blocks, function, combine), functools.partial(_join, combine)
        )
        return results[0]

    def sample(self, count: int, *, terms: bool = True) -> Block:
        """About `count` rows from all over the data, the same ones however it is partitioned."""
        pieces = self.parts.reduce(functools.partial(_pick, count / self.rows), operator.add)
        block = stack(pieces)
        return block._replace(x=self.expand(block.x)) if self.expand and terms else block

    def measure(self) -> Floats:
        """The terms' table of `moments`."""
        return self.reduce(_measure, moments.merge)

    def output(self, k: int) -> "Design":
        """The design of one of a regression's targets."""
        return replace(self, parts=self.parts.map(functools.partial(_output, k)), outputs=1)

    @property
    def block_rows(self) -> int:
        return max(64, BLOCK_VALUES * self.rows // max(1, self.entries))

    @property
    def bytes(self) -> int:
        """What all the terms would take."""
        return self.entries * (12 if self.sparse else 8)

    def blocks(self) -> list[Block]:
        """Every block at once, for solvers that cannot work in passes."""
        self.limits.check_memory(self.bytes, "Holding every row's terms")
        return self.reduce(_listed, operator.add)

    def whole(self) -> Block:
        return stack(self.blocks())

    def kept(self) -> "Design":
        """For a solver of many passes: with the terms made once, unless they are too many to keep."""
        if self.expand is None or self.bytes > min(_KEPT_BYTES, self.limits.max_memory // 4):
            return self
        return replace(
            self, parts=self.parts.map(functools.partial(_expanded, self.expand, None)), expand=None, expand_low=None
        )

    def poll(self) -> None:
        """Call this often in long work outside `reduce`: it raises once the client has left."""
        self.parts.poll()

    def announce(self, stage: str, share: float | None = None) -> None:
        """Say how far long work has come; see `Partitions.announce`."""
        self.parts.announce(stage, share)


def design_of(block: Block, outputs: int, limits: Limits | None = None) -> Design:
    """A design over terms that are already in memory."""
    rows, width = block.x.shape
    sparse = not isinstance(block.x, np.ndarray)
    # Parts of one size keep the threads equally busy.
    step = max(64, -(-rows // max(1, -(-block.x.size // BLOCK_VALUES))))
    parts = [block.take(slice(start, start + step)) for start in range(0, rows, step)] if rows > step else [block]
    return Design(LocalPartitions(parts), rows, width, outputs, sparse, block.x.size, limits or Limits())


def summed(left: list[Any], right: list[Any]) -> list[Any]:
    """Combines results that are lists of sums."""
    return list(map(operator.iadd, left, right))


def joined(terms: list[Terms]) -> Terms:
    if len(terms) == 1:
        return terms[0]
    return np.concatenate(terms) if isinstance(terms[0], np.ndarray) else scipy.sparse.vstack(terms, format="csr")


def stack(blocks: list[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    x = joined([block.x for block in blocks])
    weights = [block.weight for block in blocks if block.weight is not None]
    return Block(x, np.concatenate([block.y for block in blocks]), np.concatenate(weights) if weights else None)


def scatter(start: int, count: int) -> Floats:
    """A number in [0, 1) for each row from `start`, evenly spread and blind to cycles in the data."""
    turns = np.arange(start, start + count, dtype=np.float64) * 0.6180339887498949
    turns -= np.floor(turns)
    return turns


def _blocks(
    step: int, expand: Callable[[Terms], Terms] | None, low: Callable[[Terms], Floats] | None, part: Block
) -> Iterator[Block]:
    if expand is None and len(part.y) <= 2 * step:
        yield part
        return
    for start in range(0, len(part.y), step):
        block = part.take(slice(start, start + step))
        yield block if expand is None else _expanded(expand, low, block)


def _expanded(expand: Callable[[Terms], Terms], low: Callable[[Terms], Floats] | None, block: Block) -> Block:
    try:
        return block._replace(x=expand(block.x), low=low(block.x) if low else None)
    except RowError as error:
        raise error.shifted(block.start) from None


def _fold(
    blocks: Callable[[Block], Iterator[Block]],
    function: Callable[[Block], T],
    combine: Callable[[T, T], T],
    part: Block,
) -> list[T]:
    # A part whose rows all had weight 0 is empty, and has no result.
    return [functools.reduce(combine, map(function, blocks(part)))] if len(part.y) else []


def _join(combine: Callable[[T, T], T], left: list[T], right: list[T]) -> list[T]:
    return [combine(left[0], right[0])] if left and right else left or right


def _pick(fraction: float, part: Block) -> list[Block]:
    return [part if fraction >= 1 else part.take(np.flatnonzero(scatter(part.start, len(part.y)) < fraction))]


def _measure(block: Block) -> Floats:
    return moments.measure(block.x, block.weight)


def _output(k: int, block: Block) -> Block:
    return block._replace(y=np.ascontiguousarray(block.y[:, k : k + 1]))


def _listed(block: Block) -> list[Block]:
    return [block]
