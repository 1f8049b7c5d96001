"""A private PostgreSQL cluster on loopback, and a relay to it that can go silent."""

import contextlib
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import psycopg

PASSWORD = "not-for-the-log"


def require(found, what):
    """Skip the test without it. In CI, fail."""
    if not found:
        # The benchmarks share this file, and have no pytest.
        import pytest

        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{what} is not installed")
    return found


def binaries():
    """The folder that holds initdb, if there is one."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: -float(path.parent.name))
    found = shutil.which("initdb", path=os.pathsep.join([os.environ["PATH"], *map(str, debian)]))
    return found and Path(found).resolve().parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Postgres:
    def __init__(self):
        self._bin = require(binaries(), "PostgreSQL")
        # /tmp is often in memory, where a sync costs nothing; and its user may not reach the checkout.
        self._folder = Path(tempfile.mkdtemp(prefix="vermis-postgres-", dir=os.environ.get("TMPDIR", "/var/tmp")))
        self._as = {"cwd": self._folder}
        (self._folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:
            # PostgreSQL refuses to run as root.
            users = {user.pw_name: user for user in pwd.getpwall()}
            user = users.get("postgres") or users["nobody"]
            self._as |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
            for path in (self._folder, self._folder / "password"):
                os.chown(path, user.pw_uid, user.pw_gid)
        self.port = free_port()
        options = "-D data -U vermis -E UTF8 --no-locale --no-sync -A scram-sha-256 --pwfile password"
        subprocess.run([self._bin / "initdb", *options.split()], check=True, stdout=subprocess.DEVNULL, **self._as)
        self.start()

    def start(self):
        options = f"-D data -h 127.0.0.1 -p {self.port} -c unix_socket_directories="
        with open(self._folder / "log", "ab") as log:
            command = [self._bin / "postgres", *options.split()]
            self._process = subprocess.Popen(command, stdout=log, stderr=log, **self._as)
        while subprocess.run([self._bin / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(self.port)]).returncode:
            assert self._process.poll() is None, self.log
            time.sleep(0.05)

    def crash(self):
        """Stop at once and without a checkpoint, so that the next start recovers from the log."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait(60)

    @property
    def log(self):
        return (self._folder / "log").read_text()

    def database(self):
        """The database's URL, once all that Vermis kept in it is gone."""
        url = f"postgresql://vermis:{PASSWORD}@127.0.0.1:{self.port}/postgres"
        sql(url, "DROP SCHEMA IF EXISTS vermis CASCADE")
        return url

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self._folder)


def sql(url, statement):
    with psycopg.connect(url, autocommit=True) as db:
        cursor = db.execute(statement)
        return cursor.fetchall() if cursor.description else None


class Relay:
    """Passes bytes to and from a cluster. While `answering` is clear, it holds back all that the cluster says."""

    def __init__(self, cluster):
        self._target = cluster.port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._port = self._listener.getsockname()[1]
        self._sockets = [self._listener]
        self.answering = threading.Event()
        self.answering.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def url(self, direct):
        return direct.replace(f":{self._target}/", f":{self._port}/")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.answering.set()
        for each in self._sockets:
            with each, contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                self._sockets.append(near := self._listener.accept()[0])
                self._sockets.append(far := socket.create_connection(("127.0.0.1", self._target)))
                for ends in ((near, far, False), (far, near, True)):
                    threading.Thread(target=self._pass, args=ends, daemon=True).start()

    def _pass(self, source, sink, answers):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if answers:
                    self.answering.wait()
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)
