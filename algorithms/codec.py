"""State as bytes: MessagePack, with arrays as (dtype, shape, data). Nothing in it can run code."""

import functools
from typing import Any, TypeVar, get_args

import msgspec
import numpy as np

from algorithms.errors import InvalidInput
from algorithms.features.vocabulary import Vocabulary
from algorithms.term_table import TermTable

T = TypeVar("T")

_DTYPES = frozenset({"<f8", "<f4", "<i8", "<i4", "|u1", "|b1"})


def _encode(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.data if value.size and value.flags.c_contiguous else value.tobytes()
    if isinstance(value, Vocabulary):
        return value.names()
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
        return Vocabulary(msgspec.convert(stored, list[str]))
    if kind is TermTable:
        return TermTable(_array(stored, np.float64))
    return _array(stored, _dtype(kind))


@functools.cache
def _dtype(kind: Any) -> Any:
    return get_args(get_args(kind)[1])[0]


pack = msgspec.msgpack.Encoder(enc_hook=_encode).encode


@functools.cache
def _decoder(kind: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(kind, dec_hook=_decode)


def unpack(data: bytes | memoryview, kind: type[T]) -> T:
    key: Any = kind
    try:
        value: T = _decoder(key).decode(data)
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
        raise InvalidInput(f"The model file cannot be read: {error}.", code="invalid_model_file") from None
    return value
