"""From a file to a model, in Chromium."""

import gzip
import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from playwright.sync_api import expect

SIZES = [n * 7 % 40 for n in range(40)]
TABLE = "size,colour,note,price\n" + "".join(f"{n},{'ab'[n % 2]},{n % 7},{3 * n + n % 2}\n" for n in SIZES)


def test_a_file_is_fitted_after_a_readable_error(tab, server, scratch):
    tab.refusals = {422}
    tab.open("fit")
    tab.upload("house prices.csv.gz", gzip.compress(TABLE.encode()))
    tab.page.get_by_label("Target").select_option("colour")
    expect(tab.page.get_by_label("Algorithm")).to_have_value("logistic_regression")
    tab.page.get_by_label("Algorithm").select_option("linear_regression")
    tab.button("Fit").click()
    expect(tab.page.get_by_role("alert")).to_contain_text("Row 1")
    assert server.client.get("/v1/models/house-prices").status_code == 404

    tab.page.get_by_label("Target").select_option("price")
    tab.page.get_by_label("Basis").select_option("")
    tab.page.get_by_label("Read note as").select_option("Leave out")
    tab.button("Fit").click()
    expect(tab.page.locator("h1")).to_have_text("house-prices")
    assert server.get("/v1/models/house-prices/weights")["weights"] == pytest.approx({"size": 3, "colour=b": 1})
    assert scratch() == []

    with tab.page.expect_download() as download:
        tab.button("Export").click()
    tab.button("Delete").click()
    tab.page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(tab.page.locator("h1")).to_have_text("Models")
    assert server.client.get("/v1/models/house-prices").status_code == 404

    tab.page.get_by_role("link", name="Import", exact=True).click()
    tab.upload("house copy.vermis", download.value.path().read_bytes(), "Model file")
    tab.button("Import").click()
    expect(tab.page.locator("h1")).to_have_text("house-copy")
    expect(tab.tile("Rows")).to_have_text("40")


def test_columns_come_from_any_table(tab):
    tab.refusals = {422}
    tab.open("fit")
    parquet = io.BytesIO()
    pq.write_table(pa.table({"</script><img src=x>": [1, 2], "b": [3, 4]}), parquet)
    files = [
        ("a.parquet", parquet.getvalue(), ["</script><img src=x>", "b"]),
        ("a.csv", "Title\n\nlänge;höhe;c\n1,5;2;3\n2;3;4\n3;4;5\n".encode(), ["länge", "höhe", "c"]),
        ("a.ndjson", b'{"p": 1, "q": 2}\n', ["p", "q"]),
        ("a.json.gz", gzip.compress(b'[{"r": "}[", "s": 2}, {"r": "b", "s": 3}]'), ["r", "s"]),
        ("a.jsonl", b'{"x": [1], "y": 2}\n', []),
    ]
    for name, content, columns in files:
        tab.upload(name, content)
        expect(tab.page.get_by_label("Target").locator("option")).to_have_text(columns)
    tab.upload("flat.json", b'[{"x": 1, "y": 2}, {"x": 2, "y": 5}]')
    expect(tab.page.get_by_role("alert")).to_contain_text("name its target with “Column to predict”")
    tab.page.get_by_label("Column to predict").fill("y")
    tab.page.keyboard.press("Enter")
    expect(tab.page.get_by_label("Read x as")).to_have_value("number")
    tab.upload("a.xlsx", b"not a workbook")
    expect(tab.page.get_by_role("alert")).to_be_visible()


def test_a_large_cyrillic_file_is_dropped(tab, tmp_path):
    file = tmp_path / "цены.csv"
    file.write_text("район,цена\n" + "".join(f"{'Северозападный' * 9}{n % 3},{n}\n" for n in range(6_000)), "utf-8")
    assert file.stat().st_size > 1_500_000
    tab.open("fit")
    box = tab.page.locator(".drop").bounding_box()
    drag = {
        "x": box["x"] + 50,
        "y": box["y"] + 50,
        "data": {"items": [], "files": [str(file)], "dragOperationsMask": 1},
    }
    browser = tab.page.context.new_cdp_session(tab.page)
    for kind in ("dragEnter", "dragOver", "drop"):
        browser.send("Input.dispatchDragEvent", {"type": kind, **drag})
    expect(tab.page.get_by_label("Target").locator("option")).to_have_text(["район", "цена"])
    expect(tab.page.get_by_label("Read район as")).to_have_value("category")
    expect(tab.page.get_by_text("6,000 rows and 2 columns.")).to_be_visible()


def test_the_sheet_decimal_mark_encoding_and_format_can_be_chosen(tab, server):
    def fit(name):
        tab.page.get_by_label("Model name").fill(name)
        tab.page.get_by_label("Basis").select_option("")
        tab.button("Fit").click()
        expect(tab.page.get_by_role("link", name="Open the model").or_(tab.button("Export"))).to_be_visible()
        tab.open("models")
        tab.open("fit")
        return server.get(f"/v1/models/{name}/weights")["weights"]

    with xlsxwriter.Workbook(book := io.BytesIO()) as workbook:
        log, data = workbook.add_worksheet("Log"), workbook.add_worksheet("Data")
        for row in range(30):
            log.write_row(row, 0, ["who", "what", "when"] if row == 0 else ["a", "b", row])
        for row in range(5):
            data.write_row(row, 0, ["x", "y"] if row == 0 else [row, 2 * row])
    tab.refusals, columns = {422}, tab.page.get_by_label("Target").locator("option")
    tab.open("fit")
    tab.upload("book.xlsx", book.getvalue())
    expect(columns).to_have_text(["who", "what", "when"])
    tab.page.get_by_label("Sheet").select_option("Data")
    expect(columns).to_have_text(["x", "y"])
    assert fit("from-sheet") == pytest.approx({"x": 2})

    tab.upload("marks.csv", "вес;y\n7,481;7481\n1,250;1250\n3,100;3100\n".encode("cp1251"))
    tab.page.get_by_label("Encoding").fill("utf-8")
    tab.page.keyboard.press("Enter")
    expect(tab.page.get_by_role("alert")).to_contain_text("under “Encoding”")
    tab.upload("marks.csv", 'вес,y\n"7,481",7481\n"1,250",1250\n"3,100",3100\n'.encode("cp1251"))
    expect(tab.page.get_by_label("Encoding")).to_have_value("")
    tab.page.get_by_label("Encoding").fill("windows-1251")
    tab.page.keyboard.press("Enter")
    expect(tab.page.get_by_role("alert")).to_contain_text("decimals or thousands. Choose it under “Decimal mark”.")
    tab.page.get_by_label("Decimal mark").select_option("comma")
    assert fit("from-marks") == pytest.approx({"вес": 1000})

    tab.upload("a9a", b"3 1:1 2:1\n5 1:1 2:2\n4 1:2 2:1\n9 1:3 2:3\n")
    tab.page.get_by_label("Format").select_option("libsvm")
    expect(tab.page.get_by_text("4 rows")).to_be_visible()
    assert fit("from-libsvm") == pytest.approx({"x1": 1, "x2": 2})


def test_a_warnings_advice_can_be_followed_by_fitting_again(tab, server, scratch):
    tab.refusals = {409}
    tab.open("fit")
    tab.upload("coded.csv", ("x,y\n" + "".join(f"{-999 if n % 9 == 0 else n},{n}\n" for n in range(90))).encode())
    tab.page.get_by_label("Basis").select_option("")
    tab.button("Fit").click()
    expect(tab.page.get_by_role("link", name="Open the model")).to_be_visible()
    expect(tab.page.locator(".warning").last).to_contain_text("“Missing values”")
    tab.page.get_by_text("More options").click()
    tab.page.get_by_label("Missing values").fill("-999")
    tab.button("Fit").click()
    expect(tab.page.locator("h1")).to_have_text("coded")
    assert server.get("/v1/models/coded/weights")["weights"] == pytest.approx({"x": 1, "missing(x)": -4.5})
    assert len(server.get("/v1/models/coded/checkpoints")["checkpoints"]) == 1
    assert scratch() == []


def test_a_fit_shows_its_stage_and_warns_before_it_is_left(tab, server, scratch):
    def start():
        tab.open("fit")
        tab.upload("left.csv", TABLE.encode())
        tab.button("Fit").click()
        expect(tab.page.get_by_role("status")).to_have_text("Growing cells… 25%")

    def answer(dialog):
        asked.append(dialog.type)
        dialog.accept() if len(asked) > 1 else dialog.dismiss()

    asked = []
    tab.page.on("dialog", answer)
    # The fit is held back, so that it is still running whenever the page is left.
    tab.page.route("**/fit?*", lambda route: None)
    tab.page.route(
        "**/progress", lambda route: route.fulfill(json={"fits": [{"stage": "Growing cells", "share": 0.25}]})
    )
    start()
    tab.page.get_by_role("link", name="Experiments").click()
    expect(tab.page).to_have_url(f"{server.url}/#/fit")
    assert len(scratch()) == 1
    tab.page.get_by_role("link", name="Experiments").click()
    expect(tab.page.locator("h1")).to_have_text("Experiments")
    assert scratch() == []
    start()
    tab.page.reload()
    expect(tab.page.get_by_text("Drop a file here")).to_be_visible()
    assert (asked, scratch()) == (["confirm", "confirm", "beforeunload"], [])
    assert server.client.get("/v1/models/left").status_code == 404


def test_how_a_column_is_read_can_be_changed(tab, server):
    rows = "".join(f"{n % 3},0{1 + n % 9}/0{1 + n % 4}/2024,{n % 3 % 2}.5\n" for n in range(40))
    tab.open("fit")
    tab.upload("zones.csv", f"zone,day,rent\n{rows}".encode())
    expect(tab.page.get_by_role("row", name="day")).to_contain_text("day first or month first")
    tab.page.get_by_label("Read zone as").select_option("Category")
    tab.page.get_by_label("Read day as").select_option("Date, day first")
    tab.page.get_by_label("Algorithm").select_option("linear_regression")
    tab.page.get_by_label("Basis").select_option("")
    tab.button("Fit").click()
    expect(tab.page.get_by_role("link", name="Open the model").or_(tab.button("Export"))).to_be_visible()
    assert server.get("/v1/models/zones")["features"] == {"zone": "category", "day": "date_dmy"}


def test_a_file_and_its_target_are_enough_for_held_out_scores_side_by_side(tab, server):
    a, b = np.random.default_rng(0).uniform(-2, 2, (2, 300)).tolist()
    tab.open("fit")
    tab.upload("saddle.csv", ("y,a,b\n" + "".join(f"{p * q},{p},{q}\n" for p, q in zip(a, b, strict=True))).encode())
    tab.page.get_by_label("Target").select_option("y")
    tab.button("Fit").click()
    cells = tab.page.get_by_role("row", name="R²").get_by_role("cell")
    expect(cells).to_have_count(2, timeout=120_000)
    plain, learned = map(float, cells.all_inner_texts())
    assert plain < 0.1 < 0.9 < learned
    expect(tab.note("R²")).to_have_text("on 300 held-out rows")
    column = tab.page.get_by_label("Column", exact=True)
    column.select_option(column.locator("option").last.inner_text())
    corners = np.array(tab.figure("Effect of a column")["data"][0]["z"])[[0, 0], [0, -1]]
    assert corners[0] > 1 > -1 > corners[1]
