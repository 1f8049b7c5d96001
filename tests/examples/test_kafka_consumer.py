"""Against librdkafka's mock cluster, which has consumer groups on real sockets but is not a broker."""

import contextlib
import itertools
import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from confluent_kafka import Producer

from tests.server import ROOT
from tests.wire import eventually, line_rows

PARTITIONS = 4
"""What the mock gives a topic that it makes."""
QUICK = ["session.timeout.ms=4000", "heartbeat.interval.ms=200", "max.poll.interval.ms=6000"]
"""The mock waits 3 s for a group's first members, and a session must outlast that."""


def test_each_record_is_learned_once_through_rebalances_kills_and_a_restore(server):
    model, producer = server.model(rule="rls"), Producer({"test.mock.num.brokers": 1, "log_level": 0})
    [broker] = producer.list_topics("readings", timeout=30).brokers.values()
    (x, y), numbers = line_rows(3_000), itertools.count()

    def produce(count):
        for at in itertools.islice(numbers, count):
            if at % 100 < 5:
                junk = [b'{"a": 1}', None, b"\xff not JSON", b"[]", b'{"a": 1, "b": 1, "y": "lots"}'][at % 100]
                producer.produce("readings", junk, partition=at % PARTITIONS)
            record = json.dumps({"a": x[at][0], "b": x[at][1], "y": y[at]}, indent=at % 2 or None)
            producer.produce("readings", record, partition=at % PARTITIONS)
        assert producer.flush(30) == 0

    def learned(count):
        eventually(lambda: server.get(model)["n_samples"] >= count, 90)

    with contextlib.ExitStack() as stack:

        def consumer():
            options = ["--brokers", f"{broker.host}:{broker.port}", *(f"-X{each}" for each in QUICK)]
            command = [sys.executable, ROOT / "examples/kafka_consumer.py", server.url + model, "readings", *options]
            process = stack.enter_context(subprocess.Popen(command, env=os.environ | {"NO_PROXY": "*"}))
            stack.callback(process.kill)
            return process

        frozen = consumer()
        produce(500)
        learned(500)
        server.post(f"{model}/checkpoints", {"name": "early"})
        produce(500)
        # It wakes with positions, and perhaps records, that its successors have long passed.
        frozen.send_signal(signal.SIGSTOP)
        killed, _ = consumer(), consumer()
        produce(500)
        learned(1_500)
        frozen.send_signal(signal.SIGCONT)
        produce(500)
        killed.kill()
        learned(2_000)
        server.post(f"{model}/checkpoints/early/restore")
        produce(1_000)
        learned(3_000)
        assert frozen.poll() is None

    found, exact = server.get(f"{model}/weights"), np.linalg.lstsq(np.column_stack([np.ones(3_000), x]), y)[0]
    assert server.get(model)["n_samples"] == 3_000
    assert [found["bias"], *found["weights"].values()] == pytest.approx(exact, rel=1e-9)
