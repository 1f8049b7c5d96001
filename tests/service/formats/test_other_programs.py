"""What other programs write when left to their defaults."""

import datetime as dt
import io
import json
import struct
import uuid

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from algorithms.data.rows import tag_set
from algorithms.numerics.errors import InvalidInput
from service.formats.media_types import MEDIA_TYPES
from service.formats.reading import Roles

ARROW, PARQUET, XLSX = (MEDIA_TYPES[name] for name in ("arrow", "parquet", "xlsx"))


def written(write, **options):
    write(sink := io.BytesIO(), **options)
    return sink.getvalue()


@pytest.mark.parametrize(
    "column",
    [
        *(pd.period_range("2024-01-01", periods=2, freq=f) for f in ("Y", "Q", "Q-MAR", "M", "W", "W-TUE", "D")),
        pd.to_timedelta(["36h", "-90s"]),
        [uuid.UUID(int=1), uuid.UUID(int=2**100)],
    ],
)
def test_a_pandas_value_is_the_same_in_csv_and_arrow(reader, column):
    frame = pd.DataFrame({"g": column, "y": [1, 2]})
    rows = reader.whole(frame.to_csv())
    assert reader.whole(written(frame.to_feather), ARROW) == rows
    assert reader.whole(written(frame.to_parquet), PARQUET) == rows


def test_the_bins_of_cut(reader):
    bins = pa.DictionaryArray.from_arrays([1], [{"left": 0, "right": 4}, {"left": 4, "right": 10}])
    table, sink = pa.table({"g": bins, "y": [1]}), io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    assert reader.whole(sink.getvalue(), ARROW) == [({"g": str(pd.Interval(4, 10))}, 1)]


def test_categorical_numbers_are_words_but_not_as_labels(reader):
    frame = pd.DataFrame({"g": [10, 20], "y": [0, 1]}, dtype="category")
    for body, media_type in [(written(frame.to_parquet), PARQUET), (written(frame.to_feather), ARROW)]:
        assert reader.whole(body, media_type, classify=True) == [({"g": "10"}, 0), ({"g": "20"}, 1)]


def test_json_by_columns_or_by_lines(reader):
    frame = pd.DataFrame({"a": [0.5, 2], "g": ["u", None], "y": [1, 2]})
    for body in (frame.to_json(), frame.set_axis(["p", "q"]).to_json(), frame.to_json(orient="records", lines=True)):
        assert reader.whole(body, "application/json") == [({"a": 0.5, "g": "u"}, 1), ({"a": 2}, 2)]


def test_an_arrow_file_is_read_by_its_footer(reader):
    """polars and Arrow JS do not start a file with a stream's first message, and polars has views in dictionaries."""
    levels = pa.DictionaryArray.from_arrays(pa.array([1, None], pa.uint32()), pa.array(["u", "v"], pa.string_view()))
    table, sink = pa.table({"g": levels, "y": [1, 2]}), io.BytesIO()
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)
    body = sink.getvalue()
    assert reader.both(body[:8] + struct.pack("<ii", 4, -14) + body[16:], ARROW) == [({"g": "v"}, 1), ({}, 2)]
    with pytest.raises(InvalidInput, match="cut short"):
        reader.stream(body[:-20], ARROW)


def test_structs_and_spark_vectors(reader):
    dense = {"type": 1, "size": None, "indices": None, "values": [1.0, 2.0]}
    sparse = {"type": 0, "size": 2, "indices": [1], "values": [5.0]}
    table = pa.table({"user": [{"age": 3, "at": {"city": "Bath"}}, None], "v": [dense, sparse], "y": [1, 2]})
    assert reader.whole(written(lambda sink: pq.write_table(table, sink)), PARQUET) == [
        ({"user.age": 3, "user.at.city": "Bath", "v1": 1, "v2": 2}, 1),
        ({"v1": 0, "v2": 5}, 2),
    ]


def test_merged_cells_of_an_index(reader):
    frame = pd.DataFrame({"g": ["p", "p", "q"], "a": [1, 2, 1], "y": [1, 2, 3]})
    assert reader.whole(written(frame.set_index(["g", "a"]).to_excel), XLSX) == reader.whole(frame.to_csv())


def test_durations_and_a_merged_title(reader):
    with xlsxwriter.Workbook(sink := io.BytesIO(), {"default_date_format": "[h]:mm:ss"}) as book:
        sheet = book.add_worksheet()
        sheet.merge_range(0, 0, 0, 1, "y")
        sheet.write_column(1, 0, ["took", dt.timedelta(hours=1), dt.timedelta(hours=60)])
        sheet.write_column(1, 1, ["y", 1, 2])
    assert reader.whole(sink.getvalue(), XLSX) == [({"took": 3_600}, 1), ({"took": 216_000}, 2)]


def test_events_have_dotted_names_and_tags(reader):
    event = {"user": {"age": 3, "at": {"city": "Bath"}}, "tags": ["c++", "c#"], "raw": {"v": [[1]]}, "y": 1}
    x = {"user.age": 3, "user.at.city": "Bath", "tags": tag_set(["c++", "c#"])}
    roles = Roles(target=("y",), ignore=("raw",))
    lines = (json.dumps(event) + "\n") * 400
    assert reader.whole(lines, "application/x-ndjson", roles=roles) == [(x, 1)] * 400
    assert reader.whole(json.dumps({"x": event, "y": 1}), "application/json", roles=roles) == [(x, 1)]
    table = pa.Table.from_pylist([event])
    assert reader.whole(written(lambda sink: pq.write_table(table, sink)), PARQUET, roles=roles) == [(x, 1)]
    loose = {"user.age": 3, "user.at.city=Bath": 1, "tags=c++": 1, "tags=c#": 1}
    assert reader.whole(lines, "application/x-ndjson", roles=roles, sparse=True) == [(loose, 1)] * 400
