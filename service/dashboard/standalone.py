"""One HTML file of a model's figures: the dashboard's own modules, with their data written into the page."""

import base64
import hashlib
import html
import json
import posixpath
import re
from urllib.parse import quote

import httpx

from service.dashboard import STATIC
from service.dashboard.assets import POLICY, plotly_script

_ENTRY = "standalone.js"
_STYLES = ("theme", "layout", "parts", "forms")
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
    view = client.get(f"/v1/models/{quote(model_id, safe='')}/figures").raise_for_status().json()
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
