"""Partitioned fits on one and two workers, and on data four times their memory."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from distributed import Client

from benchmarks.harness import Result, attempt, best_time
from service.partitioned import fit_files
from service.partitioned.cluster import local_cluster

WIDTH = 50
TRUTH = np.linspace(-0.5, 0.5, WIDTH)
TARGETS = {"linear_regression": "y", "logistic_regression": "up", "gaussian_bayes": "up"}
WORKER_MEMORY = 512 << 20


def run(quick: bool) -> Iterator[Result]:
    for algorithm in TARGETS:
        yield from attempt(f"{algorithm}, 2 workers", _scaling, algorithm, 5_000 if quick else 2_000_000)
    rows = 5_000 if quick else -(-4 * 2 * WORKER_MEMORY // (8 * WIDTH))
    yield from attempt("linear_regression, data past the workers' memory", _past_memory, rows)


def _scaling(case: str, algorithm: str, rows: int) -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        path = _write(Path(folder), rows)
        (one, alone), (two, shared) = (_timed(algorithm, path, workers) for workers in (1, 2))
    note = f"{rows:,} × {WIDTH}, one Parquet file; the weights differ by {np.abs(alone - shared).max():.1e}"
    yield Result(case, "s", two, one, "1 worker", note=note)


def _timed(algorithm: str, path: Path, workers: int) -> tuple[float, Any]:
    with local_cluster(workers) as cluster:
        # The first fit loads the kernels.
        _fit(algorithm, path, cluster)
        return best_time(lambda: _fit(algorithm, path, cluster))


def _past_memory(case: str, rows: int) -> Iterator[Result]:
    with (
        tempfile.TemporaryDirectory() as folder,
        local_cluster(2, WORKER_MEMORY) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        path, workers = _write(Path(folder), rows), client.nthreads()
        seconds, weights = best_time(lambda: _fit("linear_regression", path, cluster), repeats=1)
        assert client.nthreads() == workers, "A worker ran out of memory, and was replaced."
        peak = max(client.run(lambda dask_worker: max(dask_worker.monitor.quantities["memory"])).values())
    error = np.abs(weights - TRUTH).max() * rows**0.5
    assert error < 5
    note = (
        f"{8 * WIDTH * rows / 2**30:.1f} GiB of values on 2 workers of {WORKER_MEMORY >> 20} MiB, seen to use at most "
        f"{peak >> 20} MiB; the weights are within {error:.1f} standard errors of the true ones"
    )
    yield Result(case, "s", seconds, note=note)


def _fit(algorithm: str, path: Path, cluster: Any) -> Any:
    roles = {"target": [TARGETS[algorithm]], "ignore": list({"y", "up"} - {TARGETS[algorithm]})}
    results = fit_files({"algorithm": algorithm}, [str(path)], roles, cluster.scheduler_address)[1]
    return np.array(list(results["weights"].values()))


def _write(folder: Path, rows: int) -> Path:
    rng, path, step = np.random.default_rng(0), folder / "rows.parquet", 100_000

    def group(count: int) -> pa.Table:
        x = rng.normal(size=(WIDTH, count))
        y = TRUTH @ x + rng.normal(size=count)
        return pa.table({f"x{at}": column for at, column in enumerate(x)} | {"y": y, "up": y > 0})

    with pq.ParquetWriter(path, group(1).schema, compression="none", use_dictionary=False) as writer:
        for start in range(0, rows, step):
            writer.write_table(group(min(step, rows - start)))
    return path
