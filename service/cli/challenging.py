"""`challenge`, `challengers`, `promote` and `restore`."""

from argparse import Namespace

from service.cli.client import connect, given, model_path
from service.cli.creating import spec_of
from service.cli.display import Reply, report, say, table

_COLUMNS = ("live", "challenger", "difference", "lower", "upper", "better")


def challenge(options: Namespace) -> None:
    path = model_path(options, f"challengers/{options.name}")
    with connect(options) as client:
        if options.delete:
            client.call("DELETE", path)
            report(options, {"deleted": options.name}, lambda _: say(f"Deleted {options.name}."))
            return
        spec = spec_of(options)
        if "algorithm" not in spec:
            spec["algorithm"] = client.call("GET", model_path(options))["spec"]["algorithm"]
        reply = client.call("PUT", path, json=spec)
    report(options, reply, lambda _: say(f"{options.name} is learning beside {options.model}."))


def challengers(options: Namespace) -> None:
    with connect(options) as client:
        report(options, client.call("GET", model_path(options, "challengers"), given(options, "interval")), _compared)


def _compared(reply: Reply) -> None:
    rows = []
    for each in reply["challengers"]:
        for span in ("overall", "recent"):
            measures = {name: found for name, found in each[span].items() if name != "n"} or {"-": {}}
            for name, found in measures.items():
                rows.append([each["name"], span, each[span]["n"], name, *map(found.get, _COLUMNS)])
    if not rows:
        say("No challengers. `vermis challenge` adds one.")
        return
    table(["name", "over", "rows", "measure", *_COLUMNS], rows)
    for each in reply["challengers"]:
        if error := each["error"]:
            what = "has failed" if each["failed"] else f"has skipped {each['skipped']:,} rows"
            say(f"{each['name']} {what} ({error['code']}). {error['detail']}")


def promote(options: Namespace) -> None:
    _replace(options, f"challengers/{options.name}/promote", "Promoted")


def restore(options: Namespace) -> None:
    _replace(options, f"checkpoints/{options.name}/restore", "Restored")


def _replace(options: Namespace, action: str, done: str) -> None:
    with connect(options) as client:
        reply = client.call("POST", model_path(options, action))
    undo = f"vermis restore {options.model} {reply['checkpoint']}"
    report(options, reply, lambda _: say(f"{done} {options.name}, at version {reply['version']}. To undo it: {undo}"))
