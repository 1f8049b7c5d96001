"""`vermis serve`: open the journal, settle the token, and run uvicorn."""

import gc
import os
import signal
import socket
import sys

import numpy as np
import pyarrow
import uvicorn
from pydantic import SecretStr
from threadpoolctl import threadpool_limits

from algorithms.numerics.errors import InvalidInput, Unavailable
from algorithms.numerics.partitions import CORES
from service import logs
from service.api import access
from service.api.call import Service
from service.api.protocol import Protocol, Server
from service.app import create_app
from service.settings import Settings
from service.store.journal import Journal
from service.store.sqlite import SqliteJournal

IDLE_SECONDS = 75
_GRACE_SECONDS = 3


def open_journal(settings: Settings) -> tuple[Journal, str]:
    """The journal, and where it is in words."""
    if settings.in_memory:
        if settings.store is not None:
            raise InvalidInput("--in-memory and --store contradict each other. Choose one.")
        return SqliteJournal(None), "Models are in memory only, and are lost when it stops."
    if settings.store is not None:
        # Its driver is an extra.
        from service.store.postgres import PostgresJournal

        journal = PostgresJournal(settings.store.get_secret_value())
        return journal, f"Database: {journal.where}"
    return SqliteJournal(settings.data_dir), f"Data folder: {settings.data_dir.resolve()}"


def serve(settings: Settings) -> None:
    """Run until a signal stops it. Raises `VermisError` if it cannot start."""
    logs.configure()
    journal, where = open_journal(settings)
    listener = _listen(settings)
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    print(f"Vermis is at http://{host}:{listener.getsockname()[1]}\n{where}", flush=True)
    if access.needs_generated_token(settings):
        settings.token = SecretStr(access.generated_token(settings))
        print(f"Token: {settings.token.get_secret_value()}", flush=True)

    # Fits share out their own work among threads, and a thread that wants the GIL should soon get it.
    threadpool_limits(1, "blas")
    pyarrow.set_cpu_count(CORES)
    sys.setswitchinterval(0.0005)
    gc.set_threshold(20_000, 20, 100)
    # Once glibc has freed a block this large, it reuses the memory of smaller ones and spares their page faults.
    np.empty(31 << 20, np.uint8)
    service = Service(settings)
    config = uvicorn.Config(
        create_app(service, journal),
        http=Protocol,
        lifespan="on",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=_GRACE_SECONDS,
        ws_max_size=settings.max_request,
        ws_per_message_deflate=False,
    )
    # Uvicorn raises the signal again once it has stopped. All is on disk by then, so no thread need be waited for.
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, lambda *_: os._exit(0))
    Server(config, service.stop).run([listener])


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        raise Unavailable(
            f"Cannot listen on {settings.host}:{settings.port}: {error.strerror}. Choose another --port or --host."
        ) from None
