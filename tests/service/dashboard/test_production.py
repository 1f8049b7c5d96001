"""Challengers, in Chromium."""

import numpy as np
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
