"""Synthetic clicks whose rate depends on pairs of IDs. Rows are learned long after they are served."""

from collections.abc import Iterator

import numpy as np
import vowpalwabbit
from scipy.special import expit

from algorithms.data.rows import Coded, Rows
from algorithms.model.catalog import SPECS
from algorithms.model.learning import learn
from algorithms.model.model import Model
from algorithms.numerics.arrays import Array, Floats
from benchmarks.harness import Result

LEVELS = {"user": 20_000, "ad": 500, "site": 200, "hour": 24}
PAIRS = [["ad", "site"], ["ad", "hour"], ["user", "ad"]]
"""The last pair has no effect, as some that people try do not."""
STEP, LATE = 500, 5_000
"""Rows are served this many at a time, and learned once this many more have been."""
RATES = 0.1, 0.5, 2.0
"""Vowpal Wabbit's learning rates. The second is its default."""


def compare(case: str, count: int) -> Iterator[Result]:
    ids, clicked = _clicks(count)
    ours, peers = _vermis(ids, clicked), {rate: _vowpal(ids, clicked, rate) for rate in RATES}
    # Both serve ½ until the first labels come, which says nothing of either.
    judged = slice(LATE + STEP, None)

    def loss(chances: Floats) -> float:
        return float(-np.log(np.where(clicked, chances, 1 - chances).clip(1e-15))[judged].mean())

    def calibration(chances: Floats) -> float:
        return float(chances[judged].mean() / clicked[judged].mean())

    best = min(RATES, key=lambda rate: loss(peers[rate]))
    note = f"{count:,} rows, {clicked.mean():.1%} clicked; served ÷ true rate {calibration(ours):.3f}, "
    note += (
        f"peer {calibration(peers[0.5]):.3f}; at its best learning rate, {best}, the peer has {loss(peers[best]):.5f}"
    )
    yield Result(case, "log loss", loss(ours), loss(peers[0.5]), "Vowpal Wabbit", "> 1x, calibrated to 5%", note=note)


def _clicks(count: int) -> tuple[dict[str, Array], Array]:
    random = np.random.default_rng(0)
    ids, scores = {}, np.full(count, -3.8)
    for name, levels in LEVELS.items():
        popularity = np.ones(levels) if name == "hour" else 1 / np.arange(3, 3 + levels)
        ids[name] = random.choice(levels, count, p=popularity / popularity.sum()).astype(np.int32)
        scores += 0.5 * random.normal(size=levels)[ids[name]]
    for first, second in PAIRS[:2]:
        scores += 0.6 * random.normal(size=(LEVELS[first], LEVELS[second]))[ids[first], ids[second]]
    return ids, random.random(count) < expit(scores)


def _vermis(ids: dict[str, Array], clicked: Array) -> Floats:
    spec = {"algorithm": "logistic_regression", "classes": [0, 1], "interactions": PAIRS}
    model = Model.create(SPECS.validate_python(spec))
    columns = {name: Coded(codes, [f"{name[0]}{at}" for at in range(LEVELS[name])]) for name, codes in ids.items()}
    rows = Rows((), np.empty((len(clicked), 0)), columns, labels=Coded(clicked.astype(np.int32), [0, 1]))
    scores = []
    for start in range(0, len(rows), STEP):
        scores.append(model.scores(rows[start : start + STEP])[:, 0])
        if start >= LATE:
            model = learn(model, rows[start - LATE : start - LATE + STEP]).model
    return np.asarray(expit(np.concatenate(scores)))


def _vowpal(ids: dict[str, Array], clicked: Array, rate: float) -> Floats:
    options = [
        "--quiet",
        "--loss_function=logistic",
        "--link=logistic",
        "--bit_precision=24",
        f"--learning_rate={rate}",
    ]
    workspace = vowpalwabbit.Workspace(arg_list=[*options, *(f"--quadratic={a[0]}{b[0]}" for a, b in PAIRS)])
    values = zip(*(codes.tolist() for codes in ids.values()), strict=True)
    lines = [" ".join(f"|{name} {name[0]}{at}" for name, at in zip(ids, row, strict=True)) for row in values]
    chances = []
    for start in range(0, len(lines), STEP):
        chances += [workspace.predict(line) for line in lines[start : start + STEP]]
        for row in range(start - LATE, start - LATE + STEP) if start >= LATE else ():
            workspace.learn(f"{1 if clicked[row] else -1} {lines[row]}")
    workspace.finish()
    return np.array(chances)
