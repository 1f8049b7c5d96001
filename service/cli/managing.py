"""`models`, `show`, `export`, `import`, `delete` and `plot`."""

import mimetypes
import sys
from argparse import Namespace

from service.cli import views
from service.cli.client import connect, given, model_path
from service.cli.display import progress, report, say
from service.cli.failures import Misuse
from service.cli.files import opened, save


def models(options: Namespace) -> None:
    with connect(options) as client:
        pages = [client.call("GET", "/v1/models")]
        while after := pages[-1]["next"]:
            pages.append(client.call("GET", "/v1/models", {"after": after, "limit": 1_000}))
    report(options, {"models": [model for page in pages for model in page["models"]]}, views.models)


def show(options: Namespace) -> None:
    with connect(options) as client:
        summary = client.call("GET", model_path(options))
        top = options.top
        if top is None and not options.json and summary["n_terms"] > views.MOST_WEIGHTS:
            top = views.MOST_WEIGHTS
        weights = client.call("GET", model_path(options, "weights"), {"top": top, "std_errors": True})
    report(options, weights | summary, lambda reply: views.model(reply | {"top": top}))


def export(options: Namespace) -> None:
    kind = options.format or ("onnx" if (options.output or "").lower().endswith(".onnx") else "vermis")
    output, query = _output(options, kind), {"format": kind, **given(options, "checkpoint", "sample")}
    with connect(options) as client, client.stream("GET", model_path(options, "export"), query) as response:
        declared = int(response.headers.get("content-length", 0)) or None
        with progress("Exporting", declared) as counted:
            size = save(output, counted(response.iter_bytes()))
    _saved(options, output, size)


def plot(options: Namespace) -> None:
    from service.dashboard.standalone import render

    output = _output(options, "html")
    if mimetypes.guess_type(output, strict=False) not in ((None, None), ("text/html", None)):
        raise Misuse(f"`plot` writes a web page, which the name {output} would misdescribe. End the name in .html.")
    with connect(options) as client, client.reaching():
        page = render(client.http, options.model)
    _saved(options, output, save(output, [page.encode()]))


def _output(options: Namespace, extension: str) -> str:
    if options.output == "-" and sys.stdout.isatty():
        raise Misuse("This file is not for a terminal. Pipe it, or pass -o FILE.")
    return str(options.output or f"{options.model}.{extension}")


def _saved(options: Namespace, output: str, size: int) -> None:
    if output != "-":
        report(options, {"file": output, "bytes": size}, lambda _: say(f"Wrote {output} ({size:,} bytes)."))


def import_model(options: Namespace) -> None:
    with connect(options) as client, opened(options.file) as source, source.body("Importing") as body:
        reply = client.call("PUT", model_path(options, "import"), given(options, "replace"), **body)
    kept = f" What it replaced is the checkpoint {reply['checkpoint']}." if reply.get("checkpoint") else ""
    report(options, reply, lambda _: say(f"Imported {options.model}, at version {reply['version']}.{kept}"))


def delete(options: Namespace) -> None:
    with connect(options) as client:
        client.call("DELETE", model_path(options))
    report(options, {"deleted": options.model}, lambda _: say(f"Deleted {options.model}."))
