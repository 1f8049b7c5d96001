"""A fast stream to a wide model takes in more rows for each commit. What it learns must not show that."""

import io

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.datasets import dump_svmlight_file

from tests.server import Server
from tests.wire import NDJSON, refusal

LIBSVM = "text/x-libsvm"
ROWS, WIDTH, STORED = 40_000, 60_000, 30


@pytest.fixture(scope="module")
def lines():
    rng = np.random.default_rng(0)
    indices = rng.integers(WIDTH // STORED, size=(ROWS, STORED)) + WIDTH // STORED * np.arange(STORED)
    stored = rng.uniform(1, 2, indices.size).round(4), indices.ravel().astype(np.int32)
    x = csr_array((*stored, np.arange(ROWS + 1, dtype=np.int32) * STORED), (ROWS, WIDTH))
    file = io.BytesIO()
    dump_svmlight_file(x, x @ rng.normal(size=WIDTH), file, zero_based=False)
    return file.getvalue().splitlines(keepends=True)


def as_ndjson(line):
    y, *pairs = line.split()
    return b'{"x": {%b}, "y": %b}\n' % (b", ".join(b'"x%b": %b' % tuple(pair.split(b":")) for pair in pairs), y)


@pytest.mark.parametrize("content_type", [LIBSVM, NDJSON])
def test_it_stops_at_a_bad_row_resumes_and_survives_a_kill(lines, content_type, tmp_path):
    sent, bad = lines if content_type == LIBSVM else list(map(as_ndjson, lines)), 33_333
    with Server("--data-dir", tmp_path) as server:
        whole, by_parts = (server.model(rule="adaptive", sparse=True) for _ in range(2))
        for start in range(0, ROWS, 1_500):
            server.post(f"{by_parts}/learn", b"".join(lines[start : start + 1_500]), LIBSVM)

        broken = b"".join([*sent[:bad], b"oops\n", *sent[bad + 1 :]])
        problem = refusal(server.send(f"{whole}/learn", broken, content_type, stream="s"), 422)
        assert (problem["row"], problem["learned"], problem["offset"]) == (bad + 1, bad, bad)
        reply = server.post(f"{whole}/learn", b"".join(sent), content_type, stream="s")
        assert (reply["duplicates"], reply["learned"]) == (bad, ROWS - bad)

        server.kill()
        server.start()
        found, expected = (server.get(f"{model}/weights")["weights"] for model in (whole, by_parts))
        assert found == pytest.approx(expected, rel=1e-9, abs=1e-12)
