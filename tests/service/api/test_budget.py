"""Memory and threads are shared: a reply is sized before it is computed, and work takes turns."""

import asyncio
import io
import itertools
import json
import math
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pandas as pd
import psutil
import pytest

from algorithms.numerics.errors import Cancelled, Unavailable
from algorithms.numerics.partitions import CORES, check_wanted, in_parallel
from service import machine, threads
from service.api.call import Call, Service
from service.budget import Budget, Claim
from service.settings import Settings
from tests.server import Server
from tests.service.api.test_protocol import Wire, request
from tests.service.api.test_websocket import ask, open_socket
from tests.wire import eventually, refusal

MIB = 1 << 20
CLASSES = 200
IMPATIENT = "from service import budget; budget.PATIENCE = 1; from service.cli.main import main; main()"


@pytest.fixture(scope="module")
def tight():
    with Server("--in-memory", max_memory=64 * MIB, command=(sys.executable, "-c", IMPATIENT)) as server:
        yield server


@pytest.fixture(scope="module")
def classifier(tight):
    model = tight.model("logistic_regression", rule="sgd")
    tight.post(f"{model}/learn", {"X": [[n % 7] for n in range(CLASSES)], "y": [f"c{n}" for n in range(CLASSES)]})
    return model


def tensor(rows):
    return {"inputs": [{"name": "x", "datatype": "FP64", "shape": [len(rows), 1], "data": rows}]}


def test_a_reply_past_the_limit_is_refused_before_it_is_computed(tight, classifier):
    rows, process = [[1]] * 100_000, psutil.Process(tight.compiled().process.pid)
    before = process.memory_info().rss
    problems = [
        refusal(tight.send(f"{classifier}/predict", {"X": rows}), 422),
        refusal(tight.send(f"{classifier}/predict", "x1\n" + "1\n" * len(rows)), 422),
        tight.send(f"{classifier.replace('v1', 'v2')}/infer", tensor(rows)).json(),
    ]
    with open_socket(tight, classifier) as socket:
        problems.append(ask(socket, {"X": rows}))
    assert all("This reply" in each["detail"] and "VERMIS_MAX_MEMORY" in each["detail"] for each in problems)
    refusal(tight.send(f"{classifier}/evaluate", {"X": rows, "y": ["c0"] * len(rows)}), 422, "limit_exceeded")
    assert process.memory_info().rss - before < 100 * MIB


def test_a_stream_leaves_out_predictions_that_would_not_fit(tight):
    model, count = tight.model(rule="sgd", learning_rate=0.01), 600_000
    reply = tight.post(f"{model}/learn", "a,y\n" + "1,1\n" * count, target="y", include="predictions")
    assert (reply["learned"], "predictions" in reply) == (count, False)
    assert "too_many_rows" in [warning["code"] for warning in reply["warnings"]]


def test_a_packed_body_counts_as_its_rows(tight):
    model, packed = tight.model(), io.BytesIO()
    pd.DataFrame(np.ones((500_000, 20))).add_prefix("c").to_parquet(packed)
    for action in "learn", "fit":
        response = tight.send(f"{model}/{action}", packed.getvalue(), "application/vnd.apache.parquet", target="c0")
        refusal(response, 422, "limit_exceeded")


def test_a_list_of_messages_is_limited_as_a_whole(tight, classifier):
    with open_socket(tight, classifier, max_size=None) as socket:
        answers = ask(socket, [{"X": [[1]] * 30}] * 200 + [{"x": [1], "y": "c0"}])
    assert (len(answers), len(answers[0]["scores"]), answers[-1]["code"]) == (201, 30, "limit_exceeded")
    assert tight.get(classifier)["n_samples"] == CLASSES


def test_a_reply_made_in_steps_is_the_same_on_every_transport(tight, classifier):
    rows = [[n % 5] for n in range(400)]
    few = tight.post(f"{classifier}/predict", {"X": rows[:5]})
    expected = few | {name: few[name] * 80 for name in ("predictions", "scores", "probabilities")}
    assert tight.post(f"{classifier}/predict", {"X": rows}) == expected
    with open_socket(tight, classifier, max_size=None) as socket:
        assert ask(socket, {"X": rows}) == expected
    outputs = tight.post(f"{classifier.replace('v1', 'v2')}/infer", tensor(rows))["outputs"]
    assert [each["data"] for each in outputs] == [np.ravel(expected[each["name"]]).tolist() for each in outputs]
    text = tight.client.post(f"{classifier}/predict", json={"X": rows}, headers={"accept": "text/csv"}).text
    np.testing.assert_allclose(pd.read_csv(io.StringIO(text)).filter(like="score_"), expected["scores"])


def test_work_that_gets_no_turn_is_told_to_retry_and_small_work_goes_on(tight, classifier):
    large, other = {"X": [[1]] * 2_400}, tight.model()
    table = "a,y\n" + "1.5,2.5\n2.5,3.5\n" * 600_000
    with Wire(tight) as slow:
        # Its reply is not read, so the memory stays in use.
        slow.send(request(f"{classifier}/predict?min_version=1", json.dumps(large).encode())).file.peek(1)
        busy = tight.send(f"{other}/fit", table, target="y")
        refusal(busy, 503, "busy")
        assert int(busy.headers["retry-after"]) > 0
        assert tight.post(f"{other}/learn", {"x": [1], "y": 1}, stream="s")["learned"] == 1
        assert len(tight.post(f"{classifier}/predict", {"X": [[1]] * 50})["predictions"]) == 50
    assert tight.post(f"{other}/fit", table, target="y")["n_samples"] == 1_200_000


def test_long_fits_do_not_starve_small_requests(server):
    rng = np.random.default_rng(0)
    noise = json.dumps({"X": rng.normal(size=(500, 2)).tolist(), "y": rng.integers(2, size=500).tolist()}).encode()
    endless, other = server.model("perceptron", max_iter=1_000_000), server.model()
    # So that no request below waits for the compiler.
    server.post(f"{other}/fit", {"X": [[0], [1]], "y": [0, 1]})
    server.post(f"{other}/learn", "x1,y\n1,1\n", target="y")
    wires = [Wire(server).send(request(f"{endless}/fit", noise)) for _ in range(20)]
    try:
        assert server.post(f"{other}/learn", {"x": [1], "y": 1}, stream="s")["learned"] == 1
        assert len(server.post(f"{other}/predict", "x1\n1\n")["predictions"]) == 1
        assert server.post(f"{other}/fit", {"X": [[0], [1]], "y": [0, 1]})["n_samples"] == 2
        assert server.get(endless)["version"] == 0
    finally:
        for wire in wires:
            wire.__exit__()


def test_long_jobs_rest_only_when_they_outnumber_the_cores(monkeypatch):
    def rests(rivals):
        monkeypatch.setattr(threads, "_long_jobs", dict.fromkeys(range(rivals), math.inf))
        taken, clock = [], itertools.count(step=0.125)
        monkeypatch.setattr(threads, "time", SimpleNamespace(monotonic=clock.__next__, sleep=taken.append))
        asyncio.run(work(Call(Service(Settings()), {}, None)))
        return taken

    async def work(call):
        await call.work(check_wanted, None)

    assert (rests(CORES - 1), rests(4 * CORES - 1)) == ([0], [3 * 0.125])


def test_parallel_work_does_not_wait_for_threads_that_others_hold():
    done = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(in_parallel, lambda _: done.wait(30), 4 * CORES)
        try:
            assert in_parallel(lambda i: i * i, 5) == [0, 1, 4, 9, 16]
            with pytest.raises(KeyError, match="1"):
                in_parallel({0: 0}.__getitem__, 5)
        finally:
            done.set()


def test_claims_wait_their_turn_and_small_ones_pass():
    budget = Budget(64 * MIB)
    first, second, third, small = (Claim(budget) for _ in range(4))
    first.need(40 * MIB, "rows")
    with ThreadPoolExecutor(2) as pool:
        turns = []
        for claim, size in (second, 60 * MIB), (third, 10 * MIB):
            turns.append(pool.submit(claim.need, size, "rows"))
            eventually(lambda claim=claim: claim in budget.waiting)
        first.need(40 * MIB, "a solver")
        small.need(2 * MIB, "a reply")
        assert budget.held == {first: 64 * MIB, small: 2 * MIB}
        first.keep(0)
        turns[0].result(10)
        assert third in budget.waiting
        second.keep(0)
        turns[1].result(10)


def test_when_all_wait_for_each_other_the_youngest_gives_way():
    budget = Budget(64 * MIB)
    older, younger = Claim(budget), Claim(budget)
    for claim in older, younger:
        claim.need(30 * MIB, "rows")
    with ThreadPoolExecutor(1) as pool:
        grown = pool.submit(older.need, 30 * MIB, "a solver")
        with pytest.raises(Unavailable):
            younger.need(30 * MIB, "a solver")
        younger.keep(0)
        grown.result(10)
    younger.stop = threading.Event()
    younger.stop.set()
    with pytest.raises(Cancelled):
        younger.need(30 * MIB, "rows")


@pytest.mark.parametrize("name", ["memory.max", "memory/memory.limit_in_bytes"])
def test_defaults_follow_a_container(tmp_path, monkeypatch, name):
    monkeypatch.setattr(machine, "CGROUP", tmp_path)
    (tmp_path / "memory").mkdir()
    unlimited = Settings()
    for none in "max\n", f"{2**63 - 4096}\n":
        (tmp_path / name).write_text(none)
        assert Settings() == unlimited
    (tmp_path / name).write_text(f"{1024 * MIB}\n")
    settings = Settings()
    assert (settings.max_memory, settings.max_resident, settings.max_json) == (256 * MIB, 128 * MIB, 32 * MIB)
