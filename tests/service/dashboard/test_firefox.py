"""A smoke test in Debian's Firefox, over WebDriver BiDi: Playwright drives only a build of its own."""

import itertools
import json
import re
import shutil
import subprocess
import time

import pytest
from websockets.sync.client import connect

# No name resolves, so Firefox calls nothing but the service.
PREFERENCES = 'user_pref("network.dns.disabled", true);'
NOTE_ERRORS = """() => {
  window.errors = [];
  addEventListener("error", (event) => errors.push(event.message));
  addEventListener("unhandledrejection", (event) => errors.push(String(event.reason)));
}"""


def eventually(find):
    deadline = time.monotonic() + 120
    while not (found := find()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


class Firefox:
    def __init__(self, socket):
        self._socket, self._ids = socket, itertools.count()
        self.send("session.new", capabilities={})
        self.send("script.addPreloadScript", functionDeclaration=NOTE_ERRORS)
        self.tab = self.send("browsingContext.getTree")["contexts"][0]["context"]

    def send(self, method, **params):
        self._socket.send(json.dumps({"id": next(self._ids), "method": method, "params": params}))
        reply = json.loads(self._socket.recv(120))
        assert reply["type"] == "success", reply
        return reply["result"]

    def run(self, expression):
        reply = self.send("script.evaluate", expression=expression, target={"context": self.tab}, awaitPromise=True)
        assert reply["type"] == "success", reply
        return reply["result"]

    def element(self, selector):
        return eventually(lambda: self.run(f"document.querySelector({json.dumps(selector)})").get("sharedId"))

    def click(self, selector):
        self.element(selector)
        self.run(f"document.querySelector({json.dumps(selector)}).click()")

    def shows(self, text):
        eventually(lambda: text in self.run("document.body.innerText")["value"])


@pytest.fixture
def firefox(tmp_path):
    program = shutil.which("firefox-esr")
    if program is None:
        pytest.skip("firefox-esr is not on PATH")
    (profile := tmp_path / "profile").mkdir()
    (profile / "user.js").write_text(PREFERENCES)
    command = [program, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    log = tmp_path / "firefox.log"
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            address = eventually(lambda: re.search(r"listening on (ws://\S+)\n", log.read_text()))[1]
            with connect(f"{address}/session", proxy=None) as socket:
                yield Firefox(socket)
        finally:
            process.terminate()


def test_a_file_is_fitted_drawn_followed_and_asked(firefox, server, tmp_path):
    file = tmp_path / "in-firefox.csv"
    file.write_text("x,y\n" + "".join(f"{n},{2 * n + n % 3}\n" for n in range(50)))
    firefox.send("browsingContext.navigate", context=firefox.tab, url=f"{server.url}/#/fit", wait="complete")
    chooser = {"sharedId": firefox.element("input[type=file]")}
    firefox.send("input.setFiles", context=firefox.tab, element=chooser, files=[str(file)])
    firefox.shows("Linear regression suits y")
    firefox.click("form button.primary")
    firefox.shows("Predicts y from x.")
    firefox.element("vermis-plot .scatterlayer path")
    firefox.click("form button.primary")
    firefox.shows("A usual row")
    server.post("/v1/models/in-firefox/learn", {"x": {"x": 1}, "y": 3})
    firefox.shows("on 1 row learned since the fit")
    firefox.click("nav a[href='#/playground']")
    firefox.shows("24 points, 0 steps")
    assert firefox.run("errors")["value"] == []
