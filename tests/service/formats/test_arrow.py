import datetime as dt
import gc
import io
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from algorithms.numerics.errors import InvalidInput, TooLarge
from service.formats.catalog import read_body
from service.formats.reading import BodyLimits

ARROW = "application/vnd.apache.arrow.stream"


def write(columns, new=pa.ipc.new_stream, **options):
    table, sink = pa.table(columns), io.BytesIO()
    with new(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table)
    return sink.getvalue()


@pytest.mark.parametrize("new", [pa.ipc.new_stream, pa.ipc.new_file])
@pytest.mark.parametrize("compression", [None, "zstd"])
def test_column_types(reader, new, compression):
    moment = dt.datetime(2024, 1, 2, 3, 4, 5)
    cases = {
        "single": (pa.array([0.5], pa.float32()), 0.5),
        "byte": (pa.array([3], pa.uint8()), 3),
        "flag": (pa.array([True]), 1),
        "decimal": (pa.array([Decimal("0.3")]), 0.3),
        "dictionary": (pa.array([" u "]).dictionary_encode(), "u"),
        "large": (pa.array(["12"], pa.large_string()), "12"),
        "view": (pa.array(["NA"], pa.string_view()), "NA"),
        "date": (pa.array([moment.date()]), "2024-01-02"),
        "time": (pa.array([moment.time()]), "03:04:05"),
        "moment": (pa.array([moment]), "2024-01-02T03:04:05"),
        "zoned": (pa.array([moment], pa.timestamp("ns", "+01:00")), "2024-01-02T04:04:05+01:00"),
        "span": (pa.array([dt.timedelta(minutes=1)]), 60),
    }
    columns = {name: array for name, (array, _) in cases.items()} | {"none": [None], "v": [[1, 2]], "y": [1]}
    x = {name: value for name, (_, value) in cases.items()} | {"v1": 1, "v2": 2}
    assert reader.both(write(columns, new, compression=compression), ARROW) == [(x, 1)]


def test_lists_are_array_rows(reader):
    pairs = pa.array([[1, 2], [3, None]], pa.list_(pa.float32(), 2))
    (rows,) = read_body(io.BytesIO(write({"v": pairs, "y": [[1, 2], [3, 4]]})), ARROW, None, reader.reading())
    assert rows.positional
    assert reader.plain([rows]) == [({"x1": 1, "x2": 2}, [1, 2]), ({"x1": 3}, [3, 4])]
    assert "1 values" in reader.whole(write({"v": [[1, 2], [3]], "y": [1, 2]}), ARROW)[1]


def test_one_stream_after_another(reader):
    body = write({"a": [1], "y": [2]}) + write({"y": [4], "a": [np.inf]})
    assert reader.both(body, ARROW) == [({"a": 1}, 2), "'a' is infinite. Send a finite number, or no value."]


def test_a_large_batch_from_a_file_comes_in_blocks(reader, tmp_path):
    matrix = np.random.default_rng(0).normal(size=(30_000, 41))
    (tmp_path / "body").write_bytes(write({str(at): matrix[:, at].copy() for at in range(41)}))
    with open(tmp_path / "body", "rb") as file:
        blocks = list(read_body(file, ARROW, None, reader.reading("40")))
    assert len(blocks) == 2
    np.testing.assert_array_equal(np.vstack([np.hstack([rows.numbers, rows.y]) for rows in blocks]), matrix)


def test_refusals(reader):
    body = write({"a": np.zeros(100_000), "y": np.zeros(100_000)}, compression="zstd")
    with pytest.raises(TooLarge, match="VERMIS_MAX_JSON"):
        reader.stream(body, ARROW, limits=BodyLimits(max_json=100_000))
    with pytest.raises(TooLarge, match="VERMIS_MAX_DECOMPRESSED"):
        reader.whole(body, ARROW, limits=BodyLimits(max_decompressed=100_000))
    with pytest.raises(InvalidInput, match="cut short"):
        reader.stream(body[:-20], ARROW)
    with pytest.raises(InvalidInput, match="ignore="):
        reader.whole(write({"a": [b"\xff"], "y": [1]}), ARROW)


def test_a_parquet_footer_does_not_wait_for_the_collector(reader):
    pq.write_table(pa.table({"x": [1.0], "y": [2.0]}), body := io.BytesIO())
    gc.collect()
    gc.disable()
    try:
        assert reader.whole(body.getvalue(), "application/vnd.apache.parquet") == [({"x": 1.0}, 2.0)]
        assert not [each for each in gc.get_objects() if type(each) is pq.FileMetaData]
    finally:
        gc.enable()
