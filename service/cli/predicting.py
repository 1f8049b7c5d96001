"""`predict`, `evaluate` and `effects`."""

import csv
import itertools
import json
import re
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack

from service.cli import views
from service.cli.client import connect, given, model_path
from service.cli.display import report, say, table, warn
from service.cli.failures import Misuse
from service.cli.files import rows_of, save
from service.formats.media_types import MEDIA_TYPES, format_of

_SHOWN_ROWS = 50
_LONG_NUMBER = re.compile(r"-?\d+\.\d{6,}(e[+-]?\d+)?")
"""These are rounded for the eye. Labels and IDs keep their spelling."""


def predict(options: Namespace) -> None:
    output = options.output or "-"
    kind = "json" if options.json else format_of(output) or "csv"
    if kind not in ("csv", "json", "arrow") or output.lower().endswith(".gz"):
        raise Misuse("Predictions are written as .csv, .json or .arrow. Give the output one of these extensions.")
    path, query = (
        model_path(options, "predict"),
        given(options, "ignore", "interval", "threshold", "include", "id", "keep", "sheet"),
    )
    with connect(options) as client, rows_of(options) as source, ExitStack() as stack:
        # The bar ends before the output starts, which may be on the same terminal.
        with source.body("Predicting", MEDIA_TYPES[kind]) as body:
            response = stack.enter_context(client.stream("POST", path, query, **body))
        if output != "-" or not sys.stdout.isatty():
            save(output, response.iter_bytes())
        elif kind == "json":
            print(json.dumps(json.loads(response.read())))
        else:
            _preview(response.iter_lines())
        warn(json.loads(response.headers.get("vermis-warnings", "[]")))


def _preview(lines: Iterator[str]) -> None:
    records = csv.reader(lines)
    header, *rows = itertools.islice(records, 1 + _SHOWN_ROWS)
    table(header, [[float(text) if _LONG_NUMBER.fullmatch(text) else text for text in row] for row in rows])
    if more := sum(1 for _ in records):
        say(f"And {more:,} more rows. Pipe the output, or pass -o FILE, for all of them.")


def evaluate(options: Namespace) -> None:
    with connect(options) as client, rows_of(options) as source, source.body("Evaluating") as body:
        query = given(options, "target", "ignore", "weight", "sheet", "threshold", "include")
        reply = client.call("POST", model_path(options, "evaluate"), query, **body)
    report(options, reply, views.evaluated)


def effects(options: Namespace) -> None:
    with connect(options) as client:
        reply = client.call("GET", model_path(options, "effects"), given(options, "top"))
    report(options, reply, views.effects)
