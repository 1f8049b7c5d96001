import shutil

import pytest

from algorithms.numerics.errors import Conflict, InvalidInput, Unavailable
from service.store import files, versions
from service.store.migration import migrate
from tests.service.store.stores import assert_learned, count, create, label, remember, sample, stream

pytestmark = pytest.mark.anyio


def _contents(folder):
    """Without the lock and SQLite's index of its log, which hold no data."""
    return {path.name: path.read_bytes() for path in folder.iterdir() if not path.name.endswith(("lock", "-shm"))}


@pytest.mark.parametrize("crashed", [False, True])
async def test_a_folder_moves_whole_and_stays_as_it_was(replicas, tmp_path, crashed):
    folder, rows = tmp_path / "a folder?", sample(12)
    source = await replicas.open(folder)
    for name in ("m", "other"):
        await create(source, name)
    await stream(source, rows[:5], 0)
    await source.submit("m", versions.Checkpoint("early"))
    record = (await stream(source, rows[5:10], 5)).record
    await remember(source, rows[10:], "ab")
    with pytest.raises(Unavailable, match="Another Vermis"):
        migrate(folder, replicas.place)
    if crashed:
        folder = shutil.copytree(folder, tmp_path / "crashed")
    await replicas.close(source)
    before = _contents(folder)
    assert migrate(folder, replicas.place) == 2
    assert _contents(folder) == before
    target = await replicas.open()
    assert target.journal.query("SELECT id, version FROM models ORDER BY id") == [("m", 2), ("other", 0)]
    assert files.dump(await target.read("m")) == files.dump(record)
    assert_learned((await label(target, rows[10:], "ab")).record, rows)
    assert_learned((await target.submit("m", versions.Restore("early"))).record, rows[:5])


async def test_nothing_moves_if_an_id_is_taken_or_there_is_no_journal(replicas, tmp_path):
    source, target = await replicas.open(tmp_path), await replicas.open()
    for store, name in ((source, "free"), (source, "taken"), (target, "taken")):
        await create(store, name)
    await replicas.close(source)
    with pytest.raises(Conflict, match="taken"):
        migrate(tmp_path, replicas.place)
    assert count(target, "models") == count(target, "snapshots") == 1
    with pytest.raises(InvalidInput, match="not a data folder"):
        migrate(tmp_path / "absent", replicas.place)
    assert not (tmp_path / "absent").exists()
