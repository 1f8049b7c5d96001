"""The column that says whose row it is."""

import numpy as np
from msgspec.structs import replace

from algorithms.data.rows import Coded, Rows, listed, spell
from algorithms.numerics.errors import RowError

MAX_KEY_LENGTH = 256


def keyed(by: str | None, rows: Rows, required: bool = True) -> Rows:
    """The rows with the column `by` moved from their features to their `members`, where code −1 is no key."""
    if by is None or rows.members is not None:
        return rows
    column = rows.column(by) or Coded(np.full(len(rows), -1, np.int32), [])
    # The formats have trimmed each text.
    keys = [level if type(level) is str else spell(level) for level in column.levels]
    codes = column.codes
    if not all(keys) or max(map(len, keys), default=0) > MAX_KEY_LENGTH:
        lengths = np.array([*map(len, keys), 0])[codes]
        if (long := lengths > MAX_KEY_LENGTH).any():
            raise RowError(
                f"its {by!r} is longer than {MAX_KEY_LENGTH} characters.", int(long.argmax()), code="bad_key"
            )
        codes = np.where(lengths, codes, np.int32(-1))
    if required and codes.min() < 0:
        sent = (
            "" if by in rows.coded or by in rows.names else f" Its features are {listed([*rows.names, *rows.coded])}."
        )
        detail = f"it has no {by!r}, which says what member of the fleet it belongs to.{sent}"
        raise RowError(detail, int(codes.argmin()), code="no_key")
    words = {name: each for name, each in rows.coded.items() if name != by}
    order = tuple(name for name in rows.order if name != by) if words else ()
    rows = replace(rows, coded=words, order=order, members=Coded(codes, keys))  # type: ignore[arg-type]
    if by in rows.names:
        rows.numbers = np.delete(rows.numbers, rows.names.index(by), axis=1)
        rows.names = tuple(name for name in rows.names if name != by)
    return rows
