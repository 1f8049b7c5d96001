"""Challengers and fleets, in Chromium."""

import numpy as np
import pytest
from playwright.sync_api import expect


def test_a_challenger_is_added_compared_and_promoted(tab, server):
    path = server.model(rule="sgd", learning_rate=1e-6)
    tab.model(path)
    tab.page.get_by_text("Challengers", exact=True).click()
    tab.page.get_by_label("Challenger name").fill("better")
    tab.page.get_by_label("Basis").select_option("")
    tab.button("Add a challenger").click()
    card = tab.page.get_by_role("region", name="better")
    expect(card).to_contain_text("It is compared once")

    x = np.random.default_rng(0).normal(size=(1_000, 3))
    server.post(f"{path}/learn", {"X": x[:, :2].tolist(), "y": (x @ [3, -2, 0.1]).tolist()})
    mse = server.get(f"{path}/challengers/better")["overall"]["mse"]
    interval = f"{mse['lower']:.4g} to {mse['upper']:.4g}"
    cells = card.get_by_role("row", name="Mean squared error").get_by_role("cell")
    expect(cells).to_have_text([f"{mse['live']:.4g}", f"{mse['challenger']:.4g}", interval, "Challenger", "Challenger"])
    card.get_by_role("button", name="Promote").click()
    tab.page.get_by_role("dialog").get_by_role("button", name="Promote").click()
    expect(card).to_have_count(0)
    assert server.get(path)["spec"]["rule"] == "auto"


def test_a_fleets_worst_member_comes_first_and_can_be_asked(tab, server):
    random, pumps = np.random.default_rng(0), np.arange(600) % 6
    load = random.uniform(0, 10, 600)
    heat = 10 * pumps + 3 * load + random.normal(0, np.where(pumps == 4, 9, 0.1))
    path = server.model(by="pump")
    rows = "".join(f"p{a},{b},{c}\n" for a, b, c in zip(pumps, load.tolist(), heat.tolist(), strict=True))
    server.post(f"{path}/learn", f"pump,load,heat\n{rows}", target="heat")
    tab.model(path)
    members = tab.page.locator("details", has_text="Worst members").locator("tbody th")
    expect(members).to_have_count(6)
    expect(members.first).to_have_text("p4")
    tab.page.get_by_label("pump", exact=True).fill("p2")
    tab.page.get_by_label("load", exact=True).fill("5")
    tab.button("Predict").click()
    assert float(tab.tile("Prediction").inner_text()) == pytest.approx(35, abs=0.5)
