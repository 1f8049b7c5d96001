"""`Partitions` on Dask. A share of the data is an iterable of parts that any worker can read again from its files.

So a lost worker costs only its reading, and rows never cross the network. Functions and results travel pickled:
each task unpickles its own, and a `combine` that changes its argument cannot spoil what a retry will use.
"""

import functools
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from dask.delayed import delayed
from distributed import Client, Future

from algorithms.numerics.errors import VermisError
from algorithms.numerics.partitions import Partitions
from service.partitioned.cluster import result

P = TypeVar("P", covariant=True)
T = TypeVar("T")

_FAN_IN = 8


class _Share:
    """The parts of a source, through some functions. With a `size` in bytes they are kept in the worker's memory."""

    def __init__(self, source: Iterable[Any], functions: tuple[Callable[[Any], Any], ...], size: int = 0) -> None:
        self.source, self.functions, self.size = source, functions, size
        self.kept: list[Any] | None = None

    def __iter__(self) -> Iterator[Any]:
        if self.kept is not None:
            return iter(self.kept)
        parts = iter(self.source)
        for function in self.functions:
            parts = map(function, parts)
        return parts

    def keep(self, parts: Iterable[Any]) -> "_Share":
        if self.size:
            try:
                self.kept = list(parts)
            except VermisError:
                # The next pass meets the error again, and reports it in the order of the rows.
                self.size = 0
        return self

    def __sizeof__(self) -> int:
        return self.size

    def __reduce__(self) -> tuple[Any, ...]:
        # When Dask moves a share or spills it, the parts stay behind.
        return _Share, (self.source, self.functions)


class DaskPartitions(Partitions[P]):
    def __init__(self, client: Client, shares: list[Future[Any]]) -> None:
        self._client, self._shares = client, shares

    def poll(self) -> None:
        """The fit runs in the foreground, where an interrupt stops it."""

    def announce(self, stage: str, share: float | None = None) -> None:
        """Dask's own dashboard shows a cluster's progress."""

    def map(self, function: Callable[[P], T]) -> Partitions[T]:
        sent = self._send(function)
        return DaskPartitions(self._client, self._client.map(_mapped, self._shares, function=sent, pure=False))

    def reduce(self, function: Callable[[P], T], combine: Callable[[T, T], T]) -> T:
        # The tree depends on the shares alone, so sums are the same on any number of workers.
        sent, combining = self._send(function), pickle.dumps(combine)
        level = [delayed(_fold)(share, sent, combining) for share in self._shares]
        while len(level) > 1:
            level = [delayed(_join)(combining, *level[at : at + _FAN_IN]) for at in range(0, len(level), _FAN_IN)]
        found: T = _opened(result(self._client.compute(level[0], optimize_graph=False)))
        return found

    def _send(self, function: Callable[[P], T]) -> Future[bytes]:
        """Once for all shares; as a task, since scattered data is lost with its worker."""
        return self._client.submit(bytes, pickle.dumps(function), pure=False)


def partitions_of(client: Client, sources: Sequence[Iterable[T]], kept: Sequence[int] = ()) -> Partitions[T]:
    """Each source must pickle, and give the same parts, one or more, every time.

    `kept` has the bytes of each source that is to stay in memory, and 0 for one that every pass reads again.
    """
    pickled = [pickle.dumps(source) for source in sources]
    return DaskPartitions(client, client.map(_placed, pickled, list(kept) or [0] * len(sources), pure=False))


def _placed(source: bytes, size: int) -> _Share:
    share = _Share(pickle.loads(source), (), size)
    return share.keep(share.source)


def _mapped(share: _Share, function: bytes) -> _Share:
    step = pickle.loads(function)
    return _Share(share.source, (*share.functions, step), share.size).keep(map(step, share))


def _fold(share: _Share, function: bytes, combine: bytes) -> bytes:
    return _combined(combine, lambda: map(pickle.loads(function), share))


def _join(combine: bytes, *results: bytes) -> bytes:
    return _combined(combine, lambda: map(_opened, results))


def _combined(combine: bytes, values: Callable[[], Iterable[Any]]) -> bytes:
    """An error in the data is a result too, so the one reported is the first in the rows, not the first in time."""
    try:
        return pickle.dumps(functools.reduce(pickle.loads(combine), values()))
    except VermisError as error:
        return pickle.dumps(error)


def _opened(data: bytes) -> Any:
    value = pickle.loads(data)
    if isinstance(value, VermisError):
        raise value
    return value
