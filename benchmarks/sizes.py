"""Each everyday job on a messy table, small, large and ten times that, over HTTP and from the command line.

Times are CPU seconds: the service's, and the command's where there is one. None should grow faster than the rows.
"""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

import numpy as np
import pandas as pd
import psutil

from benchmarks import servers
from benchmarks.harness import Result, attempt
from benchmarks.inputs import CSV, LINEAR, LOGISTIC
from benchmarks.wire import Connection
from service.formats.media_types import MEDIA_TYPES, UPLOAD
from tests.server import ROOT, Server

SIZES = 200, 10_000, 100_000
COLUMNS = ["when", "shop", "region", "price", "items", "age", "distance"]
AUTO = {"basis": {"type": "auto"}}
TEXT = {"kinds": {"note": "text"}}
FLEET = LINEAR | {"by": "till"}
_BOUNDARY = "a-form-with-one-file"


class Job(NamedTuple):
    name: str
    spec: dict[str, Any]
    call: str
    options: dict[str, Any] = {}  # noqa: RUF012
    """Query parameters, which are the command's options too."""
    target: str = "amount"
    more: tuple[str, ...] = ()
    """Columns beside COLUMNS."""
    first: str = ""
    """The call that the model has had already, on the same rows."""
    form: str = "csv"
    challenger: dict[str, Any] | None = None


def _classes(name: str, call: str, spec: dict[str, Any] | None = None, **fields: Any) -> Job:
    return Job(name, LOGISTIC | (spec or {}), call, target="returned", **fields)


JOBS = [
    Job("numbers, gaps, dates and categories", LINEAR, "fit"),
    Job("numbers, gaps, dates and categories", LINEAR, "learn"),
    _classes("two classes", "fit"),
    _classes("two classes, balanced", "learn", {"class_weight": "balanced"}),
    Job("six classes", LOGISTIC, "fit", target="carrier"),
    Job("six classes", LOGISTIC, "learn", target="carrier"),
    Job("rare levels", LINEAR, "fit", more=("product",)),
    _classes("two classes, rare levels", "fit", more=("product",)),
    _classes("crossed IDs", "learn", {"interactions": [["product", "shop"]]}, more=("product",)),
    _classes("text", "fit", TEXT, more=("note",)),
    _classes("text", "learn", TEXT, more=("note",)),
    Job("interactions", LINEAR | {"interactions": [["shop", "price"], ["when", "region"]]}, "fit"),
    *(Job(f"`{family}`", LINEAR | {"family": family}, "fit") for family in ("poisson", "gamma", "huber", "quantile")),
    Job("`tweedie`", LINEAR | {"family": "tweedie"}, "learn"),
    Job('`"l1": "auto"`', LINEAR | {"l1": "auto"}, "fit"),
    _classes("`l1` on text", "fit", TEXT | {"l1": 1e-3}, more=("note",)),
    Job("`cv`", LINEAR, "fit", {"cv": 5}),
    _classes("`cv` in order", "fit", options={"cv": 5, "ordered": True}),
    Job("intervals and `keep`", LINEAR, "predict", {"interval": 0.9, "keep": "shop"}, first="fit"),
    Job("intervals after `learn`", LINEAR, "predict", {"interval": 0.9}, first="learn"),
    Job("contributions", LINEAR, "predict", {"include": "contributions"}, first="fit"),
    _classes("thresholds", "evaluate", options={"include": "thresholds"}, first="fit"),
    _classes("text and rare levels", "effects", TEXT, more=("note", "product"), first="learn"),
    Job("the `auto` basis", LINEAR | AUTO, "fit"),
    Job("the `auto` basis", LINEAR | AUTO, "learn"),
    Job("contributions under the `auto` basis", LINEAR | AUTO, "predict", {"include": "contributions"}, first="fit"),
    Job("with a challenger", LINEAR, "learn", challenger=LINEAR | {"family": "gamma"}),
    Job("a resent stream", LINEAR, "learn", {"stream": "orders"}, first="learn"),
    _classes("into a label window", "predict", {"labels": {"window": 3600, "default": "no"}}, options={"id": "ref"}),
    _classes("for remembered rows", "labels", options={"id": "ref"}, first="predict"),
    Job("a fleet", FLEET, "fit", more=("till",)),
    Job("a fleet", FLEET, "learn", more=("till",)),
    Job("a fleet", FLEET, "predict", {"interval": 0.9}, more=("till",), first="learn"),
    Job("a fleet", FLEET, "members", more=("till",), first="learn"),
    Job("nested objects and tags", LINEAR, "learn", more=("buyer", "tags"), form="ndjson"),
    Job("semicolons and decimal commas", LINEAR, "fit", form="txt"),
    Job("pandas' categories in Parquet", LINEAR, "fit", form="parquet"),
    Job("an uploaded workbook", LINEAR, "fit", form="xlsx"),
]
_WRITERS: dict[str, Callable[[pd.DataFrame, Path], object]] = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "txt": lambda table, path: table.to_csv(path, index=False, sep=";", decimal=","),
    "ndjson": lambda table, path: table.to_json(path, orient="records", lines=True, date_format="iso"),
    "parquet": lambda table, path: table.astype({"shop": "category", "items": "category"}).to_parquet(path),
    "xlsx": lambda table, path: table.to_excel(path, index=False, engine="xlsxwriter"),
}


def run(quick: bool) -> Iterator[Result]:
    tables = [_orders(rows // 50 + 100 if quick else rows) for rows in SIZES]
    with servers.vermis() as server, servers.scratch() as folder:
        for job in JOBS:
            yield from attempt(f"`{job.call}`, {job.name}", _measure, server, job, tables, folder)


def _orders(rows: int) -> pd.DataFrame:
    """A shop's orders over a year. Products, words and tills become more as the rows do."""
    random = np.random.default_rng(20)
    shop, region, product = random.integers(37, size=rows), random.integers(6, size=rows), random.zipf(1.4, rows)
    seconds, items = np.sort(random.integers(365 * 86_400, size=rows)), 1 + random.poisson(1.5, rows)
    price, age, distance = random.lognormal(3, 0.7, rows), random.integers(18, 90, rows), random.gamma(2, 9, rows)
    words = random.zipf(1.3, (rows, 8)) % 50_000
    signal = 0.3 * np.sin(shop) + 0.2 * np.cos(product) + 0.2 * np.sin(seconds * (2 * np.pi / 86_400))
    risk = 3 * signal + distance / 20 + (words == 5).any(axis=1) - 3.5
    table = {
        "ref": [f"order-{row}" for row in range(rows)],
        "when": pd.Timestamp("2025-01-01") + pd.to_timedelta(seconds, "s"),
        "shop": np.char.add("shop ", shop.astype(str)),
        "region": np.array(["north", "south", "east", "west", "centre", None])[region],
        "price": price.round(2),
        "items": items,
        "age": np.where(random.random(rows) < 0.1, np.nan, age),
        "distance": distance.round(1),
        "product": np.char.add("p", product.astype(str)),
        "till": np.char.add("t", random.integers(rows // 40, size=rows).astype(str)),
        "note": [" ".join(f"w{word}" for word in row) for row in words.tolist()],
        "buyer": [
            {"visits": int(count), "home": {"zone": f"z{zone}"}} for count, zone in zip(items, shop, strict=True)
        ],
        "tags": [[f"#{word % 200}" for word in row[:3]] for row in words.tolist()],
        "amount": (price * items * np.exp(signal) * random.gamma(20, 0.05, rows)).round(2),
        "returned": np.where(random.logistic(size=rows) < risk, "yes", "no"),
        "carrier": np.char.add("c", ((region + distance / 15 + random.normal(size=rows)).astype(int) % 6).astype(str)),
    }
    return pd.DataFrame(table)


def _measure(case: str, server: Server, job: Job, tables: list[pd.DataFrame], folder: Path) -> Iterator[Result]:
    file, service = folder / f"orders.{job.form}", psutil.Process(server.process.pid)
    times: dict[Callable[[Server, Job, str, Path], None], list[float]] = {_over_http: [], _by_command: []}

    def spent() -> float:
        own = os.times()
        return float(sum(service.cpu_times()[:2]) + own.children_user + own.children_system)

    for table in tables:
        _WRITERS[job.form](table[[*COLUMNS, *job.more, job.target, *["ref"] * ("id" in job.options)]], file)
        for send, seconds in times.items():
            model = server.model(**job.spec)
            if job.challenger:
                server.client.put(f"{model}/challengers/other", json=job.challenger).raise_for_status()
            if job.first:
                shared = job.options if job.first in (job.call, "predict") else {}
                _over_http(server, job._replace(call=job.first, options=shared), model, file)
            before = spent()
            send(server, job, model, file)
            seconds.append(spent() - before)
            server.client.delete(model).raise_for_status()
    http, command = (", ".join(f"{each:.2f}" for each in seconds) for seconds in times.values())
    note = f"{', '.join(f'{len(table):,}' for table in tables)} rows: {http} s over HTTP; {command} s by the command"
    # The kernel counts CPU time in hundredths of a second.
    _, large, tenfold = (max(each, 0.01) for each in times[_over_http])
    yield Result(case, "× the time", tenfold / large, target="≤ 10", note=note)


def _options(job: Job) -> dict[str, Any]:
    if job.call == "predict":
        return job.options | ({} if job.first else {"ignore": job.target})
    return job.options | ({"target": job.target} if _takes_rows(job) else {})


def _takes_rows(job: Job) -> bool:
    return job.call not in ("effects", "members")


def _over_http(server: Server, job: Job, model: str, file: Path) -> None:
    path, body = f"{model}/{job.call}?{urlencode(_options(job))}", file.read_bytes()
    if job.form == "xlsx":
        head = f'--{_BOUNDARY}\r\nContent-Disposition: form-data; name="file"; filename="{file.name}"\r\n\r\n'
        body, content_type = (
            head.encode() + body + f"\r\n--{_BOUNDARY}--\r\n".encode(),
            f"{UPLOAD}; boundary={_BOUNDARY}",
        )
    else:
        content_type = MEDIA_TYPES.get(job.form, CSV)
    with Connection(server.url) as connection:
        connection.call(*(("POST", path, body, content_type) if _takes_rows(job) else ("GET", path)))


def _by_command(server: Server, job: Job, model: str, file: Path) -> None:
    options = [f"--{name}" if value is True else f"--{name}={value}" for name, value in _options(job).items()]
    words = [job.call, model.rpartition("/")[2], *[str(file)] * _takes_rows(job), *options, "--url", server.url]
    done = subprocess.run([sys.executable, "-m", "service", *words], cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
