import contextlib

import pytest

from tests.postgres import Postgres, sql
from tests.server import Server
from tests.wire import eventually

LIMITS = {"max_during_fit": 200_000, "max_pending": 3_000}


@pytest.fixture(scope="session", params=["sqlite", "postgres"])
def pair(request, tmp_path_factory):
    """One service twice, or two replicas."""
    with contextlib.ExitStack() as stack:
        if request.param == "sqlite":
            folder = tmp_path_factory.mktemp("data")
            yield [stack.enter_context(Server("--data-dir", folder, **LIMITS))] * 2
        else:
            url = stack.enter_context(Postgres()).database()
            yield [stack.enter_context(Server("--store", url, **LIMITS)) for _ in range(2)]
            eventually(lambda: sql(url, "SELECT count(*) FROM vermis.items WHERE kind LIKE '%fit'") == [(0,)])
