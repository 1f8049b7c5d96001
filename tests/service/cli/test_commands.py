import csv
import gzip
import io
import json
import os
import pty
import socket
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import onnx
import pandas as pd
import pyarrow.csv
import pyarrow.parquet
import pytest
from distributed import LocalCluster

from algorithms.model.catalog import ALGORITHMS
from service.cli import arguments, files
from service.formats import catalog
from service.formats.media_types import MEDIA_TYPES
from tests.server import ROOT, Server

REGRESSION = ("--algorithm", "linear_regression", "--target", "y")


def process(*words, flags=(), **options):
    command = [sys.executable, *flags, "-m", "service", *map(str, words)]
    return subprocess.run(command, env=os.environ | {"PYTHONPATH": str(ROOT)}, timeout=120, **options)


def imported(*words):
    done = process(*words, flags=("-X", "importtime"), capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}


def test_help_and_client_commands_import_little(vermis, name, line):
    assert imported("--help").isdisjoint({"httpx", "rich", "numpy", "pydantic"})
    for words in (("learn", name, line, *REGRESSION), ("predict", name, line), ("plot", name)):
        modules = imported(*words)
        assert "httpx" in modules
        assert modules.isdisjoint({"numba", "pyarrow"})


def test_the_names_that_help_lists_are_the_service_s(vermis):
    assert set(arguments.ALGORITHMS) == set(ALGORITHMS)
    assert all(map(catalog.find, MEDIA_TYPES.values()))
    assert vermis("--version").out == f"vermis {version('vermis')}\n"


def test_fit_predict_evaluate_show_and_delete(vermis, name, line):
    fitted = vermis("fit", name, *REGRESSION, line, "--json").json()
    assert (fitted["bias"], fitted["weights"]) == (pytest.approx(1), pytest.approx({"a": 2, "b": -3}))
    assert ["b", "-3"] in [row.split()[:2] for row in vermis("fit", name, line).out.splitlines()]
    Path("new.jsonl").write_text('{"b": 1, "a": 10}\n{"a": 0, "b": 0}\n')
    piped = vermis("predict", name, "new.jsonl", "--interval", 0.9).out
    assert [float(row["prediction"]) for row in csv.DictReader(io.StringIO(piped))] == pytest.approx([18, 1])
    assert vermis("predict", name, "new.jsonl", "--interval", 0.9, "-o", "out.csv") == (0, "", "")
    assert Path("out.csv").read_text() == piped
    assert vermis("--json", "predict", name, "new.jsonl").json()["predictions"] == pytest.approx([18, 1])
    assert vermis("evaluate", name, line, "--json").json()["metrics"]["r2"] == pytest.approx(1)
    assert list(vermis("show", name, "--top", 1, "--json").json()["weights"]) == ["a"]
    assert name in vermis("models").out
    assert vermis("delete", name).code == 0
    assert name not in [model["id"] for model in vermis("models", "--json").json()["models"]]
    gone = vermis("show", name, "--json")
    assert (gone.code, gone.out, json.loads(gone.err)["code"]) == (1, "", "model_not_found")


def test_predictions_in_a_table_still_warn(vermis, name, line):
    vermis("fit", name, line, *REGRESSION)
    Path("part.csv").write_text("a\n1\n")
    assert "absent_feature" in vermis("predict", name, "part.csv").err


@pytest.mark.parametrize("output", ["out.parquet", "out.csv.gz", "OUT.CSV.GZ"])
def test_predictions_are_not_written_under_another_format_s_name(vermis, name, line, output):
    assert vermis("predict", name, line, "-o", output).code == 2


def test_the_format_comes_from_the_extension_or_the_option(vermis, name, line):
    pyarrow.parquet.write_table(pyarrow.csv.read_csv(line), "line.parquet")
    Path("LINE.CSV.GZ").write_bytes(gzip.compress(Path(line).read_bytes()))
    Path("line.dat").write_bytes(Path(line).read_bytes())
    for words in (["line.parquet"], ["LINE.CSV.GZ"], ["line.dat", "--format", "csv"]):
        assert vermis("fit", name, *words, *REGRESSION, "--json").json()["n_samples"] == 40


def test_a_spec_comes_from_a_file_and_options_and_must_not_contradict_the_model(vermis, name, line):
    Path("spec.json").write_text('{"algorithm": "linear_regression", "l2": 5, "seed": 3}')
    words = "fit", name, line, "--target", "y", "--spec", "@spec.json", "--l2", ".5", "--basis", "polynomial"
    spec = vermis(*words, "--json").json()["spec"]
    assert (spec["l2"], spec["seed"], spec["basis"]["degree"]) == (0.5, 3, 2)
    assert vermis(*words).code == vermis("fit", name, line, *REGRESSION).code == 0
    assert "another spec" in vermis("fit", name, line, "--algorithm", "svm").err


def test_a_list_of_bases_need_not_come_with_the_rest_of_the_spec(vermis, name, line):
    bases = '[{"type": "polynomial", "columns": ["a"]}, {"type": "fourier", "columns": ["b"]}]'
    assert vermis("fit", name, line, *REGRESSION, "--l2", ".5", "--basis", bases).code == 0
    assert vermis("learn", name, line, "--basis", bases).code == 0
    for other in bases.replace('"b"', '"a"'), '[{"type": "polynomial", "columns": ["a"]}]':
        assert "another spec" in vermis("learn", name, line, "--basis", other).err


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        (["line.csv"], 1, "with --target. The columns are 'a', 'b', 'y'"),
        (["line.csv", "--target", "z"], 1, "no column 'z'"),
        (["line.csv", "--target", "y", "--scheduler", "local"], 2, "--algorithm logistic_regression"),
        (["line.csv", "--algorithm", "svm"], 1, "with --target. The columns are 'a', 'b', 'y'"),
        (["line.csv", "--spec", "{oops"], 2, "--spec takes a JSON object"),
        (["line.csv", *REGRESSION, "--l2", "nan"], 1, "l2"),
        (["absent.csv", *REGRESSION], 1, "absent.csv: No such file"),
        ([sys.executable, *REGRESSION], 2, "--format"),
        (["line.csv", "line.csv", *REGRESSION], 2, "Name one FILE"),
        (["*.parquet", "--scheduler", "local", *REGRESSION], 2, "No file matches"),
        (["line.csv", "--url", "http://"], 2, "not an address"),
    ],
)
def test_a_failed_fit_says_why_in_one_line_and_leaves_no_model(vermis, name, line, words, code, message):
    failed = vermis("fit", name, *words)
    assert (failed.code, failed.out, failed.err.count("\n")) == (code, "", 1)
    assert message in failed.err
    assert vermis("show", name).code == 1


def test_with_no_service_it_says_how_to_start_one(vermis, name, line):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        failed = vermis("learn", name, line, "--url", f"127.0.0.1:{closed.getsockname()[1]}")
    assert failed.code == 3
    assert "`vermis serve`" in failed.err


def test_an_invalid_setting_is_one_line(vermis, name, line, monkeypatch):
    failed = vermis("serve", "--port", "http")
    assert (failed.code, failed.err.count("\n"), "--port is not valid" in failed.err) == (2, 1, True)
    monkeypatch.setenv("VERMIS_MAX_BODY", "-1")
    assert "VERMIS_MAX_BODY is not valid" in vermis("migrate").err
    assert "VERMIS_MAX_BODY is not valid" in vermis("fit", name, line, *REGRESSION, "--scheduler", "local").err


def on_a_terminal(*words):
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as screen, open(theirs, "wb") as terminal:
        process(*words, stdout=terminal, stderr=terminal, check=True)
        os.set_blocking(ours, False)
        return b"".join(iter(lambda: screen.read(1 << 16), None)).decode()


def test_names_stay_text(vermis, name):
    feature, label = "[/red]\x1b]0;title\x07", "[bold]:smile:\x9b2J"
    rows = [{feature: at, "y": label if at % 3 else "plain"} for at in range(9)]
    Path("rows.json").write_text(json.dumps(rows))
    shown = vermis("fit", name, "rows.json", "--algorithm", "logistic_regression", "--target", "y").out
    assert r"[/red]\x1b]0;title\x07" in shown
    for text in (shown, vermis("evaluate", name, "rows.json").out, on_a_terminal("predict", name, "rows.json")):
        assert r"[bold]:smile:\x9b2J" in text
        assert set(text).isdisjoint("\x07\x9b")


def test_export_import_and_plot(vermis, name, line):
    fitted = vermis("fit", name, line, *REGRESSION, "--json").json()
    assert vermis("export", name, "--json").json()["file"] == f"{name}.vermis"
    assert vermis("import", f"{name}-2", f"{name}.vermis").code == 0
    assert vermis("show", f"{name}-2", "--json").json()["weights"] == fitted["weights"]
    assert "--replace" in vermis("import", name, f"{name}.vermis").err
    assert vermis("import", name, f"{name}.vermis", "--replace", "--json").json()["version"] == 2
    vermis("export", name, "-o", "model.onnx")
    assert onnx.load("model.onnx").producer_name == "vermis"
    assert vermis("plot", name).code == 0
    assert name in Path(f"{name}.html").read_text()
    assert vermis("plot", "absent").code == 1
    refused = vermis("plot", name, "-o", "fig.png")
    assert (refused.code, ".html" in refused.err, Path("fig.png").exists()) == (2, True, False)


def test_plot_with_the_read_only_token_leaves_out_the_rows(vermis, name, line, monkeypatch):
    with Server("--in-memory", token="full", read_token="read") as guarded:
        monkeypatch.setenv("VERMIS_URL", guarded.url)
        monkeypatch.setenv("VERMIS_TOKEN", "full")
        assert vermis("fit", name, line, *REGRESSION).code == 0
        monkeypatch.setenv("VERMIS_TOKEN", "read")
        plotted = vermis("plot", name)
        assert plotted.code == 0, plotted.err
        assert '"sample": null' in Path(f"{name}.html").read_text()
        monkeypatch.setenv("VERMIS_TOKEN", "wrong")
        assert "Set VERMIS_TOKEN" in vermis("plot", name).err


def test_a_failed_export_leaves_the_old_file_and_no_other(vermis):
    def cut_short():
        yield b"half"
        raise KeyboardInterrupt

    Path("kept").write_text("old")
    assert vermis("export", "absent", "-o", "kept").code == 1
    with pytest.raises(KeyboardInterrupt):
        files.save("kept", cut_short())
    assert (os.listdir(), Path("kept").read_text()) == (["kept"], "old")


def test_fit_on_dask_equals_fit(vermis, name, line):
    table = pyarrow.csv.read_csv(line)
    for start in (0, 20):
        pyarrow.parquet.write_table(table.slice(start, 20), f"part{start}.parquet")
    done = process("fit", name, "part*.parquet", *REGRESSION, "--scheduler", "local", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "std error" in done.stdout
    shown = vermis("show", name, "--json").json()
    assert (shown["n_samples"], shown["weights"]) == (40, pytest.approx({"a": 2, "b": -3}))


def test_fit_on_dask_keeps_the_roles_that_the_model_remembers(vermis, name):
    Path("rows.csv").write_text("a,leak,w,y\n1,2,1,2\n2,4,2,4\n3,6,1,6\n4,1000,0,1000\n")
    vermis("fit", name, "rows.csv", *REGRESSION, "--ignore", "leak", "--weight", "w")
    quiet = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=1, processes=False, protocol="tcp", **quiet) as cluster:
        fitted = vermis("fit", name, "rows.csv", "--scheduler", cluster.scheduler_address, "--json").json()
    assert (fitted["weights"], fitted["ignored"]) == (pytest.approx({"a": 2}), ["leak", "w"])


@pytest.mark.parametrize(
    ("words", "packages", "extra"),
    [
        (["fit", "no-dask", "line.csv", *REGRESSION, "--scheduler", "local"], ["dask", "distributed"], "dask"),
        (["migrate", "--data-dir", ".", "--store", "postgresql://"], ["psycopg"], "postgres"),
    ],
)
def test_a_missing_extra_is_named(vermis, line, words, packages, extra):
    script = f"import sys; sys.modules.update(dict.fromkeys({packages})); import service.__main__"
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run([sys.executable, "-c", script, *words], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "pip install" in done.stderr
    assert f"[{extra}]" in done.stderr


def test_each_sheet_is_its_own_stream_and_columns_are_kept(vermis, name, line):
    with pd.ExcelWriter("book.xlsx") as book:
        pd.read_csv(line)[:25].to_excel(book, sheet_name="May", index=False)
        pd.read_csv(line)[25:].to_excel(book, sheet_name="June", index=False)
    for sheet, count in ("June", 15), ("May", 25):
        reply = vermis("learn", name, *REGRESSION, "book.xlsx", "--sheet", sheet, "--json").json()
        assert reply["learned"] == count
    header, first = vermis("predict", name, "book.xlsx", "--sheet", "June", "--keep", "a").out.splitlines()[:2]
    assert (header, first[:4]) == ('"a","prediction"', '"25"')
