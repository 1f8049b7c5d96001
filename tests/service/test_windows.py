"""Labels that never come, on a data folder and across two replicas."""

import math
import time

import numpy as np
import pytest

from tests.wire import NDJSON, eventually, refusal


def ended(server, model):
    return eventually(
        lambda: (summary := server.get(model))["labels"]["waiting"] == 0 and _settled(server, model, summary)
    )


def _settled(server, model, summary):
    # Positions are read from the journal, which brings this replica up to date.
    server.get(f"{model}/streams")
    return server.get(model, min_version=summary["version"])


def codes(summary):
    return {warning["code"] for warning in summary["warnings"]}


def test_clicks_alone_give_the_true_rate_with_a_window_and_a_warning_without(pair):
    (one, other), rng = pair, np.random.default_rng(0)
    x, clicked = rng.normal(size=(2_000, 2)).tolist(), list(range(0, 2_000, 50))
    windowed, plain = (
        one.model("logistic_regression", labels={"window": 3, "default": 0}),
        one.model("logistic_regression"),
    )
    for model in plain, windowed:
        one.post(f"{model}/predict", {"X": x, "id": list(range(2_000))})
        reply = other.post(f"{model}/labels", {"id": clicked, "y": [1] * 40})
    # On a very slow machine some may miss their window, and must then say so.
    assert (reply["learned"], reply["held"] + len(reply["late"])) == (0, 40)
    summary = ended(one, windowed)
    assert (summary["n_samples"], summary["labels"]["labelled"]) == (2_000, reply["held"])
    assert summary["labels"]["defaulted"] == 2_000 - reply["held"]
    served = np.array(one.post(f"{windowed}/predict", {"X": x})["probabilities"])[:, -1]
    assert served.mean() == pytest.approx(reply["held"] / 2_000, abs=0.01)
    assert "one_sided_labels" not in codes(summary)

    summary = other.get(plain)
    assert (summary["labels"]["unlabelled"], "one_sided_labels" in codes(summary)) == (1_960, True)
    other.post(f"{plain}/labels", {"id": 1, "y": 0})
    assert "one_sided_labels" not in codes(other.get(plain))


def test_a_label_is_checked_and_held_once(pair):
    one, other = pair
    model = one.model("logistic_regression", classes=["no", "yes"], labels={"window": 3_600, "default": "no"})
    for server in pair:
        server.post(f"{model}/predict", {"X": [[1], [2]], "id": ["a", "b"]})
    refusal(other.send(f"{model}/labels", {"id": ["a", "b"], "y": ["yes", "maybe"]}), 422, "unknown_class")
    first, again = (server.post(f"{model}/labels", {"id": ["a", "z"], "y": ["yes"] * 2}) for server in pair)
    assert (first["held"], first["unknown"], again["held"], again["duplicates"]) == (1, ["z"], 0, 1)
    one.post(f"{model}/predict", {"x": [1], "id": "a"})
    refusal(one.send(f"{model}/predict", {"x": [9], "id": "a"}), 409, "id_conflict")
    assert other.post(f"{model}/labels", {"id": "a", "y": "no"})["duplicates"] == 1
    assert (one.get(model)["n_samples"], one.get(model)["labels"]["waiting"]) == (0, 2)


def test_rows_are_learned_in_order_once_and_a_later_label_is_late(pair):
    one, other = pair
    model, expected = one.model(rule="sgd", labels={"window": 0.05, "default": 2}), one.model(rule="sgd")
    rows = {"X": [[1], [1e60], [2], [3]], "id": list("abcd")}
    one.post(f"{model}/learn", {"x": [1], "y": 1})
    one.post(f"{model}/predict", rows)
    time.sleep(0.06)
    assert other.post(f"{model}/labels", {"id": "a", "y": 7})["late"] == ["a"]
    summary = ended(other, model)
    skipping = "\n".join(f'{{"x": {x}, "y": {y}}}' for x, y in [([1], 1), *((x, 2) for x in rows["X"])])
    skipped = one.post(f"{expected}/learn", skipping, NDJSON, on_error="skip")["skipped"]
    assert other.get(f"{model}/weights")["weights"] == one.get(f"{expected}/weights")["weights"]
    assert (summary["labels"]["skipped"], "unlearned_rows" in codes(summary)) == (skipped, True)
    one.post(f"{model}/predict", rows)
    assert one.get(model)["labels"]["waiting"] == 0
    assert one.post(f"{model}/labels", {"id": "d", "y": 7})["late"] == ["d"]


def test_past_the_limit_the_oldest_windows_end_early(pair):
    one, other = pair
    model = one.model(labels={"window": 3_600, "default": 0})
    for server, start in (one, 0), (other, 2_000):
        server.post(f"{model}/predict", {"X": [[1]] * 2_000, "id": list(range(start, start + 2_000))})
    summary = other.get(model)
    assert (summary["n_samples"], summary["labels"]["waiting"]) == (1_000, 3_000)
    assert "windows_cut_short" in codes(summary)
    assert one.post(f"{model}/labels", {"id": [999, 1_000], "y": [1, 1]})["late"] == [999]


@pytest.mark.parametrize(
    "spec",
    [
        {"algorithm": "linear_regression", "labels": {"window": 1, "default": "no"}},
        {"algorithm": "linear_regression", "labels": {"window": 0, "default": 0}},
        {"algorithm": "linear_regression", "labels": {"window": 1}},
        {"algorithm": "linear_regression", "family": "gamma", "labels": {"window": 1, "default": 0}},
        {"algorithm": "svm", "classes": ["a", "b"], "labels": {"window": 1, "default": 0}},
    ],
)
def test_a_default_that_cannot_be_learned_is_refused(server, spec):
    assert "labels" in refusal(server.client.post("/v1/models", json=spec), 422)["detail"]


def test_labels_come_as_a_table(server):
    model = server.model()
    server.post(f"{model}/predict", {"X": [[1], [2], [3], [4]], "id": [1, 2, 3, "d"]})
    table = "Ref;when;Amount\n1;monday;1,5\n2;;\n3;;lots\n9;;2\nd;;4\n"
    assert refusal(server.send(f"{model}/labels", table, id="ref", target="amount"), 422)["row"] == 3
    reply = server.post(f"{model}/labels", table, id="ref", target="amount", on_error="skip")
    assert [reply[name] for name in ("learned", "left_out", "skipped", "unknown")] == [2, 1, 1, ["9"]]
    assert server.post(f"{model}/labels", "id,y\n2,1\n")["learned"] == 1
    assert server.post(f"{model}/labels", '{"id": 3, "y": 1}\n', NDJSON)["learned"] == 1


def test_a_served_mean_is_scored_as_one_under_a_log_link(server):
    model = server.model(family="poisson")
    server.post(f"{model}/fit", {"X": [[0], [1], [2], [3]], "y": [2, 3, 9, 20]})
    [mean] = server.post(f"{model}/predict", {"x": [3], "id": "a"})["predictions"]
    loss = server.post(f"{model}/labels", {"id": "a", "y": 15})["loss"]
    assert loss == pytest.approx(15 * math.log(15 / mean) - 15 + mean)
