"""Kills at random moments under eight retrying writers. `make kills` runs 50 of them."""

import itertools
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest

from tests.server import Server
from tests.wire import NDJSON, eventually, line_rows, ndjson

KILLS = int(os.environ.get("VERMIS_TEST_KILLS", "3"))
WRITERS = 8


def write(url, models, writer, done, acknowledged):
    """Send each batch until it is acknowledged: to the writer's own model, and to the one that all share."""
    rng, sent_x, sent_y = random.Random(writer), [], []
    with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
        for batch in itertools.takewhile(lambda _: not done.is_set(), range(1_000_000)):
            x, y = line_rows(rng.choice([1, 1, 5, 200]), seed=(writer, batch))
            body = (
                {"json": {"X": x, "y": y}}
                if batch % 2
                else {"content": ndjson(x, y), "headers": {"content-type": NDJSON}}
            )
            # Every other writer has a broker's offsets, with as many gaps as rows.
            spread = 1 + writer % 2
            params = {"stream": f"w{writer}", "offset": spread * len(sent_y)}
            params |= {"end": spread * (len(sent_y) + len(y))} if spread > 1 else {}
            for model in models:
                response = persist(client, "POST", f"{model}/learn", params=params, **body)
                # A gap would mean that acknowledged rows were lost.
                assert response.status_code == 200, response.text
            sent_x += x
            sent_y += y
            acknowledged.release()
    return sent_x, sent_y


def persist(client, method, path, **request):
    """The reply, once there is one."""

    def answered():
        try:
            return client.request(method, path, **request)
        except httpx.TransportError:
            return time.sleep(0.05)

    return eventually(answered, 300)


def serve_and_label(url, model, done):
    """Predict with IDs, and label every other row. Returns the rows with the targets that they must be learned with."""
    sent_x, sent_y = [], []
    with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
        for batch in itertools.takewhile(lambda _: not done.is_set(), range(1_000_000)):
            (x, y), ids = line_rows(6, seed=batch), [f"{batch}.{row}" for row in range(6)]
            persist(client, "POST", f"{model}/predict", json={"X": x, "id": ids}).raise_for_status()
            reply = persist(client, "POST", f"{model}/labels", json={"id": ids[::2], "y": y[::2]}).json()
            assert reply["unknown"] == []
            sent_x += x
            sent_y += [-5 if row % 2 or ids[row] in reply["late"] else y[row] for row in range(6)]
    return sent_x, sent_y


def promote_in_turn(url, model, names, done):
    """A promotion whose reply was lost is 404 when it is sent again."""
    with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
        for name in names:
            done.wait(0.3 * KILLS)
            path = f"{model}/challengers/{name}/promote"
            eventually(lambda path=path: persist(client, "POST", path).status_code in (200, 404), 300)


def feed_fleet(url, model, done):
    """Send batches to ever more members, and now and then delete one. Returns the requests that were acknowledged."""
    rng, offset, sent = random.Random(0), 0, []
    with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
        for batch in itertools.takewhile(lambda _: not done.is_set(), range(1_000_000)):
            x, y = line_rows(rng.choice([1, 1, 5, 200]), seed=batch)
            rows = [{"device": rng.randrange(5 + batch), "a": row[0], "b": row[1]} for row in x]
            params, body = {"stream": "all", "offset": offset}, {"X": rows, "y": y}
            persist(client, "POST", f"{model}/learn", params=params, json=body).raise_for_status()
            offset, deleted = offset + len(y), None if batch % 5 else rows[0]["device"]
            if deleted is not None:
                # 404 is for a retry whose first try was committed.
                assert persist(client, "DELETE", f"{model}/members/{deleted}").status_code in (204, 404)
            sent.append((body, deleted))
    return sent


def assert_same_fleet(server, model, sent):
    undisturbed = server.model(by="device")
    for body, deleted in sent:
        server.post(f"{undisturbed}/learn", body)
        assert deleted is None or server.client.delete(f"{undisturbed}/members/{deleted}").status_code == 204
    ours, theirs = (server.get(f"{each}/members", limit=10_000)["members"] for each in (model, undisturbed))
    assert ours == theirs
    assert server.get(model)["n_samples"] == sum(len(body["y"]) for body, _ in sent)
    assert server.get(f"{model}/weights")["weights"] == server.get(f"{undisturbed}/weights")["weights"]


def assert_least_squares(server, model, x, y):
    found = server.get(f"{model}/weights")
    exact = np.linalg.lstsq(np.column_stack([np.ones(len(x)), x]), y)[0]
    assert server.get(model)["n_samples"] == len(y)
    assert [found["bias"], *found["weights"].values()] == pytest.approx(exact, rel=1e-9)


def test_every_acknowledged_row_is_there_once(tmp_path):
    rng, done, acknowledged = random.Random(0), threading.Event(), threading.Semaphore(0)
    with Server("--data-dir", tmp_path) as server, ThreadPoolExecutor(WRITERS + 4) as pool:
        shared, own = server.model(rule="rls"), [server.model() for _ in range(WRITERS)]
        windowed = server.model(rule="rls", labels={"window": 0.3, "default": -5})
        # Each learns every row that the live model does, so whichever is served must end at the same weights.
        seeds = range(1, min(2 * KILLS, 8) + 1)
        for model, seed in itertools.product((shared, windowed), seeds):
            spec = {"algorithm": "linear_regression", "rule": "rls", "seed": seed}
            server.client.put(f"{model}/challengers/{seed}", json=spec).raise_for_status()
        promotions = [pool.submit(promote_in_turn, server.url, model, seeds, done) for model in (shared, windowed)]
        writers = [pool.submit(write, server.url, (own[i], shared), i, done, acknowledged) for i in range(WRITERS)]
        serving = pool.submit(serve_and_label, server.url, windowed, done)
        fleet = server.model(by="device")
        feeding = pool.submit(feed_fleet, server.url, fleet, done)
        try:
            for _ in range(KILLS):
                while acknowledged.acquire(blocking=False):
                    pass
                assert acknowledged.acquire(timeout=60)
                time.sleep(rng.uniform(0, 0.5))
                server.kill()
                server.start()
        finally:
            done.set()
        sent = [writer.result() for writer in writers]
        for model, promotion in zip((shared, windowed), promotions, strict=True):
            promotion.result()
            assert server.get(model)["spec"]["seed"] == seeds[-1]

        for model, (x, y) in zip(own, sent, strict=True):
            undisturbed = server.model()
            server.post(f"{undisturbed}/learn", {"X": x, "y": y})
            assert server.get(model)["n_samples"] == len(y)
            assert server.get(f"{model}/weights")["weights"] == server.get(f"{undisturbed}/weights")["weights"]
        x, y = (list(itertools.chain(*parts)) for parts in zip(*sent, strict=True))
        assert_least_squares(server, shared, x, y)
        assert_same_fleet(server, fleet, feeding.result())
        x, y = serving.result()
        eventually(lambda: server.get(windowed)["labels"]["waiting"] == 0)
        assert_least_squares(server, windowed, x, y)
