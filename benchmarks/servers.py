"""Vermis and its peers as processes on loopback."""

import contextlib
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from algorithms.numerics.arrays import Floats
from benchmarks.wire import Connection, timed_post
from tests.server import ROOT, Server

MLSERVER = "VERMIS_BENCH_MLSERVER"
MB = 1e6
_TRAIN = """
import sys, joblib, numpy
from sklearn.linear_model import LinearRegression
for folder in sys.argv[1:]:
    data = numpy.load(f"{folder}/data.npz")
    joblib.dump(LinearRegression().fit(data["x"], data["y"]), f"{folder}/model.joblib")
"""


class Trained(NamedTuple):
    seconds: float
    reply: Any
    model: str


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="vermis-bench-") as folder:
        yield Path(folder)


@contextlib.contextmanager
def durable_folder() -> Iterator[Path]:
    """In the checkout: the temporary folder is often in memory, where a sync costs nothing."""
    with tempfile.TemporaryDirectory("_cache", ".benchmark-", ROOT) as folder:
        yield Path(folder)


def service(folder: Path, **settings: object) -> Server:
    """It runs from an environment of its own where there is one: among the peers, Arrow would import their pandas."""
    environment = os.environ.get("VERMIS_BENCH_SERVICE")
    python = Path(environment, "bin", "python") if environment else sys.executable
    return Server("--data-dir", folder, command=(python, "-m", "service"), **settings)


@contextlib.contextmanager
def vermis() -> Iterator[Server]:
    """The service with its default settings, durability included."""
    with durable_folder() as folder, service(folder).compiled() as server:
        yield server


def train(
    server: Server, spec: dict[str, Any], call: str, body: bytes | Path, content_type: str, patience: float = 5.0
) -> Trained:
    """The fastest of three runs of `call`, each on a new model; or of fewer once they have taken `patience` seconds."""
    runs: list[Trained] = []
    while len(runs) < 3 and sum(run.seconds for run in runs) <= patience:
        model = server.model(**spec)
        runs.append(Trained(*timed_post(server.url, f"{model}/{call}", body, content_type), model))
    return min(runs, key=lambda run: run.seconds)


def memory(server: Server, field: str = "VmRSS") -> float:
    """Resident megabytes, from Linux: now, or with VmHWM at their peak."""
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) * 1024 / MB


def reset_peak(server: Server) -> float:
    """Measure the peak from here on, and return the memory now."""
    Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")
    return memory(server)


@contextlib.contextmanager
def app(name: str) -> Iterator[str]:
    """The URL of the ASGI app in that module of `apps`, under uvicorn at its fastest."""
    (port,) = _free_ports(1)
    command = [sys.executable, "-m", "uvicorn", f"benchmarks.apps.{name}:app", "--host=127.0.0.1", f"--port={port}"]
    command += ["--loop=uvloop", "--http=httptools", "--lifespan=off", "--ws-per-message-deflate=false"]
    command += ["--log-level=error", "--no-access-log", "--no-proxy-headers", "--no-server-header", "--no-date-header"]
    with _serving(command, ROOT, port, ["/openapi.json"]) as url:
        yield url


def has_mlserver() -> bool:
    if not os.environ.get(MLSERVER):
        print(f"The cases with MLServer are left out: set {MLSERVER} to its environment's folder.", file=sys.stderr)
    return bool(os.environ.get(MLSERVER))


@contextlib.contextmanager
def mlserver(x: Floats, y: Floats) -> Iterator[tuple[str, dict[str, str]]]:
    """Its URL, and the paths of a `LinearRegression` fitted to this data, with adaptive batching and without."""
    programs = Path(os.environ[MLSERVER]).resolve() / "bin"
    http, grpc, metrics = _free_ports(3)
    settings = {"host": "127.0.0.1", "http_port": http, "grpc_port": grpc, "metrics_port": metrics}
    settings |= {"parallel_workers": 0, "debug": False, "metrics_endpoint": None, "gzip_enabled": False}
    models: dict[str, dict[str, float]] = {"unbatched": {}, "batched": {"max_batch_size": 32, "max_batch_time": 0.005}}
    with scratch() as folder:
        (folder / "settings.json").write_text(json.dumps(settings))
        for name, batching in models.items():
            (folder / name).mkdir()
            np.savez(folder / name / "data.npz", x=x, y=y)
            model = {"name": name, "implementation": "mlserver_sklearn.SKLearnModel", "parameters": {"uri": "."}}
            (folder / name / "model-settings.json").write_text(json.dumps(model | batching))
        subprocess.run([programs / "python", "-c", _TRAIN, *models], cwd=folder, check=True)
        ready = [f"/v2/models/{name}/ready" for name in models]
        with _serving([programs / "mlserver", "start", folder], folder, http, ready) as url:
            yield url, {name: f"/v2/models/{name}/infer" for name in models}


def _free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextlib.contextmanager
def _serving(command: Sequence[str | Path], folder: Path, port: int, ready: list[str]) -> Iterator[str]:
    url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + 120
    environment = os.environ | {"SKLEARN_ASSUME_FINITE": "1"}
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log) as process,
    ):
        try:
            while not _answers(url, ready):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"A peer did not start: {log.read().decode()}")
                time.sleep(0.05)
            yield url
        finally:
            process.kill()


def _answers(url: str, paths: list[str]) -> bool:
    try:
        with Connection(url) as connection:
            for path in paths:
                connection.call("GET", path)
    except (ConnectionError, RuntimeError):
        return False
    return True
