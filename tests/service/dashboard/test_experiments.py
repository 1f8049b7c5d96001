"""The experiments' pages, in Chromium."""

import numpy as np
from playwright.sync_api import expect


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
    tab.page.get_by_label("Salience").fill("Z = 1")
    tab.button("Run").click()
    expect(tab.page.get_by_role("alert")).to_contain_text("“Salience” names 'Z', but the cues are")
    expect(tab.page.get_by_text("These results are of earlier parameters")).to_be_visible()


def test_results_belong_to_the_form_and_the_form_is_kept(tab):
    tab.page.route("**/v1/experiments/eyeblink", lambda route: None, times=1)
    tab.open("experiments/eyeblink")
    expect(tab.page.get_by_text("Running…")).to_be_visible()
    tab.page.get_by_label("Interval").fill("100")
    tab.button("Run").click()
    expect(tab.note("Blink peaks")).to_have_text("the puff is at 100 ms")
    blink = tab.figure("The learned blink")
    assert blink["layout"]["yaxis"]["range"][1] > max(blink["Acquisition"]["y"])
    tab.page.get_by_role("link", name="All experiments").click()
    expect(tab.page.locator("a.card")).to_have_count(5)
    tab.page.go_back()
    expect(tab.page.get_by_label("Interval")).to_have_value("100")
    expect(tab.note("Blink peaks")).to_have_text("the puff is at 100 ms")

    tab.open("experiments/feedback-error-learning")
    tab.page.get_by_label("Cycles", exact=True).fill("3")
    tab.page.get_by_label("Load", exact=True).fill("0")
    tab.button("Run").click()
    assert tab.figure("Tracking error")["data"]
    ticks = tab.page.get_by_role("img", name="Tracking error").locator(".ytick text").all_text_contents()
    assert len([tick for tick in ticks if tick.strip()]) > 2


def test_trials_are_designed_and_lists_are_typed_without_json(tab):
    tab.refusals = {422}
    tab.open("experiments/conditioning")
    trials = tab.page.get_by_role("group", name="Group 1").get_by_label("Phase 2 trials")
    expect(trials).to_have_value("AB+")
    trials.fill("ab+")
    assert "ab+ is not a trial" in trials.evaluate("input => input.validationMessage")
    trials.fill("A-, Tone+0.5")
    tab.button("Remove group").last.click()
    tab.button("Run").click()
    expect(tab.page.locator("figcaption p")).to_have_text(["A+ × 50, then A- Tone+0.5 × 50"])
    expect(tab.tile("Tone at the end")).to_have_text(f"{0.5 * (1 - 0.9**50):.3f}")

    tab.open("experiments/cerebellum")
    for text, said in (
        ("ten", "Cell counts takes numbers with commas"),
        ("10, 2", "Cell counts 2: it should be greater"),
    ):
        tab.page.get_by_label("Cell counts").fill(text)
        tab.button("Run").click()
        expect(tab.page.get_by_role("alert")).to_contain_text(said)
