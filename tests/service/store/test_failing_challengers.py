import pytest

from service.store import challenger, draft, files
from service.store.challenges import AddChallenger, Promote
from service.store.versions import Compact
from tests.service.store.stores import assert_learned, blank, create, refusal, sample, teach


def broken(*_, **__):
    raise ZeroDivisionError


@pytest.mark.anyio
@pytest.mark.parametrize("fault", ["learning", "size", "loading"])
async def test_the_live_model_goes_on_and_the_failure_lasts(stores, monkeypatch, fault):
    store, rows = await stores.open(), sample(30)
    await create(store)
    await teach(store, rows[:10])
    await store.submit("m", AddChallenger("c", blank().spec))
    with monkeypatch.context() as patch:
        if fault == "learning":
            patch.setattr(challenger, "learn", broken)
        record = (await teach(store, rows[10:20])).record
        if fault == "size":
            patch.setattr(draft, "MAX_SNAPSHOT", len(files.dump(record)) - 1)
            await store.submit("m", Compact())
        if fault == "loading":
            loaders = iter([files.restored, broken])
            patch.setattr(files, "restored", lambda *given, **named: next(loaders)(*given, **named))
            store = await stores.reopen(store)
            await store.read("m")
    await teach(store, rows[20:])
    store = await stores.reopen(store)
    assert_learned(record := await store.read("m"), rows)
    assert record.challengers["c"].model is None
    assert await refusal(store.submit("m", Promote("c"))) == "challenger_not_ready"
