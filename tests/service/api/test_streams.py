import json
import subprocess

import numpy as np
import pyarrow as pa
import pytest

from tests.wire import NDJSON, Upload, eventually, learned_state, line_rows, ndjson, refusal

ARROW = "application/vnd.apache.arrow.stream"


def arrow_messages(x, y):
    batches = [
        pa.record_batch({"x1": [row[0]], "x2": [row[1]], "y": [target]}) for row, target in zip(x, y, strict=True)
    ]
    return [batches[0].schema.serialize().to_pybytes(), *(batch.serialize().to_pybytes() for batch in batches)]


def messages(content_type, x, y):
    """A body as its opening, and then one message a row."""
    if content_type == ARROW:
        return arrow_messages(x, y)
    if content_type == NDJSON:
        return ["\n", *ndjson(x, y).splitlines(keepends=True)]
    return ["x1,x2,y\n", *(f"{a},{b},{target}\n" for (a, b), target in zip(x, y, strict=True))]


@pytest.mark.parametrize("content_type", [NDJSON, "text/csv", ARROW])
def test_each_row_of_an_open_stream_is_learned_as_it_arrives(server, content_type):
    model, whole, (x, y) = server.model(), server.model(), line_rows(5)
    opening, *rows = messages(content_type, x, y)
    with Upload(server, f"{model}/learn?target=y", content_type) as upload:
        upload.write(opening)
        for count, row in enumerate(rows, 1):
            upload.write(row)
            eventually(lambda count=count: server.get(model)["n_samples"] == count)
        status, reply = upload.end()
    assert (status, reply["learned"]) == (200, 5)
    assert reply["loss"] == pytest.approx(server.post(f"{whole}/learn", {"X": x, "y": y})["loss"])
    assert server.get(f"{model}/weights")["weights"] == pytest.approx(server.get(f"{whole}/weights")["weights"])


def test_an_open_stream_lets_other_writers_in(server):
    model = server.model()
    with Upload(server, f"{model}/learn") as upload:
        upload.write(ndjson([[1]], [1]))
        eventually(lambda: server.get(model)["n_samples"] == 1)
        assert server.post(f"{model}/learn", {"x": [2], "y": 2})["n_samples"] == 2
        upload.write(ndjson([[3]], [3]))
        assert upload.end()[1]["n_samples"] == 3


@pytest.mark.parametrize(
    "bad", ["not json", '{"x": [1e200, 0], "y": 1}', '{"x": [1], "y": 1}', '{"x": ["a", 1], "y": 1}']
)
def test_exactly_the_rows_before_a_bad_one_are_kept_or_all_but_it(server, bad):
    x, y = line_rows(30)
    body = f"{ndjson(x[:17], y[:17])}{bad}\n{ndjson(x[17:], y[17:])}"
    stopped, skipped, clean = server.model(), server.model(), server.model()
    problem = refusal(server.send(f"{stopped}/learn", body, NDJSON), 422)
    assert (problem["row"], problem["learned"]) == (18, 17)
    server.post(f"{clean}/learn", {"X": x[:17], "y": y[:17]})
    assert learned_state(server, stopped) == learned_state(server, clean)

    reply = server.post(f"{skipped}/learn", body, NDJSON, on_error="skip")
    assert (reply["learned"], reply["skipped"], [cause["row"] for cause in reply["errors"]]) == (30, 1, [18])
    server.post(f"{clean}/learn", {"X": x[17:], "y": y[17:]})
    assert learned_state(server, skipped) == learned_state(server, clean)


def test_a_json_body_is_learned_whole_or_not_at_all(server):
    model = server.model()
    for params in ({}, {"stream": "s"}):
        problem = refusal(server.send(f"{model}/learn", {"X": [[1], [2], [1e200]], "y": [1, 2, 3]}, **params), 422)
        assert problem["row"] == 3
    assert (server.get(model)["version"], server.get(f"{model}/streams/s")["offset"]) == (0, 0)


def test_an_endless_producer_finds_out_about_a_bad_row(server):
    with Upload(server, f"{server.model()}/learn") as upload:
        upload.write('{"x": [1], "y": 1}\nnonsense\n')
        status, problem = upload.reply()
        assert (status, problem["row"], problem["learned"]) == (422, 2, 1)

        def write_on():
            for _ in range(2_000):
                upload.write(b"\n" * 100_000)

        with pytest.raises(ConnectionError):
            write_on()


def test_httpx_gets_the_refusal_though_it_sends_everything_first(server):
    body = "nonsense\n" + '{"x": [1], "y": 1}\n' * 1_000_000
    assert refusal(server.send(f"{server.model()}/learn", body, NDJSON), 422)["row"] == 1


def test_a_cut_line_is_not_learned_but_a_clean_end_is(server):
    model = server.model()
    with Upload(server, f"{model}/learn?target=y&stream=s", "text/csv") as upload:
        upload.write("a,y\n1,1\n2,12.3")
        eventually(lambda: server.get(model)["n_samples"] == 1)
    reply = server.post(f"{model}/learn", "a,y\n1,1\n2,12.345", stream="s")
    assert (reply["learned"], reply["duplicates"], reply["n_samples"]) == (1, 1, 2)


def test_retries_in_any_format_learn_each_row_once(server):
    model, clean, (x, y) = server.model(), server.model(), line_rows(40)
    server.post(f"{clean}/learn", {"X": x, "y": y})
    url = f"{model}/learn"
    server.post(url, ndjson(x[:10], y[:10]), NDJSON, stream="s")
    again = server.post(url, "".join(messages("text/csv", x[5:25], y[5:25])), stream="s", offset=5, target="y")
    assert (again["learned"], again["duplicates"], again["offset"]) == (15, 5, 25)
    stale = server.post(url, {"X": x[:8], "y": y[:8]}, stream="s", offset=0)
    assert (stale["learned"], stale["loss"], stale["version"], stale["offset"]) == (0, None, again["version"], 25)
    assert (
        refusal(server.send(url, ndjson(x[30:], y[30:]), NDJSON, stream="s", offset=30), 409, "stream_gap")["offset"]
        == 25
    )
    refusal(server.send(url, {"X": x[:20], "y": y[:20]}, stream="s", offset=20), 409, "stream_mismatch")
    server.post(url, {"X": x[24:], "y": y[24:]}, stream="s", offset=24)
    assert server.get(f"{model}/weights")["weights"] == server.get(f"{clean}/weights")["weights"]


def test_offsets_count_rows_that_were_skipped_or_had_no_target(server):
    model, body = server.model(), "a,y\n1,1\n\n2,\nbad,3\n4,4\n"
    reply = server.post(f"{model}/learn", body, target="y", stream="s", on_error="skip")
    assert [reply[field] for field in ("learned", "left_out", "skipped", "offset")] == [2, 1, 1, 4]
    assert "'bad'" in server.get(f"{model}/streams/s")["last_error"]
    assert server.post(f"{model}/learn", body, stream="s")["duplicates"] == 4


def test_the_last_error_lasts_until_the_stream_gets_past_it(server):
    model = server.model()
    refusal(server.send(f"{model}/learn", "a,y\n1,1\nbad,2\n", target="y", stream="s"), 422)
    stuck = server.get(f"{model}/streams/s")
    assert (stuck["offset"], "'bad'" in stuck["last_error"]) == (1, True)
    server.post(f"{model}/learn", "a,y\n2,2\n", stream="s", offset=1)
    assert server.get(f"{model}/streams/s") == {"name": "s", "offset": 2, "last_error": None}
    assert server.client.delete(f"{model}/streams/s").status_code == 204
    assert server.get(f"{model}/streams") == {"streams": []}


def test_a_stream_does_not_pour_into_a_model_that_took_its_place(server):
    model = server.model()
    with Upload(server, f"{model}/learn") as upload:
        upload.write(ndjson([[1]], [1]))
        eventually(lambda: server.get(model)["n_samples"] == 1)
        server.client.delete(model)
        server.client.put(model, json={"algorithm": "linear_regression"})
        upload.write(ndjson([[2]], [2]))
        status, problem = upload.reply()
    assert (status, problem["code"], server.get(model)["n_samples"]) == (409, "model_replaced", 0)


def test_large_bodies_are_predicted_without_deadlock(server, tmp_path):
    model, x = server.model(), np.arange(600_000.0).reshape(-1, 2) / 7
    server.post(f"{model}/fit", {"X": [[0, 0], [1, 0], [0, 1]], "y": [0, 1, 2]})
    path = tmp_path / "rows.ndjson"
    path.write_text("".join(f'{{"x": [{a}, {b}], "y": 0.123456789012345}}\n' for a, b in x.tolist()))
    assert path.stat().st_size > 16 << 20
    curl = ["curl", "-sS", "--noproxy", "*", "-H", f"Content-Type: {NDJSON}", "-X", "POST", "-T", path]
    replies = [
        server.post(f"{model}/predict", path.read_bytes(), NDJSON),
        json.loads(subprocess.run([*curl, f"{server.url}{model}/predict"], capture_output=True, check=True).stdout),
    ]
    for reply in replies:
        np.testing.assert_allclose(reply["predictions"], x @ [1, 2], atol=1e-9)


def test_events_follow_commits_and_end_with_the_model(server):
    model = server.model()
    with server.client.stream("GET", f"{model}/events") as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        events = (json.loads(line[5:]) for line in response.iter_lines() if line.startswith("data:"))
        assert next(events)["version"] == 0
        server.post(f"{model}/learn", {"x": [1], "y": 3})
        assert next(events)["metrics"]["mse"] == 9
        server.client.delete(model)
        assert [event["code"] for event in events] == ["model_not_found"]


def test_an_offset_without_a_stream_is_not_blamed_on_the_body(server):
    response = server.send(f"{server.model()}/learn", {"x": [1], "y": 1}, offset=1)
    assert response.json()["detail"].startswith("The request: `offset` needs `stream`")
