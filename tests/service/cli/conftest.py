import json
import sys
import uuid
from typing import NamedTuple

import pytest

from service.cli.main import main


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def vermis(server, tmp_path, monkeypatch, capsys):
    """Runs the command in this process, in an empty folder, against the shared service."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VERMIS_URL", server.url)
    monkeypatch.delenv("VERMIS_TOKEN", raising=False)

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["vermis", *map(str, words)])
        try:
            main()
        except SystemExit as stop:
            return Ran(stop.code, *capsys.readouterr())
        return Ran(0, *capsys.readouterr())

    return run


@pytest.fixture
def name():
    return f"c{uuid.uuid4().hex[:12]}"


@pytest.fixture
def line(tmp_path):
    """A table of 40 rows of y = 1 + 2a − 3b."""
    rows = [(at, at * at % 7) for at in range(40)]
    (tmp_path / "line.csv").write_text("a,b,y\n" + "".join(f"{a},{b},{1 + 2 * a - 3 * b}\n" for a, b in rows))
    return "line.csv"
