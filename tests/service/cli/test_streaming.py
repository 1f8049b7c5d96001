from pathlib import Path


def test_a_window_from_creation_to_labels(vermis, name, line):
    window = '{"window": 3600, "default": 0}'
    assert vermis("create", name, "--algorithm", "linear_regression", "--labels", window).code == 0
    assert vermis("predict", name, line, "--id", "a", "--ignore", "y").code == 0
    Path("labels.csv").write_text("a,y\n3,1\n99,1\n")
    shown = [row.split() for row in vermis("labels", name, "labels.csv", "--id", "a").out.splitlines()]
    assert (shown[-2][0], shown[-2][-1], shown[-1]) == ("held", "1", ["unknown", "1:", "99"])
    assert ["waiting", "predictions", "40"] in [row.split() for row in vermis("show", name).out.splitlines()]


def test_positions_are_set_listed_and_forgotten(vermis, name, line):
    vermis("create", name, "--algorithm", "linear_regression")
    assert vermis("streams", name, "--offset", 5).code == 2
    assert vermis("streams", name, "--stream", "p", "--offset", 50).code == 0
    assert vermis("learn", name, line, "--target", "y", "--stream", "p", "--offset", 50, "--end", 150).code == 0
    assert vermis("streams", name).out.split()[-2:] == ["p", "150"]
    assert vermis("streams", name, "--stream", "p", "--delete").code == 0
    assert vermis("streams", name, "--json").json() == {"streams": []}
    assert vermis("streams", name).code == 0


def test_a_challenger_is_compared_promoted_and_undone(vermis, name, line):
    vermis("create", name, "--algorithm", "linear_regression", "--rule", "sgd", "--learning-rate", 1e-5)
    assert vermis("challenge", name, "exact", "--rule", "rls").code == 0
    assert "exact" in vermis("challengers", name).out
    vermis("learn", name, line, "--target", "y")
    rows = [row.split() for row in vermis("challengers", name).out.splitlines()]
    assert [row[-1] for row in rows if row[:4] == ["exact", "overall", "40", "mae"]] == ["challenger"]
    undo = vermis("promote", name, "exact").out.split()[-3:]
    assert vermis("show", name, "--json").json()["spec"]["rule"] == "rls"
    assert vermis(*undo, "--json").json()["spec"]["rule"] == "sgd"
    assert vermis("challenge", name, "exact", "--delete").code == 0
    assert vermis("challengers", name).out.startswith("No challengers")
