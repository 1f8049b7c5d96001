import json

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.wire import line_rows


def open_socket(server, model, **options):
    return connect(f"ws://127.0.0.1:{server.port}{model}/ws", proxy=None, **options)


def ask(socket, message):
    socket.send(message if isinstance(message, str) else json.dumps(message))
    return json.loads(socket.recv(30))


def test_the_socket_answers_as_http_does(server):
    over_socket, over_http = server.model(), server.model()
    with open_socket(server, over_socket) as socket:
        for row, target in zip(*line_rows(10), strict=True):
            predicted = server.post(f"{over_http}/predict", {"x": row}, interval=0.9)
            assert ask(socket, {"op": "predict", "x": row, "interval": 0.9}) == predicted
            learned = server.post(f"{over_http}/learn", {"x": row, "y": target}, include="weights")
            assert ask(socket, {"x": row, "y": target, "include": ["weights"]}) == learned


def test_a_list_gets_a_list_and_late_labels_work(server):
    with open_socket(server, server.model()) as socket:
        replies = ask(socket, [{"x": [1], "id": "a"}, {"op": "labels", "id": "a", "y": 2}, {"x": [1]}])
    assert [reply["version"] for reply in replies] == [0, 1, 1]


@pytest.mark.parametrize(
    "message", ["{", "[]", "3", {"op": "fit"}, {"op": []}, {"x": [1], "y": "a"}, {"x": [1], "interval": 7}]
)
def test_a_bad_message_gets_a_problem_and_the_socket_stays_open(server, message):
    with open_socket(server, server.model()) as socket:
        assert ask(socket, message)["status"] == 422
        assert ask(socket, {"x": [1], "y": 1})["version"] == 1


def test_an_unknown_model_or_a_foreign_page_is_refused_at_the_handshake(server):
    for model, origin, status in [("/v1/models/absent", None, 404), (server.model(), "http://elsewhere.example", 403)]:
        with pytest.raises(InvalidStatus) as refused:
            open_socket(server, model, origin=origin)
        assert refused.value.response.status_code == status
