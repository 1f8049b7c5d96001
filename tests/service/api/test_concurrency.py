import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from tests.wire import Upload, eventually, line_rows


def test_writers_at_once_lose_nothing_and_a_bad_request_fails_alone(server):
    model, batch, (x, y) = server.model(rule="rls"), server.model(), line_rows(400)

    def write(client):
        versions = []
        for row in range(client, 400, 8):
            versions.append(server.post(f"{model}/learn", {"x": x[row], "y": y[row]})["version"])
            if row % 5 == 0:
                assert server.send(f"{model}/learn", {"x": [1e200, 0], "y": 0}).status_code == 422
                assert server.client.get(f"{model}/export").status_code == 200
        return versions

    with ThreadPoolExecutor(8) as pool:
        versions = [version for some in pool.map(write, range(8)) for version in some]
    assert sorted(versions) == list(range(1, 401))
    fit, learned = server.post(f"{batch}/fit", {"X": x, "y": y}), server.get(f"{model}/weights")
    assert server.get(model)["n_samples"] == 400
    assert (learned["bias"], learned["weights"]) == (pytest.approx(fit["bias"]), pytest.approx(fit["weights"]))


def test_a_long_fit_stalls_nobody_and_stops_when_its_client_leaves(server):
    model, rng = server.model("perceptron", max_iter=10**9), np.random.default_rng(0)
    process = psutil.Process(server.process.pid)
    body = json.dumps({"X": rng.normal(size=(5_000, 5)).tolist(), "y": rng.integers(0, 2, 5_000).tolist()})
    with Upload(server, f"{model}/fit", "application/json") as upload:
        upload.write(body)
        upload.write("")
        eventually(lambda: process.cpu_percent(0.2) > 10)
        assert server.get("/healthz") == {"status": "ok"}
        assert server.post(f"{model}/learn", {"x": [1], "y": 1})["version"] == 1
        assert server.post(f"{model}/predict", {"x": [1]})["predictions"] == [1]
        assert server.post(f"{server.model()}/fit", {"X": [[0], [1]], "y": [0, 1]})["converged"]
    eventually(lambda: process.cpu_percent(0.5) < 3)
    assert server.get(model)["version"] == 1
