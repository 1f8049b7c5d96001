"""`vermis fit` with no algorithm."""

import io
import re
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from service.cli import display
from tests.server import ROOT

A, B = np.random.default_rng(0).uniform(-2, 2, (2, 300))


def table(y):
    return "a,b,y\n" + "".join(
        f"{a},{b},{each}\n" for a, b, each in zip(A.tolist(), B.tolist(), y.tolist(), strict=True)
    )


def test_a_quantity_gets_a_regression_whose_held_out_scores_stand_beside_a_lines(vermis, name):
    Path("saddle.csv").write_text(table(A * B))
    out = vermis("fit", name, "saddle.csv", "--target", "y").out
    assert out.startswith("Chose linear_regression with the auto basis for y: it is a quantity.")
    assert re.search("held out: auto basis +held out: linear", out)
    grown, line = map(float, re.search(r"^r2 +(\S+) +(\S+)$", out, re.M).groups())
    assert line < 0.1 < 0.9 < grown


def test_classes_from_a_pipe_get_a_classifier(vermis, name):
    command = [sys.executable, "-m", "service", "fit", name, "--target", "y"]
    rows = table(np.where(A * B > 0, "same", "other"))
    out = subprocess.run(command, input=rows, capture_output=True, text=True, check=True, cwd=ROOT).stdout
    assert out.startswith("Chose logistic_regression with the auto basis for y: it holds words")
    shown = vermis("show", name, "--json").json()
    held_out = shown["metrics"]["held_out"]
    assert (shown["n_samples"], shown["classes"]) == (300, ["other", "same"])
    assert held_out["linear"]["accuracy"] < 0.7 < 0.9 < held_out["auto"]["accuracy"]


@pytest.mark.parametrize("options", [("--l2", "0.1"), ("--basis", "null"), ("--family", "huber", "--l2", "0")])
def test_options_that_the_basis_would_choose_leave_it_out(vermis, name, line, options):
    spec = vermis("fit", name, line, "--target", "y", *options, "--json").json()["spec"]
    assert (spec["algorithm"], spec["basis"]) == ("linear_regression", None)


def test_on_a_terminal_the_bar_goes_on_to_the_services_stage(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

        def write(self, text):
            if re.search(r"\[b\]Growing.* (\x1b\[\d*m)*25%", text):
                shown.set()
            return super().write(text)

    shown = threading.Event()
    monkeypatch.setattr(sys, "stderr", Terminal())
    monkeypatch.setenv("TERM", "xterm")
    with display.progress("Fitting", 4, lambda: {"stage": "[b]Growing", "share": 0.25}) as counted:
        assert list(counted([b"rows"])) == [b"rows"]
        assert shown.wait(30)
