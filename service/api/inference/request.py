"""An inference request: from its body to Rows."""

import zlib
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta, Struct

from algorithms.data.rows import Rows, listed
from algorithms.model.model import Model
from algorithms.numerics.arrays import Array
from algorithms.numerics.errors import InvalidInput, RowError, UnsupportedFormat
from service import signature
from service.api.inference import tensors
from service.formats import json_body
from service.formats.pieces import Faults, cut
from service.formats.reading import BodyLimits, Reading, quote
from service.formats.roles import array_names

_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


class OutputParameters(Struct):
    binary_data: bool | None = None
    classification: int = 0
    shared_memory_region: str | None = None


class Output(Struct):
    name: str
    parameters: OutputParameters | None = None


class Parameters(Struct):
    binary_data_output: bool = False
    interval: Annotated[float, Meta(gt=0, lt=1)] | None = None


class Request(Struct):
    """Clients add fields and parameters of their own, so unknown ones are passed over."""

    inputs: Annotated[list[tensors.Input], Meta(min_length=1)]
    id: str | None = None
    parameters: Parameters | None = None
    outputs: list[Output] | None = None


_decode = msgspec.json.Decoder(Request).decode


def read(body: bytes, encoding: str, json_length: str, model: Model, reading: Reading) -> tuple[Request, Rows]:
    """`json_length` is the header Inference-Header-Content-Length, which counts unpacked bytes."""
    data = memoryview(_unpacked(body, encoding.strip().lower(), reading.limits))
    if json_length and not (json_length.isdecimal() and len(json_length) < 20 and int(json_length) <= len(data)):
        raise InvalidInput("Inference-Header-Content-Length must be the length of the JSON that starts the body.")
    end = int(json_length or len(data))
    try:
        request = _decode(data[:end])
    except msgspec.ValidationError as error:
        raise InvalidInput(f"This is not an inference request: {error!s:.200}.", code="invalid_request") from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InvalidInput(
            f"The body cannot be read as JSON ({error!s:.200}). In JSON a missing value is null, not NaN. "
            "Binary tensors need the header Inference-Header-Content-Length.",
            code="invalid_json",
        ) from None
    return request, _rows(tensors.read_all(request.inputs, data[end:]), model, reading)


def _unpacked(body: bytes, encoding: str, limits: BodyLimits) -> bytes:
    if encoding in ("", "identity"):
        return body
    if encoding not in ("gzip", "x-gzip", "deflate"):
        raise UnsupportedFormat(f"Content-Encoding {quote(encoding)} is not supported. Use gzip, deflate or none.")
    stream = zlib.decompressobj(_GZIP_OR_ZLIB)
    try:
        plain = stream.decompress(body, limits.max_json + 1)
    except zlib.error:
        plain = b""
    limits.check("max_json", len(plain), "The unpacked body")
    if not stream.eof or stream.unused_data:
        raise InvalidInput(f"The body is not one whole {encoding} stream. Compress it again.")
    return plain


def _rows(arrays: dict[str, Array], model: Model, reading: Reading) -> Rows:
    reading.limits.check("max_cells", sum(array.size for array in arrays.values()), "The table of inputs")
    kinds = signature.features(model)
    (name, first), *others = arrays.items()
    if others or (name in kinds and first.size == len(first)):
        names = tuple(arrays)
        for name, array in arrays.items():
            if not array.size == len(array) == len(first):
                raise _wrong_shape(name, array, f"Give each feature's tensor the shape [{len(first)}].")
    else:
        names = _matrix_names(name, first, model, kinds, reading)
    blocks = [array.reshape(len(first), -1) for array in arrays.values()]
    if any(block.dtype == object for block in blocks) or not set(signature.words(kinds)).isdisjoint(names):
        return _as_objects(names, blocks, reading)
    with np.errstate(invalid="ignore"):
        numbers = np.hstack(blocks, dtype=np.float64)
    rows = next(cut(Rows(names, numbers), faults := Faults(), reading))
    if faults:
        raise RowError(faults[min(faults)], min(faults))
    assert isinstance(rows, Rows)
    return rows


def _matrix_names(name: str, matrix: Array, model: Model, kinds: dict[str, str], reading: Reading) -> tuple[str, ...]:
    width = matrix.size // len(matrix)
    if not kinds:
        model.config.limits.check_memory(200 * width, "Naming these columns")
        return array_names(width, reading)
    names, by_feature = tuple(kinds), f"a tensor for each feature, named {listed(list(kinds), 50)}."
    # Undeclared, categories do not keep their places among a table's numbers.
    if signature.words(kinds) and names != array_names(len(names), reading):
        raise _wrong_shape(name, matrix, f"This model's features are not all numbers, so send {by_feature}")
    if width != len(names):
        raise _wrong_shape(name, matrix, f"Send the shape [rows, {len(names)}], or {by_feature}")
    return names


def _wrong_shape(name: str, array: Array, advice: str) -> InvalidInput:
    return InvalidInput(f"The input {quote(name)} has the shape {list(array.shape)}. {advice}", code="wrong_shape")


def _as_objects(names: tuple[str, ...], blocks: list[Array], reading: Reading) -> Rows:
    """Rows with words go the way of JSON, so that a string means here just what it means there."""
    with np.errstate(invalid="ignore"):
        cells = np.hstack([block.astype(object) for block in blocks])
        cells[cells != cells] = None
    return json_body.from_object({"X": [dict(zip(names, row.tolist(), strict=True)) for row in cells]}, reading)
