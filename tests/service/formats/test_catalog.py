import csv
import gzip
import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from algorithms.numerics.errors import InvalidInput, TooLarge, UnsupportedFormat, VermisError
from service.formats.catalog import find, open_stream
from service.formats.reading import BodyLimits

NDJSON, ARROW = "application/x-ndjson", "application/vnd.apache.arrow.stream"
PARQUET, LIBSVM, XLSX = "application/vnd.apache.parquet", "text/x-libsvm", "application/xlsx"
STREAMS = ["text/csv", NDJSON, ARROW]
TABLES = [*STREAMS, "application/json", PARQUET, XLSX]
SCHEMA = pa.schema({"a": pa.float64(), "b": pa.float64(), "kind": pa.string(), "y": pa.float64()})

# xlsxwriter keeps 16 digits.
numbers = st.floats(-1e30, 1e30).map(lambda value: float(f"{value:.15g}"))
words = st.sampled_from(["red", "Größe", 'say "hi"', "a,b", "two\nlines", "日本"])
record = st.fixed_dictionaries({"a": numbers, "b": st.none() | numbers, "kind": st.none() | words, "y": numbers})
records = st.lists(record, min_size=1, max_size=12)
SAMPLE = [{"a": row / 4, "b": None, "kind": "red", "y": 1.0} for row in range(5)]


def write(rows, media_type):
    if media_type == "application/json":
        return json.dumps(rows).encode()
    if media_type == NDJSON:
        return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()
    cells = [SCHEMA.names, *([row[name] for name in SCHEMA.names] for row in rows)]
    if media_type == "text/csv":
        csv.writer(text := io.StringIO()).writerows(cells)
        return text.getvalue().encode()
    sink, table = io.BytesIO(), pa.Table.from_pylist(rows, SCHEMA)
    if media_type == ARROW:
        with pa.ipc.new_stream(sink, SCHEMA) as writer:
            writer.write_table(table, max_chunksize=3)
    elif media_type == PARQUET:
        pq.write_table(table, sink, row_group_size=5)
    else:
        with xlsxwriter.Workbook(sink, {"in_memory": True}) as book:
            sheet = book.add_worksheet()
            for at, row in enumerate(cells):
                sheet.write_row(at, 0, row)
    return sink.getvalue()


def expected(rows):
    return [({name: v for name, v in row.items() if v is not None and name != "y"}, row["y"]) for row in rows]


@pytest.mark.parametrize("media_type", TABLES)
@given(rows=records, packed=st.booleans())
def test_every_format_gives_the_same_rows(reader, media_type, rows, packed):
    body = write(rows, media_type)
    assert reader.whole(gzip.compress(body) if packed else body, media_type) == expected(rows)


@pytest.mark.parametrize("media_type", STREAMS)
@given(rows=records, packed=st.booleans(), cuts=st.lists(st.integers(0, 5000), max_size=12))
def test_cuts_do_not_change_a_stream(reader, media_type, rows, packed, cuts):
    body = write(rows, media_type)
    body = gzip.compress(body[:9]) + gzip.compress(body[9:]) if packed else body
    assert reader.stream(body, media_type, cuts) == expected(rows)


@pytest.mark.parametrize("media_type", [*TABLES, LIBSVM])
def test_damaged_bodies_raise_only_our_errors(reader, media_type):
    body = b"1 1:0.5 7:1e3\n-1 2:4 # note\n" if media_type == LIBSVM else write(SAMPLE, media_type)
    random, refused = np.random.default_rng(0), 0
    for _ in range(100):
        damaged = np.frombuffer(body, np.uint8).copy()
        damaged[random.integers(len(body), size=2)] = random.integers(256, size=2)
        try:
            refused += any(isinstance(row, str) for row in reader.whole(damaged.tobytes(), media_type))
        except VermisError:
            refused += 1
    assert refused > 10


@pytest.mark.parametrize("media_type", STREAMS)
def test_a_completed_row_comes_at_once(reader, media_type):
    body = write(SAMPLE[:1], media_type)
    decoder = open_stream(media_type, None, reader.reading())
    assert reader.plain(decoder.feed(body[:-8] if media_type == ARROW else body)) == expected(SAMPLE[:1])


def test_an_unterminated_line_waits_for_a_clean_end(reader):
    decoder = open_stream("text/csv", None, reader.reading())
    assert reader.plain(decoder.feed(b"a,y\n1,2\n3,12.3")) == [({"a": 1}, 2)]
    assert reader.plain([*decoder.feed(b"45"), *decoder.finish()]) == [({"a": 3}, 12.345)]


def test_media_types(reader):
    assert (
        find("") is find(None) is find("application/x-www-form-urlencoded") is find("Application/JSON; charset=utf-8")
    )
    assert find("text/tab-separated-values") is find("text/csv")
    assert open_stream(PARQUET, None, reader.reading()) is None
    with pytest.raises(UnsupportedFormat, match="text/csv"):
        find("image/png")
    with pytest.raises(UnsupportedFormat, match="gzip"):
        reader.whole("a,y\n1,2", encoding="br")


@pytest.mark.parametrize("media_type", STREAMS)
def test_truncated_gzip(reader, media_type):
    body = gzip.compress(write(SAMPLE, media_type))[:-3]
    for read in (reader.whole, reader.stream):
        with pytest.raises(InvalidInput, match="cut short"):
            read(body, media_type)


def test_gzip_larger_than_a_block(reader):
    body = gzip.compress(b"a,y\n1,2" + b"\n" * 9_000_000 + b"3,4\n", 1)
    assert reader.stream(body, cuts=[]) == reader.whole(body, encoding="gzip") == [({"a": 1}, 2), ({"a": 3}, 4)]


@pytest.mark.parametrize(
    ("media_type", "setting"),
    [(kind, "max_cells") for kind in TABLES]
    + [("text/csv", "max_line"), (NDJSON, "max_line"), ("application/json", "max_json")]
    + [(PARQUET, "max_decompressed"), (XLSX, "max_decompressed")],
)
def test_limits_name_their_setting(reader, media_type, setting):
    with pytest.raises(TooLarge, match=f"VERMIS_{setting.upper()}"):
        reader.whole(write(SAMPLE, media_type), media_type, limits=BodyLimits(**{setting: 10}))


def test_gzip_is_limited(reader):
    with pytest.raises(TooLarge, match="VERMIS_MAX_DECOMPRESSED"):
        reader.whole(gzip.compress(bytes(10**6)), limits=BodyLimits(max_decompressed=1000))


@pytest.mark.parametrize("media_type", TABLES)
def test_missing_codes_and_targets(reader, media_type):
    rows = [{"a": -200.0, "b": 1.0, "kind": "unknown", "y": y} for y in (1.0, -200.0, None)]
    found = reader.whole(write(rows, media_type), media_type, missing=(-200, "unknown"))
    assert found == [({"b": 1}, 1), "left out", "left out"]


@pytest.mark.parametrize("media_type", TABLES)
def test_a_table_needs_a_target(reader, media_type):
    found = None
    try:
        found = reader.whole(write(SAMPLE, media_type), media_type, target=None)[0]
    except InvalidInput as error:
        found = error.detail
    assert "?target=" in found
    assert "'kind'" in found
