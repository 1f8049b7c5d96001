"""The fixture's models, and the rows that each is sent. The fixture was written from these, so never edit one."""

import math
import random
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import NamedTuple


def plain(rng):
    a, b = round(rng.uniform(-2, 2), 2), round(rng.uniform(0, 50), 1)
    return {"a": a, "b": b, "c": rng.randrange(3)}, a + (b - 25) / 20


def curved(rng):
    a, b = round(rng.uniform(0, 3), 2), round(rng.uniform(0, 3), 2)
    return [a, b], (a - 1.5) ** 2 + math.sin(b) - 1.4


def dated(rng):
    hour, load = rng.randrange(24 * 60), round(rng.random(), 2)
    when = datetime(2024, 1, 1) + timedelta(hours=hour)
    return {"when": when.isoformat(), "load": load}, math.cos(math.tau * hour / 24) + hour / 1440 + load - 1


def categorical(rng):
    town, size = rng.randrange(5), round(rng.uniform(-1, 1), 2)
    row = {"town": "ABCDE"[town], "size": size, "lift": rng.random() < 0.5}
    return row | {"size": None} if rng.random() < 0.1 else row, (town - 2) / 2 + size


def text(rng):
    words = rng.sample(range(12), 4)
    return {"body": " ".join(f"word{word}" for word in words)}, sum(word % 2 - 0.5 for word in words) + 0.1


def sparse(rng):
    cues = rng.sample(range(12), 3)
    return {f"cue{cue}": 1 for cue in cues}, sum(cue % 2 - 0.5 for cue in cues)


def wide(rng):
    """New names keep coming, until there are too many for the bank of filters that `auto` began with."""
    row, score = plain(rng)
    return row | {f"rare{rng.randrange(360)}": 1 for _ in range(5)}, score


def number(score):
    return round(score, 2)


def pair(score):
    return [round(score, 2), round(10 - 3 * score, 2)]


def binary(score):
    return "yes" if score > 0 else "no"


def ternary(score):
    return (score > -0.7) + (score > 0.7)


class Case(NamedTuple):
    spec: dict
    features: Callable
    target: Callable
    start: str
    """`fit`, `learn`, `both`; `early` for a few rows of a stream; `blank` for no rows before the last snapshot."""

    def rows(self, count, seed):
        rng = random.Random(seed)
        x, scores = zip(*(self.features(rng) for _ in range(count)), strict=True)
        return {"X": list(x), "y": [self.target(score + rng.uniform(-0.3, 0.3)) for score in scores]}


LINEAR, LOGISTIC = {"algorithm": "linear_regression"}, {"algorithm": "logistic_regression"}
SVM, BAYES = {"algorithm": "svm"}, {"algorithm": "gaussian_bayes"}
WORDS, SCALED = {"features": {"body": "text"}}, {"standardize": True}
BASES = {
    "polynomial": {}, "fourier": {"order": 2}, "rbf": {"centers": 9}, "random": {"units": 12},
    "granule": {"cells": 12}, "cmac": {"tilings": 2, "tiles": 2, "size": 16}, "time": {"count": 4},
}  # fmt: skip
_KINDS = {
    "auto": (LINEAR, plain, number, "fit learn both blank"),
    "ridge": (LINEAR | {"l2": 0.01}, plain, number, "learn both"),
    "chosen": (LINEAR | {"l2": "auto"}, plain, number, "fit both"),
    "unbiased": (LINEAR | {"bias": False}, sparse, number, "learn"),
    "rls": (LINEAR | {"rule": "rls", "forgetting": 0.99}, plain, number, "fit learn both"),
    "sgd": (LINEAR | SCALED | {"rule": "sgd"}, plain, number, "learn both early"),
    "adaptive": (LINEAR | {"rule": "adaptive"}, plain, number, "fit learn both"),
    "outputs": (LINEAR, plain, pair, "fit learn both"),
    "dated": (LINEAR, dated, number, "fit learn both blank"),
    "categorical": (LINEAR, categorical, number, "fit learn both"),
    "text": (LINEAR | WORDS, text, number, "fit learn"),
    "wide": (LINEAR | {"sparse": True}, wide, number, "fit learn"),
    "wide-classes": (LOGISTIC | {"sparse": True, "l2": 0.001}, wide, ternary, "fit learn both"),
    "logistic": (LOGISTIC, plain, binary, "fit learn both blank"),
    "softmax": (LOGISTIC | {"class_weight": "balanced"}, categorical, ternary, "fit learn both"),
    "logistic-sgd": (LOGISTIC | SCALED | {"rule": "sgd", "learning_rate": 0.1}, plain, ternary, "learn"),
    "spam": (LOGISTIC | WORDS, text, binary, "learn both"),
    "sparse": (LOGISTIC | {"rule": "adaptive", "sparse": True}, sparse, binary, "fit learn both"),
    "perceptron": ({"algorithm": "perceptron"} | SCALED, plain, binary, "learn both"),
    "svm": (SVM, plain, binary, "fit learn both"),
    "pegasos": (SVM | SCALED | {"rule": "pegasos"}, plain, ternary, "learn both"),
    "kernel": (SVM | {"kernel": {"type": "rbf"}, "budget": 32}, curved, binary, "fit learn both"),
    "bayes": (BAYES, plain, ternary, "learn both"),
    "bayes-full": (BAYES | {"covariance": "full"}, curved, binary, "fit learn"),
    "rescorla": ({"algorithm": "rescorla_wagner"}, sparse, number, "learn both"),
    **{
        name: (LINEAR | {"basis": {"type": name, **more}}, curved, number, "fit learn early")
        for name, more in BASES.items()
    },
    "rbf-classes": (LOGISTIC | {"basis": {"type": "rbf", "centers": 9}}, curved, binary, "both early"),
}
CASES = {
    f"{name}.{start}": Case(spec, features, target, start)
    for name, (spec, features, target, starts) in _KINDS.items()
    for start in starts.split()
}
IN_POSTGRES = ("auto.both", "dated.blank", "softmax.learn", "polynomial.early")

STREAMED = {"fit": 0, "learn": 270, "both": 40, "early": 40, "blank": 0}
"""Rows under the stream `s` in the last snapshot. A basis is chosen from the first 256."""
JOURNALLED = 12
"""Rows under that stream in no snapshot. One late label follows them."""


def predictions(server, model, case):
    found = server.post(f"{model}/predict", {"X": case.rows(4, "probe")["X"]})
    return {field: found[field] for field in ("predictions", "classes", "scores", "probabilities") if field in found}


def counts(server, model):
    summary, kept = server.get(model), server.get(f"{model}/checkpoints")["checkpoints"]
    return {
        "version": summary["version"],
        "n_samples": summary["n_samples"],
        "classes": summary.get("classes"),
        "streams": {stream["name"]: stream["offset"] for stream in server.get(f"{model}/streams")["streams"]},
        "checkpoints": {checkpoint["name"]: checkpoint["n_samples"] for checkpoint in kept},
    }


def label(server, model, case, name):
    """Send the label of the pending row `first` or `second`."""
    return server.post(f"{model}/labels", {"id": name, "y": case.rows(1, name)["y"][0]})


def send_journalled(server, model, case):
    rows = case.rows(JOURNALLED, "journalled")
    for start, stop in (0, 1), (1, JOURNALLED):
        some = {field: values[start:stop] for field, values in rows.items()}
        server.post(f"{model}/learn", some, stream="s", offset=STREAMED[case.start] + start)


def error(server, model, case):
    """On held-out rows: the share of wrong classes, or the squared error as a share of the variance."""
    rows = case.rows(200, "held out")
    found = server.post(f"{model}/predict", {"X": rows["X"]})["predictions"]
    if case.target in (binary, ternary):
        return sum(a != b for a, b in zip(found, rows["y"], strict=True)) / len(found)
    found, y = ([each[-1] if case.target is pair else each for each in values] for values in (found, rows["y"]))
    return math.dist(found, y) ** 2 / math.dist([sum(y) / len(y)] * len(y), y) ** 2


def learn_on(server, model, case):
    """The error now, and after many more rows."""
    now = error(server, model, case)
    server.post(f"{model}/learn", case.rows(250, "later"))
    return [now, error(server, model, case)]
