import json

import pytest

CSV = "ref,a,y\n007,1,9\nNA,2,9\n1.50,3,9\n"
EVENTS = [{"ref": "007", "a": 1}, {"a": 2}, {"ref": 2**60 + 1, "a": 3}]


@pytest.fixture(scope="module")
def path(server):
    path = server.model()
    server.post(path + "/fit", "a,y\n0,0\n1,2\n2,4\n", target="y")
    return path + "/predict"


def test_columns_come_back_as_sent_and_nothing_is_stored(server, path):
    for _ in range(2):
        reply = server.post(path, CSV, keep="ref,a,y")
        assert reply["kept"] == {"ref": ["007", "NA", "1.50"], "a": ["1", "2", "3"], "y": ["9"] * 3}
        assert reply["predictions"] == pytest.approx([2, 4, 6])
        assert not reply.get("warnings")
    headers = {"content-type": "text/csv", "accept": "text/csv"}
    lines = server.client.post(path, content=CSV, params={"keep": "ref"}, headers=headers).text.splitlines()
    assert [line.split(",")[0] for line in lines] == ['"ref"', '"007"', '"NA"', '"1.50"']


@pytest.mark.parametrize("body", [EVENTS, {"X": EVENTS}, "\n".join(map(json.dumps, EVENTS))])
def test_keys_of_events(server, path, body):
    reply = server.post(path, body, "application/x-ndjson", keep="ref")
    assert (reply["kept"], reply.get("warnings")) == ({"ref": ["007", None, 2**60 + 1]}, None)


def test_what_cannot_be_kept(server, path):
    assert "no column 'rfe'" in server.send(path, CSV, keep="rfe").text
    arrays = server.model() + "/predict"
    assert "no names" in server.send(arrays, {"X": [[1]]}, keep="ref").text
