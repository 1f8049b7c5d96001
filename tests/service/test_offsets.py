"""A broker's offsets, on a data folder and across two replicas."""

import pytest

from tests.wire import NDJSON, line_rows, ndjson, refusal

X, Y = line_rows(9)


def send(server, model, first, stop, **query):
    return server.send(f"{model}/learn", ndjson(X[first:stop], Y[first:stop]), NDJSON, stream="p", **query)


def test_a_position_can_be_set_to_join_to_skip_and_to_go_back(pair):
    one, other = pair
    model = one.model()
    refusal(send(one, model, 0, 3, offset=50), 409, "stream_gap")
    assert one.client.put(f"{model}/streams/p", json={"offset": 50}).json()["offset"] == 50
    refusal(send(other, model, 0, 3), 409, "stream_mismatch")
    assert send(other, model, 0, 3, offset=50).json()["offset"] == 53
    one.post(f"{model}/checkpoints", {"name": "good"})
    send(other, model, 3, 6, offset=53)
    one.post(f"{model}/checkpoints/good/restore")
    skip = {"offset": 56, "expected": 53}
    assert [server.client.put(f"{model}/streams/p", json=skip).status_code for server in pair] == [200, 200]
    assert send(other, model, 6, 9, offset=56).json()["n_samples"] == 6
    assert refusal(one.client.put(f"{model}/streams/p", json=skip), 409, "stream_mismatch")["offset"] == 59
    one.client.put(f"{model}/streams/p", json={"offset": 0})
    assert send(other, model, 0, 2).json()["learned"] == 2
    for body in {"offset": -1}, {"offset": 1.5}, {}:
        refusal(one.client.put(f"{model}/streams/p", json=body), 422)


def test_a_range_with_gaps_is_learned_whole_and_once(pair):
    one, other = pair
    model = one.model()
    first, again = (send(server, model, 0, 3, offset=0, end=10).json() for server in pair)
    assert (first["learned"], again["learned"], again["duplicates"], again["offset"]) == (3, 0, 3, 10)
    for code, start, end in ("stream_overlap", 5, 20), ("stream_gap", 11, 20), ("stream_mismatch", 0, 10):
        assert refusal(send(other, model, 3, 6, offset=start, end=end), 409, code)["offset"] == 10
    bad = ndjson([X[3], [1e200, 0], X[4]], Y[3:6])
    query = {"stream": "p", "offset": 10, "end": 20}
    assert refusal(one.send(f"{model}/learn", bad, NDJSON, **query), 422)["row"] == 2
    assert other.get(f"{model}/streams/p")["offset"] == 10
    reply = one.post(f"{model}/learn", bad, NDJSON, **query, on_error="skip")
    assert (reply["n_samples"], reply["skipped"], reply["offset"]) == (5, 1, 20)
    assert other.get(f"{model}/streams/p")["last_error"].startswith("At row 2 from offset 10")
    assert send(other, model, 0, 3, offset=0, end=10).json()["duplicates"] == 3
    assert send(other, model, 5, 6, offset=20).json()["offset"] == 21


@pytest.mark.parametrize("query", [{"end": 5}, {"offset": 5, "end": 5}, {"offset": 0, "end": 2}])
def test_a_range_must_have_room_for_its_rows(server, query):
    assert "`end`" in refusal(send(server, server.model(), 0, 3, **query), 422)["detail"]
