"""Partitioned fits on real worker processes, against the service's own `fit` of the same rows."""

import gzip
import io
import operator
import os
import signal
import socket
import time
from functools import partial

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from distributed import Client, SchedulerPlugin, Status

from algorithms.model.catalog import SPECS
from algorithms.numerics.errors import VermisError
from service.formats.reading import Reading, Roles
from service.partitioned import cluster as clusters
from service.partitioned import files, fit_files, fitting
from service.partitioned.partitions import partitions_of

PARQUET = "application/vnd.apache.parquet"
REGRESSION = {"algorithm": "linear_regression"}


@pytest.fixture(scope="module")
def cluster():
    with clusters.local_cluster(2, "2GiB") as running:
        yield running


@pytest.fixture
def client(cluster):
    with Client(cluster.scheduler_address, set_as_default=False) as connected:
        connected.wait_for_workers(2, timeout=40)
        yield connected


def table_of(count):
    """Gaps in a number, a category and the targets; a level and a class that only the last rows have."""
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, count))
    late = np.arange(count) > 0.9 * count
    site = np.where(late & (rng.random(count) < 0.5), "alp", rng.choice(["bay", "cove", "dune"], count))
    y = a - 0.5 * b**2 + (site == "cove") + rng.logistic(size=count)
    kind = np.where(late & (rng.random(count) < 0.5), "rare", np.where(y > 0, "high", "low"))
    untaught = rng.random(count) < 0.002
    return pa.table(
        {
            "a": pa.array(a, mask=rng.random(count) < 0.05),
            "b": 1000 + 10 * b,
            "site": pa.array(site, mask=rng.random(count) < 0.05),
            "w": rng.uniform(0.5, 2, count),
            "y": pa.array(y, mask=untaught),
            "count": pa.array(np.floor(np.exp(y / 3)), mask=untaught),
            "up": pa.array(y > 0, mask=untaught),
            "kind": pa.array(kind, mask=untaught),
        }
    )


def written(folder, table):
    """The table as files of three formats and uneven lengths, one of them empty."""
    count = len(table)
    paths = [str(folder / name) for name in ("0.parquet", "1.csv.gz", "2.parquet", "3.arrow")]
    pq.write_table(table[: count // 2], paths[0], row_group_size=count // 7)
    with gzip.open(paths[1], "wb", 1) as file:
        pa.csv.write_csv(table[count // 2 : count // 2 + 500], file)
    pq.write_table(table[:0], paths[2])
    with pa.ipc.new_file(paths[3], table.schema) as writer:
        writer.write_table(table[count // 2 + 500 :])
    return paths


def as_parquet(table):
    body = io.BytesIO()
    pq.write_table(table, body)
    return body.getvalue()


def roles_for(target):
    return {
        "target": [target],
        "ignore": [name for name in ("y", "count", "up", "kind") if name != target],
        "weight": "w",
    }


def assert_close(found, expected, rtol=1e-8):
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        for name in expected:
            assert_close(found[name], expected[name], rtol)
    elif expected is None:
        assert found is None
    else:
        np.testing.assert_allclose(found, expected, rtol=rtol, atol=1e-10)


def assert_same_fit(found, expected):
    for name in ("bias", "weights"):
        assert_close(found[name], expected[name])
    # IRLS on many rows sums its Hessian in single precision, which shows in the standard errors alone.
    rough = expected["spec"]["algorithm"] == "logistic_regression" and expected["n_samples"] >= 50_000
    for name, rtol in (("std_errors", 1e-6 if rough else 1e-8), ("log_likelihood", 1e-8)):
        assert_close(found["statistics"].get(name), expected["statistics"].get(name), rtol)
    assert (found["converged"], found["left_out"]) == (True, expected["left_out"])
    assert found["warnings"] == expected["warnings"]


@pytest.mark.parametrize(
    ("spec", "target", "count"),
    [
        (REGRESSION | {"basis": {"type": "polynomial", "degree": 3}}, "y", 3000),
        (REGRESSION | {"basis": {"type": "rbf", "centers": 8}, "l2": "auto"}, "y", 9000),
        (REGRESSION | {"basis": [{"type": "rbf", "columns": ["b"], "l2": 0.01}], "l2": "auto"}, "y", 3000),
        (REGRESSION | {"family": "poisson"}, "count", 3000),
        (REGRESSION | {"l1": 0.05}, "y", 3000),
        ({"algorithm": "logistic_regression", "basis": {"type": "polynomial", "degree": 2}}, "up", 60_000),
        ({"algorithm": "logistic_regression", "l2": 0.01, "class_weight": "balanced"}, "kind", 3000),
        ({"algorithm": "gaussian_bayes", "basis": {"type": "fourier", "order": 2}}, "kind", 3000),
    ],
)
def test_equals_one_machine_and_learn_carries_on(server, cluster, tmp_path, spec, target, count):
    table, roles = table_of(count), roles_for(target)
    single, partitioned = server.model(**spec), server.model(**spec)
    expected = server.post(f"{single}/fit", as_parquet(table), PARQUET, **roles)
    file, found = fit_files(expected["spec"], written(tmp_path, table), roles, cluster.scheduler_address)
    assert_same_fit(found, expected)

    imported = server.client.put(f"{partitioned}/import", params={"fitted": True}, content=file)
    assert imported.json()["n_samples"] == expected["n_samples"] < count
    # No roles are named: the model remembers them.
    more = as_parquet(table[:50])
    losses = [server.post(f"{model}/learn", more, PARQUET)["loss"] for model in (partitioned, single)]
    scores = [server.post(f"{model}/predict", more, PARQUET) for model in (partitioned, single)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-6)
    key = "predictions" if target in ("y", "count") else "probabilities"
    np.testing.assert_allclose(scores[0][key], scores[1][key], atol=1e-6)


def test_a_fleet_gets_its_members_from_every_file(server, cluster, tmp_path):
    table, roles = table_of(3_000), roles_for("y")
    table = table.append_column("device", pa.array(np.arange(3_000) // 100 + np.arange(3_000) % 3))
    single, partitioned = server.model(by="device"), server.model(by="device")
    expected = server.post(f"{single}/fit", as_parquet(table), PARQUET, **roles)
    file, _ = fit_files(expected["spec"], written(tmp_path, table), roles, cluster.scheduler_address)
    assert server.client.put(f"{partitioned}/import", params={"fitted": True}, content=file).json()["n_members"] == 32
    found = [server.post(f"{model}/predict", as_parquet(table), PARQUET) for model in (partitioned, single)]
    assert found[0]["predictions"] == pytest.approx(found[1]["predictions"], abs=2e-3)


def test_the_auto_basis_is_grown_from_the_workers_rows(server, cluster, tmp_path):
    table, roles, model = table_of(2_000), roles_for("y"), server.model(basis={"type": "auto"})
    expected = server.post(f"{model}/fit", as_parquet(table), PARQUET, **roles)
    _, found = fit_files(expected["spec"], written(tmp_path, table), roles, cluster.scheduler_address)
    # A difference in rounding can change a cell's border, so the two are alike and not equal.
    losses = [each["statistics"]["held_out"]["auto"]["loss"] for each in (found, expected)]
    assert losses[0] == pytest.approx(losses[1], rel=0.02)


class Killer(SchedulerPlugin):
    """Kills the worker that finishes the nth task of a pass, before its result can be fetched."""

    def __init__(self, nth):
        self.left, self.name = nth, "killer"

    def start(self, scheduler):
        self.scheduler = scheduler

    def transition(self, key, start, finish, *_, worker=None, **__):
        if (start, finish) == ("processing", "memory") and key.startswith("_fold"):
            self.left -= 1
            if self.left == 0:
                os.kill(self.pids[worker], signal.SIGKILL)


def test_a_killed_worker_changes_nothing(cluster, client, tmp_path):
    fit = partial(fit_files, {"algorithm": "logistic_regression"}, written(tmp_path, table_of(3000)), roles_for("up"))
    expected = fit(cluster.scheduler_address)[1]
    killer = Killer(30)
    killer.pids = client.run(os.getpid)
    cluster.scheduler.add_plugin(killer)
    found = fit(cluster.scheduler_address)[1]
    cluster.scheduler.remove_plugin("killer")
    assert killer.left < 0
    assert sum(map(psutil.pid_exists, killer.pids.values())) == 1
    assert found == expected


def test_rows_read_at_every_pass_give_the_same_fit(cluster, tmp_path, monkeypatch):
    fit = partial(fit_files, REGRESSION, written(tmp_path, table_of(3000)), roles_for("y"), cluster.scheduler_address)
    expected = fit()[1]
    monkeypatch.setattr(fitting, "_KEPT_SHARE", 0)
    assert fit()[1] == expected


def test_results_are_combined_in_order_and_a_combine_may_change_them(client):
    parts = partitions_of(client, [range(at, at + 3) for at in range(0, 60, 3)], [100, 0] * 10).map(str).map(str.split)
    for _ in range(2):
        assert parts.reduce(list, operator.iadd) == [*map(str, range(60))]


def test_one_parquet_file_is_shared_out_by_row_groups(cluster, tmp_path):
    count, path = files.SPAN_CELLS * 5 // 8, str(tmp_path / "large.parquet")
    x = np.random.default_rng(0).normal(size=(count, 4))
    x[:, 3] += x[:, :3] @ [1, 2, 3]
    untaught = np.arange(count) % 100_000 == 7

    def fit():
        columns = {"a": x[:, 0], "b": x[:, 1], "c": x[:, 2], "y": pa.array(x[:, 3], mask=untaught)}
        pq.write_table(pa.table(columns), path, row_group_size=count // 10, use_dictionary=False)
        return fit_files(REGRESSION, [path], {"target": ["y"]}, cluster.scheduler_address)[1]

    found = fit()
    expected = np.linalg.lstsq(np.c_[np.ones(count), x[:, :3]][~untaught], x[~untaught, 3])[0]
    assert_close([found["bias"], *found["weights"].values()], expected)
    assert len(files.spans_of(None, path)) == 3
    # The reader refuses the first value, and the survey of the columns the second.
    for bad in (np.inf, 1e200):
        x[count - 5, 1] = bad
        with pytest.raises(VermisError, match=f"large.parquet, row {count - 4}: .*'b'"):
            fit()


@pytest.mark.parametrize(
    ("spec", "name", "text", "message"),
    [
        (REGRESSION, "b.csv", "x,y\n1,2\n2,\n3,oops\n", r"b\.csv, row 3: 'y' is the text 'oops'"),
        ({"algorithm": "gaussian_bayes", "classes": [0, 1]}, "b.csv", "x,y\n1,\n2,1\n3,7\n", r"b\.csv, row 3: .*7"),
        (REGRESSION, "b.csv", "x,z\n1,2\n", r"b\.csv: .*'y'"),
        (REGRESSION, "b.parquet", "x,y\n1,2\n", r"b\.parquet: .*not valid Parquet"),
        (REGRESSION, "b.doc", "x,y\n1,2\n", r"b\.doc: .*\.csv"),
        (REGRESSION, "b.csv", None, r"b\.csv: A worker cannot read it"),
    ],
)
def test_errors_name_the_file_and_row(cluster, tmp_path, spec, name, text, message):
    (tmp_path / "a.csv").write_text("x,y\n1,0\n2,\n3,1\n4,0\n")
    if text:
        (tmp_path / name).write_text(text)
    with pytest.raises(VermisError, match=message):
        fit_files(spec, [str(tmp_path / "a.csv"), str(tmp_path / name)], {"target": ["y"]}, cluster.scheduler_address)


def test_files_without_targets_or_without_a_column(cluster, tmp_path):
    paths = []
    for name, text in {"a": "x,v,y\n1,1,\n", "b": "x,v,y\n1,1,2\n2,0,3\n4,5,1\n", "c": "x,y\n3,3\n5,1\n"}.items():
        (tmp_path / f"{name}.csv").write_text(text)
        paths.append(str(tmp_path / f"{name}.csv"))
    fit = partial(fit_files, REGRESSION, roles={"target": ["y"]}, scheduler=cluster.scheduler_address)
    absent, missing = fit(paths)[1]["warnings"]
    assert "c.csv lacks 'v'" in absent["detail"]
    assert missing["code"] == "missing_target"
    with pytest.raises(VermisError, match="No row"):
        fit(paths[:1])


def test_a_file_that_changes_is_refused(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("x,y\n1,2\n")
    [span] = files.spans_of(Reading(True, False, Roles(("y",))), str(path))
    assert span.census().rows == 1
    path.write_text("x,y\n1,2\n3,4\n")
    with pytest.raises(VermisError, match=r"a\.csv: The file changed"):
        list(span)


@pytest.mark.parametrize("algorithm", ["svm", "perceptron", "rescorla_wagner"])
def test_algorithms_that_cannot_be_partitioned_say_so(algorithm):
    spec = SPECS.validate_python({"algorithm": algorithm}).model_dump(mode="json")
    with pytest.raises(VermisError, match=f"{algorithm} .* cannot be partitioned.*linear_regression"):
        fit_files(spec, ["a.csv"], {"target": ["y"]}, "local")


def test_a_local_cluster_listens_on_loopback_only(client):
    processes = map(psutil.Process, [os.getpid(), *client.run(os.getpid).values()])
    sockets = [found for process in processes for found in process.net_connections() if found.status == "LISTEN"]
    assert {found.laddr.ip for found in sockets} == {"127.0.0.1"}


def test_no_scheduler_or_no_workers_is_an_error_not_a_hang(monkeypatch):
    monkeypatch.setattr(clusters, "PATIENCE", 1.0)
    fit = partial(fit_files, REGRESSION, ["a.csv"], {"target": ["y"]})
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(VermisError, match="No Dask scheduler answers"):
            fit(f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
    with clusters.local_cluster(0) as empty, pytest.raises(VermisError, match="no workers"):
        fit(empty.scheduler_address)


def test_paused_workers_are_not_reported_as_missing(monkeypatch):
    monkeypatch.setattr(clusters, "PATIENCE", 1.0)
    with clusters.local_cluster(1, memory_limit=0) as cluster, Client(cluster, set_as_default=False) as client:
        client.run(lambda dask_worker: setattr(dask_worker, "status", Status.paused))
        while cluster.scheduler.running:
            time.sleep(0.01)
        with pytest.raises(VermisError, match="paused every worker"):
            fit_files(REGRESSION, ["a.csv"], {"target": ["y"]}, cluster.scheduler_address)


def test_libsvm_files_all_count_from_zero_if_one_does(cluster, tmp_path):
    (tmp_path / "a.libsvm").write_text("3 0:1\n2 0:1 1:1\n")
    (tmp_path / "b.libsvm").write_text("0 1:1\n-1 1:2\n")
    _, found = fit_files(REGRESSION, sorted(map(str, tmp_path.iterdir())), {}, cluster.scheduler_address)
    assert found["weights"] == pytest.approx({"x1": 2, "x2": -1})
