"""How 85651b1 wrote `85651b1.tar.xz`, which is never written again. With RELEASE a checkout of that commit:

PYTHONPATH=RELEASE:. python -P -m tests.service.upgrades.make
"""

import contextlib
import io
import json
import sqlite3
import subprocess
import tarfile
import tempfile
from pathlib import Path

from tests.postgres import Postgres, binaries
from tests.server import Server
from tests.service.upgrades import cases
from tests.service.upgrades.cases import CASES, IN_POSTGRES, STREAMED

ARCHIVE = Path(__file__).parent / "85651b1.tar.xz"


def train(server, model, case):
    """All that goes into the last snapshot."""
    seen = {"spec": server.client.put(model, json=case.spec).raise_for_status().json()["spec"]}
    if case.start in ("fit", "both"):
        server.post(f"{model}/fit", case.rows(120, "fitted"))
    if case.start == "both":
        server.post(f"{model}/checkpoints", {"name": "kept"})
        seen["kept"] = cases.predictions(server, model, case)
    if count := STREAMED[case.start]:
        server.post(f"{model}/learn", case.rows(count, "streamed"), stream="s")
    if case.start != "blank":
        for name in "first", "second":
            server.post(f"{model}/predict", {"x": case.rows(1, name)["X"][0], "id": name})
        seen["predictions"] = cases.predictions(server, model, case)
    return seen | {"stopped": cases.counts(server, model)}


def go_on(server, model, case):
    """All that is only in the journal."""
    cases.send_journalled(server, model, case)
    if case.start != "blank":
        cases.label(server, model, case, "first")
    return cases.counts(server, model)


def each(action, server, names=CASES):
    return {name: action(server, f"/v1/models/{name}", CASES[name]) for name in names}


def data_folders(folder):
    def copy(name):
        return {f"{name}/{path.name}": path.read_bytes() for path in sorted(folder.glob("vermis.db*"))}

    with Server("--data-dir", folder) as server:
        seen = each(train, server)
        files = {f"exports/{name}": server.client.get(f"/v1/models/{name}/export").content for name in CASES}
        server.stop()
        files |= copy("stopped")
        server.start()
        killed = each(go_on, server)
        server.kill()
        files |= copy("killed")
        with contextlib.closing(sqlite3.connect(folder / "vermis.db")) as db:
            assert db.execute("SELECT count(DISTINCT uid) FROM entries").fetchone() == (len(CASES),)
        server.start()
        errors = each(cases.learn_on, server)
    seen = {name: seen[name] | {"killed": killed[name], "errors": errors[name]} for name in CASES}
    return files | {"seen.json": json.dumps(seen).encode()}


def database():
    with Postgres() as cluster, Server("--store", url := cluster.database()) as server:
        each(train, server, IN_POSTGRES)
        server.stop()
        server.start()
        each(go_on, server, IN_POSTGRES)
        server.kill()
        dump = subprocess.check_output([binaries() / "pg_dump", "--inserts", "--no-owner", "--schema=vermis", url])
    # Lines that begin with a backslash are for psql.
    return b"".join(line for line in dump.splitlines(keepends=True) if not line.startswith(b"\\"))


def main():
    with tempfile.TemporaryDirectory() as folder:
        files = data_folders(Path(folder)) | {"killed.sql": database()}
    with tarfile.open(ARCHIVE, "x:xz", preset=9) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


if __name__ == "__main__":
    main()
