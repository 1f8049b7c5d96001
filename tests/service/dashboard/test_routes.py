import re

import pytest

from service.dashboard import STATIC


def test_the_page_allows_only_its_own_scripts_and_connections(server):
    response = server.client.get("/")
    policy = dict(part.split(" ", 1) for part in response.headers["content-security-policy"].split("; "))
    assert response.headers["content-type"].startswith("text/html")
    assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
    assert policy["script-src"] == policy["connect-src"] == "'self'"


@pytest.mark.parametrize("path", ["/static/plotly.min.js", "/static/pages/model.js", "/favicon.ico"])
def test_files_are_revalidated(server, path):
    first = server.client.get(path)
    assert re.match("text/javascript|image/svg", first.headers["content-type"])
    assert server.client.get(path, headers={"if-none-match": first.headers["etag"]}).status_code == 304


@pytest.mark.parametrize("name", ["missing.js", "pages", "%2e%2e/routes.py", "%00", ""])
def test_nothing_else_is_served(server, name):
    response = server.client.get(f"/static/{name}")
    assert (response.status_code, response.json()["code"]) == (404, "not_found")


def test_the_files_are_not_part_of_the_api(server):
    assert not [path for path in server.get("/openapi.json")["paths"] if re.match("/$|/static|/favicon", path)]


def test_no_script_writes_html():
    sources = {path.name: path.read_text("utf-8") for path in STATIC.rglob("*.js")}
    assert "dom.js" in sources
    assert not [name for name, source in sources.items() if re.search("(inner|outer|insertAdjacent)HTML", source)]
