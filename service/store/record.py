"""One version of a stored model, and the steps by which the journal gets from one to the next."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from algorithms.data.rows import Rows
from algorithms.model.learning import Learned, Served, learn
from algorithms.model.model import Model
from algorithms.numerics.errors import Notice


class Position(Struct, array_like=True):
    """How far a named stream has got."""

    offset: int = 0
    last_row: bytes = b""
    """A digest of the row before `offset`, if that was learned."""


class Columns(Struct, array_like=True, frozen=True):
    """The roles that tables have given their columns."""

    target: tuple[str, ...] = ()
    others: tuple[str, ...] = ()
    """Columns that are not features."""
    weight: str | None = None
    first_index: int | None = None
    """What the model's LIBSVM text counts from."""


class Step(Struct, omit_defaults=True):
    rows: Rows | None = None
    served: list[Served] = []
    stream: tuple[str, Position] | None = None
    columns: Columns | None = None


class Record(Struct):
    """Never altered once others can see it."""

    uid: str
    """New at each creation, so that a write to a deleted model cannot land on its namesake."""
    version: int
    model: Model
    streams: dict[str, Position] = {}
    columns: Columns = Columns()
    written: dict[str, Any] | None = None
    """The spec as its creator wrote it, without the defaults."""
    notices: tuple[Notice, ...] = ()
    """What the store has to say in the summary."""

    def after(self, step: Step, version: int) -> tuple["Record", Learned | None]:
        """Apply a step. Live requests and the journal's replay both come through here."""
        learned = None if step.rows is None else learn(self.model, step.rows, step.served)
        streams = self.streams if step.stream is None else self.streams | dict([step.stream])
        model = self.model if learned is None else learned.model
        return replace(
            self, version=version, model=model, streams=streams, columns=step.columns or self.columns
        ), learned
