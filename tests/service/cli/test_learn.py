import json
import subprocess
import sys
import time
from pathlib import Path

import httpx
import numpy as np
import pytest

from tests.server import ROOT, Server

RLS = ("--algorithm", "linear_regression", "--rule", "rls", "--target", "y")


def started(*words):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([sys.executable, "-m", "service", *map(str, words), "--json"], cwd=ROOT, **pipes)


def wait_for_rows(server, name, count):
    deadline = time.monotonic() + 60
    while (rows := server.client.get(f"/v1/models/{name}").json().get("n_samples", 0)) < count:
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return rows


def test_a_file_is_learned_once_under_any_name(vermis, name, line):
    first = vermis("learn", name, line, *RLS, "--json").json()
    Path(line).rename("moved.csv")
    again = vermis("learn", name, "moved.csv", "--json").json()
    assert [(reply["learned"], reply["n_samples"]) for reply in (first, again)] == [(40, 40), (0, 40)]
    assert ["already", "learned", "40"] in [row.split() for row in vermis("learn", name, "moved.csv").out.splitlines()]
    assert vermis("learn", name, "moved.csv", "--stream", "epoch-2", "--json").json()["n_samples"] == 80


def test_an_empty_file_is_refused(vermis, name):
    Path("empty.csv").touch()
    assert vermis("learn", name, "empty.csv", *RLS) == (1, "", "vermis: empty.csv is empty.\n")


def test_the_advice_at_a_bad_row_learns_each_row_once(vermis, name, line):
    good = Path(line).read_text()
    Path(line).write_text(good.replace("\n30,", "\n30,extra,"))
    failed = vermis("learn", name, line, *RLS)
    assert (failed.code, "Row 31" in failed.err) == (1, True)
    Path(line).write_text(good)
    resumed = vermis("learn", name, line, *failed.err.split()[-2:], "--json").json()
    assert (resumed["learned"], resumed["n_samples"]) == (10, 40)


def test_standard_input_is_learned_as_it_comes_and_resumes_by_offset(vermis, server, name):
    rows = [b'{"a": %d, "y": %d}\n' % (at, 2 * at) for at in range(5)]
    with started("learn", name, *RLS, "--stream", "live") as command:
        for count, row in enumerate(rows[:3], 1):
            command.stdin.write(row)
            command.stdin.flush()
            assert wait_for_rows(server, name, count) == count
        command.kill()
    with started("learn", name, "-", "--stream", "live", "--offset", 2) as command:
        reply = json.loads(command.communicate(b"".join(rows[2:]))[0])
    assert (reply["duplicates"], reply["learned"], reply["offset"]) == (1, 2, 5)


def test_a_file_resumes_by_itself_after_the_service_is_killed(vermis, name, tmp_path, monkeypatch):
    x = np.random.default_rng(0).integers(0, 100, size=(2_000, 9))
    text = "".join(",".join(map(str, row)) + "\n" for row in x.tolist())
    Path("long.csv").write_text("a,b,c,d,e,f,g,h,y\n" + text * 400)
    with Server("--data-dir", tmp_path / "data", token="secret") as server:
        assert "VERMIS_TOKEN" in vermis("models", "--url", server.url).err
        monkeypatch.setenv("VERMIS_TOKEN", "secret")
        with started("learn", name, tmp_path / "long.csv", *RLS, "--url", server.url) as command:
            wait_for_rows(server, name, 1)
            server.kill()
            server.start()
            out, err = command.communicate()
        assert command.returncode == 0, err
        assert b"Resuming" in err
        assert json.loads(out)["n_samples"] == 800_000
        found = server.get(f"/v1/models/{name}/weights")
    exact = np.linalg.lstsq(np.column_stack([np.ones(len(x)), x[:, :-1]]), x[:, -1])[0]
    assert [found["bias"], *found["weights"].values()] == pytest.approx(exact)


def test_retries_are_bounded(vermis, name, line, monkeypatch):
    handle, waits = httpx.HTTPTransport.handle_request, []

    def cut(transport, request):
        if request.method == "POST":
            raise httpx.WriteError("cut")
        return handle(transport, request)

    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", cut)
    monkeypatch.setattr("service.cli.training.sleep", waits.append)
    failed = vermis("learn", name, line, *RLS, "--retries", 3)
    assert (failed.code, waits) == (3, [0.25, 0.5, 1])
    assert "no row is learned twice" in failed.err
