"""The front serves some routes itself. It must answer as FastAPI's routes do."""

import sys

from tests.server import Server

WITHOUT_THE_FRONT = """
import re
from service.api import front
from service.cli.main import main
front.DIRECT = re.compile("$^")
main()
"""
REQUESTS = [
    ("predict", b'{"x": [1, 2]}', "", {}),
    ("learn", b'{"x": [1, 2], "y": 3}', "", {}),
    ("learn", b'{"X": [[2, 1], [0, 5]], "y": [1, 4]}', "include=weights,losses&include=predictions", {}),
    ("learn", b"x1,x2,y\n1,1,2\n2,oops,3\n", "target=y&stream=s", {"content-type": "text/csv"}),
    ("learn", b'{"x": [1, 2], "y": 3}', "stream=s&offset=7", {}),
    ("learn", b'{"x": [1, NaN], "y": 3}', "", {}),
    ("learn", b'{"x": [1, 2], "y": 3}', "include=everything", {}),
    ("learn", b'{"x": [1, 2], "y": 3}', "offset=1", {}),
    ("learn", b'{"x": [1, 2], "y": 3}', "typo=1", {}),
    ("learn", b'{"x": [1, 2], "y": 3}', "", {"origin": "http://elsewhere.example"}),
    ("learn", b"", "", {}),
    ("predict", b'{"x": [1, 2], "id": 1}', "interval=0.9", {}),
    ("predict", b'{"x": [1, 2]}', "interval=2", {}),
    ("predict", b'{"x": [1]}', "", {}),
    ("predict", b'{"x": [1, 2]}', "", {"accept": "text/csv"}),
    ("predict", b'{"x": [1, 2]}', "", {"content-type": "text/html"}),
    ("labels", b'{"id": [1, 2], "y": [3, 4]}', "", {}),
    ("labels", b'{"id": 1, "y": 3}', "on_error=ignore", {}),
    ("fit", b"a,y\n1,1\n2,3\n3,4\n4,6\n", "target=y&cv=2", {"content-type": "text/csv"}),
    ("fit", b'{"X": [[1], [2]], "y": [1, 2]}', "ordered=true", {}),
    ("fit", b"", "", {}),
]


def answers(server):
    server.client.put("/v1/models/either-way", json={"algorithm": "linear_regression"})
    responses = [
        server.client.post(f"/v1/models/{model}/{action}?{query}", content=body, headers=headers)
        for model in ("either-way", "absent")
        for action, body, query, headers in REQUESTS
    ]
    return [(response.status_code, response.headers["content-type"], response.text) for response in responses]


def test_both_ways_answer_alike(server):
    with Server("--in-memory", command=(sys.executable, "-c", WITHOUT_THE_FRONT)) as other:
        expected = answers(other)
    assert answers(server) == expected
    assert {status for status, _, _ in expected} == {200, 403, 404, 409, 415, 422}


def test_a_table_is_sent_only_where_it_is_preferred(server):
    model = server.model()
    for accept, expected in {
        "text/csv;q=0, application/json": "application/json",
        "application/json;q=0.5, text/csv": "text/csv",
    }.items():
        response = server.client.post(f"{model}/predict", json={"x": [1]}, headers={"accept": accept})
        assert response.headers["content-type"] == expected


def test_a_bad_id_is_told_the_rule_in_words(server):
    assert "letters, digits" in server.client.put("/v1/models/-a", json={"algorithm": "svm"}).json()["detail"]
