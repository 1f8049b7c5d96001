import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)


class Tab:
    """A browser page that notes every console message, script error, and request to anywhere but `origin`."""

    def __init__(self, page, origin):
        self.page, self.origin = page, origin
        self.complaints, self.urls, self.refusals = [], [], set()
        """`refusals` are the statuses that a test provokes. The browser itself logs each one."""
        page.on("console", lambda message: self.complaints.append(message.text))
        page.on("pageerror", lambda error: self.complaints.append(error.stack))
        page.on("request", lambda request: self.urls.append(request.url))

    def open(self, route):
        self.page.goto(f"{self.origin}/#/{route}")

    def model(self, path):
        self.open(path.removeprefix("/v1/"))
        expect(self.page.locator("h1")).to_have_text(path.rpartition("/")[2])

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def figure(self, title):
        """The traces and layout that plotly has drawn."""
        plot = self.page.get_by_role("img", name=title, exact=True).locator(".js-plotly-plot")
        found = plot.evaluate("plot => JSON.parse(JSON.stringify({data: plot.data, layout: plot.layout}))")
        return found | {trace["name"]: trace for trace in found["data"] if "name" in trace}

    def titles(self):
        return self.page.locator("figcaption h2").all_inner_texts()

    def tile(self, name):
        return self.page.locator(f".tiles > div:has(dt:text-is('{name}')) dd").first

    def note(self, name):
        return self.page.locator(f".tiles > div:has(dt:text-is('{name}')) dd.muted").first

    def upload(self, name, content, label="Data file"):
        self.page.get_by_label(label).set_input_files({"name": name, "mimeType": "", "buffer": content})

    def overflows(self):
        return self.page.evaluate("document.documentElement.scrollWidth > innerWidth")

    def check(self):
        statuses = "|".join(map(str, self.refusals))
        assert [text for text in self.complaints if not re.match(f"Failed to load .* of ({statuses}) ", text)] == []
        assert not re.search("`|curl|Content-Type", " ".join(self.page.locator(".notice").all_inner_texts()))
        assert [url for url in self.urls if not url.removeprefix("blob:").startswith((self.origin, "data:"))] == []


@pytest.fixture(scope="module")
def browser():
    """No name resolves in it, so a request for another host is noted by `Tab` and never sent."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        options = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--process-per-site"]
        yield playwright.chromium.launch(executable_path=program, args=options)


@pytest.fixture(scope="module")
def context(browser, server):
    """A page that stays open keeps the site's process alive, so that plotly is fetched and compiled once."""
    with browser.new_context() as shared:
        shared.new_page().goto(f"{server.url}/healthz")
        yield shared


@pytest.fixture
def tab(context, server):
    with context.new_page() as page:
        opened = Tab(page, server.url)
        yield opened
        opened.check()


@pytest.fixture
def scratch(server):
    """The IDs of the pages' temporary models."""
    return lambda: [each["id"] for each in server.get("/v1/models", search="_")["models"] if each["id"][0] == "_"]


@pytest.fixture
def fitted(server):
    def fit(x, y, algorithm="linear_regression", **spec):
        path = server.model(algorithm, **spec)
        server.post(f"{path}/fit", {"X": np.asarray(x).tolist(), "y": np.asarray(y).tolist()})
        return path

    return fit


@pytest.fixture
def clouds():
    """Two overlapping classes in the plane."""
    y = np.arange(80) % 2
    return np.random.default_rng(0).normal(size=(80, 2)) + 2 * y[:, None], y
