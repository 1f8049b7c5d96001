import math

import pytest

from tests.wire import line_rows, refusal


def test_labels_teach_the_remembered_rows_and_score_what_was_served(server):
    late, direct, (x, y) = server.model(), server.model(), line_rows(30)
    for model in (late, direct):
        server.post(f"{model}/learn", {"X": x[:3], "y": y[:3]})
    served = server.post(f"{late}/predict", {"X": x[20:], "id": list(range(10))})
    assert served["version"] == server.get(late)["version"] == 1
    for model in (late, direct):
        server.post(f"{model}/learn", {"X": x[3:20], "y": y[3:20]})
    server.post(f"{direct}/learn", {"X": x[20:], "y": y[20:]})
    assert server.post(f"{late}/labels", {"id": list(range(10)), "y": y[20:]})["learned"] == 10
    assert server.get(f"{late}/weights") == server.get(f"{direct}/weights")
    losses = [
        0.5 * (target - prediction) ** 2 for target, prediction in zip(y[20:], served["predictions"], strict=True)
    ]
    assert server.get(f"{late}/trace")["recent"][-10:] == pytest.approx(losses)


@pytest.mark.parametrize("labels", [["b", "a"], ["a", "b"], ["c", "a", "b"]])
def test_a_classifier_is_scored_on_the_served_probability_whatever_the_order_of_its_classes(server, labels):
    model = server.model("logistic_regression")
    server.post(f"{model}/learn", {"X": [[i % len(labels)] for i in range(12)], "y": labels * (12 // len(labels))})
    served = server.post(f"{model}/predict", {"x": [0.3], "id": "row"})
    server.post(f"{model}/fit", {"X": [[i] for i in range(12)], "y": labels * (12 // len(labels))})
    loss = server.post(f"{model}/labels", {"id": "row", "y": "a"})["loss"]
    assert loss == pytest.approx(-math.log(served["probabilities"][0][served["classes"].index("a")]))


def test_a_repeated_label_is_learned_once_even_after_a_repeated_prediction(server):
    model = server.model()
    server.post(f"{model}/predict", {"x": [1], "id": 7})
    reply = server.post(f"{model}/labels", {"id": [7, "7", 8], "y": [1, 1, 1]})
    assert (reply["learned"], reply["duplicates"], reply["unknown"]) == (1, 1, [8])
    server.post(f"{model}/predict", {"x": [1], "id": 7})
    again = server.post(f"{model}/labels", {"id": 7, "y": 1})
    assert (again["learned"], again["duplicates"], again["version"]) == (0, 1, reply["version"])
    server.post(f"{model}/predict", {"x": [2], "id": 7})
    assert server.post(f"{model}/labels", {"id": 7, "y": 1})["learned"] == 1


def test_a_pending_id_with_other_features_conflicts_and_nothing_is_remembered(server):
    model = server.model()
    server.post(f"{model}/predict", {"x": {"a": 1, "b": "red"}, "id": "k"})
    server.post(f"{model}/predict", "key,b,a\nk,red,1.0\n", id="key")
    refusal(server.send(f"{model}/predict", {"X": [{"a": 5}, {"a": 2}], "id": ["new", "k"]}), 409, "id_conflict")
    refusal(server.send(f"{model}/predict", {"X": [{"a": 5}, {"a": 2}], "id": ["new", "new"]}), 409, "id_conflict")
    assert server.post(f"{model}/labels", {"id": ["new", "k"], "y": [1, 1]})["unknown"] == ["new"]


@pytest.mark.parametrize(
    "body", [{"id": ["a", "b"], "y": [0, 5]}, {"id": ["a", "b"], "y": [0]}, {"id": "a"}, {"id": None, "y": 0}, []]
)
def test_refused_labels_leave_their_rows_pending(server, body):
    model = server.model("perceptron", classes=[0, 1])
    server.post(f"{model}/predict", {"X": [[1], [2]], "id": ["a", "b"]})
    refusal(server.send(f"{model}/labels", body), 422)
    assert server.post(f"{model}/labels", {"id": ["a", "b"], "y": [0, 1]})["learned"] == 2


def test_a_row_that_a_restore_has_forgotten_can_be_taught_again(server):
    model = server.model()
    server.post(f"{model}/checkpoints", {"name": "empty"})
    for _ in range(2):
        server.post(f"{model}/predict", {"x": [1], "id": "a"})
        assert server.post(f"{model}/labels", {"id": "a", "y": 1})["learned"] == 1
        server.post(f"{model}/checkpoints/empty/restore")


def test_a_list_of_ids_needs_a_list_of_targets(server):
    response = server.send(f"{server.model()}/labels", {"id": [1, 2], "y": 3})
    assert "y must be one too" in refusal(response, 422)["detail"]
