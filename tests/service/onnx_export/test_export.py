"""onnxruntime, with its default optimisations, against the service's own `predict`."""

import json
import sys

import numpy as np
import onnx
import onnxruntime
import pytest

from algorithms.model.catalog import SPECS
from algorithms.model.model import Model
from algorithms.numerics.errors import InvalidInput
from service import onnx_export

OFFSETS, SCALES = np.array([1.7e9, -3.0, 2e5]), np.array([60.0, 0.01, 300.0])
BASES = [
    {"type": "polynomial", "degree": 4},
    {"type": "fourier", "order": 3},
    {"type": "fourier", "order": 2, "period": [86.4, 0.1, 700]},
    {"type": "rbf"},
    {"type": "rbf", "centers": "data", "scale": [0.01, 1e-5, 0.1]},
    {"type": "random"},
    {"type": "granule"},
    {"type": "granule", "fibers": 1},
    {"type": "time"},
]
CASES = [
    *(("linear_regression", {"basis": basis, "l2": 1e-3, "standardize": "period" not in basis}) for basis in BASES[:4]),
    *(("linear_regression", {"basis": basis}) for basis in (BASES[0], *BASES[4:])),
    *((algorithm, {"basis": {"type": "auto"}}) for algorithm in ("linear_regression", "logistic_regression")),
    (
        "linear_regression",
        {"basis": [{"type": "rbf", "columns": ["x3", "x1"], "l2": 0.01}, BASES[1] | {"columns": ["x1"]}]},
    ),
    ("linear_regression", {}),
    ("linear_regression", {"rule": "rls"}),
    ("linear_regression", {"rule": "sgd", "standardize": True}),
    ("linear_regression", {"rule": "adaptive", "bias": False}),
    ("logistic_regression", {}),
    ("logistic_regression", {"basis": {"type": "rbf"}, "l2": 0.01}),
    ("perceptron", {"standardize": True, "max_iter": 5}),
    ("svm", {}),
    ("svm", {"kernel": {"type": "rbf"}}),
    ("svm", {"kernel": {"type": "rbf", "gamma": 1e-4}}),
    ("svm", {"kernel": {"type": "polynomial"}}),
    *(("gaussian_bayes", {"covariance": kind}) for kind in ("shared", "full", "diagonal")),
]


def cells(x):
    return np.where(np.isnan(x), None, x).tolist()


def session_of(server, path):
    response = server.client.get(f"{path}/export", params={"format": "onnx"})
    assert response.status_code == 200, response.text
    onnx.checker.check_model(response.content, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(response.content, options, providers=["CPUExecutionProvider"])


def metadata(session, key):
    return json.loads(session.get_modelmeta().custom_metadata_map[key])


def assert_agrees(server, path, x):
    session = session_of(server, path)
    found = dict(zip([each.name for each in session.get_outputs()], session.run(None, {"x": x}), strict=True))
    names = metadata(session, "features")
    expected = server.post(f"{path}/predict", {"X": [dict(zip(names, row, strict=True)) for row in cells(x)]})
    assert found.keys() == expected.keys() & {"predictions", "scores", "probabilities"}
    for name, values in found.items():
        assert values.shape == np.shape(expected[name])
        if name == "predictions" and "classes" in expected:
            assert values.tolist() == expected[name]
            assert metadata(session, "classes") == expected["classes"]
        else:
            np.testing.assert_allclose(values, expected[name], rtol=0, atol=1e-7)
    return session


@pytest.mark.parametrize(("algorithm", "spec"), CASES, ids=str)
def test_agrees_on_offset_columns_with_gaps_after_fit_and_after_learn(server, algorithm, spec):
    rng = np.random.default_rng(0)
    z = rng.normal(size=(160, 3))
    signal = np.sin(z[:, 0]) + z[:, 1] * z[:, 2] / 2 + 0.3 * rng.normal(size=160)
    x = OFFSETS + SCALES * z
    x[rng.random(x.shape) < 0.05] = np.nan
    if algorithm == "linear_regression":
        targets = [signal]
    else:
        targets = [np.where(signal > 0, "yes", "no"), np.array([7, -1, 3])[np.digitize(signal, [-0.4, 0.4])]]
    for y in targets:
        first, second = ({"X": cells(x[part]), "y": y[part].tolist()} for part in (slice(80), slice(80, 120)))
        fitted, streamed = server.model(algorithm, **spec), server.model(algorithm, **spec)
        for path, action, rows in ((fitted, "fit", first), (fitted, "learn", second), (streamed, "learn", first)):
            server.post(f"{path}/{action}", rows)
            assert_agrees(server, path, x)


@pytest.mark.parametrize("basis", [None, {"type": "polynomial", "degree": 5}])
def test_one_feature_keeps_all_its_digits(server, basis):
    x = np.linspace(2000, 2020, 21)[:, None]
    path = server.model(basis=basis, standardize=basis is None)
    server.post(f"{path}/fit", {"X": x.tolist(), "y": (1e4 * ((x[:, 0] - 2010) / 10) ** 5).tolist()})
    assert_agrees(server, path, x + 0.37)


def test_named_features_missing_codes_several_outputs_and_a_feature_that_joins_late(server):
    path = server.model(missing=[-200, "n/a"], basis={"type": "polynomial"})
    x = np.random.default_rng(1).normal(size=(40, 3))
    server.post(f"{path}/fit", {"X": [{"b": b, "a": a} for b, a, _ in x], "y": np.square(x[:, :2]).tolist()})
    server.post(f"{path}/learn", {"X": [{"late": c, "a": a, "b": b} for b, a, c in x], "y": x[:, 1:].tolist()})
    x[::3, 1] = -200
    assert metadata(assert_agrees(server, path, x), "features") == ["b", "a", "late"]


@pytest.mark.parametrize("spec", [{"sparse": True}, {}, {"sparse": True, "kernel": {"type": "rbf"}}], ids=str)
def test_sparse_rows_keep_their_positions(server, spec):
    path = server.model("svm", **spec)
    server.post(f"{path}/fit", "1 2:1 5:2\n-1 1:3\n1 2:4\n-1 1:1 4:2\n", "text/x-libsvm")
    x = np.random.default_rng(2).normal(size=(9, 5))
    x[0, 1] = np.nan
    assert metadata(assert_agrees(server, path, x), "features") == ["x1", "x2", "x3", "x4", "x5"]


@pytest.mark.parametrize(
    ("algorithm", "spec", "labels"),
    [
        ("logistic_regression", {}, [True, False]),
        ("logistic_regression", {}, [2.5, 1]),
        ("logistic_regression", {}, ["only", "only"]),
        ("perceptron", {}, ["z", "a"]),
        ("svm", {"kernel": {"type": "rbf"}}, ["only", "only"]),
        ("gaussian_bayes", {"covariance": "full", "classes": ["a", "unseen", "z"]}, ["z", "a"]),
    ],
)
def test_labels_come_back_as_sent(server, algorithm, spec, labels):
    path, x = server.model(algorithm, **spec), np.random.default_rng(3).normal(size=(20, 2))
    server.post(f"{path}/learn", {"X": x.tolist(), "y": labels * 10})
    assert_agrees(server, path, np.vstack([x, [0, 0]]))


@pytest.mark.parametrize(
    ("spec", "values", "code", "cause"),
    [
        ({"features": {"v": "text"}}, ["a cat", "a dog"], "not_exportable", "v (text)"),
        ({"basis": {"type": "cmac"}}, [1, 2], "not_exportable", "cmac"),
        ({}, [], "not_trained", "Train it"),
    ],
)
def test_refusals_name_the_cause(server, spec, values, code, cause):
    path = server.model(**spec)
    if values:
        server.post(f"{path}/fit", {"X": [{"v": value} for value in values * 3], "y": [0, 1] * 3})
    response = server.client.get(f"{path}/export", params={"format": "onnx"})
    assert (response.status_code, response.json()["code"]) == (422, code)
    assert cause in response.json()["detail"]


def test_without_the_extra_it_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    for name in [name for name in sys.modules if name.startswith("service.onnx_export.")]:
        monkeypatch.delitem(sys.modules, name)
    with pytest.raises(InvalidInput, match=r"pip install '\.\[onnx\]'"):
        onnx_export.export(Model.create(SPECS.validate_python({"algorithm": "svm"})))


def test_gaps_and_interactions(server):
    x = np.random.default_rng(0).normal(size=(60, 3))
    y = x[:, 0] * x[:, 2] + 3 * (np.arange(60) % 4 == 0)
    x[::4, 1] = np.nan
    path = server.model(interactions=[["x1", "x3"]])
    assert list(server.post(f"{path}/fit", {"X": cells(x), "y": y.tolist()})["weights"])[3:] == ["missing(x2)", "x1*x3"]
    np.testing.assert_allclose(session_of(server, path).run(None, {"x": x})[0], y, atol=1e-8)


@pytest.mark.parametrize("route", ["fit", "learn"])
@pytest.mark.parametrize(
    ("algorithm", "spec"),
    [
        ("linear_regression", {"interactions": [["g", "a"], ["g", "h"]]}),
        ("linear_regression", {"rule": "rls", "basis": {"type": "polynomial"}}),
        ("linear_regression", {"family": "poisson"}),
        ("linear_regression", {"basis": {"type": "auto"}}),
        ("logistic_regression", {"basis": {"type": "rbf"}}),
        ("svm", {"kernel": {"type": "rbf"}}),
    ],
)
def test_categories_dates_and_gaps_agree(server, algorithm, spec, route):
    rng, count = np.random.default_rng(0), 300
    a = np.where(rng.random(count) < 0.1, np.nan, rng.normal(size=count))
    seconds = 1.7e9 + 1_800 * rng.integers(2_000, size=count)
    levels = np.column_stack([rng.choice(["red", "a*b", "grün", ""], count), rng.choice(["u", "v"], count)])
    y = 5 + np.nan_to_num(a) + (levels[:, 0] == "red") + np.sin(seconds / 86_400 * 2 * np.pi)

    def records():
        stamps = np.datetime_as_string(seconds.astype("datetime64[s]")).tolist()
        return [
            {"g": g or None, "a": value, "h": h or None, "when": when}
            for (g, h), value, when in zip(levels.tolist(), cells(a), stamps, strict=True)
        ]

    path = server.model(algorithm, **spec)
    server.post(f"{path}/{route}", {"X": records(), "y": (y if algorithm == "linear_regression" else y > 5).tolist()})
    levels[:3] = [["new", "u"], ["red", "new"], ["", ""]]
    session, expected = session_of(server, path), server.post(f"{path}/predict", {"X": records()})
    numbers = np.column_stack([{"a": a, "when": seconds}[name] for name in metadata(session, "features")])
    words = levels[:, ["gh".index(name) for name in metadata(session, "categories")]]
    name = "scores" if "scores" in expected else "predictions"
    (found,) = session.run([name], {"x": numbers, "categories": words.astype(object)})
    np.testing.assert_allclose(found, expected[name], rtol=1e-6, atol=1e-6)
