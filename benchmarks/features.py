"""Every other feature over HTTP, on small and large inputs of odd shapes, beside its obvious peer if it has one.

A peer in process pays for neither HTTP nor a sync, which is most of the time at 100 × 3.
"""

import functools
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from algorithms.model.catalog import ALGORITHMS
from algorithms.specs.spec import TEXTBOOK_RULES
from algorithms.terms.bases.catalog import BASES
from benchmarks import inputs, servers, shapes
from benchmarks.harness import Result, attempt, best_time
from benchmarks.inputs import ARROW, ENCODINGS, LINEAR, arrays, saved
from benchmarks.shapes import CATEGORICAL, FLOAT32, ILL, SHAPES, SMALL, WIDE
from benchmarks.wire import Connection, best_post, timed_post
from tests.server import ROOT, Server

PATIENCE = 0.3
L2 = 1e-4
_SCRIPT = """
import sys, pandas
from sklearn.linear_model import LinearRegression
table = pandas.get_dummies(pandas.read_csv(sys.argv[1], engine="pyarrow"), drop_first=True)
print(LinearRegression().fit(table.drop(columns="y"), table["y"]).coef_)
"""


class Bench(NamedTuple):
    server: Server
    peer: str
    folder: Path
    quick: bool

    def train(self, spec: dict[str, Any], call: str, table: pa.Table) -> servers.Trained:
        return servers.train(self.server, spec, f"{call}?target=y", inputs.arrow(table), ARROW, PATIENCE)

    def metrics(self, model: str, table: pa.Table) -> Any:
        return self.server.post(f"{model}/evaluate", inputs.arrow(table), ARROW, target="y")["metrics"]


def run(quick: bool) -> Iterator[Result]:
    with servers.vermis() as server, servers.app("batch") as peer, servers.scratch() as folder:
        bench = Bench(server, peer, folder, quick)
        for name in ENCODINGS:
            for shape in _shapes_of(name):
                yield from attempt(f"Format {name}, {shape}", _format, bench, name, shape)
        for kind in BASES:
            # A CMAC is for a few inputs, and every level of a category is one.
            for shape in (SMALL, ILL) if kind == "cmac" else (SMALL, CATEGORICAL, ILL):
                yield from attempt(f"Basis `{kind}`, {shape}", _basis, bench, kind, shape)
        for algorithm, entry in ALGORITHMS.items():
            # On these inputs, which are not cues, Rescorla–Wagner is only `sgd` without a bias.
            for rule in entry.rules if algorithm != "rescorla_wagner" else ():
                for shape in SHAPES:
                    yield from attempt(f"Rule `{rule}` of `{algorithm}`, {shape}", _rule, bench, algorithm, rule, shape)
        for trials in 100, 500 if quick else 30_000:
            yield from attempt(f"Rule `rescorla_wagner`, {trials:,} trials", _conditioning, bench, trials)
        for shape in SMALL, WIDE, CATEGORICAL:
            yield from attempt(f"Late labels, {shape}", _late_labels, bench, shape)
            yield from attempt(f"Export and import, {shape}", _export, bench, shape)
        beside = servers.has_mlserver()
        for shape in SMALL, FLOAT32:
            yield from attempt(f"Inference protocol, {shape}", _inference, bench, shape, beside)
        yield from attempt("Command line, `--help`", _help)
        for shape in SMALL, CATEGORICAL:
            yield from attempt(f"Command line, `fit`, {shape}", _command_fit, bench, shape)


def _shapes_of(format: str) -> list[str]:
    if format == "xlsx":
        return [SMALL, CATEGORICAL]
    return [shape for shape in SHAPES if shape != CATEGORICAL or format not in ("JSON", "LIBSVM")]


def _format(case: str, bench: Bench, name: str, shape: str) -> Iterator[Result]:
    """Least squares. The peer's faster solver counts only where it fits as well."""
    encoding = ENCODINGS[name]
    body = encoding.encode(shapes.tables(shape, bench.quick)[0])
    ours = servers.train(bench.server, LINEAR, f"fit{encoding.query}", body, encoding.content_type, PATIENCE)
    mse = ours.reply["metrics"]["fit"]["mse"]
    for solver in "Ridge", "LinearRegression":
        peer_mse = timed_post(bench.peer, f"/{name}?solver={solver}&score=1", body)[1]["mse"]
        if peer_mse <= mse + 1e-4:
            break
    peer = best_time(lambda: timed_post(bench.peer, f"/{name}?solver={solver}", body), patience=PATIENCE)[0]
    note = f"MSE {mse:.5f}, peer {peer_mse:.5f}"
    yield Result(case, "ms", ours.seconds * 1e3, peer * 1e3, f"`{solver}` behind FastAPI", "1x", note=note)


def _basis(case: str, bench: Bench, kind: str, shape: str) -> Iterator[Result]:
    train, test = shapes.tables(shape, bench.quick)
    ours = bench.train(LINEAR | {"basis": {"type": kind}, "l2": L2, "standardize": True}, "fit", train)
    terms = ours.reply["n_terms"]
    note = f"{terms:,} terms; held-out MSE {bench.metrics(ours.model, test)['mse']:.3f}"
    expansion = {
        "polynomial": PolynomialFeatures(include_bias=False),
        "rbf": Nystroem(n_components=terms, random_state=0),
    }.get(kind)
    # `PolynomialFeatures` would multiply the categories' levels too, which is far more work.
    if expansion is None or (kind, shape) == ("polynomial", CATEGORICAL):
        yield Result(case, "ms", ours.seconds * 1e3, note=note)
        return
    pipeline = make_pipeline(StandardScaler(), expansion, Ridge(alpha=L2 * len(train), solver="cholesky"))
    peer = best_time(functools.partial(pipeline.fit, *arrays(train)), patience=PATIENCE)[0]
    x, y = arrays(pa.concat_tables([train, test]))
    note += f", peer {np.mean(np.square(pipeline.predict(x[len(train) :]) - y[len(train) :])):.3f}"
    yield Result(
        case, "ms", ours.seconds * 1e3, peer * 1e3, f"`{type(expansion).__name__}` in process", "1x", note=note
    )


def _rule(case: str, bench: Bench, algorithm: str, rule: str, shape: str) -> Iterator[Result]:
    classify = algorithm != "linear_regression"
    train, test = shapes.tables(shape, bench.quick, classify)
    x, y = arrays(pa.concat_tables([train, test]))
    spec: dict[str, Any] = {"algorithm": algorithm, "rule": rule}
    spec |= {"classes": [0, 1]} if classify else {}
    spec |= {"standardize": True} if rule in TEXTBOOK_RULES else {}
    spec |= {"learning_rate": min(0.01, 0.2 / x.shape[1])} if rule == "sgd" else {}
    seconds, _, model = bench.train(spec, "learn", train)
    if rule in ("auto", "adaptive", "rls"):
        # River is slow, so it gets only the first rows, and both sides are scored after those.
        rows = min(len(train), 60_000 // x.shape[1])
        name, learn = "River", shapes.river(x[:rows], y[:rows], classify)
        if rows < len(train):
            model = bench.server.model(**spec)
            bench.server.post(f"{model}/learn", inputs.arrow(train[:rows]), ARROW, target="y")
    else:
        rows = len(train)
        name, learn = "scikit-learn", shapes.scikit_learn(spec, x[:rows], y[:rows])
    peer, predict = best_time(learn, 2, PATIENCE)
    # A miss rate is the mean square of the error in labels that are 0 or 1.
    peer_loss = np.mean(np.square(predict(x[len(train) :]) - y[len(train) :]))
    metrics = bench.metrics(model, test)
    loss = f"miss rate {1 - metrics['accuracy']:.3f}" if classify else f"MSE {metrics['mse']:.3f}"
    note = f"after {rows:,} rows, held-out {loss}, peer {peer_loss:.3f}"
    yield Result(case, "rows/s", len(train) / seconds, rows / peer, f"{name} in process", "1x", note=note)


def _conditioning(case: str, bench: Bench, trials: int) -> Iterator[Result]:
    cues = np.random.default_rng(0).integers(1_000, size=(trials, 3)).tolist()
    body = b"\n".join(msgspec.json.encode({"x": {f"cue{cue}": 1 for cue in row}, "y": row[0] % 2}) for row in cues)
    ours = servers.train(
        bench.server, {"algorithm": "rescorla_wagner"}, "learn", body, ENCODINGS["NDJSON"].content_type
    )
    yield Result(case, "rows/s", trials / ours.seconds, note="3 of 1,000 cues a trial, in NDJSON")


def _late_labels(case: str, bench: Bench, shape: str) -> Iterator[Result]:
    table, url = shapes.tables(shape, bench.quick)[0], bench.server.url
    ids = [f"row{number}" for number in range(len(table))]
    rows = inputs.arrow(table.drop_columns("y").append_column("key", pa.array(ids)))
    labels = msgspec.json.encode({"id": ids, "y": table["y"].to_pylist()})

    def both() -> float:
        model = bench.server.model()
        bench.server.post(f"{model}/learn", inputs.arrow(table[:100]), ARROW, target="y")
        predicting = timed_post(url, f"{model}/predict?id=key", rows, ARROW)[0]
        labelling, reply = timed_post(url, f"{model}/labels", labels)
        if reply["learned"] != len(ids):
            raise RuntimeError(f"{reply['learned']} labels of {len(ids)} were learned")
        return predicting + labelling

    seconds, limit = min(both(), both()), bench.train(LINEAR, "learn", table).seconds
    note = "`predict` with IDs, then `labels`; the limit is `learn` on the same rows"
    yield Result(case, "ms", seconds * 1e3, limit=limit * 1e3, note=note)


def _export(case: str, bench: Bench, shape: str) -> Iterator[Result]:
    model = bench.train(LINEAR, "fit", shapes.tables(shape, bench.quick)[0]).model
    copies = (f"{model}-{number}/import" for number in range(3))
    with Connection(bench.server.url) as connection:
        out, file = best_time(lambda: connection.call("GET", f"{model}/export"))
        back = best_time(lambda: connection.call("PUT", next(copies), file, "application/octet-stream"))[0]
    yield Result(case, "ms", (out + back) * 1e3, note=f"{len(file):,} bytes; the export takes {out * 1e3:.1f} ms")


def _inference(case: str, bench: Bench, shape: str, beside: bool) -> Iterator[Result]:
    table = shapes.tables(shape, bench.quick)[0]
    x, y = arrays(table)
    model, body = bench.train(LINEAR, "fit", table).model, inputs.tensor(x)
    repeats = 50 if shape == SMALL else 3
    seconds, reply = best_post(bench.server.url, f"{model.replace('/v1/', '/v2/')}/infer", body, repeats=repeats)
    if not beside:
        yield Result(case, "ms", seconds * 1e3)
        return
    with servers.mlserver(x, y) as (url, paths):
        peer, peer_reply = best_post(url, paths["unbatched"], body, repeats=repeats)
    difference = np.abs(np.subtract(reply["outputs"][0]["data"], peer_reply["outputs"][0]["data"])).max()
    yield Result(case, "ms", seconds * 1e3, peer * 1e3, "MLServer", "1x", note=f"predictions within {difference:.0e}")


def _python(*arguments: str | Path) -> float:
    command = [sys.executable, *arguments]
    return best_time(lambda: subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.DEVNULL), patience=2)[0]


def _help(case: str) -> Iterator[Result]:
    seconds, limit = _python("-m", "service", "--help"), _python("-c", "")
    yield Result(case, "s", seconds, target="≤ 0.3", limit=limit, note="the limit is Python's own start")


def _command_fit(case: str, bench: Bench, shape: str) -> Iterator[Result]:
    file = saved(bench.folder / "table.csv", inputs.csv(shapes.tables(shape, bench.quick)[0]))
    model = bench.server.model().rpartition("/")[2]
    seconds = _python("-m", "service", "fit", model, file, "--target", "y", "--url", bench.server.url, "--json")
    yield Result(case, "s", seconds, _python("-c", _SCRIPT, file), "a pandas and scikit-learn script", "1x")
