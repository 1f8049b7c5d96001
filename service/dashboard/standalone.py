"""One HTML file of a model's figures: the dashboard's own modules, with the API's replies written into the page."""

import base64
import hashlib
import html
import itertools
import json
import posixpath
import re
from typing import Any
from urllib.parse import quote

import httpx

from service.dashboard import STATIC
from service.dashboard.assets import POLICY, plotly_script

_ENTRY = "standalone.js"
_STYLES = ("theme", "layout", "parts")
_IMPORT = re.compile(r'(?<=from ")\.[^"]+(?=";)')

_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>{title} · Vermis</title>
<link rel="icon" href="{icon}">
<style>{styles}</style>
</head>
<body>
<main></main>
<script type="application/json" id="view">{view}</script>
<script type="importmap">{modules}</script>
<script>{plotly}</script>
<script type="module">{start}</script>
</body>
</html>
"""


def render(client: httpx.Client, model_id: str) -> str:
    """A page that needs no server and holds no token. Raises `httpx.HTTPStatusError` on a refusal."""
    view = _gather(client, f"/v1/models/{quote(model_id, safe='')}")
    scripts = {
        "modules": json.dumps({"imports": _modules(_ENTRY, {})}),
        "plotly": plotly_script().read_text("utf-8"),
        "start": f'import "{_ENTRY}";',
    }
    hashes = " ".join(f"'sha256-{_base64(hashlib.sha256(each.encode()).digest())}'" for each in scripts.values())
    return _PAGE.format(
        policy=f"{POLICY}; script-src data: {hashes}",
        title=html.escape(model_id),
        icon=f"data:image/svg+xml;base64,{_base64((STATIC / 'icon.svg').read_bytes())}",
        styles="".join((STATIC / "styles" / f"{name}.css").read_text("utf-8") for name in _STYLES),
        # A name may hold "</script>".
        view=json.dumps(view).replace("<", "\\u003c"),
        **scripts,
    )


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _modules(name: str, found: dict[str, str]) -> dict[str, str]:
    """This module and all that it imports, as data URLs. Those have no folder, so imports go by the import map."""

    def bare(relative: re.Match[str]) -> str:
        imported = posixpath.normpath(posixpath.join(posixpath.dirname(name), relative[0]))
        _modules(imported, found)
        return imported

    if name not in found:
        source = _IMPORT.sub(bare, (STATIC / name).read_text("utf-8"))
        found[name] = f"data:text/javascript;base64,{_base64(source.encode())}"
    return found


def _gather(client: httpx.Client, path: str) -> dict[str, Any]:
    """The view that static/gather.js makes in the browser. A test holds the two equal."""

    def read(part: str, **query: Any) -> Any:
        return client.get(path + part, params=query).raise_for_status().json()

    def optional(response: httpx.Response) -> Any:
        """A read-only token, or a grid that the model refuses, costs a figure and not the page."""
        return None if response.status_code in (403, 422) else response.raise_for_status().json()

    def ask(part: str, points: Any, **query: Any) -> Any:
        rows = [dict(zip(sample["features"], point, strict=True)) for point in points]
        return optional(client.post(path + part, json={"X": rows}, params=query))

    def over(part: str, counts: tuple[int, int], **query: Any) -> Any:
        axes = [_axis(column, counts[len(sample["features"]) - 1]) for column in zip(*sample["X"], strict=True)]
        reply = ask(part, itertools.product(*axes), **query)
        return reply and {"axes": axes} | reply

    summary = read("")
    sample = optional(client.get(path + "/sample"))
    view = {
        "summary": summary,
        "trace": read("/trace"),
        "weights": read("/weights", top=17, std_errors=True),
        "sample": sample,
    }
    if sample and sample["X"] and all(summary["features"].get(name) == "number" for name in sample["features"]):
        spec, banded = summary["spec"], summary["classes"] is None and len(sample["features"]) == 1
        view["grid"] = over("/predict", (200, 60), **({"interval": 0.95} if banded else {}))
        if spec["algorithm"] == "svm":
            view["scored"] = ask("/predict", sample["X"])
        if spec["basis"]:
            view["basis"] = over("/terms", (200, 30), limit=24)
    return view


def _axis(values: tuple[float, ...], count: int) -> list[float]:
    low, high = min(values), max(values)
    margin = 0.05 * (high - low or abs(high) or 1)
    return [low - margin + (high - low + 2 * margin) * at / (count - 1) for at in range(count)]
