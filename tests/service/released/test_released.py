"""What each released format stored opens whole: snapshots, rows in no snapshot, checkpoints and pending rows."""

import contextlib
import gzip
import json
import sqlite3
from statistics import median

import pytest

from service.store.files import FORMAT
from tests.server import Server
from tests.service.released.make import FOLDER, observe


def assert_holds(found, expected, path):
    """Later releases may add fields and reword messages, and other processors may round otherwise."""
    if isinstance(expected, dict):
        for key in expected.keys() - {"detail"}:
            assert_holds(found[key], expected[key], f"{path}/{key}")
    elif isinstance(expected, list):
        for index, pair in enumerate(zip(found, expected, strict=True)):
            assert_holds(*pair, f"{path}/{index}")
    else:
        assert found == (pytest.approx(expected, rel=1e-6, abs=1e-9) if type(expected) is float else expected), path


def assert_learns_as_well(found, expected, path):
    """Where a new rule has replayed the journal: the same rows, terms and streams, and losses about as low."""
    for part in "streams", "restore":
        assert_holds(found[part], expected[part], f"{path}/{part}")
    for key in "spec", "n_samples", "n_terms", "features":
        assert_holds(found["summary"][key], expected["summary"][key], f"{path}/summary/{key}")
    for part in "labels", "learn":
        assert_holds(found[part], {key: expected[part][key] for key in ("learned", "n_samples")}, f"{path}/{part}")
    # Twelve rows tell only a large difference.
    now, then = (median(each["learn"]["losses"]) for each in (found, expected))
    assert now <= 1.5 * then + 0.05, (path, now, then)


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_released_data_folder_opens_and_learns_on(version, tmp_path):
    stored, expected = (
        gzip.decompress((FOLDER / f"format-{version}.{part}.gz").read_bytes()) for part in ("db", "json")
    )
    (tmp_path / "vermis.db").write_bytes(stored)
    models = json.loads(expected)
    with contextlib.closing(sqlite3.connect(tmp_path / "vermis.db")) as db:
        assert db.execute("SELECT count(DISTINCT uid) FROM entries").fetchone() == (len(models),)
    with Server("--data-dir", tmp_path) as server:
        for model, state in models.items():
            spec = state["summary"]["spec"]
            is_replaced = spec["rule"] in ("auto", "adaptive") and not spec.get("kernel")
            (assert_learns_as_well if is_replaced else assert_holds)(observe(server, model), state, model)
