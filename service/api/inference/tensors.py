"""Tensors on the wire: row-major, as JSON or as little-endian bytes after the JSON."""

import contextlib
import math
import re
import struct
from typing import Annotated, Any

import msgspec
import numpy as np
import simdjson
from msgspec import Meta, Raw, Struct

from algorithms.numerics.arrays import Array
from algorithms.numerics.errors import InvalidInput
from service.api.replies import json_list
from service.formats.reading import quote

DATATYPES: dict[str, np.dtype] = {
    "BOOL": np.dtype(bool),
    **{f"UINT{8 * size}": np.dtype(f"<u{size}") for size in (1, 2, 4, 8)},
    **{f"INT{8 * size}": np.dtype(f"<i{size}") for size in (1, 2, 4, 8)},
    **{f"FP{8 * size}": np.dtype(f"<f{size}") for size in (2, 4, 8)},
    "BYTES": np.dtype(object),
}
DATATYPE_OF = {dtype: name for name, dtype in DATATYPES.items()}
BFLOAT = "BF16"
"""The upper half of a float32. numpy has no such type."""

_LISTS: dict[str, Any] = {
    "b": list[bool],
    "u": list[int],
    "i": list[int],
    "f": list[float | None],
    "O": list[str | None],
}
_NESTED = re.compile(rb"\[\s*\[")
_LENGTH = struct.Struct("<I")

Size = Annotated[int, Meta(ge=0)]


class InputParameters(Struct):
    binary_data_size: Size | None = None


class Input(Struct):
    name: str
    shape: list[Size]
    datatype: str
    parameters: InputParameters | None = None
    data: Raw = Raw()

    def fault(self, what: str) -> InvalidInput:
        return InvalidInput(f"The input {quote(self.name)} {what}", code="invalid_tensor")


def read_all(inputs: list[Input], binary: memoryview) -> dict[str, Array]:
    """The tensors by name. Those sent as bytes follow one another in `binary`."""
    arrays: dict[str, Array] = {}
    start = 0
    for tensor in inputs:
        if tensor.name in arrays:
            raise tensor.fault("comes twice. Send it once.")
        if tensor.datatype not in DATATYPES and tensor.datatype != BFLOAT:
            raise tensor.fault(f"has no known datatype. Use one of {', '.join(DATATYPES)} or {BFLOAT}.")
        if len(tensor.shape) not in (1, 2) or 0 in tensor.shape:
            raise tensor.fault("needs the shape [rows, features] or [rows], with at least one of each.")
        size = tensor.parameters.binary_data_size if tensor.parameters else None
        if size is None:
            values = _from_json(tensor)
        elif start + size > len(binary):
            raise tensor.fault("ends after the body. Check binary_data_size and Inference-Header-Content-Length.")
        else:
            values, start = _from_bytes(tensor, binary[start : start + size]), start + size
        if len(values) != math.prod(tensor.shape):
            raise tensor.fault(f"has {len(values):,} values, which do not fill its shape, {tensor.shape}.")
        arrays[tensor.name] = values.reshape(tensor.shape)
    if start < len(binary):
        raise InvalidInput("Bytes are left after the last input. Check each binary_data_size.", code="invalid_tensor")
    return arrays


def _from_json(tensor: Input) -> Array:
    if not tensor.data:
        raise tensor.fault("has neither `data` nor the parameter binary_data_size. Send one of them.")
    dtype = DATATYPES.get(tensor.datatype)
    # Numbers keep the digits that were written, whatever width they claim.
    dtype = np.dtype(np.float64) if dtype is None or dtype.kind == "f" else dtype
    if dtype.kind == "f" and (text := bytes(tensor.data)).startswith(b"[") and text.find(b"[", 1) < 0:
        # Plain numbers need no Python object each. Nulls, and all that is wrong, are left to the general reader.
        with contextlib.suppress(RuntimeError, TypeError, ValueError):
            parsed: Any = simdjson.Parser().parse(text)
            return np.frombuffer(parsed.as_buffer(of_type="d"))
    flat = _LISTS[dtype.kind]
    try:
        if not _NESTED.match(memoryview(tensor.data)):
            return np.array(msgspec.json.decode(tensor.data, type=flat), dtype)
        rows = msgspec.json.decode(tensor.data, type=list[flat])  # type: ignore[valid-type]
        if set(map(len, rows)) != {math.prod(tensor.shape[1:])}:
            raise tensor.fault(f"has rows that do not fit its shape, {tensor.shape}.")
        return np.array(rows, dtype).ravel()
    except (msgspec.MsgspecError, OverflowError, UnicodeError) as error:
        raise tensor.fault(f"holds data that is not {tensor.datatype}: {error!s:.200}.") from None


def _from_bytes(tensor: Input, data: memoryview) -> Array:
    try:
        if tensor.datatype == "BYTES":
            return np.array(_strings(data), object)
        if tensor.datatype == BFLOAT:
            return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32)
        if tensor.datatype == "BOOL":
            return np.frombuffer(data, np.uint8).astype(bool)
        return np.frombuffer(data, DATATYPES[tensor.datatype])
    except UnicodeError:
        raise tensor.fault("holds a string that is not UTF-8. Encode it so.") from None
    except (ValueError, struct.error):
        raise tensor.fault(f"has bytes that are not whole {tensor.datatype} values. Check binary_data_size.") from None


def _strings(data: memoryview) -> list[str]:
    """Each comes after its length."""
    strings, end = [], 0
    while end < len(data):
        start = end + _LENGTH.size
        end = start + _LENGTH.unpack_from(data, end)[0]
        if end > len(data):
            raise ValueError
        strings.append(str(data[start:end], "utf-8"))
    return strings


def write(name: str, values: Array, binary: bool) -> tuple[dict[str, Any], bytes]:
    """An output's JSON, and the bytes that follow the reply's."""
    tensor = {"name": name, "datatype": DATATYPE_OF[values.dtype], "shape": values.shape}
    if not binary:
        return tensor | {"data": json_list(values.ravel())}, b""
    if values.dtype == object:
        data = b"".join(_LENGTH.pack(len(text)) + text for text in map(str.encode, values.tolist()))
    else:
        data = values.tobytes()
    return tensor | {"parameters": {"binary_data_size": len(data)}}, data
