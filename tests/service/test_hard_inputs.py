"""Small inputs that have broken other libraries, for every algorithm, rule and format that each can reach."""

import math

import numpy as np
import pytest

from tests.service.bodies import CLASSIFIERS, FORMATS, LEARNERS, REGRESSIONS, body, codes, flat_weights, records_of

each_learner = pytest.mark.parametrize(("algorithm", "rule"), LEARNERS)
each_classifier = pytest.mark.parametrize(("algorithm", "rule"), CLASSIFIERS)
each_format = pytest.mark.parametrize("form", FORMATS)
each_call = pytest.mark.parametrize("call", ["fit", "learn"])

SIGNS = {"X": [[-2], [-1], [1], [2]], "y": [0, 0, 1, 1]}
PAIRS = records_of(a=[math.sin(i) for i in range(30)], b=[math.cos(2 * i) for i in range(30)], y=[0, 1, 1] * 10)
LINE = records_of(x=[1.7e9 + 60 * i for i in range(50)], y=range(50))


def refused(response, code=None):
    assert response.status_code == 422, response.text
    problem = response.json()
    assert code in (None, problem["code"]), problem
    return problem


def state(server, model):
    return server.client.get(f"{model}/export").content


@each_format
@pytest.mark.parametrize(("call", "rule"), [("fit", "auto"), ("learn", "auto"), ("learn", "rls")])
def test_a_large_offset_is_no_obstacle(server, call, rule, form):
    model = server.model(rule=rule)
    server.post(f"{model}/{call}", *body(LINE, form), target="y")
    assert server.get(f"{model}/weights")["weights"]["x"] == pytest.approx(1 / 60, rel=1e-4)
    assert server.post(f"{model}/predict", *body(LINE, form))["predictions"] == pytest.approx(range(50), abs=1e-2)


@pytest.mark.parametrize("form", ["ndjson", "csv", "arrow"])
def test_sgd_diverges_at_once_on_a_large_offset_and_keeps_usable_weights(server, form):
    model = server.model(rule="sgd", learning_rate=0.01)
    problem = refused(server.send(f"{model}/learn", *body(LINE, form), target="y"), "diverged")
    assert (problem["row"], problem["learned"]) == (2, 1)
    assert abs(server.post(f"{model}/predict", {"x": {"x": 1.7e9}})["predictions"][0]) < 50


@pytest.mark.parametrize(("call", "rule"), [("fit", "auto"), ("learn", "rls")])
def test_a_large_offset_under_a_basis(server, call, rule):
    model = server.model(rule=rule, basis={"type": "polynomial", "degree": 5})
    rows = {"X": [[year] for year in range(2000, 2021)], "y": [(i / 10) ** 5 for i in range(-10, 11)]}
    server.post(f"{model}/{call}", rows)
    assert server.post(f"{model}/predict", {"X": rows["X"]})["predictions"] == pytest.approx(rows["y"], abs=1e-6)


@each_learner
@pytest.mark.parametrize("form", ["json", "ndjson", "csv", "arrow"])
def test_an_extreme_value_is_refused_and_learning_goes_on(server, algorithm, rule, form):
    model, clean = (server.model(algorithm, rule=rule) for _ in range(2))
    rows = [{"a": 1e200, "b": 1.0, "y": 1}, *PAIRS]
    for call in "learn", "fit":
        assert refused(server.send(f"{model}/{call}", *body(rows, form), target="y"), "value_too_large")["row"] == 1
    assert server.post(f"{model}/learn", *body(rows, form), target="y", on_error="skip")["learned"] == 30
    expected = server.post(f"{clean}/learn", *body(PAIRS), target="y", include="weights")
    assert flat_weights(server.get(f"{model}/weights")) == pytest.approx(flat_weights(expected))


@each_learner
def test_what_is_not_a_number_is_refused(server, algorithm, rule):
    model = server.model(algorithm, rule=rule)
    server.post(f"{model}/learn", SIGNS)
    before = state(server, model)
    for bad in "NaN", '"NaN"', "1e999":
        for field in "x", "y", "weight":
            if (bad, field) == ('"NaN"', "y") and (algorithm, rule) in CLASSIFIERS:
                continue
            x, y, weight = (bad if field == name else "1" for name in ("x", "y", "weight"))
            text = f'{{"X": [[0], [{x}]], "y": [0, {y}], "weight": [1, {weight}]}}'
            for call in "learn", "fit", "evaluate":
                refused(server.send(f"{model}/{call}", text, "application/json"))
    assert state(server, model) == before
    assert len(server.post(f"{model}/predict", {"x": [1]})["predictions"]) == 1


@pytest.mark.parametrize("call", ["fit", "learn", "predict", "evaluate"])
@pytest.mark.parametrize("x", [[[1, 2], [3], [4, 5, 6]], [[1, 2], [[3], 4]]])
def test_ragged_rows_are_refused_by_number(server, call, x):
    problem = refused(server.send(f"{server.model()}/{call}", {"X": x, "y": [1] * len(x)}))
    assert problem["row"] == 2
    assert "row 2" in problem["detail"].lower()


@each_classifier
def test_separable_classes_get_finite_weights(server, algorithm, rule):
    model = server.model(algorithm, rule=rule)
    reply = server.post(f"{model}/fit", SIGNS)
    assert 0 < reply["weights"]["x1"] < 100
    assert codes(reply) == (["separable", "penalty_chosen"] if algorithm == "logistic_regression" else [])
    assert server.post(f"{model}/predict", {"X": SIGNS["X"]})["predictions"] == SIGNS["y"]


@each_format
def test_collinear_columns_share_their_slope(server, form):
    rows = body(records_of(a=range(10), b=range(5, 15), y=range(1, 21, 2)), form)
    reply = server.post(f"{server.model()}/fit", *rows, target="y")
    assert (reply["weights"], codes(reply)) == (pytest.approx({"a": 1, "b": 1}), ["rank_deficient"])
    reply = server.post(f"{server.model(rule='rls')}/learn", *rows, target="y", include="weights")
    assert reply["weights"] == pytest.approx({"a": 1, "b": 1})


@each_learner
@each_call
def test_features_match_by_name(server, algorithm, rule, call):
    model = server.model(algorithm, rule=rule)
    server.post(f"{model}/{call}", *body(PAIRS), target="y")
    expected = server.post(f"{model}/predict", *body(PAIRS))
    field = "scores" if "scores" in expected else "predictions"
    for form in FORMATS:
        reordered = server.post(f"{model}/predict", *body([{"b": row["b"], "a": row["a"]} for row in PAIRS], form))
        assert (reordered[field], codes(reordered)) == (pytest.approx(expected[field]), [])
        wider = server.post(f"{model}/predict", *body([row | {"c": 7} for row in PAIRS], form))
        assert (wider[field], codes(wider)) == (pytest.approx(expected[field]), ["unknown_feature"])
    detail = refused(server.send(f"{model}/predict", {"x": [160, 12]}), "wrong_shape")["detail"]
    assert "'a'" in detail
    assert "'b'" in detail


@each_classifier
def test_a_late_class_is_learned(server, algorithm, rule):
    rng = np.random.default_rng(0)
    centres = np.array([[2.0, 0], [-1, 2], [-1, -2]])
    classes = np.r_[rng.integers(2, size=499), 2, rng.integers(3, size=500)]
    rows = {"X": (centres[classes] + 0.3 * rng.normal(size=(1_000, 2))).tolist(), "y": ["abc"[k] for k in classes]}
    model = server.model(algorithm, rule=rule)
    server.post(f"{model}/learn", rows)
    assert server.post(f"{model}/predict", {"X": centres.tolist()})["predictions"] == ["a", "b", "c"]


@each_classifier
@each_call
def test_label_spellings_give_one_boundary(server, algorithm, rule, call):
    found = []
    for labels in [0, 1], [-1, 1], [False, True], ["no", "yes"]:
        model = server.model(algorithm, rule=rule)
        server.post(f"{model}/{call}", {"X": SIGNS["X"], "y": [labels[k] for k in SIGNS["y"]]})
        reply = server.post(f"{model}/predict", {"X": SIGNS["X"]})
        assert repr(reply["classes"]) == repr(labels)
        found.append(reply["scores"])
    assert found == found[:1] * 4


@each_classifier
def test_one_in_json_and_in_a_table_is_one_class(server, algorithm, rule):
    model = server.model(algorithm, rule=rule)
    server.post(f"{model}/learn", SIGNS)
    server.post(f"{model}/learn", "x1,y\n1,1\n2,1.0\n-1,0.0\n", target="y")
    server.post(f"{model}/learn", "1.0 1:3\n+1 1:2\n", "text/x-libsvm")
    assert repr(server.get(model)["classes"]) == "[0, 1]"


@each_classifier
def test_one_class_only_leaves_what_is_undefined_null(server, algorithm, rule):
    model, x = server.model(algorithm, rule=rule), [[0.1], [0.2], [3]]
    server.post(f"{model}/fit", SIGNS)
    chances = server.post(f"{model}/predict", {"X": x}).get("probabilities")
    found = server.post(f"{model}/evaluate", {"X": x, "y": [1, 1, 1]})["metrics"]
    assert found["log_loss"] == (chances and pytest.approx(-np.log(chances)[:, 1].mean()))
    found = server.post(f"{model}/evaluate", {"X": [[-2], [-3]], "y": [0, 0]})["metrics"]
    assert (found["accuracy"], found["precision"], found["recall"], found["f1"]) == (1, None, None, None)
    refused(server.send(f"{model}/fit", {"X": x, "y": [1, 1, 1]}), "one_class")


@pytest.mark.parametrize(("algorithm", "rule"), REGRESSIONS)
@each_call
def test_a_constant_target_has_no_r2(server, algorithm, rule, call):
    model, rows = server.model(algorithm, rule=rule), {"X": SIGNS["X"], "y": [0.1] * 4}
    server.post(f"{model}/{call}", rows)
    found = server.post(f"{model}/evaluate", rows)["metrics"]
    assert found["r2"] is None
    assert found["mse"] < 0.1


@pytest.mark.parametrize("gamma", [{}, {"gamma": 1.0}])
def test_a_badly_scaled_kernel_returns_and_is_honest(server, gamma):
    model, x = server.model("svm", kernel={"type": "polynomial", **gamma}), [[0, 2e5], [1, 2e5]]
    reply = server.post(f"{model}/fit", {"X": x, "y": [0, 1]})
    right = server.post(f"{model}/predict", {"X": x})["predictions"] == [0, 1]
    assert right if reply["converged"] else gamma and "not_converged" in codes(reply)


def test_pegasos_without_a_penalty_is_refused_at_creation(server):
    spec = {"algorithm": "svm", "rule": "pegasos", "l2": 0}
    assert "l2" in refused(server.client.post("/v1/models", json=spec))["detail"]


@each_learner
def test_export_and_import_resume_exactly(server, algorithm, rule):
    whole, half = (server.model(algorithm, rule=rule) for _ in range(2))
    rows = (PAIRS * 2)[:40]
    server.post(f"{half}/learn", *body(rows[:20]), target="y")
    assert server.client.put(f"{half}-copy/import", content=state(server, half)).is_success
    resumed = server.post(f"{half}-copy/learn", *body(rows[20:]), include="weights")
    expected = server.post(f"{whole}/learn", *body(rows), target="y", include="weights")
    assert flat_weights(resumed) == pytest.approx(flat_weights(expected), abs=1e-12)
    assert server.get(f"{half}-copy/trace")["recent"] == pytest.approx(server.get(f"{whole}/trace")["recent"])


@each_learner
def test_chunking_and_format_change_nothing(server, algorithm, rule):
    rows = [row | {"kind": "new" if i >= 16 and i % 4 == 0 else "pq"[i % 2]} for i, row in enumerate(PAIRS)]
    found = []
    for form in FORMATS:
        # Single rows take most of the time, so each rule gets them in one format, and one rule in every format.
        for size in (30, 5, 1) if form == "csv" or rule == "rls" else (30, 5):
            model = server.model(algorithm, rule=rule)
            for start in range(0, 30, size):
                server.post(f"{model}/learn", *body(rows[start : start + size], form), target="y")
            found.append(flat_weights(server.get(f"{model}/weights")))
            assert found[-1] == pytest.approx(found[0], abs=1e-9), (form, size)
