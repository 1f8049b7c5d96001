"""What is promised of all that 85651b1 stored. Nothing here depends on what today's rules compute."""

import json
import sqlite3
import tarfile
from contextlib import closing

import numpy as np
import pytest

from tests.postgres import Postgres, sql
from tests.server import Server
from tests.service.upgrades import cases
from tests.service.upgrades.cases import CASES, IN_POSTGRES, JOURNALLED, STREAMED
from tests.service.upgrades.make import ARCHIVE, go_on
from tests.wire import refusal

ROUNDING = 1e-7
TRAINED = [name for name, case in CASES.items() if case.start != "blank"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("upgrades")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="module")
def seen(folder):
    """What the release answered, by model."""
    return json.loads((folder / "seen.json").read_text())


@pytest.fixture(scope="module")
def stopped(folder):
    with Server("--data-dir", folder / "stopped") as server:
        yield server


@pytest.fixture(scope="module")
def killed(folder):
    assert (folder / "killed/vermis.db-wal").stat().st_size
    with Server("--data-dir", folder / "killed") as server:
        yield server
    with closing(sqlite3.connect(folder / "killed/vermis.db")) as db:
        assert db.execute("SELECT count(*) FROM entries").fetchone() == (0,)


def assert_predicts(server, model, case, expected):
    found = cases.predictions(server, model, case)
    assert found.keys() >= expected.keys()
    for field, values in expected.items():
        if "classes" in expected and field in ("classes", "predictions"):
            assert found[field] == values
        else:
            np.testing.assert_allclose(found[field], values, rtol=ROUNDING, atol=ROUNDING)


def imported(server, folder, name, model):
    server.client.put(f"{model}/import", content=(folder / "exports" / name).read_bytes()).raise_for_status()
    return model


def assert_recovered(server, folder, name, seen):
    """After a kill: the journal's rows are learned once, as if they were sent today to the snapshot."""
    model, case = f"/v1/models/{name}", CASES[name]
    assert cases.counts(server, model) == seen["killed"]
    assert "unlearned" not in str(server.get(model).get("warnings"))
    twin = imported(server, folder, name, f"{model}.twin")
    if case.start != "blank":
        server.post(f"{twin}/predict", {"x": case.rows(1, "first")["X"][0], "id": "first"})
    go_on(server, twin, case)
    assert_predicts(server, model, case, cases.predictions(server, twin, case))

    again = server.post(f"{model}/learn", case.rows(JOURNALLED, "journalled"), stream="s", offset=STREAMED[case.start])
    assert (again["learned"], again["duplicates"]) == (0, JOURNALLED)
    for now, then in zip(cases.learn_on(server, model, case), seen["errors"], strict=True):
        # An error of 1 is that of a model that has learned nothing. Today's has then just begun on columns for gaps.
        assert now <= 1.25 * then + 0.05 or then >= 1
    if case.start != "blank":
        assert cases.label(server, model, case, "first")["duplicates"] == 1
        assert cases.label(server, model, case, "second")["learned"] == 1


@pytest.mark.parametrize("name", CASES)
def test_a_snapshot_and_its_checkpoints_are_as_they_were(name, stopped, seen):
    model, case, then = f"/v1/models/{name}", CASES[name], seen[name]
    assert cases.counts(stopped, model) == then["stopped"]
    if "predictions" in then:
        assert_predicts(stopped, model, case, then["predictions"])
    if "kept" in then:
        stopped.post(f"{model}/clone", {"id": f"{name}.kept", "checkpoint": "kept"})
        assert_predicts(stopped, f"{model}.kept", case, then["kept"])


@pytest.mark.parametrize("name", ["text.fit", "text.learn", "wide.learn", "spam.learn"])
def test_sparse_columns_have_their_importance(name, stopped):
    found = stopped.get(f"/v1/models/{name}/weights", top=10)
    assert min(found["importance"].values()) > 0


@pytest.mark.parametrize("name", TRAINED)
def test_an_export_predicts_as_it_did_and_can_be_exported_again(name, stopped, folder, seen):
    model = imported(stopped, folder, name, f"/v1/models/{name}.imported")
    assert_predicts(stopped, model, CASES[name], seen[name]["predictions"])
    again = stopped.client.put(f"{model}.again/import", content=stopped.client.get(f"{model}/export").content)
    assert again.json()["n_samples"] == seen[name]["stopped"]["n_samples"]
    assert_predicts(stopped, f"{model}.again", CASES[name], seen[name]["predictions"])


@pytest.mark.parametrize("name", CASES)
def test_the_old_put_is_still_the_same_spec(name, stopped, seen):
    """As the client wrote it, and as the release gave it back with its defaults."""
    model = f"/v1/models/{name}"
    for spec in CASES[name].spec, seen[name]["spec"]:
        assert stopped.client.put(model, json=spec).status_code == 200
        refusal(stopped.client.put(model, json=spec | {"seed": 1}), 409, "model_exists")


@pytest.mark.parametrize("name", CASES)
def test_a_killed_service_loses_and_doubles_nothing(name, killed, folder, seen):
    assert_recovered(killed, folder, name, seen[name])


def test_so_does_one_on_postgres(folder, seen):
    with Postgres() as cluster:
        sql(url := cluster.database(), (folder / "killed.sql").read_text())
        assert sql(url, "SELECT count(DISTINCT uid) FROM vermis.entries") == [(len(IN_POSTGRES),)]
        with Server("--store", url) as server:
            for name in IN_POSTGRES:
                assert server.client.put(f"/v1/models/{name}", json=CASES[name].spec).status_code == 200
                assert_recovered(server, folder, name, seen[name])
