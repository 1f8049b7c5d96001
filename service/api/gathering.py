"""One-row predictions that are asked for in one turn of the loop, made as one block.

Most of what a row costs is paid once a block. A model's first row of the turn does not wait, so nor does a lone client.
"""

import asyncio
import contextlib
from collections.abc import Hashable
from typing import Any, TypeAlias

from algorithms.data.merge import form, merge
from algorithms.data.rows import Rows
from algorithms.model.model import Model
from algorithms.model.predict.inference import predict
from algorithms.numerics.errors import Notice

Fields: TypeAlias = dict[str, Any]
_Waiting: TypeAlias = list[tuple[Rows, asyncio.Future[Fields | None]]]


class Gathering:
    def __init__(self) -> None:
        self._turn: dict[Model, dict[Hashable, _Waiting]] = {}

    def join(self, model: Model, row: Rows) -> asyncio.Future[Fields | None] | None:
        """The row's fields, as `predict` gives them. With None, now or later, it is left to the caller."""
        loop = asyncio.get_running_loop()
        if (blocks := self._turn.get(model)) is None:
            if not self._turn:
                loop.call_soon(self._answer)
            self._turn[model] = {}
            return None
        future: asyncio.Future[Fields | None] = loop.create_future()
        blocks.setdefault(form(row), []).append((row, future))
        return future

    def _answer(self) -> None:
        turn, self._turn = self._turn, {}
        for model, blocks in turn.items():
            for waiting in blocks.values():
                fields = _together(model, [row for row, _ in waiting])
                for at, (_, future) in enumerate(waiting):
                    if not future.cancelled():
                        future.set_result(fields and {name: each[at : at + 1] for name, each in fields.items()})


def _together(model: Model, rows: list[Rows]) -> Fields | None:
    """None if an error or a warning needs its owner."""
    notices: list[Notice] = []
    with contextlib.suppress(Exception):
        fields = predict(model, merge(rows), notices)
        return None if notices else fields
    return None
