"""Files as people have them: each gives the model that its cleaned copy does."""

import csv
import datetime
import json
import re
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_svmlight_file

from tests.service.bodies import FORMATS, body, codes, flat_weights, records_of

LINEAR, LOGISTIC = {"algorithm": "linear_regression"}, {"algorithm": "logistic_regression"}
FILES = {
    "files/AirQualityUCI.csv": (LINEAR | {"missing": [-200]}, "C6H6(GT)", []),
    "files/penguins.csv": (LOGISTIC, "species", []),
    "files/titanic.csv": (LOGISTIC, "Survived", ["PassengerId"]),
    "files/winequality-red.csv": (LINEAR, "quality", []),
    "streams/bananas.csv": (LOGISTIC, "label", []),
    "streams/elec2.csv": (LOGISTIC, "class", []),
    "streams/phishing.csv": (LOGISTIC, "is_phishing", []),
    "streams/sarcos_inv_test.csv": (LINEAR, "torque1", [f"torque{i}" for i in range(2, 8)]),
    "streams/segment.csv": (LOGISTIC, "category", []),
    "streams/sms_spam.csv": (LOGISTIC | {"features": {"body": "text"}}, "label", []),
    "streams/trump_approval.csv": (LINEAR, "five_thirty_eight", []),
    "textbook/prostate.csv": (LINEAR, "lpsa", ["id", "train"]),
    "textbook/saheart.csv": (LOGISTIC, "chd", ["row.names"]),
}
each_call = pytest.mark.parametrize("call", ["fit", "learn"])


def cleaned(path, target, ignore):
    """The file as typed objects, by the standard library alone."""
    text = path.read_text(encoding="utf-8")
    rows = list(csv.DictReader(text.splitlines(), delimiter=";" if ";" in text.partition("\n")[0] else ","))
    columns = {}
    for name in filter(lambda name: name and name not in ignore, rows[0]):
        cells = [None if row[name].strip() in ("", "NA", "-200", "-200,0") else row[name].strip() for row in rows]
        if name == "Date":
            cells = [cell and "-".join(cell.split("/")[::-1]) for cell in cells]
        elif name == "Time":
            cells = [cell and cell.replace(".", ":") for cell in cells]
        elif all(re.fullmatch(r"[-\d.,eE]+", cell or "0") for cell in cells):
            cells = [cell and float(cell.replace(",", ".")) for cell in cells]
        columns[name] = cells
    return [record for record in records_of(**columns) if record[target] is not None]


def trained(server, spec, call, *content, **query):
    model = server.model(**spec)
    server.post(f"{model}/{call}", *content, **query)
    return flat_weights(server.get(f"{model}/weights"))


@each_call
@pytest.mark.parametrize("name", FILES)
def test_a_file_gives_the_weights_of_its_cleaned_copy(server, data, name, call):
    spec, target, ignore = FILES[name]
    found = trained(server, spec, call, (data / name).read_bytes(), target=target, ignore=ignore)
    copy = body(cleaned(data / name, target, ignore), "parquet")
    assert found == pytest.approx(trained(server, spec | {"missing": []}, call, *copy, target=target), 1e-5, 1e-8)


@each_call
def test_a_workbook_gives_the_weights_of_its_cleaned_copy(server, data, call):
    path = data / "files/ENB2012_data.xlsx"
    with zipfile.ZipFile(path) as book:
        cells = re.findall(r"<v>(.*?)</v>", book.read("xl/worksheets/sheet1.xml").decode())
    names = [*(f"X{i}" for i in range(1, 9)), "Y1", "Y2"]
    copy = records_of(**dict(zip(names, np.array(cells[10:], float).reshape(768, 10).T.tolist(), strict=True)))
    found = trained(server, LINEAR, call, path.read_bytes(), "application/xlsx", target="Y1,Y2")
    assert found == pytest.approx(trained(server, LINEAR, call, *body(copy), target="Y1,Y2"))


@pytest.mark.parametrize("name", ["heart_scale", "a9a.t"])
def test_libsvm_gives_the_weights_of_its_dense_copy(server, data, name):
    path, spec = data / "libsvm" / name, LOGISTIC | {"l2": 1e-3, "tol": 1e-10}
    x, y = load_svmlight_file(str(path))
    found = trained(server, spec, "fit", path.read_bytes(), "text/x-libsvm")
    expected = trained(server, spec, "fit", {"X": x.toarray().tolist(), "y": y.tolist()})
    assert dict.fromkeys(expected, 0) | found == pytest.approx(expected, abs=1e-4)
    assert server.post(f"{server.model(**LOGISTIC)}/learn", path.read_bytes(), "text/x-libsvm")["loss"] < 0.5


_NUMBERS = st.integers(-4_000, 4_000).map(lambda eighths: eighths / 8)
_ROWS = st.fixed_dictionaries(
    {
        "a": _NUMBERS | st.none(),
        "kind": st.sampled_from(["p", "q r", 'é,"s"', None]),
        "on": st.booleans(),
        "y": _NUMBERS,
    }
)


@settings(max_examples=12)
@given(st.lists(_ROWS, min_size=3, max_size=25), st.sampled_from(["fit", "learn"]))
def test_each_format_gives_the_same_model(server, rows, call):
    rows = [{name: row[name] for name in ("a", "kind", "on", "y")} for row in rows]
    found = [trained(server, LINEAR, call, *body(rows, form), target="y") for form in FORMATS]
    for form, weights in zip(FORMATS, found, strict=True):
        assert weights == pytest.approx(found[0], 1e-9, 1e-9), form


@each_call
def test_a_million_sparse_names(server, call):
    """Dense rows of this width would take 160 GB."""
    lines = (
        json.dumps({"x": {f"n{50 * row + i}": 1 for i in range(50)} | {"good": row % 2}, "y": row % 2})
        for row in range(20_000)
    )
    model = server.model("logistic_regression", sparse=True, l2=1e-4)
    server.post(f"{model}/{call}", "\n".join(lines), "application/x-ndjson")
    assert server.get(model)["n_terms"] == 1_000_001
    server.post(f"{model}/learn", {"x": {"n7": 1, "fresh": 1}, "y": 0})
    assert server.post(f"{model}/predict", {"X": [{"good": 1, "n9": 1}, {"n50": 1}]})["predictions"] == [1, 0]
    assert list(server.get(f"{model}/weights", top=1)["weights"]) == ["good"]
    assert server.client.delete(model).is_success


@each_call
def test_dates_give_a_trend_and_cycles(server, call):
    hours = np.arange(0, 1_000, 5)
    stamps = [(datetime.datetime(2024, 1, 1) + datetime.timedelta(hours=int(hour))).isoformat() for hour in hours]
    rows = records_of(when=stamps, y=(hours / 48 + 3 * np.cos(2 * np.pi * hours / 24)).tolist())
    found = trained(server, LINEAR, call, *body(rows), target="y")
    assert [found["when"], found["cos(when:day)"], found["sin(when:week)"]] == pytest.approx([0.5, 3, 0], abs=0.01)


@each_call
def test_text_is_learned_as_words(server, data, call):
    model = server.model("logistic_regression", features={"body": "text"})
    server.post(f"{model}/{call}", (data / "streams/sms_spam.csv").read_bytes(), target="label")
    texts = [{"body": "WIN a FREE prize! Txt CLAIM now to 80086"}, {"body": "ok, I'll see you at home later"}]
    assert server.post(f"{model}/predict", {"X": texts})["predictions"] == ["spam", "ham"]
    assert server.get(f"{model}/weights")["weights"]["body:txt"] > 0


@each_call
@pytest.mark.parametrize("form", ["json", "ndjson", "csv", "xlsx"])
def test_a_stray_word_among_numbers_is_named(server, call, form):
    rows = records_of(mass=["heavy" if i == 41 else i for i in range(60)], y=range(60))
    response = server.send(f"{server.model()}/{call}", *body(rows, form), target="y")
    assert (response.status_code, response.json()["row"]) == (422, 42)
    assert "'mass' holds 'heavy'" in response.json()["detail"]


@each_call
def test_a_code_for_missing_values_is_named_with_its_setting(server, data, call):
    reply = server.post(f"{server.model()}/{call}", (data / "files/AirQualityUCI.csv").read_bytes(), target="RH")
    details = [each["detail"] for each in reply["warnings"] if each["code"] == "suspected_missing_code"]
    assert any('"missing": [-200]' in detail for detail in details)


@each_call
def test_identifiers_are_named_and_do_not_wreck_the_model(server, data, call):
    header, *lines = (data / "files/titanic.csv").read_text().splitlines(keepends=True)
    model = server.model("logistic_regression")
    reply = server.post(f"{model}/{call}", "".join([header, *lines[:700]]), target="survived", ignore="PassengerId")
    assert "id_like" in codes(reply)
    assert server.get(model)["features"]["Name"] == ("ignored" if call == "fit" else "category")
    assert server.post(f"{model}/evaluate", "".join([header, *lines[700:]]))["metrics"]["accuracy"] > 0.77


@each_call
def test_weights_are_listed_in_the_order_of_the_columns(server, call):
    rows = records_of(a=[1, 2, 3, 5], when=["2024-01-01", "2024-01-02"] * 2, b=[2, 1, 4, 3], y=[1, 2, 3, 4])
    found = trained(server, LINEAR, call, *body(rows), target="y")
    assert [name for name in found if name in rows[0]] == ["a", "when", "b"]
