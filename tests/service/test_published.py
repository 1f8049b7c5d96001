"""Published and certified results, through HTTP and under default settings."""

import csv
import json
from fractions import Fraction

import numpy as np
import pytest

from tests.service.bodies import body, codes, records_of

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{i}" for i in range(1, 6))]


def published(data, name):
    return json.loads((data / "textbook/published.json").read_text())[name]


def check_table(reply, table, digits):
    terms = [term.replace("famhist", "famhist=Present") for term in table["terms"][1:]]
    for found, expected in (reply, table["coefficients"]), (reply["statistics"]["std_errors"], table["std_errors"]):
        assert [found["bias"], *map(found["weights"].get, terms)] == pytest.approx(expected, abs=0.55 * 10**-digits)


@pytest.mark.parametrize("name", ["saheart_table_4_2", "saheart_table_4_3"])
def test_heart_disease(server, data, name):
    table, text = published(data, name), (data / "textbook/saheart.csv").read_text()
    unused = set(text.partition("\n")[0].split(",")) - {"chd", *table["terms"]}
    reply = server.post(f"{server.model('logistic_regression')}/fit", text, target="chd", ignore=",".join(unused))
    check_table(reply, table, 3)
    assert (reply["converged"], codes(reply)) == (True, [])


def test_prostate(server, data):
    table = published(data, "prostate_table_3_2")
    rows = list(csv.DictReader((data / "textbook/prostate.csv").read_text().splitlines()))
    columns = {name: np.array([row[name] for row in rows], float) for name in table["terms"][1:]}
    columns = {name: ((x - x.mean()) / x.std(ddof=1)).tolist() for name, x in columns.items()}
    records = records_of(**columns, lpsa=[row["lpsa"] for row in rows])
    train, test = ([each for each, row in zip(records, rows, strict=True) if row["train"] == mark] for mark in "TF")
    model = server.model()
    check_table(server.post(f"{model}/fit", *body(train), target="lpsa"), table, 2)
    assert server.post(f"{model}/evaluate", *body(test))["metrics"]["mse"] == pytest.approx(table["test_mse"], abs=5e-4)


def digits(found, certified):
    pairs = zip(map(Fraction, found), map(Fraction, certified), strict=True)
    return min((-np.log10(max(float(abs(ours / true - 1)), 1e-15)) for ours, true in pairs if true), default=15)


@pytest.mark.parametrize("name", NIST)
def test_nist(server, data, name, record_property):
    certified = json.loads((data / "nist/certified.json").read_text())[name]
    basis = {"type": "polynomial", "degree": certified["degree"]} if (certified["degree"] or 1) > 1 else None
    model = server.model(basis=basis, bias=certified["intercept"])
    reply = server.post(f"{model}/fit", (data / "nist" / certified["file"]).read_bytes(), target="y")
    weights, errors = (
        [each["bias"]] * certified["intercept"] + list(each["weights"].values())
        for each in (reply, reply["statistics"]["std_errors"])
    )
    found = digits(weights, certified["coefficients"]), digits(errors, certified["coefficient_sd"])
    record_property("digits", [*map(float, found)])
    assert found[0] >= 12
    assert found[1] >= 7
    assert codes(reply) == []


def test_phishing_streams_to_a_low_loss(server, data):
    model, text = server.model("logistic_regression"), (data / "streams/phishing.csv").read_bytes()
    assert server.post(f"{model}/learn", text, target="is_phishing")["loss"] < 0.33
    assert len(server.get(f"{model}/weights")["weights"]) == 9
    assert len(server.post(f"{model}/predict", text)["probabilities"]) == 1_250
    assert server.get(f"{model}/trace")["learn"]["n"][-1] == 1_250


@pytest.mark.parametrize(
    "spec",
    [
        {"algorithm": "logistic_regression", "basis": {"type": "rbf"}},
        {"algorithm": "svm", "basis": {"type": "rbf"}},
        {"algorithm": "svm", "kernel": {"type": "rbf"}},
    ],
)
def test_bananas(server, data, spec):
    header, *lines = (data / "streams/bananas.csv").read_text().splitlines(keepends=True)
    fitted, streamed = server.model(**spec), server.model(**spec)
    server.post(f"{fitted}/fit", "".join([header, *lines[:4_000]]), target="label")
    assert server.post(f"{fitted}/evaluate", "".join([header, *lines[4_000:]]))["metrics"]["accuracy"] >= 0.88
    server.post(f"{streamed}/learn", "".join([header, *lines]), target="label")
    assert server.get(streamed)["metrics"]["accuracy"] >= 0.85


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("call", "epochs"), [("fit", 1), ("learn", 200)])
def test_a_random_perceptron_solves_xor(server, seed, call, epochs):
    model, x = server.model("perceptron", basis={"type": "random"}, seed=seed), [[0, 0], [0, 1], [1, 0], [1, 1]]
    server.post(f"{model}/{call}", {"X": x * epochs, "y": [0, 1, 1, 0] * epochs})
    assert server.post(f"{model}/predict", {"X": x})["predictions"] == [0, 1, 1, 0]


@pytest.mark.parametrize("algorithm", ["linear_regression", "logistic_regression", "svm"])
def test_a_chosen_penalty_beats_too_little_and_too_much(server, algorithm):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1_080, 40))
    y = x @ rng.normal(size=40) + 5 * rng.normal(size=1_080)
    y = y if algorithm == "linear_regression" else y > 0
    train, test = ({"X": x[rows].tolist(), "y": y[rows].tolist()} for rows in (slice(80), slice(80, None)))
    held_out = {}
    for l2 in 1e-6, 1e3, "auto":
        model = server.model(algorithm, l2=l2)
        statistics = server.post(f"{model}/fit", train)["statistics"]
        held_out[l2] = server.post(f"{model}/evaluate", test)["metrics"]["loss"]
    assert min(held_out, key=held_out.get) == "auto"
    curve = statistics["l2_curve"]
    assert server.get(model)["l2"] == statistics["l2"] == curve["l2"][np.argmin(curve["loss"])]
