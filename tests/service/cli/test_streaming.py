from pathlib import Path


def test_a_window_from_creation_to_labels(vermis, name, line):
    window = '{"window": 3600, "default": 0}'
    assert vermis("create", name, "--algorithm", "linear_regression", "--labels", window).code == 0
    assert vermis("predict", name, line, "--id", "a", "--ignore", "y").code == 0
    Path("labels.csv").write_text("a,y\n3,1\n99,1\n")
    shown = [row.split() for row in vermis("labels", name, "labels.csv", "--id", "a").out.splitlines()]
    assert (shown[-2][0], shown[-2][-1], shown[-1]) == ("held", "1", ["unknown", "1:", "99"])
    assert ["waiting", "predictions", "40"] in [row.split() for row in vermis("show", name).out.splitlines()]
