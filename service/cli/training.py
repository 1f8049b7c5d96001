"""`fit` and `learn`."""

import contextlib
import glob
import json
import os
import secrets
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from time import sleep
from typing import Any

from algorithms.numerics.errors import VermisError
from service.cli import views
from service.cli.choosing import completed
from service.cli.client import Client, connect, given, model_path
from service.cli.creating import model_for
from service.cli.display import Reply, progress, report
from service.cli.failures import Misuse, Refused, Unreachable, needing, tell
from service.cli.files import Source, rows_of

_ROLES = "target", "ignore", "weight", "sheet"
_FIRST_WAIT, _LONGEST_WAIT = 0.25, 10.0
_STAGE_WAIT = 2.0


def fit(options: Namespace) -> None:
    if options.scheduler:
        reply = _fit_on_dask(options)
    else:
        with (
            connect(options) as client,
            rows_of(options) as source,
            model_for(client, options, partial(completed, client, options, source)),
            source.body("Fitting", stage=partial(_stage, client, options)) as body,
        ):
            reply = client.call("POST", model_path(options, "fit"), given(options, *_ROLES, "cv", "ordered"), **body)
    report(options, reply, views.model)


def _stage(client: Client, options: Namespace) -> Reply | None:
    """The fit itself reports a service that has gone."""
    with contextlib.suppress(VermisError):
        fits: list[Reply] = client.call("GET", model_path(options, "progress"), timeout=_STAGE_WAIT)["fits"]
        return fits[-1] if fits else None
    return None


def _fit_on_dask(options: Namespace) -> Reply:
    paths = _matches(options.files)
    if options.cv or options.ordered:
        raise Misuse("A fit on Dask takes no --cv. Hold some files back, and run `vermis evaluate` on them.")
    if options.format or options.decimal or options.charset or options.base:
        raise Misuse("With --scheduler, files go by their names. Leave out --format, --decimal, --charset and --base.")
    with connect(options) as client, model_for(client, options) as summary, _marked(client, options) as mark:
        with needing("dask", "dask", "distributed"), progress("Fitting"):
            from service.api.replies import encode
            from service.cli.local import settings_of
            from service.partitioned import fit_files
            from service.store import files

            limits, earlier = settings_of(options).limits, None
            if not options.target:
                # The summary does not say which column is the weight, but the model's file does.
                with client.stream("GET", model_path(options, "export")) as response:
                    earlier = files.load(response.read(), "", limits, trusted=True).columns
            file, results = fit_files(summary["spec"], paths, given(options, *_ROLES), options.scheduler, earlier)
        placed = client.call("PUT", model_path(options, "import"), {"fitted": True, "fit": mark}, content=file)
    fitted: Reply = json.loads(encode(results))
    return placed | fitted


@contextlib.contextmanager
def _marked(client: Client, options: Namespace) -> Iterator[str]:
    """Have the service keep the rows that the model learns meanwhile."""
    mark = secrets.token_hex(8)
    client.call("PUT", model_path(options, f"fits/{mark}"))
    try:
        yield mark
    except BaseException:
        with contextlib.suppress(VermisError):
            client.call("DELETE", model_path(options, f"fits/{mark}"))
        raise


def _matches(patterns: list[str]) -> list[str]:
    if not patterns:
        raise Misuse("With --scheduler, name the files, such as 'data/*.parquet'.")
    paths: set[str] = set()
    for pattern in patterns:
        found = [pattern] if os.path.isfile(pattern) else glob.glob(os.path.expanduser(pattern), recursive=True)
        if not (files := [os.path.abspath(path) for path in found if os.path.isfile(path)]):
            raise Misuse(f"No file matches {pattern}.")
        paths.update(files)
    return sorted(paths)


def learn(options: Namespace) -> None:
    if options.offset is not None and options.stream is None:
        raise Misuse("--offset needs --stream, the name of the stream that it counts in.")
    with connect(options) as client, rows_of(options) as source, model_for(client, options):
        query = given(options, *_ROLES, "stream", "offset", "end", "on_error")
        if source.size is not None and options.stream is None:
            query |= {"stream": source.content_name(options.sheet), "offset": 0}
        try:
            reply = _send(client, model_path(options, "learn"), query, source, options.retries)
        except VermisError as error:
            error.detail += _way_on(error, source, options, query["stream"])
            raise
    report(options, reply | {"stream": query["stream"]}, views.learned)


def _send(client: Client, path: str, query: dict[str, Any], source: Source, retries: int) -> Reply:
    """A file is sent again from its start, and the service passes over the rows that it has."""
    wait = _FIRST_WAIT
    while True:
        try:
            with source.body("Learning") as body:
                return client.call("POST", path, query, **body)
        except VermisError as error:
            if source.size is None or not retries or not _may_pass(error):
                raise
            tell(f"The service is out of reach ({error.code}). Resuming in {wait:g} s; tries left: {retries}.")
        sleep(wait)
        wait, retries = min(2 * wait, _LONGEST_WAIT), retries - 1


def _may_pass(error: VermisError) -> bool:
    return isinstance(error, Unreachable) or (error.extra.get("status") == 503 and error.code != "model_damaged")


def _way_on(error: VermisError, source: Source, options: Namespace, stream: str | None) -> str:
    """What a failed `learn` has kept, and how to go on from there."""
    kept = f" Rows learned before that: {error.extra['learned']:,}." if error.extra.get("learned") else ""
    if isinstance(error, Refused) and "row" in error.extra:
        if source.size is None or options.stream or not error.extra.get("offset"):
            return f"{kept} --on-error skip passes over bad rows."
        # A corrected file has another content, and so would be another stream.
        return f"{kept} Go on with --on-error skip, or correct the file and pass --stream {stream}"
    if not _may_pass(error):
        return kept
    if source.size is not None:
        return f"{kept} Run this again to resume: no row is learned twice."
    if options.stream:
        return f"{kept} Send the same rows again with the same --stream and --offset: no row is learned twice."
    return f"{kept} Some rows may have been learned. With --stream NAME, a pipe can be sent again safely."
