import numpy as np
import pytest

NAMES = ["arm", "pendulum", "gaussians", "random-function", "xor"]


def fitted(server, rows, **spec):
    path = server.model(**spec)
    return path, server.post(f"{path}/fit", rows)


def coefficients(reply):
    return np.array([reply["bias"], reply["weights"]["theta"], reply["weights"]["theta_dot"]])


@pytest.mark.parametrize("seed", range(5))
def test_the_arm_gives_its_physics_within_three_standard_errors(server, seed):
    _, reply = fitted(server, server.get("/v1/examples/arm", seed=seed))
    errors = coefficients(reply["statistics"]["std_errors"])
    assert (np.abs(coefficients(reply) - [0, -49, -0.667]) < 3 * errors).all()


def test_the_forward_difference_gives_the_textbook_weights(server):
    _, reply = fitted(server, server.get("/v1/examples/arm", noise=0, acceleration="difference"))
    assert coefficients(reply) == pytest.approx([0, -43.60, -2.893], abs=0.01)


def test_an_rbf_basis_cuts_the_pendulums_held_out_error_tenfold(server):
    # Another start, so no held-out row was seen; and no noise, which no model could predict.
    rows, held_out = server.get("/v1/examples/pendulum"), server.get("/v1/examples/pendulum", theta=2.4, noise=0)
    linear, rbf = (
        server.post(f"{fitted(server, rows, basis=basis)[0]}/evaluate", held_out)["metrics"]["mse"]
        for basis in (None, {"type": "rbf"})
    )
    assert 10 * rbf**0.5 < linear**0.5


def test_the_gaussians_lie_around_their_centres(server):
    rows = server.get("/v1/examples/gaussians", rows=4_000)
    x, y = np.array([[row["x1"], row["x2"]] for row in rows["X"]]), np.array(rows["y"])
    for label, centre in ((1, [3, 2]), (-1, [0, 0])):
        assert (y == label).sum() == 2_000
        np.testing.assert_allclose(x[y == label].mean(axis=0), centre, atol=0.1)
        np.testing.assert_allclose(np.cov(x[y == label].T), np.eye(2), atol=0.1)


def test_the_random_function_is_a_sum_of_its_basis_functions(server):
    rows = server.get("/v1/examples/random-function", noise=0)
    x = np.array([[row["x1"]] for row in rows["X"]])
    assert np.linalg.lstsq(np.exp(-np.square(x - np.arange(10))), rows["y"])[1] < 1e-20 < np.var(rows["y"])


def test_xor_is_its_truth_table(server):
    rows = server.get("/v1/examples/xor", rows=4, noise=0)
    assert rows == {"X": [{"x1": a, "x2": b} for a in (0, 1) for b in (0, 1)], "y": [-1, 1, 1, -1]}


@pytest.mark.parametrize("name", NAMES)
def test_every_form_pipes_into_fit_and_learn(server, name):
    entry = {each["name"]: each for each in server.get("/v1/examples")["examples"]}[name]
    url = f"/v1/examples/{name}"
    rows = server.get(url)
    assert rows == server.get(url, **entry["defaults"]) != server.get(url, seed=1)
    forms = [
        (server.client.get(url).content, "application/x-www-form-urlencoded", {}),
        (server.client.get(url, params={"format": "csv"}).content, "text/csv", {"target": "y"}),
        (server.client.get(url, headers={"accept": "application/x-ndjson"}).content, "application/x-ndjson", {}),
    ]
    for action in ("fit", "learn"):
        answers = []
        for body, content_type, query in forms:
            path = server.model(**entry["spec"])
            assert server.post(f"{path}/{action}", body, content_type, **query)["n_samples"] == len(rows["y"])
            answers.append(server.post(f"{path}/predict", {"X": rows["X"][:10]})["predictions"])
        np.testing.assert_allclose(answers[1:], [answers[0]] * 2, rtol=1e-6)


@pytest.mark.parametrize("query", ["rows=0", "rows=100001", "noise=nan", "sed=1", "format=xml", "rows=100000&dt=1"])
def test_bad_parameters_are_refused(server, query):
    assert server.client.get(f"/v1/examples/arm?{query}").status_code == 422


@pytest.mark.parametrize(
    ("accept", "expected"),
    [
        ("text/html, TEXT/CSV, application/json", "text/csv"),
        ("text/csv;q=0.1, application/json", "application/json"),
        ("application/json; q=0.5, text/csv; charset=utf-8; q=0.9", "text/csv"),
        ("text/csv;q=0", "application/json"),
    ],
)
def test_accept_is_read_by_quality_and_then_by_order(server, accept, expected):
    assert server.client.get("/v1/examples/xor", headers={"accept": accept}).headers["content-type"] == expected
