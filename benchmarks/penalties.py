"""A default `fit`'s held-out loss beside that of `"l2": "auto"` on each reference table, and what choosing costs.

A table is shuffled and a quarter is held out. The rest is fitted whole, and cut to 400 rows. Losses are the mean
squared error or the log loss, summed over the shuffles.
"""

import functools
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from algorithms.data.rows import Rows, coded
from algorithms.model import fitting
from algorithms.model.catalog import SPECS
from algorithms.model.folds import cross_validated
from algorithms.model.model import Model
from algorithms.numerics.partitions import LocalPartitions
from algorithms.objectives.logistic import probabilities
from algorithms.objectives.losses import losses
from benchmarks.harness import Result, attempt, best_time, reference_data

TUNED_ON = ("adult", "ames", "bike", "concrete", "ctg", "german", "kin8nm", "sonar", "wine")
"""The only tables that constants may be chosen on."""
CUT, SHUFFLES = 400, 3


def run(quick: bool) -> Iterator[Result]:
    rows, width = (500, 20) if quick else (20_000, 500)
    for name, classifies in ("least squares", False), ("logistic", True):
        yield from attempt(f'"l2": "auto", {name}, {rows:,} × {width}', _cost, rows, width, classifies)
        yield from attempt(f"`cv=5`, {name}, {5 * rows:,} × 50", _folds_cost, 5 * rows, 50, classifies)
    if (folder := reference_data()) is None:
        return
    targets = json.loads((folder / "tables/targets.json").read_text())
    for name in ["sonar"] if quick else sorted(targets, key=lambda name: (name not in TUNED_ON, name)):
        case = f"Default penalty, {'tuned on' if name in TUNED_ON else 'held out'}: {name}"
        yield from attempt(case, _compare, pd.read_csv(folder / f"tables/{name}.csv.gz"), targets[name])


def rows_of(frame: pd.DataFrame, target: str, classifies: bool) -> Rows:
    numbers = frame.drop(columns=target).select_dtypes("number")
    words = frame.drop(columns=[target, *numbers]).astype(object).where(frame.notna(), None)
    columns = {str(name): coded(words[name].tolist()) for name in words}
    rows = Rows(tuple(numbers), np.ascontiguousarray(numbers.to_numpy(float)), columns)
    if classifies:
        rows.labels = coded(frame[target].tolist())
    else:
        rows.y = frame[[target]].to_numpy(float)
    return rows


def fitted(rows: Rows, **spec: Any) -> Model:
    algorithm = "linear_regression" if rows.labels is None else "logistic_regression"
    config = Model.create(SPECS.validate_python({"algorithm": algorithm, **spec})).config
    return fitting.fit(config, LocalPartitions(list(fitting.numbered([rows]))))


def _made_up(count: int, width: int, classifies: bool) -> Rows:
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(count, width))).add_prefix("x")
    y = frame.to_numpy() @ rng.normal(size=width) / width**0.5 + rng.logistic(size=count)
    return rows_of(frame.assign(y=y > 0 if classifies else y), "y", classifies)


def _cost(case: str, count: int, width: int, classifies: bool) -> Iterator[Result]:
    rows = _made_up(count, width, classifies)
    with threadpool_limits(1, "blas"):
        one, chosen = (best_time(functools.partial(fitted, rows, l2=l2))[0] for l2 in (1e-4, "auto"))
    yield Result(case, "s", chosen, one, "one fit", "0.33x")


def _folds_cost(case: str, count: int, width: int, classifies: bool) -> Iterator[Result]:
    rows = _made_up(count, width, classifies)
    whole = LocalPartitions(list(fitting.numbered([rows])))
    one = best_time(functools.partial(fitted, rows))[0]
    folded = best_time(lambda: cross_validated(fitted(rows), whole, 5, ordered=False))[0]
    yield Result(case, "s", folded, one, "one fit", "0.33x")


def _judged(model: Model, rows: Rows) -> list[float]:
    """The mean loss; and for classes, the rarest one's mean probability and its observed rate."""
    scores, classes = model.scores(rows), model.state.classes
    if classes is None or rows.labels is None:
        return [float(np.square(scores - rows.y).mean()), 0.0, 0.0]
    y, rarest = classes.targets(rows.labels), int(classes.totals.argmin())
    loss = losses(model.config.family, y, scores).mean()
    return [float(loss), float(probabilities(scores)[:, rarest].mean()), float((y == rarest).mean())]


def _compare(case: str, frame: pd.DataFrame, task: dict[str, str]) -> Iterator[Result]:
    target, classifies, kept = task["target"], task["task"] != "regression", 3 * len(frame) // 4
    for size in sorted({kept, min(kept, CUT)}, reverse=True):
        sums, penalised = np.zeros((2, 3)), 0
        for seed in range(SHUFFLES):
            shuffled = frame.sample(frac=1, random_state=seed)
            train, test = (rows_of(part, target, classifies) for part in (shuffled[:size], shuffled[kept:]))
            default, auto = fitted(train), fitted(train, l2="auto")
            sums += np.array([_judged(default, test), _judged(auto, test)]) / SHUFFLES
            penalised += bool(default.state.l2)
        note = f"{sums[0, 0] / sums[1, 0]:.3f} of its loss; penalised in {penalised} of {SHUFFLES}"
        if classifies:
            note += f"; mean probability ÷ rate {sums[0, 1] / sums[0, 2]:.3f}"
        yield Result(f"{case}, {size:,} rows", "loss", sums[0, 0], sums[1, 0], '"l2": "auto"', "0.91x", note=note)
