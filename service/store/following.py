"""How a replica keeps up. It asks which models others have changed, and reads those again when they are next used.

So the cost goes with the changes, and not with the number of models in memory.
"""

import asyncio
import contextlib
import logging
import time
from concurrent.futures import ThreadPoolExecutor

from algorithms.numerics.errors import Unavailable
from service import logs
from service.store.journal import News
from service.store.store import Store
from service.threads import off_loop

_INTERVAL = 0.1
_TRUSTED = 0.9
"""Seconds for which an answer vouches for the models in memory, from when it was asked for."""
_BEAT, _BEATS_TO_CUT_OFF, _BEATS_TO_HANG_UP = 0.25, 4, 16
"""Silence is counted in beats, so that a pause of this process is not taken for one of the database."""
_TIDY_INTERVAL, _TIDIES_TO_A_COUNT = 30.0, 20


async def run(store: Store) -> None:
    if store.journal.shared:
        await asyncio.gather(_follow(store), _tidy(store))


async def _follow(store: Store) -> None:
    # A thread of its own, since the others may all be busy.
    thread = ThreadPoolExecutor(1, thread_name_prefix="vermis-follower")
    while True:
        asked = time.monotonic()
        if (news := await _ask(store, thread)) is not None:
            store.outdate(news.ids)
            store.count += news.added
            store.trusted_until = asked + _TRUSTED
        _set_cut_off(store, news is None)
        if news is not None and news.ids is None:
            store.spawn(_count(store))
        await asyncio.sleep(_INTERVAL)


async def _ask(store: Store, thread: ThreadPoolExecutor) -> News | None:
    def news() -> News | None:
        try:
            return store.journal.news()
        except Exception:
            # Whatever it was, following must go on: nothing else would make the replica ready again.
            return None

    answer, beats = asyncio.get_running_loop().run_in_executor(thread, news), 0
    while not (await asyncio.wait([answer], timeout=_BEAT))[0]:
        beats += 1
        if beats == _BEATS_TO_CUT_OFF:
            _set_cut_off(store, True)
        if beats % _BEATS_TO_HANG_UP == 0:
            store.journal.interrupt()
    # Connecting gives up sooner than that, and what waits on the other connections must not be left waiting.
    if answer.result() is None and beats >= _BEATS_TO_CUT_OFF:
        store.journal.interrupt()
    return answer.result()


def _set_cut_off(store: Store, cut_off: bool) -> None:
    if cut_off != store.cut_off:
        logs.event("database_lost" if cut_off else "database_back", logging.ERROR if cut_off else logging.INFO)
    store.cut_off = cut_off


async def _count(store: Store) -> None:
    with contextlib.suppress(Unavailable):
        store.count = await off_loop(store.journal.count)


async def _tidy(store: Store) -> None:
    while True:
        for _ in range(_TIDIES_TO_A_COUNT):
            await asyncio.sleep(_TIDY_INTERVAL)
            with contextlib.suppress(Unavailable):
                await off_loop(store.journal.forget_old_news)
        await _count(store)
