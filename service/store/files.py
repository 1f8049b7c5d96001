"""Records and journal entries as bytes. A snapshot, a checkpoint and an export are all the same file.

Each is MAGIC, the layout (2 bytes), a CRC-32 of the rest (4 bytes), and MessagePack. An older release refuses a layout
that it does not know, where it would otherwise pass over the fields that are new to it.
"""

import struct
import zlib
from typing import Any, TypeVar

from msgspec import Struct, field

from algorithms.model.model import Model
from algorithms.model.stored import codec
from algorithms.model.stored.migration import LAYOUT
from algorithms.model.stored.snapshot import Snapshot, restored, stored_fields
from algorithms.numerics.errors import InvalidInput, Notice, require
from algorithms.numerics.limits import Limits
from service.store.challenger import Challenger, Standing
from service.store.label_counts import LabelCounts
from service.store.record import Columns, Position, Record, Step
from service.store.same_spec import as_written, without_first_defaults

T = TypeVar("T")

MAGIC = b"VERMIS"
FORMAT = 1
"""Of the journal's tables."""
MEDIA_TYPE = "application/vnd.vermis.model"
_HEADER = struct.Struct("<6sHI")


class _SavedChallenger(Struct):
    snapshot: Snapshot | None
    standing: Standing


class _Saved(Snapshot, kw_only=True):
    version: int
    streams: dict[str, Position]
    columns: Columns
    written: dict[str, Any] | None = None
    notices: tuple[Notice, ...] = ()
    uid: str = ""
    taught: int = 0
    undone: tuple[tuple[int, int], ...] = ()
    labels: LabelCounts = LabelCounts()
    promoted: int = 0
    challengers: dict[str, _SavedChallenger] = field(default_factory=dict)


_AS_THEY_ARE = ("uid", "version", "streams", "columns", "notices", "taught", "undone", "labels", "promoted")
"""The fields that `Record` and `_Saved` share."""


class Entry(Struct, array_like=True):
    """What one commit did to one model."""

    follows: int
    revision: int
    """That of the rule which first learned the rows. The present rule replays them, unless it is older."""
    steps: list[Step]


def seal(value: object) -> bytes:
    body = codec.pack(value)
    return _HEADER.pack(MAGIC, LAYOUT, zlib.crc32(body)) + body


def unseal(data: bytes, kind: type[T]) -> T:
    if len(data) < _HEADER.size or not data.startswith(MAGIC):
        raise InvalidInput("This is not a Vermis model file. Send one that `export` wrote.", code="invalid_model_file")
    _, version, checksum = _HEADER.unpack_from(data)
    body = memoryview(data)[_HEADER.size :]
    if not 1 <= version <= LAYOUT:
        raise InvalidInput(
            f"The file has format {version}, which this release does not read.", code="invalid_model_file"
        )
    if zlib.crc32(body) != checksum:
        raise InvalidInput("The file is damaged or cut short: its checksum is wrong.", code="invalid_model_file")
    return codec.unpack(body, kind)


def dump(record: Record, *, sample: bool = True) -> bytes:
    """Without `sample` it is a file for others, with none of the live model's rows that can be left out."""
    state = record.model.state if sample else record.model.state.without_rows()
    fields = stored_fields(record.model, state)
    fields |= {name: getattr(record, name) for name in _AS_THEY_ARE}
    fields["challengers"] = {
        name: _SavedChallenger(_snapshot(each.model), each.standing) for name, each in record.challengers.items()
    }
    return seal(_Saved(**fields, written=record.written or as_written(record.model.spec)))


def _snapshot(model: Model | None) -> Snapshot | None:
    return None if model is None else Snapshot(**stored_fields(model, model.state))


def load(data: bytes, uid: str, limits: Limits, *, trusted: bool) -> Record:
    """A file that the store did not write itself is not `trusted`, and is checked through.

    Without a `uid`, the record has that of the model which the file came from.
    """
    return load_dated(data, uid, limits, trusted=trusted)[0]


def load_dated(data: bytes, uid: str, limits: Limits, *, trusted: bool) -> tuple[Record, bool]:
    """The record, and whether loading changed it, as it does what an earlier release stored."""
    saved = unseal(data, _Saved)
    if not trusted:
        _check_counts(saved)
    model = restored(saved, limits, trusted=trusted)
    written = saved.written or without_first_defaults(saved.spec)
    fields: dict[str, Any] = {name: getattr(saved, name) for name in _AS_THEY_ARE} | {"uid": uid or saved.uid}
    stored = saved.challengers if trusted else {}
    challengers = {name: _challenger(each, limits) for name, each in stored.items()}
    record = Record(**fields, model=model, written=written, challengers=challengers)
    pairs = [(saved, model), *((each.snapshot, challengers[name].model) for name, each in stored.items())]
    return record, any(_is_changed(snapshot, loaded) for snapshot, loaded in pairs if snapshot is not None)


def _challenger(saved: _SavedChallenger, limits: Limits) -> Challenger:
    try:
        model = None if saved.snapshot is None else restored(saved.snapshot, limits, trusted=True)
        return Challenger(model, saved.standing)
    except MemoryError:
        raise
    except Exception as error:
        return Challenger(None, saved.standing).failed(error)


def _is_changed(snapshot: Snapshot, model: Model | None) -> bool:
    return model is None or (snapshot.layout, snapshot.revision) != (LAYOUT, model.config.rule.revision)


def _check_counts(saved: _Saved) -> None:
    labels = saved.labels
    counts = [saved.version, saved.taught, labels.labelled, labels.defaulted, labels.skipped, labels.cut_short]
    counts += [position.offset for position in saved.streams.values()]
    # A span of undone versions starts after its first number, which is −1 where all were undone.
    counts += [count for back, made in saved.undone for count in (back + 1, made)]
    require(all(0 <= count < 2**53 for count in counts), "its version, offsets or counts")
