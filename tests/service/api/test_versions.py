import pickle

import pytest

from tests.wire import learned_state, line_rows, refusal


def taught(server, count=20, **spec):
    model, (x, y) = server.model(**spec), line_rows(count)
    server.post(f"{model}/learn", {"X": x, "y": y}, stream="s")
    return model


def test_a_fit_keeps_stream_positions_and_can_be_undone(server):
    model = taught(server)
    before = learned_state(server, model)
    fit = server.post(f"{model}/fit", {"X": [[0], [1]], "y": [0, 1]})
    assert server.get(f"{model}/streams/s")["offset"] == 20
    fitted = learned_state(server, model)
    restored = server.post(f"{model}/checkpoints/{fit['checkpoint']}/restore")
    assert restored["version"] > fit["version"]
    assert learned_state(server, model) == before
    server.post(f"{model}/checkpoints/{restored['checkpoint']}/restore")
    assert learned_state(server, model) == fitted


def test_named_checkpoints_outlast_the_automatic_ones(server):
    model = taught(server)
    assert server.post(f"{model}/checkpoints", {"name": "good"})["n_samples"] == 20
    server.post(f"{model}/checkpoints", {"name": "good"})
    made = [server.post(f"{model}/fit", {"X": [[0], [1]], "y": [0, i]})["checkpoint"] for i in range(8)]
    assert [each["name"] for each in server.get(f"{model}/checkpoints")["checkpoints"]] == ["good", *made[-5:]]
    refusal(server.send(f"{model}/checkpoints", {"name": "good"}), 409, "checkpoint_exists")
    refusal(server.send(f"{model}/checkpoints", {"name": "auto-1"}), 422)
    assert server.post(f"{model}/checkpoints")["name"] == "v9"
    assert server.client.delete(f"{model}/checkpoints/good").status_code == 204
    refusal(server.send(f"{model}/checkpoints/good/restore"), 404, "checkpoint_not_found")


@pytest.mark.parametrize("spec", [{}, {"rule": "adaptive", "sparse": True}, {"basis": {"type": "rbf"}}])
def test_clones_and_imports_resume_exactly_and_apart(server, spec):
    model, (x, y) = taught(server, **spec), line_rows(20, seed=1)
    clone, imported = f"{model}-clone", f"{model}-imported"
    server.post(f"{model}/clone", {"id": clone.rpartition("/")[2]})
    assert (
        server.client.put(f"{imported}/import", content=server.client.get(f"{model}/export").content).status_code == 201
    )
    for each in (model, clone, imported):
        assert server.post(f"{each}/learn", {"X": x, "y": y}, stream="s", offset=20)["n_samples"] == 40
    assert learned_state(server, model) == learned_state(server, clone) == learned_state(server, imported)


def test_importing_over_a_model_must_be_asked_for_and_never_lowers_its_version(server):
    file, model = server.client.get(f"{taught(server)}/export").content, server.model("perceptron")
    for label in range(3):
        server.post(f"{model}/learn", {"x": [1], "y": label})
    refusal(server.client.put(f"{model}/import", content=file), 409, "model_exists")
    reply = server.client.put(f"{model}/import?replace=true", content=file).json()
    assert (reply["version"], reply["spec"]["algorithm"]) == (4, "linear_regression")
    assert server.post(f"{model}/checkpoints/{reply['checkpoint']}/restore")["classes"] == [0, 1, 2]


def test_files_that_are_not_whole_exports_are_refused(server):
    file = server.client.get(f"{taught(server)}/export").content
    flipped = file[:900] + bytes([file[900] ^ 1]) + file[901:]
    for bad in (b"", pickle.dumps({}), file[:-1], flipped, file[:6] + b"\x63\x00" + file[8:]):
        refusal(server.client.put("/v1/models/bad-file/import", content=bad), 422, "invalid_model_file")
    refusal(server.client.get("/v1/models/bad-file"), 404)


def test_the_sample_is_bounded_optional_and_not_exported(server):
    model = taught(server, 2_000)
    x, y = line_rows(2_000)
    sample = server.get(f"{model}/sample")
    places = [x.index(row) for row in sample["X"]]
    assert sample["y"] == [y[place] for place in places]
    assert len(set(places)) == 500
    assert 200 < sum(place < 1_000 for place in places) < 300
    server.client.put(f"{model}-copy/import", content=server.client.get(f"{model}/export").content)
    assert server.get(f"{model}-copy/sample")["X"] == []
    without = server.get(f"{taught(server, keep_sample=False)}/sample")
    assert (without["X"], without["residuals"]) == ([], None)
