import json

import numpy as np
import pytest
from websockets.sync.client import connect

from algorithms.model.catalog import ALGORITHMS
from service.api.routes import experiments
from tests.server import Server

CASES = {
    "conditioning": (experiments.ConditioningReply, {"A": 1}, 1.0),
    "eyeblink": (experiments.EyeblinkReply, {"tone": 250}, 1.0),
    "cerebellum": (experiments.CerebellumReply, [0, 1] * 10, 1),
    "internal-model": (experiments.InternalModelReply, {"theta": 0.5, "theta_dot": 0, "torque": 1}, [0.1, 0.1]),
    "feedback-error-learning": (
        experiments.FeedbackErrorLearningReply,
        {"theta_ddot": 1, "theta_dot": 1, "sin_theta": 0.5},
        1.0,
    ),
}
REGRESSION_RULES = [
    (name, rule) for name in ("linear_regression", "rescorla_wagner") for rule in ALGORITHMS[name].rules
]


def test_the_list_gives_defaults_that_can_be_sent(server):
    listed = {each["name"]: each["defaults"] for each in server.get("/v1/experiments")["experiments"]}
    assert list(listed) == list(CASES)
    url = "/v1/experiments/conditioning"
    assert server.post(url) == server.post(url, {}) == server.post(url, listed["conditioning"])


@pytest.mark.parametrize("name", CASES)
def test_each_runs_by_default_and_keeps_an_ordinary_model(server, name):
    schema, x, y = CASES[name]
    response = server.send(f"/v1/experiments/{name}", {"model_id": f"kept-{name}"})
    assert schema.model_validate_json(response.content).model_dump() == response.json()
    assert len(response.content) < 300_000
    path = f"/v1/models/kept-{name}"
    before, rows = server.post(f"{path}/predict", {"x": x}), server.get(path)["n_samples"]
    assert server.post(f"{path}/learn", {"x": x, "y": y})["n_samples"] == rows + 1
    assert server.post(f"{path}/predict", {"x": x}) != before
    exported = server.client.get(f"{path}/export").content
    assert server.client.put(f"{path}-copy/import", content=exported).status_code == 201


def test_keeping_needs_the_full_token_and_lasts(tmp_path):
    url, path = "/v1/experiments/conditioning", "/v1/models/rat"
    with Server("--data-dir", tmp_path, token="full", read_token="reading") as server:
        reader = {"authorization": "Bearer reading"}
        assert server.client.post(url, headers=reader).status_code == 200
        assert server.client.post(url, json={"model_id": "rat"}, headers=reader).status_code == 403
        server.post(url, {"model_id": "rat"})
        assert server.send(url, {"model_id": "rat"}).json()["code"] == "model_exists"
        control = server.post(url, {"model_id": "rat", "model_group": "control", "replace": True})["groups"][1]
        server.kill()
        server.start()
        assert server.get(f"{path}/weights")["weights"] == {cue: control["responses"][cue][-1] for cue in "ABC"}


@pytest.mark.parametrize(
    ("name", "body", "code"),
    [
        ("feedback-error-learning", {"kd": 1_000}, "unstable_controller"),
        ("feedback-error-learning", {"speed": 1_000}, "diverged"),
        ("feedback-error-learning", {"arm": "two-link", "basis": "physics"}, "invalid_request"),
        ("cerebellum", {"cells": 400, "repeats": 100}, "limit_exceeded"),
        ("eyeblink", {"intervall": 300}, "invalid_request"),
    ],
)
def test_a_refused_experiment_keeps_nothing(server, name, body, code):
    response = server.send(f"/v1/experiments/{name}", body | {"model_id": "never-kept"})
    assert (response.status_code, response.json()["code"]) == (422, code)
    assert server.client.get("/v1/models/never-kept").status_code == 404


def test_rescorla_wagner_is_an_ordinary_model(server):
    def strengths(path, trials, action="learn"):
        server.post(
            f"{path}/{action}", {"X": [dict.fromkeys(cues, 1) for cues, _ in trials], "y": [y for _, y in trials]}
        )
        return server.get(f"{path}/weights")["weights"]

    def subject():
        return server.model("rescorla_wagner", learning_rate=0.2, salience={"A": 0.5})

    path, acquired = subject(), 2 * (1 - 0.9**10)
    assert strengths(path, [("A", 2)] * 10, "fit") == pytest.approx({"A": acquired}, abs=1e-14)
    left = acquired * 0.9**5
    assert strengths(path, [("A", 0)] * 5) == pytest.approx({"A": left}, abs=1e-14)
    shared = {"A": left + (2 - left) / 3, "B": 2 * (2 - left) / 3}
    assert strengths(path, [("AB", 2)] * 200) == pytest.approx(shared, abs=1e-12)
    assert strengths(subject(), [("A", 2), ("AX", 0)] * 1_000) == pytest.approx({"A": 2, "X": -2}, abs=1e-9)


@pytest.mark.parametrize(("algorithm", "rule"), REGRESSION_RULES)
def test_an_error_teaches_what_the_target_would(server, algorithm, rule):
    random = np.random.default_rng(0)
    x = random.normal(size=(30, 2))
    rows, targets = [{"a": a, "b": b} for a, b in x.tolist()], (x @ [2, -1] + random.normal(size=30)).tolist()
    told, by_http, by_socket = (server.model(algorithm, rule=rule) for _ in range(3))
    server.post(f"{told}/learn", {"X": rows, "y": targets})
    with connect(f"ws://127.0.0.1:{server.port}{by_socket}/ws", proxy=None) as socket:

        def ask(message):
            socket.send(json.dumps(message))
            return json.loads(socket.recv())

        for row, target in zip(rows, targets, strict=True):
            guess = server.post(f"{by_http}/predict", {"x": row})["predictions"][0]
            server.post(f"{by_http}/learn", {"x": row, "error": target - guess})
            assert ask({"x": row, "error": target - ask({"x": row})["predictions"][0]})["learned"] == 1
    expected = server.get(f"{told}/weights")
    for path in (by_http, by_socket):
        found = server.get(f"{path}/weights")
        assert found["weights"] == pytest.approx(expected["weights"], abs=1e-9)
        assert found["bias"] == pytest.approx(expected["bias"], abs=1e-9)
