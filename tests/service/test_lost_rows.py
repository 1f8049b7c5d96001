"""No acknowledged row is lost, on a data folder and across two replicas."""

import contextlib
import json

import pytest

from tests.wire import NDJSON, Upload, line_rows, ndjson, refusal


@contextlib.contextmanager
def running_fit(server, model, x, y):
    """A fit that has begun, and ends when its body does. The service asks for the body once it has begun."""
    with Upload(server, f"{model}/fit", "application/json", expect=True) as upload:
        upload.write(json.dumps({"X": x, "y": y}))
        yield upload


def weights(server, model, version=0):
    found = server.get(f"{model}/weights", min_version=version)
    return pytest.approx([found["bias"], *found["weights"].values()], rel=1e-9)


def test_rows_learned_during_a_fit_go_on_top_of_it_in_order(pair):
    (one, other), (x, y) = pair, line_rows(6_100)
    model, expected = one.model(rule="sgd"), one.model(rule="sgd")
    other.post(f"{model}/learn", {"X": x[:5], "y": y[:5]}, stream="s")
    other.post(f"{model}/predict", {"x": x[0], "id": "late"})
    with running_fit(one, model, x[:50], y[:50]) as fit, running_fit(other, model, x[50:99], y[50:99]) as second:
        # Enough for the journal to give way to a snapshot.
        for start in range(100, 6_100, 1_000):
            body = ndjson(x[start : start + 1_000], y[start : start + 1_000])
            pair[start % 2_000 > 100].post(f"{model}/learn", body, NDJSON, stream="s", offset=start - 95)
        assert second.end()[1]["n_samples"] == 49 + 6_000
        other.post(f"{model}/labels", {"id": "late", "y": 7})
        status, reply = fit.end()
    assert (status, reply["n_samples"], other.get(f"{model}/streams/s")["offset"]) == (200, 6_051, 6_005)
    one.post(f"{expected}/fit", {"X": x[:50], "y": y[:50]})
    one.post(f"{expected}/learn", {"X": x[100:] + x[:1], "y": [*y[100:], 7]})
    assert weights(other, model, reply["version"]).expected == weights(one, expected)


@pytest.mark.parametrize("meanwhile", ["too many", "refused", "restore"])
def test_a_fit_that_cannot_take_those_rows_is_refused_and_they_stay(pair, meanwhile):
    (one, other), (x, y) = pair, line_rows(9_000 if meanwhile == "too many" else 3, width=2 + (meanwhile == "refused"))
    model = one.model()
    one.post(f"{model}/checkpoints", {"name": "blank"})
    with running_fit(one, model, *line_rows(20)) as fit:
        last = other.post(f"{model}/learn", {"X": x, "y": y})
        if meanwhile == "restore":
            last = other.post(f"{model}/checkpoints/blank/restore")
        status, problem = fit.end()
    assert (status, problem["code"]) == (409, "model_replaced" if meanwhile == "restore" else "fit_overtaken")
    assert ("VERMIS_MAX_DURING_FIT" in problem["detail"]) == (meanwhile == "too many")
    assert one.get(model, min_version=last["version"])["n_samples"] == last["n_samples"]


def test_a_fit_made_elsewhere_takes_the_rows_since_its_mark(pair):
    (one, other), (x, y) = pair, line_rows(30)
    model, elsewhere = one.model(), one.model()
    for name in "mark", "dropped":
        one.client.put(f"{model}/fits/{name}").raise_for_status()
    one.post(f"{elsewhere}/fit", {"X": x[:20], "y": y[:20]})
    other.post(f"{model}/learn", {"X": x[20:], "y": y[20:]})
    assert other.client.delete(f"{model}/fits/dropped").status_code == 204
    file = one.client.get(f"{elsewhere}/export").content
    assert one.client.put(f"{model}/import?fitted=true&fit=mark", content=file).json()["n_samples"] == 30


def test_without_an_offset_only_a_resend_is_passed_over(pair):
    one, other = pair
    url = f"{one.model()}/learn"
    one.post(url, "a,y\n1,1\n2,2\n3,3\n", target="y", stream="s")
    for rows in ("9,9", "1,1", "1,1\n2,2", "9,9\n2,2\n3,3", "1,1\n9,9\n3,3\n4,4", "1,1\n2,2\n9,9", "1,1\n2,2\n3,"):
        problem = refusal(other.send(url, f"a,y\n{rows}\n", target="y", stream="s"), 409, "stream_mismatch")
        assert (problem["offset"], problem["learned"], problem["duplicates"]) == (3, 0, 0)
    longer = other.post(url, {"X": [{"a": at} for at in range(1, 41)], "y": list(range(1, 41))}, stream="s")
    assert (longer["duplicates"], longer["learned"]) == (3, 37)
    with Upload(one, f"{url}?target=y&stream=s", "text/csv") as upload:
        for line in ["a,y", *(f"{at},{at}" for at in range(1, 42))]:
            upload.write(line + "\n")
        status, reply = upload.end()
    assert (status, reply["duplicates"], reply["learned"], reply["n_samples"]) == (200, 40, 1, 41)


def test_a_bad_label_is_skipped_on_request_and_its_row_stays_pending(pair):
    one, other = pair
    model = one.model("logistic_regression", classes=["no", "yes"])
    one.post(f"{model}/predict", {"X": [[1], [2], [3], [4]], "id": list("abcd")})
    labels = {"id": list("zabcd"), "y": ["no", "yes", "maybe", None, "no"]}
    refusal(other.send(f"{model}/labels", labels), 422)
    reply = other.post(f"{model}/labels", labels, on_error="skip")
    assert (reply["learned"], reply["skipped"], reply["unknown"]) == (2, 2, ["z"])
    assert [error["row"] for error in reply["errors"]] == [3, 4]
    again = one.post(f"{model}/labels", {"id": list("abcd"), "y": ["yes"] * 4})
    assert (again["learned"], again["duplicates"], again["n_samples"]) == (2, 2, 4)


def test_a_restore_reopens_just_the_labels_that_it_undoes(pair):
    one, other = pair
    model = one.model()

    def teach_all():
        reply = other.post(f"{model}/labels", {"id": list("abc"), "y": [1, 2, 3]})
        assert (reply["n_samples"], reply["unknown"]) == (3, [])
        return reply["learned"]

    one.post(f"{model}/predict", {"X": [[1], [2], [3]], "id": list("abc")})
    one.post(f"{model}/labels", {"id": "a", "y": 1})
    one.post(f"{model}/checkpoints", {"name": "kept"})
    file = one.client.get(f"{model}/export").content
    one.post(f"{model}/labels", {"id": "b", "y": 200})
    undo = one.post(f"{model}/checkpoints/kept/restore")["checkpoint"]
    assert (teach_all(), teach_all()) == (2, 0)
    one.post(f"{model}/checkpoints/{undo}/restore")
    assert teach_all() == 1
    one.client.put(f"{model}/import?replace=true", content=file).raise_for_status()
    assert teach_all() == 2
