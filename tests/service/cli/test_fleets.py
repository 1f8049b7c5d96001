from pathlib import Path


def test_a_fleet_from_its_first_rows_to_a_deleted_member(vermis, name):
    rows = [f"{key},{at},{at * (-1) ** at if key == '..' else at}\n" for at in range(20) for key in ("a/b", "..", "c")]
    Path("rows.csv").write_text("device,load,y\n" + "".join(rows))
    assert (
        vermis("learn", name, "rows.csv", "--target", "y", "--algorithm", "linear_regression", "--by", "device").code
        == 0
    )
    lines = vermis("members", name, "--limit", 2).out.splitlines()
    assert (lines[2].split()[0], lines[-1]) == ("..", "2 of 3 members, worst first.")
    assert ["rows", "20"] in [line.split() for line in vermis("members", name, "a/b").out.splitlines()]
    assert vermis("members", name, "--delete").code == 2
    assert vermis("members", name, "..", "--delete").code == 0
    assert {each["key"] for each in vermis("members", name, "--json").json()["members"]} == {"a/b", "c"}


def test_fit_chooses_an_algorithm_that_suits_a_fleet(vermis, name):
    Path("rows.csv").write_text("device,load,y\n" + "".join(f"{at % 3},{at},{at * 1.1 + at % 3}\n" for at in range(60)))
    assert vermis("fit", name, "rows.csv", "--target", "y", "--by", "device", "--json").json()["n_members"] == 3
