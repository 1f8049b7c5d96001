"""The playground, in Chromium."""

from playwright.sync_api import expect


def test_the_playground_steps_real_models_by_keyboard_and_removes_them(tab, scratch):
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
    assert len(scratch()) == 3

    tab.page.get_by_role("application").click(position={"x": 60, "y": 400})
    expect(tab.page.locator(".point.negative")).to_have_count(1)
    tab.page.get_by_label("Speed").fill("20")
    tab.button("Play").click()
    expect(tab.page.locator("td:last-child")).to_have_text(["0"] * 3)
    tab.page.get_by_role("link", name="Experiments").click()
    expect(tab.page.locator("a.card")).to_have_count(5)
    assert scratch() == []

    tab.open("playground")
    tab.button("Step").click()
    expect(tab.page.get_by_text("24 points, 1 step")).to_be_visible()
    tab.page.reload()
    expect(tab.page.get_by_text("24 points, 0 steps")).to_be_visible()
    assert scratch() == []


def test_pegasos_separates_the_separable_points_unless_its_penalty_is_raised(tab, server, scratch):
    def wrong_after(passes):
        """The page's own model and points, taught through the API: playing as many steps would take a minute."""
        tab.button("Step").click()
        expect(tab.page.get_by_text("24 points, 1 step")).to_be_visible()
        (path,) = [
            f"/v1/models/{name}" for name in scratch() if server.get(f"/v1/models/{name}")["spec"]["rule"] == "pegasos"
        ]
        rest = (points * passes)[1:]
        server.post(f"{path}/learn", {"X": [point["x"] for point in rest], "y": [point["y"] for point in rest]})
        scores = server.post(f"{path}/predict", {"X": [point["x"] for point in points]})["scores"]
        return sum(score * point["y"] <= 0 for score, point in zip(scores, points, strict=True))

    tab.open("playground")
    points = tab.page.evaluate("import('./static/playground/points.js').then(({PRESETS}) => PRESETS.Separable())")
    assert wrong_after(83) == 0
    tab.page.get_by_label("penalty").select_option("1")
    expect(tab.page.get_by_text("24 points, 0 steps")).to_be_visible()
    assert wrong_after(83) > 0
    tab.open("experiments")
    expect(tab.page.locator("h1")).to_have_text("Experiments")


def test_empty_clears_again_and_a_reset_in_an_outage_leaves_no_model(tab, scratch):
    tab.open("playground")
    start = tab.page.get_by_label("Start from")
    start.select_option("Empty")
    expect(tab.page.get_by_text("0 points, 0 steps")).to_be_visible()
    tab.page.get_by_role("application").click()
    # A browser sends no change for the option that is already chosen.
    expect(start).to_have_value("")
    tab.button("Step").click()
    expect(tab.page.get_by_text("1 point, 1 step")).to_be_visible()

    tab.refusals = {503}
    tab.page.route("**/v1/**", lambda route: route.fulfill(status=503))
    start.select_option("Empty")
    expect(tab.page.get_by_text("0 points, 0 steps")).to_be_visible()
    assert len(scratch()) == 3
    tab.page.unroute("**/v1/**")
    tab.page.wait_for_function("() => !localStorage.length")
    assert scratch() == []
