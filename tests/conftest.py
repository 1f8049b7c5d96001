import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.server import SERVICE, Server

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
Server.usual_command = ()


@pytest.fixture(scope="session")
def data():
    """The folder of public reference data, which is not part of the project."""
    folder = os.environ.get("VERMIS_TEST_DATA")
    if not folder:
        pytest.skip("VERMIS_TEST_DATA does not name the reference data")
    return Path(folder)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One durable service for the tests that need no settings of their own."""
    with Server("--data-dir", tmp_path_factory.mktemp("data"), command=SERVICE) as running:
        yield running
