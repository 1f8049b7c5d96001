import csv
import io
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def loans(vermis):
    rng = np.random.default_rng(0)
    debts = rng.normal(size=200)
    bad = debts + rng.logistic(size=200) > 2
    lines = [f"{debt:.3f},{'bad' if is_bad else 'good'}\n" for debt, is_bad in zip(debts, bad, strict=True)]
    Path("loans.csv").write_text("debt,outcome\n" + "".join(lines))
    return "loans.csv"


def rows(output):
    return {words[0]: words[1:] for words in map(str.split, output.splitlines()) if words}


def test_from_held_out_scores_to_a_threshold(vermis, name, loans):
    options = "--target", "outcome", "--algorithm", "logistic_regression", "--positive", "bad", "--cv", 4
    shown = rows(vermis("fit", name, loans, *options).out)
    metrics = vermis("show", name, "--json").json()["metrics"]
    assert shown["metric"] == ["fit", "held", "out"]
    assert list(map(float, shown["auc"])) == pytest.approx([metrics["fit"]["auc"], metrics["cv"]["auc"]], rel=1e-5)
    table = vermis("evaluate", name, loans, "--include", "thresholds", "--json").json()["thresholds"]
    best = max(table, key=lambda row: row["f1"])
    judged = rows(vermis("evaluate", name, loans, "--threshold", best["threshold"]).out)
    assert (judged["positive"], float(judged["f1"][0])) == (["bad"], pytest.approx(best["f1"], rel=1e-5))
    picks = csv.DictReader(io.StringIO(vermis("predict", name, loans, "--threshold", best["threshold"]).out))
    assert sum(row["prediction"] == "bad" for row in picks) == best["true_positives"] + best["false_positives"]


def test_a_score_is_explained_in_a_table_and_by_column(vermis, name, loans):
    slope = vermis("fit", name, loans, "--target", "outcome", "--algorithm", "svm", "--json").json()["weights"]["debt"]
    scored = list(csv.DictReader(io.StringIO(vermis("predict", name, loans, "--include", "contributions").out)))
    parts = np.array([[row[field] for field in ("baseline", "contribution_debt", "score")] for row in scored], float)
    assert parts[:, 0] + parts[:, 1] == pytest.approx(parts[:, 2])
    whole = vermis("predict", name, loans, "--include", "contributions", "--json").json()
    assert [whole["baseline"] + each["debt"] for each in whole["contributions"]] == pytest.approx(whole["scores"])
    debts = np.loadtxt(loans, delimiter=",", skiprows=1, usecols=0)
    kind, importance, *_ = rows(vermis("effects", name).out)["debt"]
    assert (kind, float(importance)) == ("number", pytest.approx(abs(slope) * debts.std(), rel=1e-5))
