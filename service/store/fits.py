"""A fit works beside its model, which goes on learning. The rows learned meanwhile are learned again on top of the fit.

A fit first leaves a mark in the journal. While there is one, every writer on every replica keeps a copy of the rows
that it commits. `Record.taught` numbers them, so that the fit can tell whether it has them all.
"""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator
from dataclasses import dataclass

from msgspec.structs import replace

from algorithms.model.learning import learn
from algorithms.model.model import Model
from algorithms.numerics.errors import Conflict, InvalidInput
from service.store import files
from service.store.draft import Change, Draft
from service.store.journal import DURING_FIT, FIT, Journal
from service.store.record import Columns, Record, Step
from service.store.store import Store
from service.store.versions import Replaced, supersede

_OWN = "#"
"""Begins the marks of the service's own fits. It sorts before every name that a client can give."""


@dataclass
class BeginFit(Change[None]):
    name: str

    def work(self, record: Record) -> float:
        return 0

    def apply(self, draft: Draft) -> None:
        draft.fit_start = draft.record.taught
        draft.put(FIT, self.name, str(draft.fit_start))


@dataclass
class EndFit(Change[None]):
    """Drop a fit's mark, and the rows that no other fit needs."""

    name: str

    def apply(self, draft: Draft) -> None:
        _ = draft.record
        starts = [int(mark.note) for name, mark in draft.listing(FIT).items() if name != self.name]
        copies = draft.listing(DURING_FIT)
        draft.remove(FIT, self.name)
        draft.fit_start = max(starts, default=-1)
        for name in copies:
            if not starts or int(name) <= min(starts):
                draft.remove(DURING_FIT, name)


@dataclass
class Refit(Change[Replaced]):
    seen: Record
    model: Model
    columns: Columns
    mark: str | None = None
    """Without one, the fit counts as beginning now."""

    def apply(self, draft: Draft) -> Replaced:
        record, model = draft.same_model(self.seen), self.model
        if self.seen.model.spec != record.model.spec:
            raise _replaced(draft)
        if self.mark is not None:
            try:
                for step in _since(draft, self.mark):
                    assert step.rows is not None
                    model = learn(model, step.rows, step.served).model
            except InvalidInput as error:
                raise _overtaken(f"learned a row that the fitted model refuses ({error.detail})") from None
        done = supersede(draft, replace(record.with_live(model, record.challengers), columns=self.columns))
        if self.mark is not None:
            EndFit(self.mark).apply(draft)
        return done


@contextlib.asynccontextmanager
async def marked(store: Store, model_id: str) -> AsyncIterator[str]:
    """For a fit that ends with `Refit`. If it fails, its mark goes without the reply waiting for that."""
    mark = _OWN + secrets.token_hex(8)
    if store.journal.shared:
        await store.submit(model_id, BeginFit(mark))
    else:
        # No other process writes, so the mark needs no commit of its own. If it is lost, `Refit` refuses.
        store.submit_with_next(model_id, BeginFit(mark)).add_done_callback(asyncio.Future.exception)
    try:
        yield mark
    except BaseException:
        store.submit(model_id, EndFit(mark)).add_done_callback(asyncio.Future.exception)
        raise


def forget_own(journal: Journal, before: int) -> None:
    """For a service that starts alone: its earlier fits ended with the process that ran them."""
    journal.query("DELETE FROM items WHERE kind = ? AND name < '0' AND created < ?", (FIT, before))


def _since(draft: Draft, mark: str) -> list[Step]:
    """Every step with rows since the mark, in order."""
    record, limit = draft.record, draft.settings.max_during_fit
    if (kept := draft.find(FIT, [mark]).get(mark)) is None:
        raise _replaced(draft)
    start = int(kept.note)
    if record.taught - start > limit:
        raise _overtaken(f"learned more than {limit:,} bytes of rows, the limit that VERMIS_MAX_DURING_FIT sets")
    if record.taught == start:
        return []
    names = [name for name in draft.listing(DURING_FIT) if int(name) > start]
    copies = {int(name): files.unseal(item.body, list[Step]) for name, item in draft.find(DURING_FIT, names).items()}
    by_end = {}
    for end, steps in [*copies.items(), (record.taught, draft.taught())]:
        for step in reversed(steps):
            by_end[end] = step
            end -= step.size
    found, end = [], record.taught
    while end > start and end in by_end:
        found.append(by_end[end])
        end -= found[-1].size
    if end != start:
        raise _replaced(draft)
    return found[::-1]


def _replaced(draft: Draft) -> Conflict:
    return Conflict(
        f"{draft.id!r} was replaced while this fit ran, or the fit's mark is gone. Nothing changed. Fit it again.",
        code="model_replaced",
    )


def _overtaken(cause: str) -> Conflict:
    return Conflict(
        f"While this fit ran, the model {cause}. The fit is dropped, so that no row is lost. "
        "Pause the producers, and fit again.",
        code="fit_overtaken",
    )
