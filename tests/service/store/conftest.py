import pytest

from algorithms.numerics.builds import compile_all
from service.threads import all_compiled
from tests.postgres import Postgres
from tests.service.store.stores import Stores


@pytest.fixture(scope="session")
def anyio_backend():
    compile_all()
    all_compiled.set()
    return "asyncio"


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as cluster:
        yield cluster


@pytest.fixture(params=["sqlite", "postgres"])
def place(request, tmp_path):
    return tmp_path if request.param == "sqlite" else request.getfixturevalue("postgres").database()


@pytest.fixture
async def stores(place, anyio_backend):
    """One empty journal of each kind in turn."""
    async with Stores(place) as each:
        yield each


@pytest.fixture
async def replicas(postgres, anyio_backend):
    async with Stores(postgres.database()) as each:
        yield each
