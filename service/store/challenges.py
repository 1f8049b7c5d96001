"""Adding, promoting and deleting a model's challengers."""

from dataclasses import dataclass

from msgspec.structs import replace

from algorithms.model.catalog import SPECS
from algorithms.model.model import Model
from algorithms.numerics.errors import Conflict, InvalidInput, LimitExceeded, NotFound
from algorithms.specs.spec import Spec
from service.store.challenger import Challenger, Standing, unlike
from service.store.draft import Change, Draft
from service.store.record import Record, Step
from service.store.same_spec import as_written, is_same
from service.store.versions import Replaced, supersede

_INHERITED = {"labels", "missing", "sparse", "features", "kinds"}
"""These describe the rows, and not the method."""


def challenger_of(record: Record, name: str) -> Challenger:
    if name not in record.challengers:
        raise NotFound(f"The model has no challenger {name!r}.", code="challenger_not_found")
    return record.challengers[name]


@dataclass
class AddChallenger(Change[Replaced]):
    name: str
    sent: Spec

    def apply(self, draft: Draft) -> Replaced:
        record, written = draft.record, as_written(self.sent)
        inherited = record.model.spec.model_dump(mode="json", include=_INHERITED, exclude_defaults=True)
        for name in inherited.keys() & {"features", "kinds"}:
            # A fleet's key is not one of its features.
            names, by = inherited[name], self.sent.by
            inherited[name] = (
                {n: names[n] for n in names if n != by} if type(names) is dict else [n for n in names if n != by]
            )
        spec = SPECS.validate_python(inherited | written)
        if (present := record.challengers.get(self.name)) is not None:
            if not is_same(spec, SPECS.validate_python(present.standing.spec), inherited | present.standing.written):
                detail = f"The challenger {self.name!r} exists with another spec. Delete it, or choose another name."
                raise Conflict(detail, code="challenger_exists")
            return Replaced(record, False)
        if shared := unlike(record.model.spec, spec):
            raise InvalidInput(f"A challenger learns the live model's rows, so they must agree on {shared}.")
        if (count := len(record.challengers)) >= draft.settings.max_challengers:
            raise LimitExceeded(f"The model has {count} challengers. Delete some, or raise VERMIS_MAX_CHALLENGERS.")
        version = record.version + 1
        standing = Standing(spec.model_dump(mode="json"), written, f"{self.name}@{version}")
        new = Challenger(Model.create(spec, draft.settings.limits), standing)
        draft.replace(replace(record, version=version, challengers=record.challengers | {self.name: new}))
        return Replaced(draft.record, True)


@dataclass
class DeleteChallenger(Change[None]):
    name: str
    frees = True

    def apply(self, draft: Draft) -> None:
        challenger_of(draft.record, self.name)
        draft.step(Step(dismiss=self.name))


@dataclass
class Promote(Change[Replaced]):
    name: str

    def apply(self, draft: Draft) -> Replaced:
        record = draft.record
        chosen = challenger_of(record, self.name)
        if chosen.model is None or not chosen.model.is_trained:
            why = "has failed" if chosen.model is None else "has learned nothing yet"
            raise Conflict(f"The challenger {self.name!r} {why}, so it cannot be served.", code="challenger_not_ready")
        others = {name: each for name, each in record.challengers.items() if name != self.name}
        after = replace(record.with_live(chosen.model, others), written=chosen.standing.written)
        # The step in `taught` is a gap to a fit that is running, which was for the model that goes.
        return supersede(draft, replace(after, promoted=record.version + 1, taught=record.taught + 1))
