"""State as bytes: MessagePack, with arrays as (dtype, shape, data). Nothing in it can run code."""

import functools
from typing import Any, TypeVar, cast, get_args

import msgspec
import numpy as np

from algorithms.data.vocabulary import Vocabulary
from algorithms.numerics.errors import InvalidInput
from algorithms.rules.term_table import TermTable

T = TypeVar("T")

_DTYPES = frozenset({"<f8", "<f4", "<i8", "<i4", "|u1", "|b1"})


def _encode(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.data if value.size and value.flags.c_contiguous else value.tobytes()
    if isinstance(value, Vocabulary):
        return value.parts()
    if isinstance(value, TermTable):
        return value.take()
    if isinstance(value, np.generic):
        return value.item()
    raise NotImplementedError(type(value))


def _array(stored: Any, expected: Any) -> np.ndarray[Any, Any]:
    dtype, shape, data = stored
    if dtype not in _DTYPES or (expected is not Any and np.dtype(dtype) != expected):
        raise ValueError(f"an array of {dtype!r:.20} does not belong here")
    return np.frombuffer(data, dtype).reshape(shape).copy()


def _decode(kind: Any, stored: Any) -> Any:
    if kind is Vocabulary:
        return Vocabulary(*msgspec.convert(stored[:2], tuple[list[str], list[str]]), _array(stored[2], np.int32))
    if kind is TermTable:
        return TermTable(_array(stored, np.float64))
    return _array(stored, _dtype(kind))


@functools.cache
def _dtype(kind: Any) -> Any:
    return get_args(get_args(kind)[1])[0]


def unpack_plain(data: bytes | memoryview | msgspec.Raw) -> Any:
    """Stored state as dicts, lists and arrays, whichever structs wrote it. `pack` takes it back."""
    return _with_arrays(unpack(data, cast(type[Any], Any)))


def _with_arrays(stored: Any) -> Any:
    if isinstance(stored, dict):
        return {name: _with_arrays(value) for name, value in stored.items()}
    if not isinstance(stored, list):
        return stored
    return _array(stored, Any) if stored and isinstance(stored[-1], bytes) else list(map(_with_arrays, stored))


pack = msgspec.msgpack.Encoder(enc_hook=_encode).encode


@functools.cache
def _decoder(kind: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(kind, dec_hook=_decode)


def unpack(data: bytes | memoryview | msgspec.Raw, kind: type[T]) -> T:
    key: Any = kind
    try:
        value: T = _decoder(key).decode(data)
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
        raise InvalidInput(f"The model file cannot be read: {error}.", code="invalid_model_file") from None
    return value
