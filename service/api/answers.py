"""Predictions for many rows. The reply's size is checked first, and it is then gathered in short steps."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from algorithms.data.rows import Rows
from algorithms.model.explain.contributions import Explainer
from algorithms.model.model import Model
from algorithms.model.predict.inference import PLAIN, Asked, predict
from algorithms.numerics.arrays import Array
from algorithms.numerics.errors import Notice, RowError
from algorithms.numerics.partitions import check_wanted
from service.api.replies import STEP_VALUES, encode

Numbered = tuple[int, Rows]
"""A block, after the number of its first row."""

VALUE_BYTES = 64
"""A number is up to 24 bytes of JSON, and is held two or three times on its way out."""
_SPARSE_ROW = 100
"""The features that a sparse row is taken to have."""


def row_values(model: Model, asked: Asked = PLAIN) -> int:
    """The most values that a reply has for each row."""
    state = model.state
    # A contribution comes with its name, and so counts twice.
    explained = asked.contributions and state.outputs * (1 + 2 * (len(state.schema.features) or _SPARSE_ROW))
    if state.classes is None:
        return state.outputs * (1 if asked.interval is None else 3) + explained
    return 2 * state.outputs + 2 + explained


def checked(blocks: Iterable[Numbered], values: int, check: Callable[[int], None]) -> Iterator[Numbered]:
    """The blocks, after `check` has passed the count of rows so far.

    Rows with fewer cells than the values that they give are read ahead, so that too many cost no computing.
    """
    ahead: deque[Numbered] = deque()
    count = cells = 0
    for start, rows in blocks:
        count, cells = count + len(rows), cells + rows.cells
        check(count)
        ahead.append((start, rows))
        while cells > values * count:
            cells -= ahead[0][1].cells
            yield ahead.popleft()
    yield from ahead


def in_steps(blocks: Iterable[Numbered], values: int, stop: threading.Event | None) -> Iterator[Numbered]:
    """Blocks that give about `STEP_VALUES` at most, with this many for each row."""
    step = max(1, STEP_VALUES // values)
    for start, rows in blocks:
        for first in range(0, len(rows), step):
            check_wanted(stop)
            yield start + first, rows if len(rows) <= step else rows[first : first + step]


def scores_of(fields: dict[str, Any]) -> Any:
    return fields.get("scores", fields["predictions"])


@dataclass
class Answers:
    """Each field of the reply, as one array for each step."""

    model: Model
    asked: Asked
    notices: list[Notice]
    rows: int = 0
    ids: list[Any] = field(default_factory=list)
    pending: list[tuple[Rows, Any]] = field(default_factory=list)
    """The rows that have IDs, with their scores."""
    runs: dict[str, list[Any]] = field(default_factory=dict)

    def add_all(self, blocks: Iterable[Numbered], stop: threading.Event | None = None) -> None:
        values = row_values(self.model, self.asked)
        for start, rows in in_steps(checked(blocks, values, self._check_size), values, stop):
            try:
                fields = predict(self.model, rows, self.notices, self.asked)
                if self.asked.contributions:
                    fields["contributions"] = self._explainer.contributions(rows)
            except RowError as error:
                raise error.shifted(start) from None
            if rows.ids is not None:
                self.ids += rows.ids
                self.pending.append((rows, scores_of(fields)))
            self.rows += len(rows)
            for name, each in fields.items():
                self.runs.setdefault(name, []).append(self._packed(name, each))

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self.model)

    def baseline(self) -> dict[str, Any]:
        """The field that goes with contributions, if there are any."""
        return {"baseline": self._explainer.baseline} if self.asked.contributions else {}

    def arrays(self) -> dict[str, Array]:
        return {name: np.concatenate(self.runs.pop(name)) for name in list(self.runs)}

    def _packed(self, name: str, values: list[Any]) -> Any:
        are_labels = name == "predictions" and self.model.state.classes is not None
        return np.array(values, object if are_labels or name == "contributions" else float)

    def _check_size(self, rows: int) -> None:
        needed = VALUE_BYTES * row_values(self.model, self.asked) * rows
        self.model.config.limits.check_memory(needed, "This reply", "Send fewer rows at a time")


class JsonAnswers(Answers):
    """Each field as runs of encoded values."""

    def _packed(self, name: str, values: list[Any]) -> bytes:
        return encode(values)[1:-1]

    def body(self, others: dict[str, Any]) -> bytes:
        """The reply, with these other fields. It is made in one join, which lets go of the GIL."""
        parts = [encode(others | self.baseline())[:-1]]
        for name in list(self.runs):
            parts.append(b',"%b":[' % name.encode())
            for run in self.runs.pop(name):
                parts += (run, b",")
            parts[-1] = b"]"
        return b"".join([*parts, b"}"])
