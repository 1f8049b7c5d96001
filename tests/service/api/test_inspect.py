import io

import pytest
import xlsxwriter

CLASSES, QUANTITY = "logistic_regression", "linear_regression"
XLSX = "application/xlsx"


def table(**columns):
    return "".join(",".join(map(str, row)) + "\n" for row in [columns, *zip(*columns.values(), strict=True)])


@pytest.mark.parametrize(
    ("values", "algorithm"),
    [
        (["cat", "dog", "eel"] * 10, CLASSES),
        (["true", "false"] * 2, CLASSES),
        ([0.5, 2.5] * 2, CLASSES),
        ([*range(10)] * 5, CLASSES),
        ([1, 2, 3, "none"] * 10, CLASSES),
        ([*range(11)] * 5, QUANTITY),
        ([171, 245, 212, 326, 259], QUANTITY),
        ([0.5, 1, 1.5] * 10, QUANTITY),
        ([7] * 30, QUANTITY),
        ([*range(50), "fifty"], QUANTITY),
        ([0] * 5_000 + [*range(50)], QUANTITY),
    ],
)
def test_the_algorithm_follows_the_target_whether_or_not_it_is_named(server, values, algorithm):
    body = table(x=range(len(values)), y=values)
    named, listed = server.post("/v1/inspect", body, target="Y"), server.post("/v1/inspect", body)
    assert (named["target"]["name"], named["target"]["algorithm"]) == ("y", algorithm)
    assert [column["name"] for column in named["columns"]] == ["x"]
    assert (listed["target"], listed["columns"][1]["algorithm"]) == (None, algorithm)


def test_columns_are_read_as_fit_reads_them_and_nothing_is_stored(server):
    count = server.get("/v1/models")["total"]
    body = table(
        size=["", *range(1, 300)],
        side=["east", "west"] * 150,
        day=[f"2024-01-{1 + at % 28:02}" for at in range(300)],
        ref=[f"r{at}" for at in range(300)],
        y=range(300),
    )
    found = server.post("/v1/inspect", body, target="y")
    assert server.get("/v1/models")["total"] == count
    fitted = server.post(f"{server.model()}/fit", body, target="y")
    assert {column["name"]: column["kind"] for column in found["columns"]} == fitted["features"]
    size, side, *_ = found["columns"]
    assert (found["n_samples"], size["missing"], size["examples"]) == (300, 1, ["1", "2", "3", "4"])
    assert side["examples"] == ["east", "west"]
    assert [column["name"] for column in server.post("/v1/inspect", body, limit=2)["columns"]] == ["size", "y"]
    assert server.post("/v1/inspect", body, limit=0)["columns"] == []


def test_a_column_that_fit_would_refuse_leaves_the_others_to_be_seen(server):
    bad, good = server.post("/v1/inspect", table(x=[*range(50), "fifty"], y=range(51)))["columns"]
    assert (bad["kind"], good["kind"]) == (None, "number")
    assert bad["warnings"][0]["detail"].startswith("Row 51:")


@pytest.mark.parametrize(
    ("body", "media_type", "query", "algorithm"),
    [
        ({"X": [[1], [2], [3]], "y": ["a", "b", "c"]}, None, {}, CLASSES),
        ({"X": [[1], [2]], "y": [[0, 1], [1, 0]]}, None, {}, QUANTITY),
        ("1 1:2\n-1 3:1\n", "text/x-libsvm", {}, CLASSES),
        ("x,a,b\n1,0,1\n2,1,0\n", "text/csv", {"target": ["a", "b"]}, QUANTITY),
    ],
)
def test_other_shapes_of_target(server, body, media_type, query, algorithm):
    assert server.post("/v1/inspect", body, media_type, **query)["target"]["algorithm"] == algorithm


def test_a_workbooks_sheets_are_listed_even_by_a_refusal(server):
    with xlsxwriter.Workbook(sink := io.BytesIO()) as book:
        book.add_worksheet("Empty")
        sheet = book.add_worksheet("Data")
        for row, cells in enumerate([["x", "y"], [1, 2], [3, 4]]):
            sheet.write_row(row, 0, cells)
    found = server.post("/v1/inspect", sink.getvalue(), XLSX)
    assert (found["sheets"], found["sheet"]) == (["Empty", "Data"], "Data")
    refusal = server.send("/v1/inspect", sink.getvalue(), XLSX, sheet="Empty")
    assert (refusal.status_code, refusal.json()["sheets"]) == (422, ["Empty", "Data"])


@pytest.mark.parametrize(("body", "query"), [("", {}), ("x,y\n", {}), ("x,y\n1,2\n", {"target": "z"})])
def test_what_fit_refuses_whole_is_refused(server, body, query):
    assert server.send("/v1/inspect", body, **query).status_code == 422
