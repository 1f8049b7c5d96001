import contextlib
import json
import resource
import sqlite3

import pytest

from algorithms.numerics.limits import Limits
from service.store import files
from tests.server import SERVICE, Server
from tests.wire import Upload, eventually, learned_state, line_rows, ndjson, refusal

SPECS = [
    {"algorithm": "linear_regression"},
    {"algorithm": "linear_regression", "rule": "rls", "basis": {"type": "rbf"}},
    {"algorithm": "logistic_regression", "rule": "adaptive", "sparse": True},
    {"algorithm": "svm", "kernel": {"type": "rbf"}},
    {"algorithm": "gaussian_bayes"},
]


def teach(server, model, start, stop):
    x, y = line_rows(40)
    for row in range(start, stop):
        body = {"x": {"a": x[row][0], "b": x[row][1], "c": "uvw"[row % 3]}, "y": round(y[row] / 3)}
        server.post(f"{model}/learn", body, stream="s", offset=row)


def database(folder):
    return contextlib.closing(sqlite3.connect(folder / "vermis.db", isolation_level=None))


def test_all_that_was_acknowledged_survives_a_kill_and_learning_resumes_exactly(server, tmp_path):
    with Server("--data-dir", tmp_path, command=SERVICE) as durable:
        with pytest.raises(RuntimeError, match="Another Vermis is using"):
            Server("--data-dir", tmp_path)
        models, deleted = [durable.model(**spec) for spec in SPECS], durable.model()
        for model in models:
            teach(durable, model, 0, 20)
        durable.post(f"{models[0]}/checkpoints", {"name": "kept"})
        durable.post(f"{models[0]}/predict", {"x": {"a": 1}, "id": "pending"})
        durable.client.delete(deleted)
        before = [(durable.get(model), learned_state(durable, model)) for model in models]
        durable.kill()
        durable.start()
        assert [(durable.get(model), learned_state(durable, model)) for model in models] == before
        refusal(durable.client.get(deleted), 404)
        for model, spec in zip(models, SPECS, strict=True):
            undisturbed = server.model(**spec)
            teach(server, undisturbed, 0, 40)
            if model == models[0]:
                server.post(f"{undisturbed}/predict", {"x": {"a": 1}, "id": "pending"})
            teach(durable, model, 15, 40)
            assert learned_state(durable, model) == learned_state(server, undisturbed)
        assert durable.post(f"{models[0]}/labels", {"id": "pending", "y": 1})["learned"] == 1
        assert durable.post(f"{models[0]}/checkpoints/kept/restore")["n_samples"] == 20


def test_a_model_that_an_import_replaced_opens_again_and_can_be_exported(tmp_path):
    with Server("--data-dir", tmp_path) as server:
        source, model = server.model(), server.model()
        teach(server, source, 0, 5)
        file = server.client.get(f"{source}/export").content
        server.client.put(f"{model}/import", params={"replace": True}, content=file).raise_for_status()
        server.kill()
        server.start()
        again = server.client.put(f"{model}.again/import", content=server.client.get(f"{model}/export").content)
        assert again.json()["n_samples"] == 5


def test_names_that_share_columns_still_do_after_a_kill(tmp_path):
    with Server("--data-dir", tmp_path, command=SERVICE, max_features=2_000) as server:
        model = server.model(kinds={"user": "category"})
        for start, stop in (0, 1_490), (1_490, 1_510), (1_510, 1_530):
            users = range(start, stop)
            server.post(f"{model}/learn", {"X": [{"user": f"u{at}"} for at in users], "y": [at % 7 for at in users]})
        before = learned_state(server, model)
        assert "user=u1529" not in before["weights"]["weights"]
        server.kill()
        server.start()
        assert learned_state(server, model) == before


def test_sigterm_ends_open_streams_with_their_counts_and_snapshots_every_model(tmp_path):
    with Server("--data-dir", tmp_path) as server:
        model = server.model()
        with Upload(server, f"{model}/learn") as upload, server.client.stream("GET", f"{model}/events"):
            upload.write(ndjson([[1], [2]], [1, 2]) + '{"x": [3], "y": 3}')
            eventually(lambda: server.get(model)["n_samples"] == 2)
            log = server.stop()
            status, problem = upload.reply()
    assert (status, problem["code"], problem["learned"]) == (503, "stopping", 2)
    assert server.process.poll() == 0
    assert [json.loads(line)["event"] for line in log.splitlines() if line.startswith("{")] == ["ready", "stopped"]
    with database(tmp_path) as db:
        assert db.execute("SELECT (SELECT count(*) FROM entries), version FROM snapshots").fetchall() == [(0, 1)]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs a limit on another process's file size")
def test_a_full_disk_changes_nothing_and_writes_resume(tmp_path):
    with Server("--data-dir", tmp_path) as server:
        models, spare = [server.model(), server.model(rule="adaptive", sparse=True)], server.model()
        for model in models:
            teach(server, model, 0, 5)
        before = [learned_state(server, model) for model in models]
        unlimited = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(
            server.process.pid, resource.RLIMIT_FSIZE, ((tmp_path / "vermis.db-wal").stat().st_size, unlimited[1])
        )
        for model in models:
            refusal(server.send(f"{model}/learn", {"x": {"a": 1, "new": 2}, "y": 9}), 507, "storage_full")
            refusal(server.send(f"{model}/fit", {"X": [[0], [1]], "y": [0, 1]}), 507, "storage_full")
            assert server.post(f"{model}/predict", {"x": {"a": 1}})["version"] == 5
        refusal(server.client.put("/v1/models/no-room", json={"algorithm": "svm"}), 507)
        refusal(server.send(f"{models[0]}/fit", b"a,y\n" + b"1,1\n" * 5_000_000, target="y"), 507, "storage_full")
        assert [learned_state(server, model) for model in models] == before
        assert server.client.delete(spare).status_code == 204
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, unlimited)
        for model in models:
            teach(server, model, 5, 10)
        after = [learned_state(server, model) for model in models]
        server.kill()
        server.start()
        assert [learned_state(server, model) for model in models] == after


DAMAGE = [
    "UPDATE snapshots SET body = substr(body, 1, 100) WHERE uid = ?",
    "DELETE FROM snapshots WHERE uid = ?",
    "UPDATE entries SET body = zeroblob(length(body)) WHERE version = 2 AND uid = ?",
    "DELETE FROM entries WHERE version = 2 AND uid = ?",
]


def test_a_damaged_record_takes_down_only_its_model_and_is_left_as_it_is(tmp_path):
    def stored():
        with database(tmp_path) as db:
            sql = "SELECT * FROM {} WHERE uid NOT IN (SELECT uid FROM models WHERE id LIKE 'sound%')"
            return [sorted(db.execute(sql.format(table))) for table in ("snapshots", "entries")]

    with Server("--data-dir", tmp_path) as server:
        server.client.put("/v1/models/sound", json=SPECS[0])
        broken = [server.model() for _ in DAMAGE]
        for model in ["/v1/models/sound", *broken]:
            teach(server, model, 0, 3)
            server.post(f"{model}/checkpoints", {"name": "kept"})
        server.kill()
        with database(tmp_path) as db:
            for model, damage in zip(broken, DAMAGE, strict=True):
                db.execute(
                    damage, db.execute("SELECT uid FROM models WHERE id = ?", [model.rpartition("/")[2]]).fetchone()
                )
        before = stored()
        server.start()
        teach(server, "/v1/models/sound", 3, 4)
        file = server.client.get("/v1/models/sound/export").content
        for model in broken:
            refusal(server.client.get(model), 503, "model_damaged")
            refusal(server.send(f"{model}/learn", {"x": [1], "y": 1}), 503, "model_damaged")
            refusal(server.client.put(model, json=SPECS[0]), 503, "model_damaged")
            refusal(server.client.put(f"{model}/import?replace=true", content=file), 503, "model_damaged")
        assert sum("error" in model for model in server.get("/v1/models")["models"]) == len(broken)
        assert server.post(f"{broken[0]}/clone", {"id": "sound-again", "checkpoint": "kept"})["n_samples"] == 3
        assert server.stop().count("model_damaged") == len(broken)
    assert stored() == before


def test_a_request_that_outlasts_a_stop_gets_a_problem():
    with Server("--in-memory") as server, Upload(server, f"{server.model()}/fit", "application/json") as upload:
        upload.write('{"X": [[1],')
        server.get("/healthz")
        server.stop()
        assert upload.reply()[0] == 503


def test_rows_that_are_slow_to_replay_give_way_to_a_snapshot(tmp_path):
    with Server("--data-dir", tmp_path) as server:
        model, (x, y) = server.model(rule="rls", basis={"type": "rbf", "grid": 12}), line_rows(300)
        for _ in range(12):
            server.post(f"{model}/learn", {"X": x, "y": y})
        with database(tmp_path) as db:
            assert db.execute("SELECT version FROM snapshots").fetchone()[0] > 6


def test_in_memory_writes_nothing(tmp_path):
    with Server("--in-memory", "--data-dir", tmp_path / "unused") as server:
        teach(server, server.model(), 0, 3)
    assert list(tmp_path.iterdir()) == []


def test_a_grown_basis_is_stored_whole_and_its_rows_are_not_exported(tmp_path):
    x = [[(row * 0.618034) % 1, row % 7 + 0.5] for row in range(70)]
    y = [abs(a - 0.5) * b for a, b in x]
    with Server("--data-dir", tmp_path) as server:
        model = server.model(basis={"type": "auto"})
        for rows in slice(60), slice(60, 66), slice(66, 70):
            server.post(f"{model}/learn", {"X": x[rows], "y": y[rows]})
        before = server.post(f"{model}/predict", {"X": x})
        assert "auto@64" in server.get(f"{model}/weights")["weights"]
        export = server.client.get(f"{model}/export").content
        server.kill()
        with database(tmp_path) as db:
            # The growth at row 64 came with version 2, so only the last request is left to replay.
            assert db.execute("SELECT (SELECT count(*) FROM entries), version FROM snapshots").fetchall() == [(1, 2)]
        server.start()
        assert server.post(f"{model}/predict", {"X": x}) == before
        whole, copy = server.client.get(f"{model}/export", params={"sample": True}).content, f"{model}-copy"
        server.client.put(f"{copy}/import", content=whole).raise_for_status()
        for each in model, copy:
            server.post(f"{each}/learn", {"X": x[:10], "y": y[:10]})
        grown = [server.get(f"{each}/weights")["weights"] for each in (model, copy)]
        assert grown[0] == grown[1]
        assert "auto@80" in grown[0]
    assert not files.load(export, "", Limits(), trusted=False).model.state.kept.chunks
