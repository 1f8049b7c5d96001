"""A model to and from its stored form."""

from typing import Any

from msgspec import Raw, Struct
from pydantic import ValidationError

from algorithms.model.catalog import SPECS
from algorithms.model.config import shared_config
from algorithms.model.model import Model
from algorithms.model.state import ModelState
from algorithms.model.stored import codec, integrity, migration
from algorithms.numerics.errors import InvalidInput, require
from algorithms.numerics.limits import Limits


class Snapshot(Struct, kw_only=True, rename={"state": "memory"}):
    """The defaults describe the files of the first release, which name neither a layout nor a revision."""

    spec: dict[str, Any]
    state: Raw
    """A `ModelState`, left as bytes until its layout is known."""
    layout: int = 1
    revision: int = 1


def stored_fields(model: Model, state: ModelState) -> dict[str, Any]:
    """The fields of a `Snapshot` to pack. The state is not made `Raw` first, which would copy it once more."""
    spec, revision = model.spec.model_dump(mode="json"), model.config.rule.revision
    return {"spec": spec, "state": state, "layout": migration.LAYOUT, "revision": revision}


def restored(snapshot: Snapshot, limits: Limits, *, trusted: bool) -> Model:
    """A snapshot that the store did not write itself is not `trusted`, and is checked through."""
    try:
        spec = SPECS.validate_python(snapshot.spec)
    except ValidationError as error:
        detail = f"The file's spec is not valid: {error.errors()[0]['msg']}."
        raise InvalidInput(detail, code="invalid_model_file") from None
    config = shared_config(spec, limits)
    migration.refuse_later(snapshot.layout, migration.LAYOUT)
    migration.refuse_later(snapshot.revision, config.rule.revision)
    try:
        packed: Raw | bytes = snapshot.state
        if (snapshot.layout, snapshot.revision) != (migration.LAYOUT, config.rule.revision):
            old = codec.unpack_plain(packed)
            packed = codec.pack(migration.upgraded(old, spec, snapshot.layout, snapshot.revision, limits))
        state = codec.unpack(packed, ModelState)
        # `learn` finds these again, so they need no check.
        state.rates = None
        model = Model(config if state.l2 is None else shared_config(spec, limits, state.l2), state)
        if not trusted:
            integrity.check(model)
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        if trusted:
            raise
        require(False, "its parts do not fit together")
    state.schema.share()
    return model
