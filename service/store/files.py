"""Records and journal entries as bytes. A snapshot, a checkpoint and an export are all the same file.

Each is MAGIC, the format's version (2 bytes), a CRC-32 of the rest (4 bytes), and MessagePack.
"""

import struct
import zlib
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace
from pydantic import ValidationError

from algorithms import codec, integrity
from algorithms.catalog import SPECS
from algorithms.errors import InvalidInput, require
from algorithms.limits import Limits
from algorithms.memory import Memory
from algorithms.model import Model
from algorithms.recipe import shared_recipe
from service.store.record import Columns, Position, Record, Step

T = TypeVar("T")

MAGIC = b"VERMIS"
FORMAT = 1
MEDIA_TYPE = "application/vnd.vermis.model"
_HEADER = struct.Struct("<6sHI")


class _Saved(Struct):
    spec: dict[str, Any]
    version: int
    memory: Memory
    streams: dict[str, Position]
    columns: Columns


class Entry(Struct, array_like=True):
    """What one commit did to one model."""

    follows: int
    revision: int
    """The rule's, so that no later release replays these rows to other weights."""
    steps: list[Step]


def seal(value: object) -> bytes:
    body = codec.pack(value)
    return _HEADER.pack(MAGIC, FORMAT, zlib.crc32(body)) + body


def unseal(data: bytes, kind: type[T]) -> T:
    if len(data) < _HEADER.size or not data.startswith(MAGIC):
        raise InvalidInput("This is not a Vermis model file. Send one that `export` wrote.", code="invalid_model_file")
    _, version, checksum = _HEADER.unpack_from(data)
    body = memoryview(data)[_HEADER.size :]
    if version != FORMAT:
        raise InvalidInput(
            f"The file has format {version}, which this release does not read.", code="invalid_model_file"
        )
    if zlib.crc32(body) != checksum:
        raise InvalidInput("The file is damaged or cut short: its checksum is wrong.", code="invalid_model_file")
    return codec.unpack(body, kind)


def dump(record: Record, *, sample: bool = True) -> bytes:
    memory = record.model.memory if sample else replace(record.model.memory, sample=None, residuals=None)
    return seal(
        _Saved(record.model.spec.model_dump(mode="json"), record.version, memory, record.streams, record.columns)
    )


def load(data: bytes, uid: str, limits: Limits, *, trusted: bool) -> Record:
    """A file that the store did not write itself is not `trusted`, and is checked through."""
    saved = unseal(data, _Saved)
    try:
        spec = SPECS.validate_python(saved.spec)
    except ValidationError as error:
        raise InvalidInput(
            f"The file's spec is not valid: {error.errors()[0]['msg']}.", code="invalid_model_file"
        ) from None
    model = Model(shared_recipe(spec, limits, saved.memory.l2), saved.memory)
    if not trusted:
        counts = saved.version, *(position.offset for position in saved.streams.values())
        require(all(0 <= count < 2**53 for count in counts), "its version or offsets")
        try:
            integrity.check(model)
        except (ValueError, IndexError, TypeError, OverflowError):
            require(False, "its parts do not fit together")
    saved.memory.schema.share()
    return Record(uid, saved.version, model, saved.streams, saved.columns)
