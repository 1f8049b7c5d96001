"""Challengers, on a data folder and across two replicas."""

import numpy as np
import pytest

from tests.wire import NDJSON, Upload, eventually, line_rows, ndjson, refusal

RLS, SGD = ({"algorithm": "linear_regression", "rule": rule} for rule in ("rls", "sgd"))


def challenge(server, model, name, spec):
    response = server.client.put(f"{model}/challengers/{name}", json=spec)
    assert response.status_code == 201, response.text
    return f"{model}/challengers/{name}"


def test_the_comparison_is_of_each_models_own_losses_on_the_same_rows(pair):
    (one, other), (x, y) = pair, line_rows(400)
    model, alone = one.model(**SGD), one.model(**RLS)
    one.post(f"{model}/learn", {"X": x[:10], "y": y[:10]})
    path = challenge(other, model, "exact", RLS)
    parts = [{"X": x[start:stop], "y": y[start:stop]} for start, stop in ((10, 11), (11, 200), (200, 400))]
    replies = [pair[at % 2].post(f"{model}/learn", part, include="losses") for at, part in enumerate(parts)]
    live = [loss for reply in replies for loss in reply["losses"]]
    own = one.post(f"{alone}/learn", {"X": x[10:], "y": y[10:]}, include="losses")["losses"]
    found, again = (server.get(path, min_version=replies[-1]["version"]) for server in pair)
    assert found == again == one.get(f"{model}/challengers")["challengers"][0]
    assert (found["n_samples"], found["overall"]["n"], one.get(model)["spec"]["rule"]) == (390, 390, "sgd")
    for span in "overall", "recent":
        count, loss = found[span]["n"], found[span]["loss"]
        assert (loss["live"], loss["challenger"]) == pytest.approx((np.mean(live[-count:]), np.mean(own[-count:])))
        assert found[span]["mse"]["difference"] == pytest.approx(2 * loss["difference"])
    assert found["overall"]["loss"]["better"] == "challenger"
    one.post(f"{model}/fit", {"X": x, "y": y})
    assert (one.get(path)["n_samples"], one.get(path)["overall"]) == (390, {"n": 0})


@pytest.mark.parametrize("window", [None, {"window": 0.2, "default": "no"}])
def test_a_twin_ties_on_late_labels_because_both_are_scored_as_of_the_prediction(pair, window):
    (one, other), (x, y) = pair, line_rows(120)
    spec, labels = {"algorithm": "logistic_regression", "rule": "sgd"}, ["yes" if each > 0 else "no" for each in y]
    model = one.model(**spec, labels=window)
    one.post(f"{model}/predict", {"x": x[0], "id": "before"})
    twin, hinge = challenge(one, model, "twin", spec), challenge(one, model, "hinge", {"algorithm": "perceptron"})
    one.post(f"{model}/learn", {"X": x[:60], "y": labels[:60]})
    one.post(f"{model}/predict", {"X": x[60:], "id": list(range(60))})
    other.post(f"{model}/labels", {"id": ["before", *range(60)], "y": ["no", *labels[60:]]})
    eventually(lambda: one.get(model)["n_samples"] == 121)
    found = one.get(twin)
    assert (found["overall"]["n"], found["spec"]["labels"]) == (120, window)
    # The first row's window may end before the twin is there, and then they are twins no more.
    if window is None:
        assert found["n_samples"] == 121
        assert [found["overall"][name]["difference"] for name in ("loss", "error_rate")] == [0, 0]
    assert one.get(hinge)["overall"].keys() == {"n", "error_rate"}


def test_promotion_keeps_streams_and_pending_rows_and_can_be_undone(pair):
    (one, other), (x, y) = pair, line_rows(31)
    model, alone = one.model(**SGD), one.model(**RLS)
    path, third = challenge(one, model, "exact", RLS), challenge(one, model, "third", SGD | {"learning_rate": 0.1})
    refusal(one.send(f"{path}/promote"), 409, "challenger_not_ready")
    with Upload(one, f"{model}/learn?stream=s") as upload:
        upload.write(ndjson(x[:20], y[:20]))
        eventually(lambda: other.get(model)["n_samples"] == 20)
        other.post(f"{model}/predict", {"x": x[30], "id": "late"})
        before = other.get(f"{model}/weights")["weights"]
        promoted = other.post(f"{path}/promote")
        upload.write(ndjson(x[20:30], y[20:30]))
        assert upload.end()[1]["offset"] == 30
    assert one.post(f"{model}/labels", {"id": "late", "y": y[30]})["n_samples"] == 31
    one.post(f"{alone}/learn", {"X": x, "y": y})
    assert one.get(f"{model}/weights")["weights"] == pytest.approx(one.get(f"{alone}/weights")["weights"], rel=1e-9)
    assert [one.client.put(model, json=spec).status_code for spec in (RLS, SGD)] == [200, 409]
    assert (one.get(third)["n_samples"], one.get(third)["overall"]["n"]) == (31, 10)
    refusal(one.send(f"{path}/promote"), 404, "challenger_not_found")

    other.post(f"{model}/checkpoints/{promoted['checkpoint']}/restore")
    assert (other.get(f"{model}/weights")["weights"], other.get(path)["n_samples"]) == (before, 20)
    assert (other.client.put(model, json=SGD).status_code, other.get(f"{model}/streams/s")["offset"]) == (200, 20)


def test_a_challenger_skips_what_it_alone_refuses(pair):
    (one, other), (x, y) = pair, line_rows(300)
    model = one.model(**RLS)
    path = challenge(one, model, "wild", SGD | {"learning_rate": 1e30})
    assert other.post(f"{model}/learn", ndjson(x, y), NDJSON)["learned"] == 300
    found = other.get(path)
    assert (found["n_samples"] + found["skipped"], found["error"]["code"]) == (300, "diverged")
    assert found["overall"]["n"] == found["n_samples"] < 300
    assert one.client.delete(path).status_code == 204
    assert one.get(f"{model}/challengers")["challengers"] == []


def test_a_teachers_signal_teaches_a_challenger_the_target(server):
    model = server.model(**SGD)
    path = challenge(server, model, "exact", RLS)
    for x in range(5):
        [guess] = server.post(f"{model}/predict", {"x": [x]})["predictions"]
        server.post(f"{model}/learn", {"x": [x], "error": 3 * x + 1 - guess})
    server.post(f"{path}/promote")
    assert server.post(f"{model}/predict", {"x": [10]})["predictions"] == [pytest.approx(31)]


def test_specs_that_cannot_be_challengers(server):
    model = server.model(missing=[-1], features=["a", "b"])
    path = challenge(server, model, "one", RLS)
    assert (server.get(path)["spec"]["missing"], server.client.put(path, json=RLS).status_code) == ([-1], 200)
    refusal(server.client.put(path, json=SGD), 409, "challenger_exists")
    for spec in {"algorithm": "svm"}, RLS | {"missing": []}, SGD | {"sparse": True}, RLS | {"features": ["b", "a"]}:
        assert "must agree" in refusal(server.client.put(f"{path}2", json=spec), 422)["detail"]
    for number in range(7):
        challenge(server, model, f"more{number}", RLS)
    assert "VERMIS_MAX_CHALLENGERS" in refusal(server.client.put(f"{path}2", json=RLS), 422)["detail"]
    copy = server.client.put(f"{model}.copy/import", content=server.client.get(f"{model}/export").content)
    assert (copy.status_code, server.get(f"{model}.copy/challengers")["challengers"]) == (201, [])
