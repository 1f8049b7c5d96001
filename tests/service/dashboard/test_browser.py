"""The pages, in Chromium. The `tab` fixture fails a test on any console message or request to another host."""

import gzip
import io
import time

import httpx
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect
from sklearn.metrics import confusion_matrix
from sklearn.svm import SVC
from statsmodels.api import OLS, add_constant

from service.dashboard.standalone import render
from tests.server import Server

MARKUP = ["<a href='#/fit'>%{x}</a>", "</script><img src=x>", "&lt;b&gt;$a$", "__proto__"]
TABLE = "size,colour,note,price\n" + "".join(f"{n},{'ab'[n % 2]},{n % 7},{3 * n + n % 2}\n" for n in range(40))


def scratch(server):
    return [model["id"] for model in server.get("/v1/models", limit=1000)["models"] if model["id"].startswith("_")]


def upload(tab, name, content):
    tab.page.get_by_label("Data file").set_input_files({"name": name, "mimeType": "", "buffer": content})


def test_a_regression_shows_what_statsmodels_finds(tab, fitted):
    random = np.random.default_rng(0)
    x = random.uniform(0, 5, 60)
    y = 1 + 2 * x - x**2 + random.normal(size=60)
    oracle = OLS(y, add_constant(np.c_[x, x**2])).fit()
    tab.model(fitted(x[:, None], y, basis={"type": "polynomial"}))
    assert tab.titles() == ["Fitted curve", "Weights", "Residuals", "Basis functions"]
    curve = tab.figure("Fitted curve")
    grid = np.array(curve["Fit"]["x"])
    band = oracle.get_prediction(add_constant(np.c_[grid, grid**2])).conf_int(obs=True)
    np.testing.assert_allclose(np.c_[curve["Lower"]["y"], curve["95&#37; prediction interval"]["y"]], band, atol=1e-8)
    (weights,) = tab.figure("Weights")["data"]
    np.testing.assert_allclose([weights["x"], weights["error_x"]["array"]], [oracle.params[1:], 1.96 * oracle.bse[1:]])
    np.testing.assert_allclose(np.sort(tab.figure("Residuals")["y"]["y"]), np.sort(oracle.resid), atol=1e-8)

    tab.page.get_by_label("x1").fill("4")
    tab.page.keyboard.press("Enter")
    expect(tab.tile("Prediction")).to_have_text(f"{oracle.params @ [1, 4, 16]:.4g}")


@pytest.mark.parametrize("kernel", [{"type": "linear"}, {"type": "rbf", "gamma": 0.5}])
def test_an_svm_shows_libsvms_boundary_and_support_vectors(tab, fitted, clouds, kernel):
    x, y = clouds
    oracle = SVC(C=1, kernel=kernel["type"], gamma=0.5, tol=1e-8).fit(x, y)
    tab.model(fitted(x, y, "svm", l2=1 / len(x), kernel=kernel, tol=1e-9))
    figure = tab.figure("Decision boundary")
    rings, margin = figure["Support vectors"], figure["Margin"]
    np.testing.assert_allclose(np.sort(rings["x"]), np.sort(oracle.support_vectors_[:, 0]))
    points = np.stack(np.meshgrid(margin["x"], margin["y"]), axis=-1).reshape(-1, 2)
    np.testing.assert_allclose(np.ravel(margin["z"]), oracle.decision_function(points), atol=1e-3)
    counts = tab.figure("Confusion matrix")["data"][0]["text"]
    np.testing.assert_array_equal(np.array(counts, int), confusion_matrix(y, oracle.predict(x)))


def test_other_kinds_of_model_fit_a_dark_phone(tab, server, fitted, clouds):
    x, y = clouds
    tab.page.set_viewport_size({"width": 360, "height": 700})
    tab.page.emulate_media(color_scheme="dark")
    one_row = server.model("gaussian_bayes")
    server.post(f"{one_row}/learn", {"x": [1], "y": "only"})
    cases = [
        (fitted(x, x**2, basis={"type": "rbf", "centers": 4}), "Regression surface"),
        (fitted(x[:, :1], np.arange(80) % 3, "svm"), "Decision boundary"),
        (one_row, "Confusion matrix"),
        (fitted(x, y, keep_sample=False), "Weights"),
    ]
    for path, title in cases:
        tab.model(path)
        assert tab.figure(title)["layout"]["template"]["layout"]["paper_bgcolor"] == "rgb(24, 28, 37)"
        assert not tab.overflows()
    tab.button("Theme: auto").click()
    assert tab.figure("Weights")["layout"]["template"]["layout"]["paper_bgcolor"] == "rgb(255, 255, 255)"
    tab.page.evaluate("localStorage.clear()")


def test_a_model_is_followed_as_it_learns_drifts_and_is_deleted(tab, server):
    path = server.model(rule="sgd")
    tab.model(path)
    expect(tab.page.get_by_text("Nothing learned yet")).to_be_visible()
    random = np.random.default_rng(0)
    for level, rows in ((0, "300"), (10, "600")):
        x, y = random.normal(size=(300, 3)), level + random.normal(size=300)
        server.post(f"{path}/learn", {"X": x.tolist(), "y": y.tolist()})
        expect(tab.tile("Rows")).to_have_text(rows)
    trace, figure = server.get(f"{path}/trace"), tab.figure("Loss while learning")
    assert figure["Mean loss"]["y"] == trace["learn"]["loss"]
    assert [shape["x0"] for shape in figure["layout"]["shapes"]] == trace["drift"] != []
    server.client.delete(path)
    expect(tab.page.get_by_role("alert")).to_contain_text("Model not found")


def test_names_stay_text_here_and_in_the_standalone_page(tab, server, fitted, clouds, tmp_path):
    x, y = clouds
    path = fitted(x, np.array(MARKUP[1:3])[y], "svm", features=MARKUP[::3], basis={"type": "polynomial"})
    model_id = path.rpartition("/")[2]
    tab.model(path)
    served = {title: tab.figure(title)["data"] for title in tab.titles()}
    view = tab.page.evaluate("id => import('./static/gather.js').then(({gather}) => gather(id))", model_id)
    tab.page.get_by_role("img", name="Confusion matrix").hover(position={"x": 250, "y": 80})
    expect(tab.page.locator(".hovertext")).to_contain_text(f"{MARKUP[2]} taken for {MARKUP[2]}")
    tab.check()

    file = tmp_path / "model.html"
    with httpx.Client(base_url=server.url, headers={"authorization": "Bearer hush-hush"}, trust_env=False) as client:
        file.write_text(render(client, model_id), "utf-8")
        with pytest.raises(httpx.HTTPStatusError):
            render(client, "no-such-model")
    assert "hush-hush" not in file.read_text("utf-8")
    tab.page.goto(file.as_uri())
    tab.origin, tab.urls = file.as_uri(), tab.urls[tab.urls.index(file.as_uri()) :]
    assert tab.page.evaluate("JSON.parse(document.getElementById('view').textContent)") == view
    assert {title: tab.figure(title)["data"] for title in tab.titles()} == served
    boundary = tab.page.get_by_role("img", name="Decision boundary")
    for name in MARKUP:
        expect(boundary).to_contain_text(name)
    assert tab.page.locator("main a, main img").count() == 0


def test_a_file_is_fitted_after_a_readable_error(tab, server):
    tab.refusals = {422}
    tab.open("fit")
    upload(tab, "house prices.csv.gz", gzip.compress(TABLE.encode()))
    tab.page.get_by_label("Target").select_option("colour")
    tab.button("Fit").click()
    expect(tab.page.get_by_role("alert")).to_contain_text("Row 1")
    assert server.client.get("/v1/models/house-prices").status_code == 404

    tab.page.get_by_label("Target").select_option("price")
    tab.page.get_by_label("note").uncheck()
    tab.button("Fit").click()
    expect(tab.page.locator("h1")).to_have_text("house-prices")
    assert server.get("/v1/models/house-prices/weights")["weights"] == pytest.approx({"size": 3, "colour=b": 1})
    assert scratch(server) == []

    with tab.page.expect_download() as download:
        tab.button("Export").click()
    assert server.client.put("/v1/models/house-copy/import", content=download.value.path().read_bytes()).is_success
    tab.button("Delete").click()
    tab.page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(tab.page.locator("h1")).to_have_text("Models")
    assert server.client.get("/v1/models/house-prices").status_code == 404


def test_columns_come_from_any_table(tab):
    tab.refusals = {422}
    tab.open("fit")
    parquet = io.BytesIO()
    pq.write_table(pa.table({MARKUP[1]: [1, 2], "b": [3, 4]}), parquet)
    files = [
        ("a.parquet", parquet.getvalue(), [MARKUP[1], "b"]),
        ("a.csv", "Title\n\nlänge;höhe;c\n1,5;2;3\n2;3;4\n3;4;5\n".encode(), ["länge", "höhe", "c"]),
        ("a.ndjson", b'{"p": 1, "q": 2}\n', ["p", "q"]),
        ("a.json.gz", gzip.compress(b'[{"r": "}[", "s": 2}, {"r": "b", "s": 3}]'), ["r", "s"]),
        ("a.jsonl", b'{"x": [1], "y": 2}\n', []),
    ]
    for name, content, columns in files:
        upload(tab, name, content)
        expect(tab.page.get_by_label("Target").locator("option")).to_have_text(columns)
    upload(tab, "a.xlsx", b"not a workbook")
    expect(tab.page.get_by_role("alert")).to_be_visible()


def test_the_playground_steps_real_models_by_keyboard_and_removes_them(tab, server):
    tab.open("playground")
    tab.page.get_by_label("Start from").select_option("Empty")
    expect(tab.button("Step")).to_be_disabled()
    tab.page.get_by_role("application").focus()
    for key in ["ArrowRight"] * 8 + ["ArrowUp"] * 4 + ["Shift+Enter"]:
        tab.page.keyboard.press(key)
    tab.button("Step").press("Enter")
    # From zero weights, the step on (0.4, 0.2) is 0.1·y·[1, x] for the perceptron, and 0.5·½·[1, x] for logistic.
    cells = tab.page.locator("tbody tr")
    expect(cells.nth(0).locator("td")).to_have_text(["0.10", "0.04", "0.02", "0"])
    expect(cells.nth(2).locator("td")).to_have_text(["0.25", "0.10", "0.05", "0"])
    assert len(scratch(server)) == 3

    tab.page.get_by_role("application").click(position={"x": 60, "y": 400})
    expect(tab.page.locator(".point.negative")).to_have_count(1)
    tab.page.get_by_label("Speed").fill("20")
    tab.button("Play").click()
    expect(tab.page.locator("td:last-child")).to_have_text(["0"] * 3)
    tab.page.get_by_role("link", name="Experiments").click()
    expect(tab.page.locator("a.card")).to_have_count(5)
    assert scratch(server) == []

    tab.open("playground")
    tab.button("Step").click()
    expect(tab.page.get_by_text("24 points, 1 step")).to_be_visible()
    tab.page.reload()
    deadline = time.monotonic() + 20
    while scratch(server):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_each_experiment_draws_its_run(tab):
    tab.refusals = {422}
    tab.page.set_viewport_size({"width": 360, "height": 700})
    titles = {
        "eyeblink": "Purkinje cell",
        "cerebellum": "Coding level",
        "internal-model": "Prediction error",
        "feedback-error-learning": "Physical parameters",
        "conditioning": "Group: control",
    }
    for name, title in titles.items():
        tab.open(f"experiments/{name}")
        assert all(len(trace["x"]) == len(trace["y"]) > 1 for trace in tab.figure(title)["data"])
        assert not tab.overflows()
    tab.page.get_by_label("Preset").select_option("acquisition")
    tab.page.get_by_label("Learning rate").fill("0.2")
    tab.button("Run").click()
    expect(tab.page.locator("figure")).to_have_count(1)
    strength = tab.figure("Group: experimental")["A"]
    np.testing.assert_allclose(strength["y"], 1 - 0.8 ** np.array(strength["x"]), atol=1e-12)
    tab.page.get_by_text("More parameters").click()
    tab.page.get_by_label("Salience").fill('{"Z": 1}')
    tab.button("Run").click()
    expect(tab.page.get_by_role("alert")).to_contain_text("but the cues are")


def test_tokens_are_asked_for_and_the_read_only_one_still_shows_a_model(tab, clouds):
    def enter(token):
        tab.page.get_by_role("dialog").get_by_label("Token", exact=True).fill(token)
        tab.page.keyboard.press("Enter")

    x, y = clouds
    with Server("--in-memory", token="full-secret", read_token="read-secret") as guarded:
        tab.origin, tab.refusals = guarded.url, {401, 403, 404}
        tab.open("models")
        enter("wrong-secret")
        expect(tab.page.get_by_text("That token was refused")).to_be_visible()
        enter("read-secret")
        expect(tab.page.get_by_text("No models yet")).to_be_visible()
        tab.open("models/absent")
        expect(tab.page.get_by_role("alert")).to_contain_text("Model not found")

        path = guarded.model("logistic_regression", basis={"type": "rbf", "centers": "data"}, l2=0.1)
        guarded.post(f"{path}/fit", {"X": x.tolist(), "y": y.tolist()})
        tab.page.get_by_role("link", name="All models").click()
        tab.page.get_by_role("link", name=path.rpartition("/")[2]).click()
        expect(tab.page.locator(".chip.live")).to_be_visible()
        assert tab.titles() == ["Weights", "Confusion matrix", "Loss while fitting"]
        assert tab.button("Delete").count() == 0
        tab.button("Predict").click()
        expect(tab.tile("Prediction")).to_be_visible()
        reader = {"authorization": "Bearer read-secret"}
        assert guarded.client.post(f"{path}/terms", json={"x": [0, 0]}, headers=reader).status_code == 403
        with httpx.Client(base_url=guarded.url, headers=reader, trust_env=False) as client:
            assert '"sample": null' in render(client, path.rpartition("/")[2])

        tab.button("Read-only").click()
        enter("full-secret")
        assert tab.figure("Decision boundary")["data"]
        assert not [url for url in tab.urls if "secret" in url]
        tab.page.goto("about:blank")
