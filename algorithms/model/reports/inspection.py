"""A look at rows before there is a model: how `fit` would read each column, and what suits it as the target."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from algorithms.data.kinds import NUMERIC_SHARE
from algorithms.data.options import ColumnOptions
from algorithms.data.rows import Coded, Label, Rows, spell
from algorithms.data.survey import Part, survey
from algorithms.numerics.arrays import Floats
from algorithms.numerics.errors import InvalidInput, Notice, RowError
from algorithms.numerics.limits import Limits
from algorithms.numerics.partitions import LocalPartitions

HANDFUL = 10
"""So many whole numbers may be codes, such as the ten digits. More are more likely counts or ages."""
REPEATS = 5
"""The rows that each of those must have on average: a few rows of a quantity have few values too."""
_EXAMPLES, _EXAMPLE_LENGTH = 4, 60
_STEP = 4_096
"""Rows that are searched for new values at a time, so that a quantity is known as one after its first rows."""
_CLASSIFIER, _REGRESSION = "logistic_regression", "linear_regression"


class Cells:
    """The counts of one column's cells, and its first distinct values, up to one more than a handful."""

    def __init__(self, blocks: Iterable[Coded | Floats]) -> None:
        self.count = self.words = 0
        self.distinct: dict[tuple[type, Label], str] = {}
        """With their spelling. The type keeps True and 1 apart."""
        for block in blocks:
            if isinstance(block, Coded):
                self._add_coded(block)
            else:
                self._add_numbers(block[~np.isnan(block)])

    def _add_coded(self, column: Coded) -> None:
        counts, values = np.bincount(column.codes + 1, minlength=len(column.levels) + 1)[1:], column.values()
        self.count += int(counts.sum())
        self.words += int(counts[[isinstance(value, str) for value in values]].sum())
        for code in np.flatnonzero(counts).tolist():
            self._note(values[code], column.levels[code])

    def _add_numbers(self, numbers: Floats) -> None:
        self.count += len(numbers)
        for start in range(0, len(numbers), _STEP):
            if self._is_full():
                return
            for value in dict.fromkeys(numbers[start : start + _STEP].tolist()):
                self._note(value, value)

    def _note(self, value: Label, sent: Label) -> None:
        if not self._is_full():
            self.distinct.setdefault((float if type(value) is int else type(value), value), spell(sent))

    def _is_full(self) -> bool:
        return len(self.distinct) > HANDFUL

    def described(self) -> dict[str, Any]:
        algorithm, reason = self._as_target()
        examples = [text[:_EXAMPLE_LENGTH] for text in self.distinct.values()][:_EXAMPLES]
        return {"examples": examples, "algorithm": algorithm, "reason": reason}

    def _as_target(self) -> tuple[str, str]:
        size = len(self.distinct)
        # A stray word among many numbers is a fault for `fit` to point at, and does not make each number a class.
        if self.words and not (self._is_full() and self.count - self.words > NUMERIC_SHARE * self.count):
            return _CLASSIFIER, "it holds words, which are classes"
        if self.distinct and all(kind is bool for kind, _ in self.distinct):
            return _CLASSIFIER, "it is true or false"
        if size == 2:
            return _CLASSIFIER, "it has only two values"
        if 2 < size <= min(HANDFUL, self.count / REPEATS) and all(float(value) % 1 == 0 for _, value in self.distinct):
            return _CLASSIFIER, f"it has only {size} whole numbers, often repeated, which look like classes"
        return _REGRESSION, "it is a quantity"


def column_names(parts: Sequence[Part]) -> list[str]:
    return list(dict.fromkeys(name for _, rows in parts for name in rows.as_sent([*rows.names, *rows.coded])))


def column(parts: Sequence[Part], name: str, limits: Limits) -> dict[str, Any]:
    """Each column is surveyed alone, so that a fault in one leaves the others to be seen."""
    alone = [(start, _only(rows, name)) for start, rows in parts]
    cells = Cells(rows.coded.get(name) or rows.numbers[:, 0] for _, rows in alone)
    notices: list[Notice] = []
    try:
        kind = survey(LocalPartitions(alone), ColumnOptions(), limits, notices).features[name].kind
    except InvalidInput as error:
        row = f"Row {error.index + 1}: " if isinstance(error, RowError) else ""
        kind, notices = None, [Notice(error.code, row + error.detail)]
    missing = sum(len(rows) for _, rows in parts) - cells.count
    found = {"name": name, "kind": kind, "missing": missing, "warnings": [notice._asdict() for notice in notices]}
    return found | cells.described()


def _only(rows: Rows, name: str) -> Rows:
    if name in rows.coded:
        return Rows((), np.empty((len(rows), 0)), {name: rows.coded[name]})
    numbers = rows.numbers[:, [rows.names.index(name)]] if name in rows.names else np.full((len(rows), 1), np.nan)
    return Rows((name,), np.ascontiguousarray(numbers))


def target(parts: Sequence[Part]) -> dict[str, Any]:
    """Rows that were read with `labels` may suit either algorithm. Those that would only read as `y` are quantities."""
    if labels := [rows.labels for _, rows in parts if rows.labels is not None]:
        return Cells(labels).described()
    found = Cells(rows.y[:, 0] for _, rows in parts if rows.y is not None).described()
    return found | {"algorithm": _REGRESSION, "reason": "it is several quantities"}
