"""`members`."""

from argparse import Namespace
from urllib.parse import quote

from service.cli.client import connect, given, model_path
from service.cli.display import Reply, report, say, table
from service.cli.failures import Misuse


def members(options: Namespace) -> None:
    if options.delete and options.key is None:
        raise Misuse("--delete needs the member's key. To delete the whole fleet, use `vermis delete`.")
    with connect(options) as client:
        path = model_path(options, "members")
        if options.key is None:
            return report(options, client.call("GET", path, given(options, "limit", "min_rows")), _listed)
        # A key of dots would otherwise be taken for a step up the path.
        path += "/" + quote(options.key, safe="").replace(".", "%2E")
        if not options.delete:
            return report(options, client.call("GET", path), _shown)
        client.call("DELETE", path)
    return report(options, {"deleted": options.key}, lambda _: say(f"Deleted {options.key} from {options.model}."))


def _listed(reply: Reply) -> None:
    rows = [(each["key"], each["recent_loss"], each["n_samples"], each["last_row"]) for each in reply["members"]]
    table((reply["by"], "recent loss", "rows", "last row"), rows)
    say(f"{len(rows):,} of {reply['total']:,} members, worst first.")


def _shown(reply: Reply) -> None:
    table(None, [("rows", reply["n_samples"]), ("recent loss", reply["recent_loss"]), ("last row", reply["last_row"])])
    table(("term", "weight"), [("bias", reply["bias"]), *reply["weights"].items()])
