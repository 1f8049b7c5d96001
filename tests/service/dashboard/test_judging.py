"""Thresholds, calibration and the scoring of a file, in Chromium."""

import csv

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
