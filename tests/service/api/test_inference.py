"""The Open Inference Protocol, through tritonclient on its defaults and as plain HTTP."""

import gzip
import json
import struct

import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests.server import Server

X = np.random.default_rng(0).normal(size=(30, 3))
DTYPES = [bool, "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8"]


@pytest.fixture(scope="module")
def client(server):
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as connected:
        yield connected


def trained(server, algorithm, rows, y, **spec):
    path = server.model(algorithm, **spec)
    server.post(f"{path}/fit", {"X": rows, "y": y})
    return path.rpartition("/")[2]


@pytest.fixture(scope="module")
def line(server):
    """y = 1 + c + 2a + 3b."""
    rows = [dict(zip("cab", row, strict=True)) for row in X.tolist()]
    return trained(server, "linear_regression", rows, (1 + X @ [1, 2, 3]).tolist(), missing=[-200])


def tensor(name, values, binary=True):
    values = np.asarray(values)
    values = values.astype(object) if values.dtype.kind == "U" else values
    sent = triton.InferInput(name, list(values.shape), np_to_triton_dtype(values.dtype))
    sent.set_data_from_numpy(values, binary_data=binary)
    return sent


def test_health_and_metadata(client, line):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    assert [client.is_model_ready(*asked) for asked in ([line], [line, "1"], [line, "2"], ["absent"])] == [1, 1, 0, 0]
    found = client.get_model_metadata(line)
    assert found == client.get_model_metadata(line, found["versions"][0])
    assert found["inputs"] == [{"name": "x", "datatype": "FP64", "shape": [-1, 3]}]
    assert found["outputs"] == [{"name": "predictions", "datatype": "FP64", "shape": [-1]}]
    assert json.loads(found["parameters"]["features"]) == ["c", "a", "b"]


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_numeric_type(client, line, dtype, binary):
    x = np.array([[1, 0, 1], [0, 100, 7]]).astype(dtype)
    found = client.infer(line, [tensor("any name", x, binary)]).as_numpy("predictions")
    np.testing.assert_allclose(found, 1 + x.astype(float) @ [1, 2, 3])


@pytest.mark.parametrize("packing", [None, "gzip", "deflate"])
def test_a_large_request_with_an_id_and_a_version(client, line, packing):
    x = np.random.default_rng(1).normal(size=(20_000, 3))
    packed = {"request_compression_algorithm": packing, "response_compression_algorithm": packing}
    result = client.infer(line, [tensor("x", x)], model_version="1", request_id="r-7", **packed)
    np.testing.assert_allclose(result.as_numpy("predictions"), 1 + x @ [1, 2, 3], atol=1e-10)
    assert [result.get_response()[key] for key in ("id", "model_name", "model_version")] == ["r-7", line, "1"]


def test_tensors_match_by_name_and_gaps_take_the_mean(client, line):
    result = client.infer(line, [tensor("b", [[1.0], [np.nan], [-200]]), tensor("a", [2, 3, 4], binary=False)])
    c, _, b = X.mean(axis=0)
    np.testing.assert_allclose(result.as_numpy("predictions"), 1 + c + np.array([4 + 3, 6 + 3 * b, 8 + 3 * b]))
    assert json.loads(result.get_response()["parameters"]["warnings"])[0]["code"] == "absent_feature"


@pytest.mark.parametrize("labels", [["né", "oui", "z"], [-1, 1], [False, True], [0.5, 2], [1, "a"]], ids=str)
def test_a_classifier_answers_as_predict_does_in_the_shapes_of_its_metadata(server, client, labels):
    name = trained(server, "logistic_regression", X.tolist(), (labels * 15)[:30])
    expected = server.post(f"/v1/models/{name}/predict", {"X": X.tolist()})
    result = client.infer(name, [tensor("x", X)])
    for output in client.get_model_metadata(name)["outputs"]:
        found, wanted = result.as_numpy(output["name"]), expected[output["name"]]
        assert (np_to_triton_dtype(found.dtype), found.shape) == (output["datatype"], (30, *output["shape"][1:]))
        assert found.tolist() == ([str(each).encode() for each in wanted] if found.dtype == object else wanted)
    asked = [triton.InferRequestedOutput("probabilities", binary_data=False), triton.InferRequestedOutput("scores")]
    result = client.infer(name, [tensor("x", X)], outputs=asked)
    assert ["data" in output for output in result.get_response()["outputs"]] == [True, False]
    assert result.as_numpy("probabilities").tolist() == expected["probabilities"]
    assert result.as_numpy("scores").tolist() == expected["scores"]


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("sparse", [True, False])
def test_categories_are_bytes(server, client, binary, sparse):
    rows = [{"île": ["Dream", "Biscoé", "Torgersen"][at % 3], "mass": mass} for at, mass in enumerate(X[:, 0].tolist())]
    name = trained(server, "linear_regression", rows, X[:, 1].tolist(), sparse=sparse)
    inputs = [tensor(key, [row[key] for row in rows], binary) for key in rows[0]]
    expected = server.post(f"/v1/models/{name}/predict", {"X": rows})["predictions"]
    assert client.infer(name, inputs).as_numpy("predictions").tolist() == expected
    if not sparse:
        declared = {each["name"]: each["datatype"] for each in client.get_model_metadata(name)["inputs"]}
        assert declared == {"île": "BYTES", "mass": "FP64"}
        with pytest.raises(InferenceServerException, match="a tensor for each feature"):
            client.infer(name, [tensor("x", X[:, :2])])


def test_nested_json_with_an_interval(server, line):
    sent = {"name": "x", "shape": [2, 3], "datatype": "FP32", "data": [[0.1, 0, 0], [0, None, 1]]}
    reply = server.post(f"/v2/models/{line}/infer", {"inputs": [sent], "parameters": {"interval": 0.9}})
    rows = [dict(zip("cab", row, strict=True)) for row in sent["data"]]
    expected = server.post(f"/v1/models/{line}/predict", {"X": rows}, interval=0.9)
    assert {each["name"]: each["data"] for each in reply["outputs"]} == {
        name: expected[name] for name in ("predictions", "lower", "upper")
    }


def send(server, model, changes=(), tail=b"", headers=(), **fields):
    sent = {"name": "x", "shape": [1, 3], "datatype": "FP64"}
    sent |= {"parameters": {"binary_data_size": len(tail)}} if tail else {"data": [1, 2, 3]}
    head = json.dumps({"inputs": [sent | dict(changes)], **fields}).encode()
    headers = {"inference-header-content-length": str(len(head)), **dict(headers)}
    return server.client.post(f"/v2/models/{model}/infer", content=head + tail, headers=headers)


def test_bfloat16(server, line):
    reply = send(server, line, {"datatype": "BF16"}, struct.pack("<3H", 0x3F80, 0xC000, 0x3F00))
    assert reply.json()["outputs"][0]["data"] == pytest.approx([1 + 1 - 2 * 2 + 3 * 0.5])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"changes": {"shape": [3]}}, "shape [rows, 3]"),
        ({"changes": {"shape": [3, 1]}}, "'c', 'a', 'b'"),
        ({"changes": {"shape": [2**62, 2**62]}}, "do not fill"),
        ({"changes": {"shape": [0, 3], "data": []}}, "at least one"),
        ({"changes": {"shape": [2, 3], "data": [[1, 2], [3, 4, 5, 6]]}}, "rows that do not fit"),
        ({"changes": {"datatype": "FP128"}}, "no known datatype"),
        ({"changes": {"datatype": "INT8", "data": [1, 2, 300]}}, "not INT8"),
        ({"changes": {"data": [1, 2, "3"]}}, "not FP64"),
        ({"changes": {"data": [1, 2, float("nan")]}}, "null, not NaN"),
        ({"changes": {"data": [1, 2, 1e200]}}, "past the limit"),
        ({"changes": {"datatype": "BYTES", "data": ["1", "2", "x"]}}, "not a number"),
        ({"changes": {"name": "\ud800"}}, "JSON"),
        ({"tail": struct.pack("<3d", 1, np.inf, 3)}, "Row 1: 'a' is infinite"),
        ({"tail": b"12345"}, "not whole FP64"),
        ({"tail": b"\xff\0\0\0a", "changes": {"datatype": "BYTES"}}, "not whole BYTES"),
        ({"tail": b"\1\0\0\0\xff", "changes": {"datatype": "BYTES"}}, "UTF-8"),
        ({"tail": bytes(24), "changes": {"parameters": {"binary_data_size": 32}}}, "ends after the body"),
        ({"tail": bytes(32), "changes": {"parameters": {"binary_data_size": 24}}}, "Bytes are left"),
        ({"tail": bytes(24), "changes": {"parameters": {}}}, "neither"),
        ({"headers": {"inference-header-content-length": "-1"}}, "must be the length"),
        ({"headers": {"content-encoding": "gzip"}}, "not one whole gzip"),
        ({"outputs": [{"name": "scores"}]}, "no output 'scores'"),
        ({"outputs": [{"name": "predictions", "parameters": {"classification": 2}}]}, "only binary tensors"),
        ({"inputs": []}, "not an inference request"),
    ],
)
def test_bad_requests_are_problems_with_an_error_field(server, line, arguments, cause):
    response = send(server, line, **arguments)
    assert (response.status_code, response.headers["content-type"]) == (422, "application/json")
    assert cause in response.json()["error"] == response.json()["detail"]


def test_tritonclient_reads_the_errors(server, client, line):
    untrained = server.model("svm").rpartition("/")[2]
    assert not client.is_model_ready(untrained)
    for name, version, cause in (
        ("absent", "", "absent"),
        (line, "9", "at version 1"),
        (line, "latest", "version"),
        (untrained, "", "no class"),
    ):
        with pytest.raises(InferenceServerException, match=cause) as caught:
            client.infer(name, [tensor("x", X)], model_version=version)
        assert "while decoding" not in caught.value.message()


def test_the_token_and_the_size_limit_hold():
    with (
        Server("--in-memory", token="secret", max_json=10_000) as server,
        triton.InferenceServerClient(f"127.0.0.1:{server.port}") as client,
    ):
        name = server.model().rpartition("/")[2]
        assert client.is_server_live()
        assert client.is_server_ready()
        with pytest.raises(InferenceServerException, match=r"^\[401\] Send the service's token"):
            client.infer(name, [tensor("x", X)])
        result = client.infer(name, [tensor("x", X)], headers={"Authorization": "Bearer secret"})
        assert result.as_numpy("predictions").tolist() == [0] * len(X)
        packed = gzip.compress(b" " * 100_000)
        response = server.client.post(f"/v2/models/{name}/infer", content=packed, headers={"content-encoding": "gzip"})
        assert (response.status_code, "VERMIS_MAX_JSON" in response.json()["error"]) == (413, True)
