"""Room on the disk: making some when there is none, and giving back what is free."""

import contextlib
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from service.store.sqlite import SqliteJournal
from tests.server import Server
from tests.wire import eventually, refusal


def size(folder):
    return sum(path.stat().st_size for path in folder.glob("vermis.db*"))


def large_model(server, copies=12):
    """About 0.7 MB, and as much for each checkpoint."""
    model, rng = server.model(rule="rls"), np.random.default_rng(0)
    server.post(f"{model}/learn", {"X": rng.normal(size=(3, 300)).tolist(), "y": [1, 2, 3]}, stream="s")
    for number in range(copies):
        server.post(f"{model}/checkpoints", {"name": f"c{number}"})
    return model


@pytest.mark.parametrize("first_release", [False, True])
def test_the_data_file_shrinks(tmp_path, first_release):
    SqliteJournal(tmp_path).close()
    if first_release:
        with contextlib.closing(sqlite3.connect(tmp_path / "vermis.db")) as db:
            db.executescript("PRAGMA auto_vacuum=NONE; VACUUM")
    with Server("--data-dir", tmp_path) as server:
        gone, kept = large_model(server), large_model(server, 0)
        before, full = server.get(f"{kept}/weights"), size(tmp_path)
        server.client.delete(gone)
        eventually(lambda: size(tmp_path) < full / 5)
        server.kill()
        server.start()
        assert server.get(f"{kept}/weights") == before


@pytest.fixture
def cramped(tmp_path):
    """A service on a disk of 48 MB that it alone sees, and its data folder as seen from here."""
    small = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=48m tmpfs "$0" && exec "$@"', str(tmp_path)]
    if not shutil.which("unshare") or subprocess.run([*small, "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    with Server("--data-dir", tmp_path, command=(*small, sys.executable, "-m", "service")) as server:
        yield server, Path(f"/proc/{server.process.pid}/root{tmp_path}")


def fill(folder):
    """As another program would."""
    with contextlib.suppress(OSError), (folder / "other").open("ab", buffering=0) as file:
        for _ in range(48 << 8):
            file.write(bytes(4096))


def test_on_a_full_disk_deleting_works_and_makes_room(cramped, tmp_path_factory):
    server, folder = cramped
    gone, kept = large_model(server, 0), large_model(server, 1)
    server.post(f"{gone}/predict", {"X": [[1] * 300] * 2_000, "id": list(range(2_000))})

    def exhaust():
        fill(folder)
        small = (server.client.post("/v1/models", json={"algorithm": "svm"}) for _ in range(500))
        refusal(next(response for response in small if response.is_error), 507, "storage_full")

    for path in (f"{kept}/streams/s", f"{kept}/checkpoints/c0", gone):
        exhaust()
        assert server.client.delete(path).status_code == 204
    assert server.post(f"{kept}/learn", {"x": [1] * 300, "y": 1})["n_samples"] == 4
    assert shutil.disk_usage(folder).free > 4 << 20
    copy = tmp_path_factory.mktemp("copy")
    for name in ("vermis.db", "vermis.db-wal"):
        shutil.copy(folder / name, copy)
    with Server("--data-dir", copy) as again:
        refusal(again.client.get(gone), 404)
        assert (again.get(kept)["n_samples"], again.get(f"{kept}/streams")) == (4, {"streams": []})


def test_commits_reach_the_disk_itself_on_macos(tmp_path):
    with contextlib.closing(SqliteJournal(tmp_path)) as journal:
        assert journal.query("PRAGMA fullfsync") == [(1,)]
        assert journal.query("PRAGMA synchronous") == [(2,)]
