"""How a table is read depends on what its model already knows."""

import unicodedata
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.wire import refusal


@pytest.mark.parametrize("sparse", [False, True])
def test_a_cell_spelled_like_the_target_does_not_make_its_row_the_header(server, sparse):
    model = server.model(sparse=sparse)
    server.post(f"{model}/fit", "a,flag,y\n1,y,3\n2,n,4\n3,y,7\n5,n,10\n", target="y")
    assert server.post(f"{model}/predict", "a,flag\n1,n\n2,y\n3,n\n")["predictions"] == pytest.approx([2, 5, 6])


def test_targets_match_outputs_by_name(server):
    model, table = server.model(), "a,p,q,r\n1,1,2,0\n2,2,4,0\n3,3,6,0\n"
    server.post(f"{model}/fit", table, target="p,q", ignore="r")
    assert server.post(f"{model}/evaluate", table, target="q,p")["metrics"]["r2"] == pytest.approx(1)
    assert server.post(f"{model}/learn", table, target="q,p", include="losses")["losses"][0] == pytest.approx(0)
    for target in ("q,r", "a,q"):
        refusal(server.send(f"{model}/learn", table, target=target), 422, "wrong_target")


def test_the_weight_column_keeps_its_role_where_it_is_present(server):
    model = server.model()
    server.post(f"{model}/fit", "a,w,y\n1,1,2\n2,2,4\n3,1,9\n", target="y", weight="w")
    assert server.post(f"{model}/fit", "a,w,y\n1,1,2\n2,2,4\n3,1,6\n4,0,1000\n")["weights"] == pytest.approx({"a": 2})
    assert server.post(f"{model}/learn", "a,y\n5,10\n")["learned"] == 1
    assert server.post(f"{model}/learn", {"x": {"a": 6}, "y": 12})["learned"] == 1


@pytest.mark.parametrize("role", ["weight", "id", "error"])
def test_a_role_is_refused_for_rows_without_columns(server, role):
    refusal(server.send(f"{server.model()}/learn", {"x": {"a": 1, "w": 0}, "y": 10}, **{role: "w"}), 422)


@pytest.mark.parametrize(
    ("learned", "cell"), [("NA", "NA"), ("1.0", "1.0"), ("True", "TRUE"), ("é", unicodedata.normalize("NFD", "é"))]
)
def test_a_level_learned_from_json_is_found_in_a_table(server, learned, cell):
    model = server.model()
    server.post(f"{model}/fit", {"X": [{"z": learned}, {"z": "EU"}] * 2, "y": [1, 5] * 2})
    assert server.post(f"{model}/predict", f"z\n{cell}\nEU\n")["predictions"] == pytest.approx([1, 5])


def test_declared_classes_that_spell_one_number_stay_apart(server):
    model = server.model("logistic_regression", classes=["3.1", "3.10"])
    server.post(f"{model}/fit", "a,y\n1,3.1\n2,3.1\n3,3.10\n4,3.10\n", target="y")
    assert server.post(f"{model}/predict", "a\n1\n4\n")["predictions"] == ["3.1", "3.10"]


def test_a_label_past_64_bits_is_a_float_in_every_format(server):
    model = server.model("logistic_regression")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda y: server.post(f"{model}/learn", {"x": [1], "y": y}), [1, 10**30, 1, 1]))
    server.post(f"{model}/learn", {"X": [[1], [2]], "y": [1, 10**30]})
    assert server.post(f"{model}/fit", f"x1,y\n1,1\n2,{10**30}\n", target="y")["classes"] == [1, 1e30]
