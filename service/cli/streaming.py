"""`create`, `labels` and `streams`."""

from argparse import Namespace

from service.cli import views
from service.cli.client import connect, given, model_path
from service.cli.creating import spec_of
from service.cli.display import Reply, cell, report, say, table
from service.cli.failures import Misuse
from service.cli.files import rows_of

_SHOWN_IDS = 10


def create(options: Namespace) -> None:
    with connect(options) as client:
        reply = client.call("PUT", model_path(options), json=spec_of(options))
    report(options, reply, lambda _: say(f"{options.model} is there, at version {reply['version']}."))


def labels(options: Namespace) -> None:
    query = given(options, "id", "target", "ignore", "weight", "sheet", "on_error")
    with connect(options) as client, rows_of(options) as source, source.body("Labelling") as body:
        report(options, client.call("POST", model_path(options, "labels"), query, **body), _labelled)


def _labelled(reply: Reply) -> None:
    views.learned(reply)
    others = [("held until their windows end", reply["held"])] if reply.get("held") else []
    for name in ("late", "unknown"):
        if ids := reply.get(name):
            others.append((name, f"{len(ids):,}: {cell(ids[:_SHOWN_IDS])}{', …' * (len(ids) > _SHOWN_IDS)}"))
    if others:
        table(None, others)


def streams(options: Namespace) -> None:
    if options.stream is None and (options.offset is not None or options.delete):
        raise Misuse("--offset and --delete need --stream, the stream's name.")
    path = model_path(options, "streams" if options.stream is None else f"streams/{options.stream}")
    with connect(options) as client:
        if options.delete:
            client.call("DELETE", path)
            report(options, {"deleted": options.stream}, lambda _: say(f"Forgot {options.stream}."))
        elif options.offset is not None:
            report(options, client.call("PUT", path, json={"offset": options.offset}), _positions)
        else:
            report(options, client.call("GET", path), _positions)


def _positions(reply: Reply) -> None:
    table(["stream", "offset"], [[each["name"], each["offset"]] for each in reply.get("streams", [reply])])
    if reply.get("last_error"):
        say(reply["last_error"])
