"""Arrow's many types, and those that pandas, DuckDB and Spark add, as the few that a table is read from.

Each value comes out as its writer would have spelled it in CSV, so that it is the same level in both.
"""

import json
import uuid
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from algorithms.data.rows import tag_set
from algorithms.numerics.errors import InvalidInput
from service.formats.numerals import floats
from service.formats.reading import Reading, quote

_DAY = 86_400
_MONTH = 30 * _DAY
"""As SQL counts a month of an interval."""
_PERIOD_UNITS = {"M": "M", "D": "D", "h": "h", "H": "h", "min": "m", "T": "m", "s": "s", "S": "s"}
_WEEK_ENDS = ("THU", "FRI", "SAT", "SUN", "MON", "TUE", "WED")
"""From the weekday of 1 January 1970."""
_SPARK_VECTOR = ["type", "size", "indices", "values"]


def is_text(array: pa.Array) -> bool:
    return bool(array.type == pa.string())


def is_coded(array: pa.Array) -> bool:
    return isinstance(array, pa.DictionaryArray)


def is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_fixed_size_list(kind) or pa.types.is_list(kind) or pa.types.is_large_list(kind))


def is_elaborate(field: pa.Field) -> bool:
    """Whether `leaves` may give anything but the column itself."""
    return bool(pa.types.is_struct(field.type) or _extension(field)[0] or _is_tags(field.type))


def leaves(field: pa.Field, array: pa.Array, reading: Reading) -> Iterator[tuple[str, pa.Array]]:
    """A column without its extension type, or a column with a dotted name for each field of a struct."""
    name, details = _extension(field)
    array = array.storage if isinstance(array, pa.ExtensionArray) else array
    # A model that holds the items of such lists by position goes on doing so.
    if _is_tags(array.type) and f"{field.name}1" not in reading.known:
        sets = [None if tags is None else tag_set(filter(None, tags)) for tags in array.to_pylist()]
        yield field.name, pa.array(sets, pa.string())
    elif name or not pa.types.is_struct(array.type) or reading.roles.leaves_out(field.name):
        yield field.name, _unwrapped(name, details, array)
    elif [part.name for part in array.type] == _SPARK_VECTOR:
        yield field.name, _spark_vectors(field.name, array, reading)
    else:
        for part, values in zip(array.type, array.flatten(), strict=True):
            yield from leaves(part.with_name(f"{field.name}.{part.name}"), values, reading)


def categories_in(schema: pa.Schema) -> set[str]:
    """The columns that the writer marked as categorical. Parquet keeps that of numbers only in pandas' notes."""
    marked = {field.name for field in schema if pa.types.is_dictionary(field.type)}
    try:
        columns = (schema.pandas_metadata or {}).get("columns", ())
        return marked | {column["field_name"] for column in columns if column["pandas_type"] == "categorical"}
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError):
        return marked


def simplify(name: str, array: pa.Array) -> pa.Array:
    """Any scalar column as booleans, integers, float64 or strings. Dates and times become ISO 8601."""
    kind, types = array.type, pa.types
    if kind == pa.float64() or kind == pa.string() or types.is_integer(kind) or types.is_boolean(kind):
        return array
    if types.is_floating(kind) or types.is_null(kind):
        return array.cast(pa.float64())
    if types.is_dictionary(kind):
        levels = array.dictionary
        if types.is_struct(getattr(levels.type, "storage_type", levels.type)):
            levels = _intervals(name, levels)
        return simplify(name, levels).take(array.indices)
    if types.is_run_end_encoded(kind):
        return simplify(name, pc.run_end_decode(array))
    if types.is_duration(kind):
        per_second = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[kind.unit]
        return pa.array(floats(array.cast(pa.int64())) / per_second)
    if kind == pa.month_day_nano_interval():
        spans = array.to_pylist()
        return pa.array([s and s.months * _MONTH + s.days * _DAY + s.nanoseconds / 1e9 for s in spans], pa.float64())
    try:
        text = array.cast(pa.string())
    except pa.ArrowException:
        raise _unreadable(name, kind) from None
    if types.is_decimal(kind):
        # Through text, so that each rounds to the nearest float.
        return text.cast(pa.float64())
    if types.is_temporal(kind):
        text = pc.replace_substring_regex(pc.replace_substring(text, " ", "T"), r"\.0+($|[Z+-])", r"\1")
        return pc.replace_substring_regex(text, r"(T.*[+-]\d\d)(\d\d)$", r"\1:\2")
    return text


def parquet_intervals(array: pa.Array) -> pa.Array:
    """Seconds, from the months, days and milliseconds that pyarrow leaves as twelve bytes."""
    parts = np.frombuffer(b"".join(array.fill_null(bytes(12)).to_pylist()), "<u4").reshape(-1, 3)
    return pa.array(parts @ np.array([_MONTH, _DAY, 1e-3]), mask=array.is_null().to_numpy(zero_copy_only=False))


def _is_tags(kind: pa.DataType) -> bool:
    if not is_list(kind):
        return False
    items = kind.value_type.value_type if pa.types.is_dictionary(kind.value_type) else kind.value_type
    return items in (pa.string(), pa.large_string(), pa.string_view())


def _unreadable(name: str, kind: object) -> InvalidInput:
    return InvalidInput(
        f"Column {quote(name)} holds {quote(str(kind))}, which cannot be read as numbers, dates or UTF-8 text. "
        "Convert it, or leave it out with ?ignore=."
    )


def _extension(field: pa.Field) -> tuple[str, dict[str, Any]]:
    """An extension's name and parameters. They are in the type if its library is loaded, and else beside it."""
    kind, notes = field.type, field.metadata or {}
    if isinstance(kind, pa.BaseExtensionType):
        name, text = kind.extension_name, kind.__arrow_ext_serialize__() if isinstance(kind, pa.ExtensionType) else b""
    else:
        name, text = notes.get(b"ARROW:extension:name", b"").decode(), notes.get(b"ARROW:extension:metadata")
    try:
        return name, dict(json.loads(text)) if text else {}
    except (TypeError, ValueError, RecursionError):
        return name, {}


def _unwrapped(extension: str, details: dict[str, Any], array: pa.Array) -> pa.Array:
    if extension == "arrow.uuid" and array.type == pa.binary(16):
        return pa.array([value and str(uuid.UUID(bytes=value)) for value in array.to_pylist()], pa.string())
    if extension == "pandas.period" and array.type == pa.int64():
        spelled = _periods(array.fill_null(0).to_numpy(), str(details.get("freq")))
        return pa.array(spelled, mask=array.is_null().to_numpy(zero_copy_only=False))
    return array


def _periods(counts: Any, frequency: str) -> Any:
    """pandas stores a period as a count of its unit since 1970."""
    unit, _, anchor = frequency.lstrip("0123456789").partition("-")
    if unit in ("Y", "A"):
        return counts + 1970
    if unit == "Q":
        return np.array([f"{1970 + count // 4}Q{count % 4 + 1}" for count in counts.tolist()], str)
    if unit == "W" and anchor in _WEEK_ENDS:
        last = (7 * (counts - 1) + _WEEK_ENDS.index(anchor)).astype("datetime64[D]")
        return np.datetime_as_string(last - np.timedelta64(6, "D")) + "/" + np.datetime_as_string(last)
    if unit not in _PERIOD_UNITS:
        return counts
    moments = counts.astype(f"datetime64[{_PERIOD_UNITS[unit]}]")
    return np.datetime_as_string(moments.astype("datetime64[m]") if _PERIOD_UNITS[unit] == "h" else moments)


def _intervals(name: str, bins: pa.Array) -> pa.Array:
    """The bins of pandas' `cut`."""
    closed = _extension(pa.field(name, bins.type))[1].get("closed", "right")
    bins = getattr(bins, "storage", bins)
    if [part.name for part in bins.type] != ["left", "right"]:
        raise _unreadable(name, bins.type)
    opening, closing = "(["[closed in ("left", "both")], ")]"[closed in ("right", "both")]
    return pa.array([b and f"{opening}{b['left']}, {b['right']}{closing}" for b in bins.to_pylist()], pa.string())


def _spark_vectors(name: str, array: pa.Array, reading: Reading) -> pa.Array:
    """Spark ML's vectors as lists. A dense one has only `values`; a sparse one has `size` and `indices` too."""
    _, sizes, indices, values = array.flatten()
    if not (is_list(indices.type) and is_list(values.type) and pa.types.is_integer(sizes.type)):
        raise _unreadable(name, array.type)
    if sizes.null_count == len(sizes):
        return values
    width = pc.max(sizes).as_py()
    reading.limits.check("max_cells", width * len(array), "A batch of vectors")
    lengths = pc.list_value_length(values).fill_null(0).to_numpy()
    rows = np.repeat(np.arange(len(array)), lengths)
    places = np.arange(len(rows)) - (np.cumsum(lengths) - lengths)[rows]
    try:
        matrix = np.zeros((len(array), width))
        places[sizes.is_valid().to_numpy(zero_copy_only=False)[rows]] = indices.flatten().to_numpy()
        matrix[rows, places] = floats(values.flatten())
    except (IndexError, ValueError):
        raise InvalidInput(f"The vectors in column {quote(name)} differ in size. Send one size in every row.") from None
    return pa.FixedSizeListArray.from_arrays(matrix.reshape(-1), width, mask=values.is_null())
