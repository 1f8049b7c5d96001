"""The `auto` basis beside LightGBM on tables, and beside River's trees and forests on streams. All keep their defaults.

Loss is RMSE or log loss. The data sets that the basis' constants were chosen on are reported apart from the others.
"""

import json
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple, cast

import lightgbm
import numpy as np
import pandas as pd
from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor
from river import forest, preprocessing, tree
from threadpoolctl import threadpool_limits

from algorithms.data.rows import Rows, coded
from algorithms.model.catalog import SPECS
from algorithms.model.fitting import fit, numbered
from algorithms.model.learning import learn
from algorithms.model.model import Model
from algorithms.model.predict.inference import predict
from algorithms.numerics.arrays import Array, Floats
from algorithms.numerics.partitions import LocalPartitions
from benchmarks import accuracy, servers
from benchmarks.harness import Result, attempt, best_time, reference_data, summed_up, wanted
from benchmarks.load import load
from benchmarks.wire import timed_post

STREAMS = {name: source for name, source in accuracy.STREAMS.items() if name not in accuracy.OPTIONS}
"""Those without text, which River's trees cannot read."""
SPLITS = 3
DELAY = 48
"""A stream is predicted this many rows at a time, and then those rows are learned."""
LEAST_CHANCE = 1e-3
"""On streams, for everyone. River's trees give exact zeros, which would swamp their loss."""
FEWEST_ROWS, SMALL_ROWS = 1_000, 2_500
"""Tables are timed beside LightGBM from the first, and beside EBM up to the second."""
PATIENCE = 2.5
"""A peer's fit is stopped once it has lost by this many times the target."""
OVER = "over that, since the peer was stopped"


class Table(NamedTuple):
    x: pd.DataFrame
    y: Array
    """Targets, or class numbers."""
    classes: int
    """0 for regression."""

    def take(self, rows: Any) -> "Table":
        return Table(self.x.iloc[rows], self.y[rows], self.classes)

    def rows(self) -> Rows:
        numbers = self.x.select_dtypes(exclude="category")
        words = self.x.select_dtypes("category").astype(object)
        levels = {name: coded(column.where(column.notna(), None).tolist()) for name, column in words.items()}
        rows = Rows(tuple(numbers), np.ascontiguousarray(numbers, float), levels)
        if self.classes:
            rows.labels = coded(self.y.tolist())
        else:
            rows.y = self.y[:, None].astype(float)
        return rows

    def loss(self, answers: Floats, least: float = 1e-15) -> float:
        """Of predictions, or of rows × classes of probabilities."""
        if self.classes:
            return float(-np.log(np.maximum(answers[np.arange(len(self.y)), self.y], least)).mean())
        return float(np.sqrt(np.square(answers - self.y).mean()))


def run(quick: bool) -> Iterator[Result]:
    # As the service does.
    threadpool_limits(1, "blas")
    for count in (1_000,) if quick else (1_000, 10_000, 100_000, 1_000_000):
        yield from attempt(f"Time of `fit`, {count:,} rows", _fit_time, count)
    yield from attempt("`predict` over HTTP, 1 row, 64 connections", _served, _made_up(300 if quick else 10_000), quick)
    table = _made_up(300 if quick else 100_000)
    yield from attempt("Speed of `learn`, regression", _learn_speed, table)
    yield from attempt("Speed of `learn`, two classes", _learn_speed, _in_two(table))
    if (folder := reference_data()) is None:
        return
    tables = json.loads((folder / "tables/targets.json").read_text("utf-8"))
    tables = {name: (f"tables/{name}.csv.gz", of["target"], of["task"] != "regression") for name, of in tables.items()}
    if not quick:
        whole = {name: read(folder, *source) for name, source in tables.items()}
        larger = {name: table for name, table in whole.items() if len(table.y) >= FEWEST_ROWS}
        smaller = {name: table for name, table in whole.items() if len(table.y) <= SMALL_ROWS}
        yield from attempt(f"Time of `fit`, tables of {FEWEST_ROWS:,} rows or more", _speeds, larger, _folds_time, 2)
        yield from attempt(
            f"Time of `fit`, tables of {SMALL_ROWS:,} rows or fewer", _speeds, smaller, _additive_time, 20
        )
    yield from _halves("Table", tables, folder, quick, _on_table, "0.90, none above 1.05")
    yield from _halves("Stream", STREAMS, folder, quick, _on_stream, "0.80, none above 1.02")


def _halves(
    kind: str,
    sources: dict[str, tuple[str, str, bool]],
    folder: Path,
    quick: bool,
    measure: Callable[[Table], tuple[float, float, str]],
    target: str,
) -> Iterator[Result]:
    for half, tuned in ("tuned on", True), ("not tuned on", False):
        names, ratios = [name for name in sources if (name in accuracy.TUNED) == tuned][: 1 if quick else None], {}
        for name in names:
            if wanted(case := f"{kind}, {half}: {name}"):
                table = read(folder, *sources[name])
                ours, theirs, peer = measure(table.take(slice(300)) if quick else table)
                ratios[name] = ours / theirs
                yield Result(case, "log loss" if table.classes else "RMSE", ours, theirs, peer, detail=True)
        if ratios:
            yield summed_up(f"{kind}s, {half}", ratios, "of the peer's loss", target)


def read(folder: Path, path: str, target: str, classify: bool) -> Table:
    x = pd.read_csv(folder / path)
    y = x.pop(target)
    # The other torques of `sarcos` are targets too.
    x = x.loc[:, ~x.columns.str.startswith("torque")]
    x = x.astype(dict.fromkeys(x.select_dtypes(exclude=["number", "bool"]), "category"))
    x.columns = [f"c{at}" for at in range(x.shape[1])]
    return Table(x, pd.factorize(y)[0], y.nunique()) if classify else Table(x, y.to_numpy(float), 0)


def _made_up(count: int) -> Table:
    """Friedman's first function, of five columns among twenty."""
    rng = np.random.default_rng(0)
    x = rng.random((count, 20))
    y = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3] + 5 * x[:, 4]
    return Table(pd.DataFrame(x).add_prefix("c"), y + rng.normal(size=count), 0)


def _in_two(table: Table) -> Table:
    return Table(table.x, (table.y > np.median(table.y)).astype(int), 2)


def _blank(table: Table) -> Model:
    algorithm = "logistic_regression" if table.classes else "linear_regression"
    classes = {"classes": list(range(table.classes))} if table.classes else {}
    return Model.create(SPECS.validate_python({"algorithm": algorithm, "basis": {"type": "auto"}, **classes}))


def _fitted(table: Table, rows: Rows) -> Model:
    return fit(_blank(table).config, LocalPartitions(list(numbered([rows]))))


def _answers(model: Model, rows: Rows) -> Floats:
    reply = predict(model, rows, [])
    return np.array(reply.get("probabilities", reply["predictions"]))


def _settings(table: Table) -> dict[str, Any]:
    many = {"objective": "multiclass", "num_class": table.classes}
    return {"verbose": -1} | {0: {"objective": "l2"}, 2: {"objective": "binary"}}.get(table.classes, many)


def _on_table(table: Table) -> tuple[float, float, str]:
    """Geometric means over random splits, each with a quarter of the rows held out."""
    ours, theirs = [], []
    for seed in range(SPLITS):
        order = np.random.default_rng(seed).permutation(len(table.y))
        train, test = map(table.take, np.split(order, [len(order) * 3 // 4]))
        ours.append(test.loss(_answers(_fitted(train, train.rows()), test.rows())))
        answers = np.asarray(lightgbm.train(_settings(table), lightgbm.Dataset(train.x, train.y)).predict(test.x))
        theirs.append(test.loss(np.column_stack([1 - answers, answers]) if table.classes == 2 else answers))
    return geometric_mean(ours), geometric_mean(theirs), "LightGBM"


def _our_time(table: Table) -> float:
    _fitted(table, table.take(slice(None, None, 1 + len(table.y) // 200)).rows())
    return best_time(partial(_fitted, table, table.rows()))[0]


def _folds_time(table: Table, limit: float) -> tuple[float, str]:
    def folds() -> object:
        data, stops = lightgbm.Dataset(table.x, table.y), [lightgbm.early_stopping(50, verbose=False), _Deadline(limit)]
        return lightgbm.cv(_settings(table), data, 2_000, nfold=4, stratified=False, callbacks=cast(Any, stops))

    return _time_within(folds, limit), "LightGBM, four folds stopped early"


def _additive_time(table: Table, limit: float) -> tuple[float, str]:
    machine = ExplainableBoostingClassifier if table.classes else ExplainableBoostingRegressor
    return _time_within(lambda: machine(callback=_Deadline(limit)).fit(table.x, table.y), limit), "interpret's EBM"


class _Deadline:
    """A peer's callback, perhaps in another process."""

    def __init__(self, seconds: float) -> None:
        self.end = time.time() + seconds

    def __call__(self, *_: object) -> None:
        if time.time() > self.end:
            raise TimeoutError


def _time_within(work: Callable[[], object], limit: float) -> float:
    try:
        return min(best_time(work)[0], limit)
    except TimeoutError:
        return limit


def _beside(case: str, table: Table, peer_time: Callable[[Table, float], tuple[float, str]], target: int) -> Result:
    ours = _our_time(table)
    theirs, peer = peer_time(table, limit := PATIENCE * target * ours)
    return Result(case, "s", ours, theirs, peer, f"{target}x", note=OVER if theirs == limit else "")


def _fit_time(case: str, count: int) -> Iterator[Result]:
    yield _beside(case, _made_up(count), _folds_time, 2)


def _speeds(
    case: str, tables: dict[str, Table], peer_time: Callable[[Table, float], tuple[float, str]], target: int
) -> Iterator[Result]:
    each = {name: _beside(f"{case}: {name}", table, peer_time, target) for name, table in tables.items()}
    yield from (replace(result, detail=True) for result in each.values())
    ratios, peer = {name: result.ratio or 0.0 for name, result in each.items()}, next(iter(each.values())).peer_name
    summary = summed_up(case, ratios, f"times as fast as {peer}", f"{target}x")
    stopped = sum(result.note == OVER for result in each.values())
    yield replace(summary, note=summary.note + f"; {stopped} are {OVER}" * bool(stopped))


def _served(case: str, table: Table, quick: bool) -> Iterator[Result]:
    x, rates = table.x.to_numpy().tolist(), []
    with servers.vermis() as server, servers.app("boosted") as peer:
        model = server.model(basis={"type": "auto"})
        requests = [(f"{model}/predict", json.dumps({"X": [row]}).encode()) for row in x[:256]]
        for url in server.url, peer:
            timed_post(url, f"{model}/fit", json.dumps({"X": x, "y": table.y.tolist()}).encode())
            timed_post(url, *requests[0])
            rates.append(load(url, requests, 1 if quick else 4, 64).rate)
    yield Result(case, "requests/s", rates[0], rates[1], "LightGBM behind FastAPI", "5x")


def our_stream(table: Table) -> float:
    model, rows, answers = _blank(table), table.rows(), []
    for start in range(0, len(rows), DELAY):
        block = rows[start : start + DELAY]
        answers.append(_answers(model, block))
        model = learn(model, block).model
    # Nobody has seen a label when the first rows are predicted.
    return table.take(slice(DELAY, None)).loss(np.concatenate(answers[1:]), LEAST_CHANCE)


def _rivers(table: Table) -> dict[str, Any]:
    """The regressors have linear models in their leaves, so they get the scaler that River's own examples give them."""
    if table.classes:
        peers = (
            forest.ARFClassifier(seed=0),
            tree.HoeffdingAdaptiveTreeClassifier(seed=0),
            tree.HoeffdingTreeClassifier(),
        )
        return {type(peer).__name__: peer for peer in peers}
    others = forest.ARFRegressor(seed=0), tree.HoeffdingAdaptiveTreeRegressor(seed=0), tree.HoeffdingTreeRegressor()
    return {type(peer).__name__: preprocessing.StandardScaler() | peer for peer in others}


def river_streams(table: Table) -> dict[str, float]:
    pairs, losses = (
        list(zip(pd.get_dummies(table.x, dtype=float).to_dict("records"), table.y.tolist(), strict=True)),
        {},
    )
    for name, peer in _rivers(table).items():
        answers: list[Any] = []
        for start in range(DELAY, len(pairs), DELAY):
            for x, y in pairs[start - DELAY : start]:
                peer.learn_one(x, y)
            answer = peer.predict_proba_one if table.classes else peer.predict_one
            answers += [answer(x) for x, _ in pairs[start : start + DELAY]]
        if table.classes:
            answers = [[each.get(label, 0.0) for label in range(table.classes)] for each in answers]
        losses[name] = table.take(slice(DELAY, None)).loss(np.array(answers), LEAST_CHANCE)
    return losses


def _on_stream(table: Table) -> tuple[float, float, str]:
    peers = river_streams(table)
    best = min(peers, key=peers.__getitem__)
    return our_stream(table), peers[best], best


def _learn_speed(case: str, table: Table) -> Iterator[Result]:
    rows = table.rows()
    learn(_blank(table), rows[:200])
    ours = len(rows) / best_time(partial(learn, _blank(table), rows), repeats=1)[0]
    name, peer = next(iter(_rivers(table).items()))
    records, start = table.x.to_dict("records"), time.perf_counter()
    deadline, note = start + PATIENCE * 5 * len(rows) / ours, ""
    for x, y in zip(records, table.y.tolist(), strict=True):
        peer.learn_one(x, y)
        if time.perf_counter() > deadline:
            note = OVER
            break
    yield Result(case, "rows/s", ours, len(rows) / (time.perf_counter() - start), name, "5x", note=note)
