"""Finding the bad rows of a block that can only be tried in parts."""

from collections.abc import Callable, Iterator

from algorithms.numerics.errors import InvalidInput, RowError

_AFTER_AN_ERROR = 8
"""Rows to try at once after a bad one. It doubles with each success, so many bad rows still cost linear time."""


def refusals(total: int, attempt: Callable[[slice], None], any_cause: bool) -> Iterator[InvalidInput]:
    """Have `attempt` take every good row once, in order, and yield each bad row's error in its turn.

    With `any_cause` a row is also bad if it meets a limit, or any other refusal that names no row.
    """
    start, count = 0, total
    while start < total:
        count = min(count, total - start)
        try:
            attempt(slice(start, start + count))
        except InvalidInput as error:
            if not (any_cause or isinstance(error, RowError)):
                raise
            if before := error.index if isinstance(error, RowError) else count // 2:
                # Take the rows before it. That may find an earlier fault, of a kind that is checked later.
                count = before
                continue
            yield error
            start, count = start + 1, _AFTER_AN_ERROR
        else:
            start, count = start + count, 2 * count
