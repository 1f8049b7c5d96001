"""One version of a stored model, and the steps by which the journal gets from one to the next."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from algorithms.data.rows import Rows
from algorithms.model.fleet import members
from algorithms.model.learning import Learned, Served, learn
from algorithms.model.model import Model
from algorithms.numerics.errors import Notice
from service.store.challenger import Challenger
from service.store.label_counts import LabelCounts

_STEP_BYTES = 256


class Position(Struct, array_like=True):
    """How far a named stream has got."""

    offset: int = 0
    last_row: bytes = b""
    """A digest of the row before `offset`, if that was learned."""
    first: int | None = None
    sampled: int | None = None
    """Digests of the first row and of a sample of all, which show a resend. None unless the stream came whole."""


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
    forget: str | None = None
    """A stream whose position goes."""
    labels: LabelCounts | None = None
    unserved: dict[str, list[Served]] = {}
    """Beside `served`: what challengers would have served, by their keys."""
    dismiss: str | None = None
    """A challenger that goes."""
    delete_member: str | None = None

    @property
    def size(self) -> int:
        """The bytes of its rows, about."""
        return 0 if self.rows is None else _STEP_BYTES + 8 * (self.rows.cells + len(self.rows))

    def cut(self, rows: slice) -> "Step":
        """Some of its rows, and nothing else."""
        assert self.rows is not None
        unserved = {key: each[rows] for key, each in self.unserved.items()}
        return Step(self.rows[rows], self.served[rows], unserved=unserved)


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
    taught: int = 0
    """The `size` of all steps so far. It only rises, whatever replaces the model."""
    undone: tuple[tuple[int, int], ...] = ()
    """For each restore that led here, the version that it went back to and the one that it made."""
    labels: LabelCounts = LabelCounts()
    challengers: dict[str, Challenger] = {}
    promoted: int = 0
    """The version at which a challenger last became the model, unless a restore or import has followed."""

    def models(self) -> list[Model]:
        """The live one, and the challengers that have not failed."""
        return [self.model, *(each.model for each in self.challengers.values() if each.model is not None)]

    def with_live(self, model: Model, challengers: dict[str, Challenger]) -> "Record":
        """For the next version, with another model in the live one's place. Comparisons start again."""
        anew = {name: each.anew(f"{name}@{self.version + 1}") for name, each in challengers.items()}
        return replace(self, model=model, challengers=anew, notices=())

    def learning_work(self, rows: Rows) -> float:
        if not self.challengers:
            return self.model.learning_work(rows)
        return sum(model.learning_work(rows) for model in self.models())

    def includes(self, version: int) -> bool:
        """Whether what was learned at an earlier version is still part of this one."""
        return not any(back < version < made for back, made in self.undone)

    def after(self, step: Step, version: int) -> tuple["Record", Learned | None]:
        """Apply a step. Live requests and the journal's replay both come through here."""
        learned = None if step.rows is None else learn(self.model, step.rows, step.served)
        streams = self.streams if step.stream is None else self.streams | dict([step.stream])
        if step.forget is not None:
            streams = {name: position for name, position in streams.items() if name != step.forget}
        model = self.model if learned is None else learned.model
        if step.delete_member is not None:
            model = members.without(model, step.delete_member)
        after = replace(self, version=version, model=model, streams=streams, taught=self.taught + step.size)
        after.columns, after.labels = step.columns or self.columns, step.labels or self.labels
        if self.challengers:
            kept = (pair for pair in self.challengers.items() if pair[0] != step.dismiss)
            after.challengers = {name: _following(each, step, learned) for name, each in kept}
            if (key := step.delete_member) is not None:
                after.challengers = {name: each.without(model.spec.by, key) for name, each in after.challengers.items()}
        return after, learned


def _following(challenger: Challenger, step: Step, live: Learned | None) -> Challenger:
    if step.rows is None or live is None:
        return challenger
    return challenger.after(step.rows, live, step.unserved.get(challenger.standing.key) if step.served else ())
