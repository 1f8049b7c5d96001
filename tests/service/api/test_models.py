import gzip
import json

import pytest

from tests.wire import learned_state, line_rows, refusal


def test_creation_is_idempotent_and_another_spec_conflicts(server):
    model = server.model("svm", rule="pegasos", l2=1, classes=[-1, 1])
    server.post(f"{model}/learn", {"x": [1, 2], "y": 1})
    again = server.client.put(model, json={"classes": [-1, 1], "l2": 1.0, "rule": "pegasos", "algorithm": "svm"})
    assert (again.status_code, again.json()["n_samples"]) == (200, 1)
    assert server.client.put(model, json=again.json()["spec"]).status_code == 200
    refusal(server.client.put(model, json={"algorithm": "svm"}), 409, "model_exists")


def test_generated_id_and_deletion(server):
    response = server.client.post("/v1/models", content='{"algorithm": "perceptron"}')
    model = response.headers["location"]
    assert (response.status_code, model) == (201, f"/v1/models/{response.json()['id']}")
    assert server.get(model)["spec"]["learning_rate"] == 0.1
    assert server.client.delete(model).status_code == 204
    for gone in (
        server.client.get(model),
        server.client.delete(model),
        server.send(f"{model}/learn", {"x": [1], "y": 1}),
    ):
        refusal(gone, 404, "model_not_found")


def test_listing_pages_through_every_model_in_order(server):
    ids = {server.model().rpartition("/")[2] for _ in range(5)}
    seen, page = [], server.get("/v1/models", limit=50)
    while True:
        seen += [model["id"] for model in page["models"]]
        if page["next"] is None:
            break
        page = server.get("/v1/models", limit=2, after=page["next"])
    assert seen == sorted(set(seen))
    assert ids <= set(seen)


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ('{"algorithm": "forest"}', "linear_regression"),
        ('{"algorithm": "svm", "kernal": {}}', "kernal"),
        ('{"algorithm": "svm", "rule": "pegasos", "l2": 0}', "l2"),
        ('{"algorithm": "linear_regression", "l2": NaN}', "l2"),
        ('{"algorithm": "linear_regression", "l2": 1e999}', "l2"),
        ('{"algorithm": "svm", "classes": ["a", "b"], "class_weight": {"A": 3}}', "class_weight"),
        ('{"algorithm": "linear_regression", "forgetting": 0.9}', "rls"),
        ('{"algorithm": "linear_regression", "features": ["\\ud800"]}', "Unicode"),
        ('{"algorithm": "linear_regression", "\\ud800": 1}', "Unicode"),
        ('{"algorithm": ', "JSON"),
        ("[" * 100_000, "JSON"),
        ("", "required"),
    ],
    ids=lambda value: value[:50],
)
def test_bad_specs_are_named(server, body, named):
    assert named in refusal(server.client.put("/v1/models/bad-spec", content=body), 422)["detail"]
    refusal(server.client.get("/v1/models/bad-spec"), 404)


def test_unknown_routes_methods_ids_and_parameters_are_problems(server):
    model = server.model()
    refusal(server.client.get("/v1/nothing"), 404, "not_found")
    refusal(server.client.get(f"{model}/learn"), 405, "method_not_allowed")
    refusal(server.client.put("/v1/models/a%20b", json={"algorithm": "svm"}), 422)
    refusal(server.send(f"{model}/fit", "a", "image/png"), 415)
    for action in ("fit", "learn"):
        assert "traget" in refusal(server.send(f"{model}/{action}", "a,y\n1,2\n", traget="y"), 422)["detail"]


def test_an_untrained_model_answers_from_zero_weights(server):
    assert server.post(f"{server.model()}/predict", {"x": {"a": 1}}) == {"version": 0, "predictions": [0.0]}
    assert server.post(f"{server.model('logistic_regression')}/predict", {"X": [[1], [2]]})["predictions"] == [
        None,
        None,
    ]


@pytest.mark.parametrize("action", ["fit", "learn"])
def test_json_is_read_under_any_of_its_types_and_packed(server, action):
    x, y = line_rows(20)
    body = json.dumps({"X": x, "y": y}).encode()
    sends = [
        (body, {"content-type": "application/json; charset=utf-8"}),
        (body, {"content-type": "application/x-www-form-urlencoded"}),
        (body, {}),
        (iter([body[:9], body[9:]]), {}),
        (gzip.compress(body), {"content-encoding": "gzip"}),
        (gzip.compress(body), {}),
    ]
    states = []
    for content, headers in sends:
        model = server.model()
        assert server.client.post(f"{model}/{action}", content=content, headers=headers).status_code == 200
        states.append(learned_state(server, model))
    assert all(state == states[0] for state in states)


def test_a_table_is_remembered_by_its_roles(server):
    model = server.model()
    table = "key,a,w,Y\nk1,1,1,3\nk2,2,2,5\nk3,3,1,\nk4,4,1,9\n"
    fit = server.post(f"{model}/fit", table, target="y", ignore="key", weight="w")
    assert (fit["target"], fit["features"], fit["left_out"]) == (["Y"], {"a": "number"}, 1)
    reply = server.post(f"{model}/predict", table)
    assert reply["predictions"] == pytest.approx([3, 5, 7, 9])
    assert "warnings" not in reply
    assert server.post(f"{model}/evaluate", table)["metrics"]["r2"] == pytest.approx(1)
    assert server.post(f"{model}/learn", table)["learned"] == 3


def test_errors_count_rows_as_the_file_does(server):
    rows = [f"{i},{'' if i % 3 == 0 else i}" for i in range(60)]
    rows[40] = "oops,40"
    problem = refusal(server.send(f"{server.model()}/fit", "\n".join(["a,y", *rows]), target="y"), 422)
    assert problem["row"] == 41
    assert "'oops'" in problem["detail"]


def test_learn_includes_what_is_asked(server):
    model = server.model(rule="sgd", learning_rate=0.5)
    reply = server.post(f"{model}/learn", {"X": [[1], [1]], "y": [2, 2]}, include="weights,predictions,losses")
    assert reply == {
        "version": 1, "n_samples": 2, "learned": 2, "loss": 1.0,
        "bias": 1.0, "weights": {"x1": 1.0}, "losses": [2.0, 0.0], "predictions": [0.0, 2.0],
    }  # fmt: skip
    first = server.post(
        f"{server.model('perceptron')}/learn", {"X": [[1], [1]], "y": ["a", "a"]}, include="predictions"
    )
    assert first["predictions"] == [None, "a"]


def test_predictions_come_as_csv_on_request_and_stay_text(server):
    model = server.model("logistic_regression")
    server.post(f"{model}/fit", {"X": [[0], [1], [2], [3]], "y": ["=1+1", "b", "=1+1", "b"]})
    response = server.client.post(f"{model}/predict", json={"X": [[0], [3]]}, headers={"accept": "text/csv"})
    header, first, second = response.text.splitlines()
    assert header == '"prediction","score","probability_=1+1","probability_b"'
    assert (first.split(",")[0], second.split(",")[0]) == ('"\'=1+1"', '"b"')


def test_metrics_have_bounded_labels(server):
    model = server.model()
    server.post(f"{model}/learn", {"x": [1], "y": 1})
    server.client.request("BREW", "/coffee/pot")
    server.client.request("PATCH", "/coffee/pot")
    text = server.client.get("/metrics").text
    assert 'vermis_requests_total{method="POST",route="/v1/models/{model_id}/learn",status="200"}' in text
    assert 'method="PUT",route="/v1/models/{model_id}",status="201"' in text
    assert not any(word in text for word in (model.rpartition("/")[2], "coffee", "BREW", "PATCH"))


def test_search_finds_text_anywhere_in_an_id_in_any_case(server):
    for name in ("Needle_1", "a-nEEdle_2", "needleX3"):
        server.client.put(f"/v1/models/{name}", json={"algorithm": "svm"})
    first = server.get("/v1/models", search="NEEDLE_", limit=1)
    rest = server.get("/v1/models", search="NEEDLE_", after=first["next"])
    assert [each["id"] for each in first["models"] + rest["models"]] == ["Needle_1", "a-nEEdle_2"]
    assert (first["total"], rest["total"], rest["next"]) == (2, 2, None)
    assert [server.get("/v1/models", search=text)["total"] for text in ("%", "!", "'", "\0", "é")] == [0] * 5
