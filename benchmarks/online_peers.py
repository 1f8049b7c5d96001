"""River's and Vowpal Wabbit's linear models under their defaults, on the columns that Vermis makes of the rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import vowpalwabbit
from river import linear_model, preprocessing

from algorithms.numerics.arrays import Floats, Terms


class Peer(NamedTuple):
    """`predict` gives the target, or the probability of the class that it is handed."""

    predict: Callable[[dict[str, float], Any], float]
    learn: Callable[[dict[str, float], Any], object]


def late_losses(x: Terms, y: Floats, classes: int, delay: int) -> dict[str, Floats]:
    """Each peer's squared error or log loss by row, when it predicts `delay` rows and then learns them."""
    cells = scipy.sparse.csr_array(x)
    if is_dense := isinstance(x, np.ndarray):
        records = [{f"x{j}": value for j, value in enumerate(row)} for row in x.tolist()]
    else:
        pairs = [(f"x{j}", value) for j, value in zip(cells.indices.tolist(), cells.data.tolist(), strict=True)]
        records = [dict(pairs[start:stop]) for start, stop in zip(cells.indptr, cells.indptr[1:], strict=False)]
    rows, found = list(zip(records, y.astype({0: float, 2: bool}.get(classes, int)).tolist(), strict=True)), {}
    for name, peer in _peers(classes, is_dense).items():
        answers = []
        for start in range(0, len(rows), delay):
            answers += [peer.predict(*row) for row in rows[start : start + delay]]
            for row in rows[start : start + delay]:
                peer.learn(*row)
        found[name] = -np.log(np.maximum(answers, 1e-15)) if classes else np.square(answers - y)
    return found


def _peers(classes: int, is_dense: bool) -> dict[str, Peer]:
    linear = {0: linear_model.LinearRegression, 2: linear_model.LogisticRegression}
    make = linear.get(classes, linear_model.SoftmaxRegression)
    models = {"River, scaler and SGD": preprocessing.StandardScaler() | make()}
    if not classes:
        models["River, Bayesian"] = linear_model.BayesianLinearRegression()
    elif not is_dense:
        models["River, SGD"] = make()
    return {**{name: _river(model, classes) for name, model in models.items()}, "Vowpal Wabbit": _vowpal(classes)}


def _river(model: Any, classes: int) -> Peer:
    if classes:
        # River gives a class that it has not seen no probability; an even chance keeps its loss finite.
        return Peer(lambda x, y: model.predict_proba_one(x).get(y, 1 / classes), model.learn_one)
    return Peer(lambda x, _: model.predict_one(x), model.learn_one)


def _vowpal(classes: int) -> Peer:
    options = {0: "", 2: "--loss_function logistic --link logistic"}
    workspace = vowpalwabbit.Workspace(
        "--quiet " + options.get(classes, f"--loss_function logistic --oaa {classes} --probabilities")
    )

    def line(x: dict[str, float]) -> str:
        return "| " + " ".join(f"{name}:{value}" for name, value in x.items())

    def predict(x: dict[str, float], y: Any) -> float:
        answer = workspace.predict(line(x))
        return float(answer[y] if classes > 2 else 1 - answer if classes and not y else answer)

    def label(y: Any) -> object:
        return y + 1 if classes > 2 else 2 * y - 1 if classes else y

    return Peer(predict, lambda x, y: workspace.learn(f"{label(y)} {line(x)}"))
