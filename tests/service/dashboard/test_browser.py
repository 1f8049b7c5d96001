"""A model's page, in Chromium. The `tab` fixture fails a test on any console message or request to another host."""

import re

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect
from sklearn.metrics import confusion_matrix
from sklearn.svm import SVC
from statsmodels.api import OLS, add_constant

from service.dashboard.standalone import render
from tests.server import Server

MARKUP = ["<a href='#/fit'>%{x}</a>", "</script><img src=x>", "&lt;b&gt;$a$", "__proto__"]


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
    assert {title: tab.figure(title)["data"] for title in tab.titles()} == served
    boundary = tab.page.get_by_role("img", name="Decision boundary")
    for name in MARKUP:
        expect(boundary).to_contain_text(name)
    assert tab.page.locator("main a, main img").count() == 0


def test_tokens_are_asked_for_and_the_read_only_one_still_shows_a_model(tab, clouds):
    def enter(token):
        tab.page.get_by_role("dialog").get_by_label("Token", exact=True).fill(token)
        tab.page.keyboard.press("Enter")

    x, y = clouds
    with Server("--in-memory", token="full-secret", read_token="read-secret") as guarded:
        tab.origin, tab.refusals = guarded.url, {401, 404}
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
        assert tab.titles() == [
            "Importance",
            "Effect of a column",
            "Weights",
            "Confusion matrix",
            "Precision and recall",
            "Calibration",
            "Loss while fitting",
        ]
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


def test_the_filter_finds_a_model_past_the_first_page_and_outlasts_back(tab, server):
    for number in range(102):
        server.client.put(f"/v1/models/Listed-{number:03}", json={"algorithm": "svm"})
    tab.open("models")
    rows, search = tab.page.locator("tbody th"), tab.page.get_by_label("Filter by name")
    search.fill("listed-")
    expect(tab.page.get_by_role("status")).to_have_text("100 of 102 models found")
    tab.button("Load more").click()
    expect(rows).to_have_count(102)
    search.fill("STED-101")
    expect(rows).to_have_text(["Listed-101"])
    rows.get_by_role("link").click()
    tab.button("Delete").click()
    expect(tab.page.get_by_role("dialog")).to_be_visible()
    tab.page.go_back()
    expect(search).to_have_value("STED-101")
    expect(rows).to_have_text(["Listed-101"])
    expect(tab.page.get_by_role("dialog")).to_have_count(0)
    for number in range(102):
        assert server.client.delete(f"/v1/models/Listed-{number:03}").status_code == 204


def test_a_score_says_which_rows_it_covers(tab, server, fitted, clouds):
    path = fitted(*clouds, "logistic_regression")
    tab.model(path)
    expect(tab.note("Accuracy")).to_have_text("on the 80 fitted rows")
    server.post(f"{path}/learn", {"x": [9, 9], "y": 0})
    expect(tab.note("Accuracy")).to_have_text("on 1 row learned since the fit")
    # Left while its figures are being drawn.
    tab.page.evaluate("document.querySelectorAll('vermis-plot').forEach((plot) => plot.render()); location.hash = ''")
    tab.page.get_by_label("Filter by name").fill(path.rpartition("/")[2])
    expect(tab.page.locator("tbody tr")).to_have_text([re.compile("0.0% right.?on 1 row learned since the fit")])


def test_the_prediction_form_has_every_level_enough_digits_and_follows_a_refit(tab, server):
    path, noise = server.model(), np.random.default_rng(0).normal(0, 0.01, 60)
    levels = [f"level {number:02}" for number in range(20)]
    server.post(f"{path}/fit", {"X": [{"site": level} for level in levels * 3], "y": (1000.2 + noise).tolist()})
    tab.model(path)
    assert (
        tab.page.get_by_label("site").evaluate("input => [...input.list.options].map((each) => each.value)") == levels
    )
    tab.page.get_by_label("site").fill(levels[0])
    tab.page.keyboard.press("Enter")
    reply = server.post(f"{path}/predict", {"x": {"site": levels[0]}}, interval=0.95)
    value, low, high = (f"{reply[name][0]:,.3f}".rstrip("0") for name in ("predictions", "lower", "upper"))
    expect(tab.tile("Prediction")).to_have_text(value)
    expect(tab.note("Prediction")).to_have_text(f"95% interval: {low} to {high}")

    server.post(f"{path}/fit", "depth,rent\n1,2\n2,4\n3,7\n", target="rent")
    expect(tab.page.locator("form label:visible")).to_have_text(["depth"])
    expect(tab.tile("Prediction")).to_have_count(0)
    expect(tab.page.get_by_text("Predicts rent from depth.")).to_be_visible()


def test_weights_and_class_means_of_any_unit_and_long_names_can_be_told_apart(tab, fitted, clouds):
    x, y = clouds
    names = [f"measurement_of_the_left_flipper_in_{unit}_at_noon" for unit in ("grams", "metres")]
    tab.model(fitted(x * [1000, 0.001] + [4000, 0], y, "gaussian_bayes", features=names))
    assert all(1 < size < 4 for size in tab.figure("Weights")["1"]["x"])
    tab.model(fitted(x * [1000, 0.001] + [4000, 0], y, "gaussian_bayes", features=names, covariance="full"))
    figure = tab.figure("Class means")
    np.testing.assert_allclose(figure["1"]["x"], (x[y == 1].mean(axis=0) - x.mean(axis=0)) / x.std(axis=0), rtol=0.02)
    first, second = figure["layout"]["yaxis"]["ticktext"]
    assert ("grams" in first, "metres" in second) == (True, True)


def test_many_classes_each_have_their_own_look_on_a_phone(tab, fitted):
    y = np.arange(180) % 18
    x = np.c_[y % 6, y // 6] + np.random.default_rng(0).normal(0, 0.1, (180, 2))
    tab.page.set_viewport_size({"width": 360, "height": 700})
    tab.model(fitted(x, y, "gaussian_bayes"))
    figure = tab.figure("Decision boundary")
    assert len({figure[str(label)]["marker"]["color"] for label in range(16)}) == 16
    # The boundary, the weights and the effects each say so.
    expect(tab.page.get_by_text("Only the first 16 of 18 classes")).to_have_count(3)
    assert np.shape(tab.figure("Weights")["data"][0]["z"]) == (2, 16)
    assert not tab.overflows()


def test_weights_sort_and_a_checkpoint_is_restored(tab, server, fitted):
    x = np.random.default_rng(0).normal(size=(30, 3))
    path = fitted(x, 1 + x @ [2, -5, 3])
    tab.model(path)
    tab.page.get_by_text("Table of weights").click()
    terms = tab.page.locator("details", has_text="Table of weights").locator("tbody th")
    tab.button("Weight").click()
    expect(terms).to_have_text(["x3", "x1", "(bias)", "x2"])
    tab.page.get_by_text("Checkpoints").click()
    tab.button("Keep the present state").click()
    expect(tab.button("Restore v1")).to_be_visible()
    server.post(f"{path}/fit", {"X": x.tolist(), "y": (x @ [-1, 2, 1]).tolist()})
    expect(terms).to_have_text(["x2", "x3", "(bias)", "x1"])
    tab.button("Restore v1").click()
    tab.page.get_by_role("dialog").get_by_role("button", name="Restore").click()
    expect(terms).to_have_text(["x3", "x1", "(bias)", "x2"])
