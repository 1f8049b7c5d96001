"""The loss of `learn` under defaults: beside `fit`, beside never forgetting, and beside River and Vowpal Wabbit.

Loss is squared error or log loss. The data sets that the rule's constants were chosen on are reported apart.
"""

import dataclasses
import gzip
import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from algorithms.data.merge import merge
from algorithms.data.rows import Coded, Rows, array_name
from algorithms.model.catalog import SPECS
from algorithms.model.fitting import fit, numbered
from algorithms.model.learning import learn
from algorithms.model.model import Model
from algorithms.model.predict import intervals
from algorithms.numerics.arrays import Floats
from algorithms.numerics.partitions import LocalPartitions
from algorithms.objectives.logistic import Logistic, probabilities
from algorithms.objectives.losses import losses
from algorithms.rules.auto.core import Core
from algorithms.rules.auto.drift import CHECK_ROWS
from algorithms.rules.auto.state import outputs_of
from algorithms.rules.rule import Batch
from benchmarks import online_peers
from benchmarks.harness import Result, reference_data, summed_up, wanted
from service.formats.catalog import read_body
from service.formats.reading import Reading, Roles

TUNED = {"adult", "ames", "bike", "concrete", "ctg", "german", "kin8nm", "sonar", "wine"}
TUNED |= {"elec2", "phishing", "pollution", "trump_approval", "sms_spam", "change in a quantity", "change in classes"}
STREAMS = {
    "elec2": ("streams/elec2.csv", "class", True),
    "phishing": ("streams/phishing.csv", "is_phishing", True),
    "pollution": ("streams/pollution.csv.gz", "pm2.5", False),
    "trump_approval": ("streams/trump_approval.csv", "five_thirty_eight", False),
    "sms_spam": ("streams/sms_spam.csv", "label", True),
    "bike": ("tables/bike.csv.gz", "cnt", False),
    "bananas": ("streams/bananas.csv", "label", True),
    "sarcos": ("streams/sarcos_inv_test.csv", "torque1", False),
    "sea": ("streams/sea.csv.gz", "class", True),
    "segment": ("streams/segment.csv", "category", True),
    "weather": ("streams/weather.csv.gz", "rain", True),
}
OPTIONS: dict[str, dict[str, Any]] = {"sms_spam": {"features": {"body": "text"}}}
DELAYS = 1, 48, 500
LEAST_BLOCKS = 10
FOLDS = 4


MEASURES = {
    "One pass": ("of `fit`'s loss", "none above 1.15"),
    "Sorted by target": ("of `fit`'s loss", "none above 2"),
    "Calibration": ("mean probability ÷ rate", "0.95 to 1.05"),
    "Beside never forgetting": ("of its loss", "none above 1.05"),
    "Beside the peers": ("of the best one's loss", "0.90, none above 1.05"),
    "Inside a 90% interval": ("of the rows", "0.87 to 0.93"),
}
"""The unit and the target of each summary, by the words that its cases start with."""


def run(quick: bool) -> Iterator[Result]:
    ratios: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    for name, result in _cases(1_000 if quick else None):
        yield dataclasses.replace(result, detail=True)
        measure, _, rest = result.case.partition(", ")
        ratios[measure, _half(name)][rest] = result.vermis / (result.peer or 1)
    for (measure, half), found in sorted(ratios.items()):
        if measure in MEASURES:
            yield summed_up(f"{measure}, {half}", found, *MEASURES[measure])


def _cases(size: int | None) -> Iterator[tuple[str, Result]]:
    """Each result, with the name of its data set."""
    streams = _abrupt_changes(size or 10_000)
    if (folder := reference_data()) is not None:
        tables = json.loads((folder / "tables/targets.json").read_text())
        streams |= {name: (_read(folder, *source)[:size], 0) for name, source in STREAMS.items() if wanted(name)}
        for name in filter(wanted, sorted(tables, key=_half)):
            classify = tables[name]["task"] == "classification"
            rows = _read(folder, f"tables/{name}.csv.gz", tables[name]["target"], classify)[:size]
            yield from ((name, result) for result in _one_pass(name, rows))
    for name in filter(wanted, sorted(streams, key=_half)):
        yield from ((name, result) for result in _late_labels(name, *streams[name]))


def _half(name: str) -> str:
    return "constants chosen on" if name in TUNED else "held back"


def _one_pass(name: str, rows: Rows) -> Iterator[Result]:
    """One pass over all folds but one, shuffled and then sorted by the target; the loss on that one, for each."""
    found, chances = [], []
    order = np.random.default_rng(0).permutation(len(rows))
    for fold in range(FOLDS):
        train, test = rows[np.delete(order, slice(fold, None, FOLDS))], rows[order[fold::FOLDS]]
        learned = learn(_create(rows, name), train).model
        by_target = train[_targets(learned, train)[:, 0].argsort(kind="stable")]
        fitted = fit(learned.config, LocalPartitions(list(numbered([train]))))
        models = fitted, learned, learn(_create(rows, name), by_target).model
        found.append([_losses(model, _targets(model, test), model.scores(test)).mean() for model in models])
        if rows.y is None:
            # Of the rarest class. `fit` matches the training rows' rate exactly, so it shows what the split allows.
            labels = [_targets(model, test)[:, 0].astype(int) for model in models[:2]]
            rarest = [np.bincount(_targets(model, rows)[:, 0].astype(int)).argmin() for model in models[:2]]
            means = [probabilities(model.scores(test))[:, k].mean() for model, k in zip(models, rarest, strict=False)]
            chances.append([*means, np.mean(labels[0] == rarest[0])])
    best, shuffled, ordered = np.mean(found, axis=0).tolist()
    unit, half = "log loss" if rows.y is None else "MSE", _half(name)
    yield Result(f"One pass, {name}", unit, shuffled, best, "`fit`", "≤ 1.15 of it", note=half)
    yield Result(f"Sorted by target, {name}", unit, ordered, best, "`fit`", "≤ 2 of it", note=half)
    if chances:
        theirs, ours, rate = np.mean(chances, axis=0).tolist()
        note = f"{half}; `fit` {theirs / rate:.3f}"
        yield Result(f"Calibration, {name}", "mean probability ÷ rate", ours / rate, target="0.95 to 1.05", note=note)


def _late_labels(name: str, rows: Rows, start: int) -> Iterator[Result]:
    """Predict a block of rows, learn it, and so on. The loss counts from row `start`, and after the first block."""
    whole = learn(_create(rows, name), rows).model
    blocks, y, half = list(whole.terms(rows)), _targets(whole, rows), _half(name)
    x = np.vstack(blocks) if isinstance(blocks[0], np.ndarray) else scipy.sparse.vstack(blocks, format="csr")
    unit, classes = ("MSE", 0) if rows.y is not None else ("log loss", whole.state.size)
    for delay in (each for each in DELAYS if len(y) >= LEAST_BLOCKS * each):
        counted, batch = slice(max(start, delay), None), Batch(x, y, numeric=whole.state.numeric_terms())
        ours, still = (_losses(whole, y, _late_scores(whole, batch, delay, each))[counted].mean() for each in (1, 0))
        case = f"{name}, labels {delay} late"
        yield Result(f"Beside never forgetting, {case}", unit, ours, still, "never", "≤ 1.05 of it", note=half)
        if delay > 1 or start:
            found = online_peers.late_losses(x, y[:, 0], classes, delay)
            peers = {peer: float(np.nan_to_num(each[counted].mean(), nan=np.inf)) for peer, each in found.items()}
            best = min(peers, key=peers.__getitem__)
            yield Result(f"Beside the peers, {case}", unit, ours, peers[best], best, "≤ 1.05 of it", note=half)
    outcomes = learn(_create(rows, name, horizon=1), rows).outcomes
    loss = outcomes[:, 0] if classes else np.abs(outcomes[:, 1] - y[:, 0])
    yield Result(f'`"horizon": 1`, {name}', unit if classes else "MAE", loss[start:].mean(), note=half)
    if not classes:
        yield Result(f"Inside a 90% interval, {name}", "share", _coverage(name, rows), target="0.87 to 0.93", note=half)


def _late_scores(model: Model, batch: Batch, delay: int, forgets: int) -> Floats:
    """By the model's rule from a blank state; or, never forgetting, by its settled weights alone."""
    rule, (count, width) = model.config.rule, batch.x.shape
    assert isinstance(rule, Core)
    state, found = rule.start(width, model.state.outputs), np.empty((count, model.state.outputs))
    if delay == 1 and forgets:
        return rule.learn(state, batch)
    if delay == 1:
        # Trust changes only at a check, so until the next one the loop's own scores are the settled ones.
        for start in range(0, count, CHECK_ROWS):
            outputs_of(state)["trust"] = 0.0
            rule.run(state, batch, start, min(start + CHECK_ROWS, count), found, False, False)
        return found
    for start in range(0, count, delay):
        rows = slice(start, start + delay)
        block = batch._replace(x=batch.x[rows], y=batch.y[rows])
        outputs_of(state)["trust"] *= forgets
        found[rows] = rule.predictor(state).scores(block.x)
        if forgets:
            rule.learn(state, block)
        else:
            rule.run(state, block, 0, len(block.y), found[rows].copy(), False, False)
    return found


def _coverage(name: str, rows: Rows, delay: int = 24) -> float:
    model, inside = learn(_create(rows, name), rows[:delay]).model, []
    for start in range(delay, len(rows), delay):
        block = rows[start : start + delay]
        lower, upper = intervals.bounds(model, block, model.scores(block), 0.9)
        assert block.y is not None
        inside.append((lower <= block.y) & (block.y <= upper))
        model = learn(model, block).model
    return float(np.concatenate(inside).mean())


def _abrupt_changes(count: int) -> dict[str, tuple[Rows, int]]:
    """After `count` rows every weight is drawn again, and a fifth as many rows follow."""
    rng, names = np.random.default_rng(0), tuple(map(array_name, range(10)))
    z = rng.normal(size=(count + count // 5, 10))
    u = np.append(z[:count] @ rng.normal(size=10), z[count:] @ rng.normal(size=10))
    y, labels = u + rng.normal(size=len(u)), Coded((u + rng.logistic(size=len(u)) > 0).astype(np.int32), [0, 1])
    return {
        "change in a quantity": (Rows(names, z, y=y[:, None]), count),
        "change in classes": (Rows(names, z, labels=labels), count),
    }


def _read(folder: Path, path: str, target: str, classify: bool) -> Rows:
    others = tuple(f"torque{k}" for k in range(2, 8)) if target == "torque1" else ()
    reading = Reading(True, classify, Roles((target,), others), words=frozenset({"body"}))
    with gzip.open(folder / path) if path.endswith(".gz") else (folder / path).open("rb") as file:
        pieces = read_body(file, "text/csv", None, reading)  # type: ignore[arg-type]
        return merge([piece for piece in pieces if isinstance(piece, Rows)])


def _create(rows: Rows, name: str, **options: object) -> Model:
    algorithm = "logistic_regression" if rows.y is None else "linear_regression"
    return Model.create(SPECS.validate_python({"algorithm": algorithm, **OPTIONS.get(name, {}), **options}))


def _targets(model: Model, rows: Rows) -> Floats:
    if model.state.classes is not None and rows.labels is not None:
        return model.state.classes.targets(rows.labels)
    assert rows.y is not None
    return rows.y


def _losses(model: Model, y: Floats, scores: Floats) -> Floats:
    if model.state.classes is None:
        return np.square(scores - y)[:, 0]
    return np.minimum(losses(Logistic(), y, scores), Logistic.worst_loss)
