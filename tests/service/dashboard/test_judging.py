"""Thresholds, calibration, explanations and the scoring of a file, in Chromium."""

import csv
import re

import numpy as np
from playwright.sync_api import expect
from sklearn.metrics import precision_score, recall_score


def reading(y, chosen):
    return f"precision {precision_score(y, chosen):.1%}, recall {recall_score(y, chosen):.1%}"


def test_the_slider_gives_scikit_learns_precision_and_recall_and_a_file_is_scored(tab, server, fitted, clouds):
    x, y = clouds
    path = fitted(x, y, "logistic_regression")
    chances = np.array(server.post(f"{path}/predict", {"X": x.tolist()})["probabilities"])[:, 1]
    tab.model(path)
    expect(tab.page.locator("output")).to_have_text(f"From 0.5 up: {reading(y, chances >= 0.5)}")
    tab.page.get_by_role("slider").press("ArrowRight")
    expect(tab.page.locator("output")).to_contain_text("From 0.6 up")
    bins = server.get(path)["metrics"]["fit"]["calibration"]
    assert tab.figure("Calibration")["Observed"]["y"] == [each["observed"] for each in bins]

    rows = "x1,x2,y\n" + "".join(f"{a},{b},{label}\n" for (a, b), label in zip(x[:30].tolist(), y, strict=False))
    server.post(f"{path}/fit", "x1,x2,y\n" + "".join(f"{a},{b},{c}\n" for a, b, c in np.c_[x, y].tolist()), target="y")
    card = tab.page.locator("details", has_text="Score a file")
    card.get_by_text("Score a file").click()
    tab.upload("new.csv", rows.encode(), "File to score")
    card.get_by_role("spinbutton", name="Threshold").fill("0.9")
    with tab.page.expect_download() as download:
        tab.button("Download predictions").click()
    scored = list(csv.DictReader(download.value.path().read_text().splitlines()))
    assert [float(row["prediction"]) for row in scored] == list(chances[:30] >= 0.9)
    assert [float(row["x1"]) for row in scored] == list(x[:30, 0])
    tab.button("Test on it").click()
    expect(card.locator(".tiles dd").first).to_have_text(f"{np.mean((chances[:30] >= 0.9) == y[:30]):.1%}")
    card.get_by_role("slider").press("Home")
    expect(card.locator("output")).to_contain_text(reading(y[:30], np.ones(30)))


def test_importance_effects_and_contributions_are_those_of_the_formula(tab, server):
    random = np.random.default_rng(0)
    area, west = random.uniform(30, 90, 60), np.arange(60) % 2
    rows = zip(area.tolist(), np.array(["east", "west"])[west], (10 * area + 100 * west).tolist(), strict=True)
    path = server.model()
    server.post(f"{path}/fit", "area,side,rent\n" + "".join(f"{a},{b},{c}\n" for a, b, c in rows), target="rent")
    tab.model(path)
    np.testing.assert_allclose(tab.figure("Importance")["data"][0]["x"], [10 * area.std(), 50], rtol=0.02)
    curve = tab.figure("Effect of a column")["rent"]
    np.testing.assert_allclose(curve["y"], 10 * (curve["x"] - area.mean()), atol=1e-6)
    tab.page.get_by_label("Column", exact=True).select_option("side")
    np.testing.assert_allclose(tab.figure("Effect of a column")["rent"]["x"], [50, -50])

    tab.page.get_by_label("area").fill(str(area.mean() + 2))
    tab.page.get_by_label("side").fill("east")
    tab.button("Predict").click()
    lines = tab.page.locator(".contributions tbody tr")
    expect(lines).to_have_text(
        [re.compile("A usual row"), "side-50", "area+20", f"This row{10 * area.mean() + 20:.4g}"]
    )
