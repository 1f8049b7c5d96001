"""Durable single-row `learn` on PostgreSQL, with one replica and with two. Everything shares this machine's cores."""

import contextlib
import re
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.harness import Result, attempt
from benchmarks.inputs import gaussian, named_rows
from benchmarks.load import Load, load
from tests.postgres import Postgres, binaries, sql
from tests.server import Server

WIDTH, CONNECTIONS, MODELS, WARM_UP = 20, 64, 16, 2_000


def run(quick: bool) -> Iterator[Result]:
    if not binaries():
        print("The replicas' cases are left out: PostgreSQL is not installed.", file=sys.stderr)
        return
    with Postgres() as postgres, contextlib.ExitStack() as stack:
        url = postgres.database()
        servers: list[Server] = []
        for case, replicas, models, routed in (
            ("1 replica, 1 model", 1, 1, True),
            (f"1 replica, {MODELS} models", 1, MODELS, True),
            (f"2 replicas, {MODELS} models, each sent to one", 2, MODELS, True),
            ("2 replicas, 1 model, sent to both", 2, 1, False),
        ):
            if len(servers) < replicas:
                servers.append(stack.enter_context(Server(store=url).compiled()))
            yield from attempt(case, _commits, url, servers, models, routed, 1 if quick else 5)


def _commits(case: str, url: str, servers: list[Server], models: int, routed: bool, seconds: int) -> Iterator[Result]:
    x, y = gaussian(WARM_UP, WIDTH)
    bodies, replicas = named_rows(x[:200], y[:200]), len(servers)
    paths = [servers[0].model() for _ in range(models)]
    for path in paths:
        servers[0].post(f"{path}/learn", {"X": x.tolist(), "y": y.tolist()})

    def drive(number: int) -> Load:
        own = paths[number::replicas] if routed else paths
        requests = [(f"{path}/learn", body) for body in bodies for path in own]
        return load(servers[number].url, requests, seconds, CONNECTIONS // replicas)

    before = _counts(servers, url)
    with ThreadPoolExecutor(replicas) as pool:
        loads = list(pool.map(drive, range(replicas)))
    transactions, logged = (late - early for late, early in zip(_counts(servers, url), before, strict=True))
    replies = sum(each.replies for each in loads)
    versions = dict(sql(url, "SELECT '/v1/models/' || id, version FROM vermis.models"))
    kept = sum(versions[path] - 1 for path in paths)
    if kept < replies:
        raise RuntimeError(f"{replies} rows were acknowledged, and {kept} kept.")
    note = (
        f"p99 {max(each.p99 for each in loads):.0f} ms; {replies / transactions:.0f} rows a transaction; "
        f"{logged / replies:,.0f} bytes of WAL a row"
    )
    yield Result(case, "commits/s", sum(each.rate for each in loads), note=note)


def _counts(servers: list[Server], url: str) -> tuple[float, float]:
    """The replicas' transactions so far, and the bytes of the database's write-ahead log."""
    pages = "".join(server.client.get("/metrics").text for server in servers)
    transactions = sum(map(float, re.findall(r"^vermis_commits_total (\S+)", pages, re.MULTILINE)))
    return transactions, float(sql(url, "SELECT pg_current_wal_lsn() - '0/0'")[0][0])
