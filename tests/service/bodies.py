"""A table as a body in each format."""

import csv
import gzip
import io
import json

import pyarrow as pa
import pyarrow.parquet
import xlsxwriter

from algorithms.model.catalog import ALGORITHMS

LEARNERS = [(name, rule) for name, algorithm in ALGORITHMS.items() for rule in algorithm.rules]
REGRESSIONS = [pair for pair in LEARNERS if "classes" not in ALGORITHMS[pair[0]].spec.model_fields]
CLASSIFIERS = [pair for pair in LEARNERS if pair not in REGRESSIONS]


def as_csv(records):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(records[0]))
    writer.writeheader()
    writer.writerows(records)
    return text.getvalue().encode()


def _arrow(records):
    table, sink = pa.Table.from_pylist(records), io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table, max_chunksize=11)
    return sink.getvalue()


def _parquet(records):
    sink = io.BytesIO()
    pyarrow.parquet.write_table(pa.Table.from_pylist(records), sink)
    return sink.getvalue()


def _xlsx(records):
    sink = io.BytesIO()
    with xlsxwriter.Workbook(sink, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate([records[0], *(record.values() for record in records)]):
            sheet.write_row(row, 0, list(cells))
    return sink.getvalue()


FORMATS = {
    "json": ("application/json", lambda records: json.dumps(records).encode()),
    "ndjson": ("application/x-ndjson", lambda records: "".join(json.dumps(each) + "\n" for each in records).encode()),
    "csv": ("text/csv", as_csv),
    "gzip": ("text/csv", lambda records: gzip.compress(as_csv(records))),
    "arrow": ("application/vnd.apache.arrow.stream", _arrow),
    "parquet": ("application/vnd.apache.parquet", _parquet),
    "xlsx": ("application/xlsx", _xlsx),
}


def body(records, form="csv"):
    """(bytes, media type), as `Server.post` takes them."""
    media_type, write = FORMATS[form]
    return write(records), media_type


def records_of(**columns):
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def codes(reply):
    return [warning["code"] for warning in reply.get("warnings", [])]


def flat_weights(reply):
    """The bias and the weights as one object of numbers, which `pytest.approx` can compare."""
    named = {"bias": reply["bias"], **reply["weights"]}
    if not isinstance(reply["bias"], list):
        return named
    return {f"{name}[{k}]": value for name, values in named.items() for k, value in enumerate(values)}
