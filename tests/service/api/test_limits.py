import gzip

import pytest

from tests.server import Server
from tests.wire import NDJSON, Upload, refusal

LIMITS = {
    "max_body": 200_000, "max_request": 5_000, "max_json": 100_000, "max_line": 10_000, "max_decompressed": 500_000,
    "max_features": 50, "max_classes": 4, "max_memory": 4_000_000, "max_models": 3, "max_streams": 2,
    "max_checkpoints": 1, "max_pending": 5,
}  # fmt: skip


@pytest.fixture(scope="module")
def limited():
    with Server("--in-memory", **LIMITS) as server:
        yield server


@pytest.fixture
def small(limited):
    yield limited
    for model in limited.get("/v1/models")["models"]:
        limited.client.delete(f"/v1/models/{model['id']}")


def names(response, status, setting):
    assert f"VERMIS_{setting.upper()}" in refusal(response, status)["detail"]


def test_sizes(small):
    model = small.model()
    names(small.send(f"{model}/fit", "a,y\n" + "1,1\n" * 60_000, target="y"), 413, "max_body")
    names(small.send(f"{model}/fit", iter([b"a,y\n", b"1,1\n" * 60_000]), target="y"), 413, "max_body")
    for action in ("learn", "predict", "fit"):
        names(small.send(f"{model}/{action}", {"X": [[1]] * 30_000, "y": [1] * 30_000}), 413, "max_json")
    names(small.client.put(model, json={"algorithm": "svm", "classes": list(range(5_000))}), 413, "max_request")
    names(small.send(f"{model}/fit", gzip.compress(b"a,y\n" + b"1,1\n" * 200_000), target="y"), 413, "max_decompressed")
    assert small.get(model)["version"] == 0
    # A stream has no size.
    assert small.post(f"{model}/learn", "a,y\n" + "1,1\n" * 60_000, target="y")["learned"] == 60_000


def test_a_line_that_never_ends_is_refused_before_it_does(small):
    with Upload(small, f"{small.model()}/learn") as upload:
        upload.write('{"x": [1], "y": 1}\n{"x": [' + "1," * 10_000)
        _, problem = upload.reply()
    assert ("VERMIS_MAX_LINE" in problem["detail"], problem["learned"]) == (True, 1)


@pytest.mark.parametrize("content_type", ["application/json", NDJSON])
def test_nesting(small, content_type):
    refusal(small.send(f"{small.model()}/learn", '{"y": 1, "x": ' + "[" * 4_000 + "]" * 4_000 + "}", content_type), 422)


@pytest.mark.parametrize("action", ["fit", "learn"])
def test_features_classes_and_memory(small, action):
    model = small.model("logistic_regression")
    names(small.send(f"{model}/{action}", {"X": [[0] * 51, [1] * 51], "y": [0, 1]}), 422, "max_features")
    names(small.send(f"{model}/{action}", {"X": [[0]] * 5, "y": list(range(5))}), 422, "max_classes")
    assert small.get(model)["version"] == 0
    basis = small.model(basis={"type": "polynomial", "degree": 5})
    names(small.send(f"{basis}/{action}", {"X": [[0] * 10, [1] * 10], "y": [0, 1]}), 422, "max_features")


def test_memory_of_a_spec(small):
    spec = {"algorithm": "svm", "kernel": {"type": "rbf"}, "budget": 100_000, "classes": [1, 2, 3, 4]}
    names(small.client.put("/v1/models/vast", json=spec), 422, "max_memory")


def test_models_streams_checkpoints_and_pending_rows(small):
    model, _, _ = small.model(), small.model(), small.model()
    names(small.client.put("/v1/models/fourth", json={"algorithm": "svm"}), 422, "max_models")
    names(small.send(f"{model}/clone", {"id": "fourth"}), 422, "max_models")
    for stream in "ab":
        small.post(f"{model}/learn", {"x": [1], "y": 1}, stream=stream)
    names(small.send(f"{model}/learn", {"x": [1], "y": 1}, stream="c"), 422, "max_streams")
    small.post(f"{model}/checkpoints", {"name": "a"})
    names(small.send(f"{model}/checkpoints", {"name": "b"}), 422, "max_checkpoints")
    names(small.send(f"{model}/predict", {"X": [[1]] * 6, "id": list(range(6))}), 422, "max_pending")
    for name in range(7):
        small.post(f"{model}/predict", {"x": [1], "id": name})
    assert small.post(f"{model}/labels", {"id": list(range(7)), "y": [1] * 7})["unknown"] == [0, 1]
