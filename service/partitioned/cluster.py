"""The connection to Dask, and its failures as ours."""

import contextlib
import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from distributed import Client, Future, KilledWorker, LocalCluster

from algorithms.numerics.errors import Unavailable
from algorithms.numerics.partitions import CORES

PATIENCE = 30.0
"""Seconds to wait for a scheduler, or for a cluster without workers to get one."""


def local_cluster(workers: int = CORES, memory_limit: int | str = "auto") -> LocalCluster:
    """Worker processes on this machine. Dask serves HTTP even without a dashboard, so that gets an address too."""
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        memory_limit=memory_limit,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
    )


@contextlib.contextmanager
def connected(scheduler: str) -> Iterator[Client]:
    with contextlib.ExitStack() as stack:
        address = stack.enter_context(local_cluster()).scheduler_address if scheduler == "local" else scheduler
        try:
            client = stack.enter_context(Client(address, timeout=PATIENCE, set_as_default=False))
        except (OSError, ValueError) as error:
            raise Unavailable(
                f"No Dask scheduler answers at {scheduler!r} ({error}). Give tcp://HOST:PORT, or local."
            ) from None
        try:
            _check_workers(client)
            yield client
        except KilledWorker:
            raise Unavailable(
                "One part of the data ended every worker that took it. Give the workers more memory, or use smaller "
                "files."
            ) from None
        except (CancelledError, OSError):
            raise Unavailable(f"The connection to the scheduler at {scheduler!r} was lost. Fit again.") from None


def result(future: Future[Any]) -> Any:
    """Wait for as long as there is a worker to do the work."""
    while True:
        with contextlib.suppress(TimeoutError):
            return future.result(PATIENCE)
        _await_worker(future.client)


def memory_limits(client: Client) -> list[int]:
    """Each worker's, in bytes; 0 where it has none."""
    return [worker["memory_limit"] or 0 for worker in client.scheduler_info(n_workers=-1)["workers"].values()]


def _await_worker(client: Client) -> None:
    try:
        client.wait_for_workers(1, timeout=PATIENCE)
    except TimeoutError:
        if memory_limits(client):
            raise Unavailable("Dask has paused every worker for lack of memory. Give the workers more.") from None
        raise Unavailable("The cluster has no workers. Start some with `dask worker ADDRESS`.") from None


def _check_workers(client: Client) -> None:
    _await_worker(client)
    ours = version("vermis")
    found = [*client.run(version, "vermis", on_error="return").values()]
    if any(isinstance(theirs, str | PackageNotFoundError) and theirs != ours for theirs in found):
        raise Unavailable(f"Not every worker has Vermis {ours}. Install it on each, with the dask extra.")
