"""Write the fixture of a newly released format: `python -m tests.service.released.make`. An existing one is kept."""

import contextlib
import gzip
import json
import sqlite3
import tempfile
from pathlib import Path

from service.store.files import FORMAT
from tests.server import Server
from tests.wire import learned_state, line_rows

FOLDER = Path(__file__).parent
BASES = {
    "polynomial": {}, "fourier": {}, "rbf": {"centers": 4}, "random": {"units": 8}, "granule": {"cells": 16},
    "cmac": {"size": 64}, "time": {"count": 4},
}  # fmt: skip
SPECS = {
    **{rule: {"algorithm": "linear_regression", "rule": rule} for rule in ("auto", "rls", "sgd", "adaptive")},
    **{
        name: {"algorithm": "linear_regression", "l2": 0.1, "basis": {"type": name, **more}}
        for name, more in BASES.items()
    },
    "logistic": {"algorithm": "logistic_regression", "class_weight": "balanced"},
    "sparse": {"algorithm": "logistic_regression", "rule": "adaptive", "sparse": True},
    "perceptron": {"algorithm": "perceptron", "standardize": True},
    "pegasos": {"algorithm": "svm", "rule": "pegasos"},
    "kernel": {"algorithm": "svm", "kernel": {"type": "rbf"}, "budget": 8},
    "bayes": {"algorithm": "gaussian_bayes", "covariance": "full"},
    "rescorla": {"algorithm": "rescorla_wagner"},
}


def rows(seed):
    x, y = line_rows(12, seed)
    return {"X": [{"a": a, "b": b, "c": "uv"[a > b]} for a, b in x], "y": [min(max(round(t / 2), -1), 1) for t in y]}


def observe(server, model):
    """What a model shows, and then what it makes of a late label and of more rows."""
    state = learned_state(server, model) | {"predict": server.post(f"{model}/predict", rows(8))}
    state["labels"] = server.post(f"{model}/labels", {"id": "late", "y": 1})
    state["learn"] = server.post(f"{model}/learn", rows(9), include="losses")
    return state | {"restore": server.post(f"{model}/checkpoints/kept/restore")["n_samples"]}


def main():
    with tempfile.TemporaryDirectory() as folder, Server("--data-dir", folder) as server:
        models = {f"/v1/models/{name}-{start}": spec for name, spec in SPECS.items() for start in ("fit", "learn")}
        for model, spec in models.items():
            server.client.put(model, json=spec)
            server.post(f"{model}/{model.rpartition('-')[2]}", rows(0))
            server.post(f"{model}/checkpoints", {"name": "kept"})
            server.post(f"{model}/predict", {"x": {"a": 1, "b": 2, "c": "u"}, "id": "late"})
            server.post(f"{model}/learn", rows(1), stream="s")
        with contextlib.closing(sqlite3.connect(Path(folder, "vermis.db"))) as db:
            db.execute("VACUUM INTO ?", [f"{folder}/copy.db"])
        files = {"db": Path(folder, "copy.db").read_bytes()}
        files["json"] = json.dumps({model: observe(server, model) for model in models}).encode()
    for suffix, content in files.items():
        with (FOLDER / f"format-{FORMAT}.{suffix}.gz").open("xb") as file:
            file.write(gzip.compress(content, mtime=0))


if __name__ == "__main__":
    main()
