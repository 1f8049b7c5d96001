"""Fleets over HTTP. The command line is in `cli/test_fleets.py`, and kills are in `test_kills.py`."""

import json
from urllib.parse import quote

import numpy as np
import pytest

from tests.service.api.test_websocket import ask, open_socket
from tests.wire import NDJSON, eventually

LEVELS = {"7": 0.0, "007": 10.0, "NA": 20.0, "hall 2/pump ü": 30.0}
FLEET, NAMED = {"by": "device"}, {"features": ["device", "load"], "kinds": {"device": "category"}}
PROBE = {"X": [{"device": key, "load": 1.0} for key in LEVELS]}


def readings(count=200):
    rng = np.random.default_rng(0)
    keys, loads = [*LEVELS] * (count // 4), rng.normal(size=count).round(3).tolist()
    noise = rng.normal(size=count) * [2.0 if key == "NA" else 0.05 for key in keys]
    return [
        (key, load, round(LEVELS[key] + 2 * load + e, 3))
        for key, load, e in zip(keys, loads, noise.tolist(), strict=True)
    ]


def table(rows):
    return "device,load,y\n" + "".join(f"{key},{load},{y}\n" for key, load, y in rows)


def predictions(server, model, probe=PROBE):
    return server.post(f"{model}/predict", probe)["predictions"]


@pytest.mark.parametrize("call", ["fit", "learn"])
def test_rows_go_to_their_members_on_every_replica(pair, call):
    one, other = pair
    model = one.model(by="device")
    assert (one.get(model)["n_members"], one.get(f"{model}/members")["members"]) == (0, [])
    assert predictions(one, model) == [0] * 4
    reply = one.post(f"{model}/{call}", table(readings()), target="y")
    assert (reply["features"], reply.get("warnings", [])) == ({"load": "number"}, [])
    listed = other.get(f"{model}/members", limit=3, min_version=reply["version"])
    assert (listed["total"], len(listed["members"]), listed["members"][0]["key"]) == (4, 3, "NA")
    assert other.get(f"{model}/members", min_rows=51)["total"] == 0
    alone = [np.polyfit(*np.array([row[1:] for row in readings() if row[0] == key]).T, 1).sum() for key in LEVELS]
    assert predictions(other, model) == predictions(one, model) == pytest.approx(alone, abs=0.2)
    assert other.post(f"{model}/evaluate", table(readings()))["metrics"]["r2"] > 0.98

    path = f"{model}/members/{quote('hall 2/pump ü', safe='')}"
    found = other.get(path)
    assert (found["n_samples"], found["bias"] + found["weights"]["load"]) == pytest.approx(
        (50, predictions(one, model)[3])
    )
    assert found["last_row"] == 200
    assert other.client.delete(path).status_code == 204
    version = other.get(model)["version"]
    assert one.get(model, min_version=version)["n_members"] == 3
    assert one.client.get(path).json()["code"] == one.client.delete(path).json()["code"] == "member_not_found"
    assert [each["code"] for each in one.post(f"{model}/predict", PROBE)["warnings"]] == ["new_member"]


def test_formats_late_labels_and_an_import_all_give_one_fleet(server):
    rows, (csv, events, late) = readings(), (server.model(by="device") for _ in range(3))
    server.post(f"{csv}/learn", table(rows[:120]), target="y", stream="s", offset=0)
    copy = f"{csv}-copy"
    server.client.put(f"{copy}/import", content=server.client.get(f"{csv}/export").content).raise_for_status()
    assert server.post(f"{csv}/learn", table(rows), stream="s", offset=0)["duplicates"] == 120
    server.post(f"{copy}/learn", table(rows[120:]), target="y")
    objects = [{"load": load, "device": 7 if key == "7" else key} for key, load, _ in rows]
    lines = "".join(json.dumps(x | {"y": row[2]}) + "\n" for x, row in zip(objects, rows, strict=True))
    server.post(f"{events}/learn", lines, NDJSON, target="y")
    ids = list(map(str, range(len(rows))))
    server.post(f"{late}/predict", {"X": objects, "id": ids})
    server.post(f"{late}/labels", {"id": ids, "y": [y for _, _, y in rows]})
    assert (
        predictions(server, csv)
        == predictions(server, copy)
        == predictions(server, events)
        == predictions(server, late)
    )


def test_the_key_can_be_kept_and_sent_as_a_tensor(server):
    model = server.model(by="device")
    server.post(f"{model}/learn", table(readings()), target="y")
    reply = server.post(f"{model}/predict", table((key, 1.0, 0) for key in LEVELS), keep="device")
    assert (reply["kept"], reply["predictions"]) == ({"device": [*LEVELS]}, predictions(server, model))
    assert server.post(f"{model}/predict", PROBE, keep="device")["predictions"] == reply["predictions"]
    inputs = [
        {"name": "device", "datatype": "BYTES", "shape": [4], "data": [*LEVELS]},
        {"name": "load", "datatype": "FP64", "shape": [4], "data": [1.0] * 4},
    ]
    inferred = server.post(f"{model.replace('v1', 'v2', 1)}/infer", {"inputs": inputs})
    assert inferred["outputs"][0]["data"] == reply["predictions"]
    for view in "weights", "effects", "figures", "sample", "trace":
        assert server.get(f"{model}/{view}")


def test_a_sparse_fleet_and_one_with_no_features(server):
    for spec, x in ({"sparse": True}, {"on": 1}), ({}, {}):
        model = server.model("logistic_regression", by="device", **spec)
        rows = [{"device": at % 2, **x} for at in range(80)]
        server.post(f"{model}/learn", {"X": rows, "y": ["no", "yes"] * 40})
        assert server.post(f"{model}/predict", {"X": rows[:2]}, threshold=0.8)["predictions"] == ["no", "yes"]


def test_the_socket_teaches_and_serves_members(server):
    rows, over_socket, over_http = readings(40), server.model(by="device"), server.model(by="device")
    server.post(f"{over_http}/learn", table(rows), target="y")
    with open_socket(server, over_socket) as socket:
        assert ask(socket, {"x": {"load": 1}, "y": 1})["code"] == "no_key"
        for at, (key, load, y) in enumerate(rows):
            x = {"device": key, "load": load}
            late = [{"x": x, "id": at}, {"op": "labels", "id": at, "y": y}]
            assert ask(socket, late if at % 2 else [{"x": x, "y": y}])[-1]["n_samples"] == at + 1
        assert ask(socket, PROBE)["predictions"] == predictions(server, over_http)


def test_a_window_teaches_each_member_its_labels_and_defaults(pair):
    one, other = pair
    windowed, direct = one.model(by="device", labels={"window": 0.5, "default": -1}), one.model(by="device")
    rows, ids = readings(40), list(range(40))
    one.post(f"{windowed}/predict", {"X": [{"device": key, "load": load} for key, load, _ in rows], "id": ids})
    late = other.post(f"{windowed}/labels", {"id": ids[::3], "y": [y for _, _, y in rows[::3]]})["late"]
    rows = [(key, load, -1 if at % 3 or str(at) in late else y) for at, (key, load, y) in enumerate(rows)]
    one.post(f"{direct}/learn", table(rows), target="y")
    eventually(lambda: other.get(windowed)["n_samples"] == 40)
    assert predictions(other, windowed) == predictions(one, direct)


@pytest.mark.parametrize(("live", "challenger"), [({}, FLEET), (NAMED, FLEET), (FLEET, {})])
def test_a_fleet_and_a_single_model_take_each_others_place(server, live, challenger):
    model, alone = server.model(**live), server.model(**challenger)
    server.client.put(f"{model}/challengers/next", json={"algorithm": "linear_regression", **challenger})
    # Keys that are all numerals, which only a fleet takes for words.
    keys = dict(zip(LEVELS, [7, 8, 10**18 + 1, 10**18 + 2], strict=True))
    rows = [(keys[key], load, y) for key, load, y in readings()]
    events = {"X": [{"device": key, "load": load} for key, load, _ in rows[:8]], "id": list(range(8))}
    for each in model, alone:
        server.post(f"{each}/learn", table(rows), target="y")
        server.post(f"{each}/predict", events)
    compared = server.get(f"{model}/challengers/next")
    assert (compared["skipped"], compared["overall"]["n"]) == (0, 200)
    checkpoint, before = server.post(f"{model}/challengers/next/promote")["checkpoint"], server.get(model)["n_samples"]
    for each in model, alone:
        server.post(f"{each}/labels", {"id": events["id"], "y": [y for _, _, y in rows[:8]]})
        server.post(f"{each}/learn", table(rows[:20]))
    assert predictions(server, model, {"X": events["X"]}) == predictions(server, alone, {"X": events["X"]})
    assert server.get(model).get("n_members") == server.get(alone).get("n_members")
    server.post(f"{model}/checkpoints/{checkpoint}/restore")
    assert (server.get(model)["spec"].get("by"), server.get(model)["n_samples"]) == (live.get("by"), before)


def test_a_deleted_member_does_not_come_back_with_a_challenger(server):
    model = server.model(by="device")
    server.client.put(f"{model}/challengers/next", json={"algorithm": "linear_regression", "by": "device", "seed": 1})
    server.post(f"{model}/learn", table(readings()), target="y")
    server.client.delete(f"{model}/members/7")
    server.post(f"{model}/challengers/next/promote")
    assert {each["key"] for each in server.get(f"{model}/members")["members"]} == set(LEVELS) - {"7"}


def test_refusals_name_their_cause(server):
    model = server.model(by="device")
    reply = server.send(f"{model}/learn", table([("a", 1, 2), ("", 1, 2)]), target="y").json()
    assert (reply["code"], reply["row"], reply["learned"]) == ("no_key", 2, 1)
    assert "'Device'" in server.send(f"{model}/fit", "Device,load,y\na,1,2\nb,2,3\n").json()["detail"]
    assert server.send(f"{model}/learn", {"x": {"device": "x" * 257}, "y": 1}).json()["code"] == "bad_key"
    assert server.send(f"{model}/predict", {"x": {"load": 1}, "id": "a"}).json()["code"] == "no_key"
    assert server.post(f"{model}/predict", {"x": {"load": 1}})["warnings"][0]["code"] == "no_key"
    assert server.send(f"{model}/predict", PROBE, include="contributions").json()["code"] == "not_for_fleets"
    assert server.client.get(f"{model}/export", params={"format": "onnx"}).json()["code"] == "not_exportable"
    assert server.client.get(f"{server.model()}/members").json()["code"] == "not_a_fleet"
