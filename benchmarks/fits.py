"""`fit` over HTTP, upload included, beside scikit-learn. The limit is the upload to an empty app."""

import functools
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import sklearn
from glum import GeneralizedLinearRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.svm import SVC

from algorithms.numerics.arrays import Floats
from benchmarks import inputs, servers
from benchmarks.harness import Result, attempt, best_time
from benchmarks.inputs import ARROW, LINEAR, LOGISTIC, gaussian, saved, table_of
from benchmarks.wire import JSON, best_post, timed_post
from tests.server import Server

FIT = "fit?target=y"
LEVELS = (5, 10, 20, 50, 100, 300, 1_000)
SAME = 1e-8
"""How near in log loss the peer must come to count as at the same optimum."""


class Bench(NamedTuple):
    server: Server
    empty: str
    folder: Path
    shrink: int


def run(quick: bool) -> Iterator[Result]:
    with (
        servers.vermis() as server,
        servers.app("empty") as empty,
        servers.scratch() as folder,
        sklearn.config_context(assume_finite=True),
    ):
        bench = Bench(server, empty, folder, 200 if quick else 1)
        for name, classes, measure in ("Least squares", 0, _least_squares), ("Logistic", 2, _logistic):
            yield from attempt(f"{name} from Arrow, 1M × 50", measure, bench)
            yield from attempt(f"{name} from Arrow, 1M × 50, peak memory", _peak, bench, classes)
        _large.cache_clear()
        yield from attempt("Least squares from JSON, 100k × 20", _json, bench)
        yield from attempt("Default logistic from CSV, 25k × 400", _csv, bench, 25_000, ())
        yield from attempt("Default logistic from CSV, 300k × 7 categories", _csv, bench, 300_000, LEVELS)
        for name, classes in ("least squares", 0), ("logistic", 2):
            yield from attempt(f"`cv=5` from Arrow, {name}, 100k × 50", _folds, bench, classes)
        yield from _pipelines(bench)


@functools.lru_cache(1)
def _large(bench: Bench, classes: int) -> tuple[Floats, Floats, Path]:
    x, y = gaussian(1_000_000 // bench.shrink, 50, classes)
    return x, y, saved(bench.folder / "large", inputs.arrow(table_of(x, y)))


def _weights(reply: dict[str, Any]) -> Floats:
    return np.array([reply["weights"][f"x{j + 1}"] for j in range(len(reply["weights"]))])


def _least_squares(case: str, bench: Bench) -> Iterator[Result]:
    x, y, file = _large(bench, 0)
    seconds, reply, _ = servers.train(bench.server, LINEAR, FIT, file, ARROW)
    limit = best_post(bench.empty, "/", file, repeats=2)[0]
    usual, peer = best_time(lambda: LinearRegression().fit(x, y), patience=3)
    ridge = best_time(lambda: Ridge(alpha=0, solver="cholesky").fit(x, y))[0]
    note = f"weights within {np.abs(_weights(reply) - peer.coef_).max():.0e}; `LinearRegression` takes {usual:.3g} s"
    yield Result(case, "s", seconds, ridge, "Cholesky `Ridge` in process", "1x", limit, note)


def _logistic(case: str, bench: Bench) -> Iterator[Result]:
    x, y, file = _large(bench, 2)
    seconds, reply, _ = servers.train(bench.server, LOGISTIC, FIT, file, ARROW)
    limit = best_post(bench.empty, "/", file, repeats=2)[0]

    def loss(weights: Floats, bias: float) -> float:
        return float(np.logaddexp(0, (1 - 2 * y) * (x @ weights + bias)).mean())

    ours = loss(_weights(reply), reply["bias"])
    for tol in 1e-3, 1e-4, 1e-6, 1e-8:
        model = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=tol)
        peer_seconds, peer = best_time(functools.partial(model.fit, x, y), patience=3)
        if (peer_loss := loss(peer.coef_[0], peer.intercept_[0])) <= ours + SAME:
            break
    note = f"log loss {ours:.9f}, peer {peer_loss:.9f} at tol {tol:g}"
    yield Result(case, "s", seconds, peer_seconds, "`newton-cholesky` in process", "2x", limit, note)


def _peak(case: str, bench: Bench, classes: int) -> Iterator[Result]:
    """On a new server, which has no freed memory to use again."""
    x, y, file = _large(bench, classes)
    data = (x.nbytes + y.nbytes) / servers.MB
    with servers.vermis() as server:
        model, before = server.model(**LOGISTIC if classes else LINEAR), servers.reset_peak(server)
        timed_post(server.url, f"{model}/{FIT}", file, ARROW)
        peak = servers.memory(server, "VmHWM")
    note = f"the process grew from {before:,.0f} MB to {peak:,.0f}, for {data:,.0f} MB of data"
    yield Result(case, "× the data", (peak - before) / data, target="≤ 1.5", note=note)


def _json(case: str, bench: Bench) -> Iterator[Result]:
    file = saved(bench.folder / "body", inputs.json(table_of(*gaussian(100_000 // bench.shrink, 20))))
    seconds, reply, _ = servers.train(bench.server, LINEAR, "fit", file, JSON)
    with servers.app("batch") as url:
        peer_seconds, peer = best_post(url, "/JSON?solver=Ridge", file)
    note = f"weights within {np.abs(_weights(reply) - peer['weights']).max():.0e}"
    limit = best_post(bench.empty, "/", file)[0]
    yield Result(case, "s", seconds, peer_seconds, "Cholesky `Ridge` behind FastAPI", "5x", limit, note)


def _csv(case: str, bench: Bench, rows: int, levels: tuple[int, ...]) -> Iterator[Result]:
    """Each side reads the file and fits under its defaults. Levels have Zipf's frequencies."""
    rng, rows = np.random.default_rng(0), max(rows // bench.shrink, 1_000)
    if levels:
        codes = [(count ** rng.random(rows)).astype(int) for count in levels]
        frame = pd.DataFrame({f"c{j}": np.char.add("v", each.astype(str)) for j, each in enumerate(codes)})
        score = sum(rng.normal(0, 0.5, count)[each] for count, each in zip(levels, codes, strict=True))
    else:
        frame = pd.DataFrame(rng.normal(size=(rows, 400)).round(5)).add_prefix("x")
        score = frame.to_numpy() @ rng.normal(0, 0.07, 400)
    file = bench.folder / "body.csv"
    frame.assign(y=(score + rng.logistic(size=rows) > 0).astype(int)).to_csv(file, index=False)
    seconds, reply, _ = servers.train(bench.server, LOGISTIC, FIT, file, inputs.CSV)

    def read_and_fit(model: Any) -> None:
        table = pd.read_csv(file, engine="pyarrow", dtype=dict.fromkeys(frame if levels else (), "category"))
        model.fit(table.drop(columns="y"), table["y"])

    peers = {
        "scikit-learn": make_pipeline(*[OneHotEncoder()] * bool(levels), LogisticRegression()),
        "glum": GeneralizedLinearRegressor(family="binomial", alpha=1 / rows, l1_ratio=0),
    }
    with warnings.catch_warnings(action="ignore"):
        taken, name = min((best_time(functools.partial(read_and_fit, peer))[0], name) for name, peer in peers.items())
    limit, note = best_post(bench.empty, "/", file)[0], f"{reply['n_terms']:,} terms, l2 {reply['l2']:.2g}"
    yield Result(case, "s", seconds, taken, f"pandas and {name} in process", "2x", limit, note)


def _folds(case: str, bench: Bench, classes: int) -> Iterator[Result]:
    file = saved(bench.folder / "body", inputs.arrow(table_of(*gaussian(100_000 // bench.shrink, 50, classes))))
    spec = LOGISTIC if classes else LINEAR
    one, folded = (servers.train(bench.server, spec, call, file, ARROW).seconds for call in (FIT, f"{FIT}&cv=5"))
    yield Result(case, "s", folded, one, "the same without `cv`", "0.33x")


def _pipelines(bench: Bench) -> Iterator[Result]:
    """Both sides solve the same problem, so each peer's penalty is `l2` in its own terms."""
    l2, rows = 1e-4, 100_000 // bench.shrink
    centres = np.random.default_rng(2).normal(size=(200, 4))
    gaussians = FunctionTransformer(lambda x: rbf_kernel(x, centres, gamma=0.25))
    ridge = functools.partial(Ridge, alpha=l2 * rows, solver="cholesky", copy_X=False)
    polynomial = functools.partial(PolynomialFeatures, include_bias=False)

    spec = LINEAR | {"l2": l2, "basis": {"type": "polynomial", "degree": 3}}
    peers = [make_pipeline(polynomial(3), ridge())]
    yield from attempt("Cubic basis, ridge, 100k × 10", _pipeline, bench, spec, peers, rows, 10, "2x")

    spec = LINEAR | {"l2": l2, "basis": {"type": "rbf", "centers": centres.tolist(), "scale": 2}}
    peers = [make_pipeline(gaussians, ridge())]
    yield from attempt("200 RBFs, ridge, 100k × 4", _pipeline, bench, spec, peers, rows, 4, "2x")

    spec = LOGISTIC | {"l2": l2, "basis": {"type": "polynomial", "degree": 2}}
    logistic = functools.partial(LogisticRegression, C=1 / (l2 * rows), max_iter=1_000)
    peers = [make_pipeline(polynomial(2), logistic(solver=solver)) for solver in ("lbfgs", "newton-cholesky")]
    yield from attempt("Quadratic basis, logistic, 100k × 10", _pipeline, bench, spec, peers, rows, 10, "2x")

    spec = {"algorithm": "svm", "kernel": {"type": "rbf"}}
    peers = [make_pipeline(StandardScaler(), SVC(gamma="auto", cache_size=4_000))]
    yield from attempt("RBF SVM, 12k × 64", _pipeline, bench, spec, peers, rows * 12 // 100, 64, "3x")
    yield from attempt("RBF SVM, 20k × 50", _pipeline, bench, spec, peers, rows // 5, 50, "3x")


def _pipeline(
    case: str, bench: Bench, spec: dict[str, Any], peers: list[Any], rows: int, width: int, target: str
) -> Iterator[Result]:
    x, y = gaussian(rows + 2_000, width)
    y += x[:, 0] * x[:, 1] + np.cos(2 * x[:, 2])
    if classify := spec["algorithm"] != "linear_regression":
        y = (y > 0).astype(int)
    file = saved(bench.folder / "body", inputs.arrow(table_of(x[:rows], y[:rows])))
    seconds, _, model = servers.train(bench.server, spec, FIT, file, ARROW)
    runs = (best_time(functools.partial(peer.fit, x[:rows], y[:rows])) for peer in peers)
    peer_seconds, peer = min(runs, key=lambda run: run[0])

    x, y = x[rows:], y[rows:]
    metrics = bench.server.post(f"{model}/evaluate", {"X": x.tolist(), "y": y.tolist()})["metrics"]
    if not classify:
        note = f"held-out MSE {metrics['mse']:.5f}, peer {np.mean(np.square(peer.predict(x) - y)):.5f}"
    elif hasattr(peer, "predict_proba"):
        note = f"held-out log loss {metrics['log_loss']:.5f}, peer {log_loss(y, peer.predict_proba(x)):.5f}"
    else:
        note = f"held-out accuracy {metrics['accuracy']:.4f}, peer {peer.score(x, y):.4f}"
    limit = best_post(bench.empty, "/", file)[0]
    yield Result(case, "s", seconds, peer_seconds, "scikit-learn pipeline in process", target, limit, note)
