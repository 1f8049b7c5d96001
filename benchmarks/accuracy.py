"""The loss of `learn` under defaults, beside the defaults of River and Vowpal Wabbit on the same columns.

Progressive loss scores each row and then learns it. Regression is measured by MAE there, and by MSE on held-out rows.
"""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import vowpalwabbit
from river import linear_model, preprocessing

from algorithms.data.rows import Coded, Rows, array_name
from algorithms.model.catalog import SPECS
from algorithms.model.fitting import fit, numbered
from algorithms.model.learning import learn
from algorithms.model.model import Model
from algorithms.numerics.arrays import Array, Floats, Terms, dense
from algorithms.numerics.partitions import LocalPartitions
from algorithms.objectives.logistic import Logistic
from algorithms.objectives.losses import losses
from benchmarks.harness import Result, reference_data
from service.formats.catalog import read_body
from service.formats.merge import merge
from service.formats.reading import Reading, Roles


class Source(NamedTuple):
    path: str
    target: str | None
    classify: bool
    ignore: tuple[str, ...] = ()
    text: str | None = None


SOURCES = {
    "phishing": Source("streams/phishing.csv", "is_phishing", True),
    "elec2": Source("streams/elec2.csv", "class", True),
    "trump_approval": Source("streams/trump_approval.csv", "five_thirty_eight", False),
    "sarcos": Source("streams/sarcos_inv_test.csv", "torque1", False, tuple(f"torque{k}" for k in range(2, 8))),
    "bananas": Source("streams/bananas.csv", "label", True),
    "segment": Source("streams/segment.csv", "category", True),
    "a9a": Source("libsvm/a9a", None, True),
    "sms_spam": Source("streams/sms_spam.csv", "label", True, text="body"),
    "winequality": Source("files/winequality-red.csv", "quality", False),
    "penguins": Source("files/penguins.csv", "body_mass_g", False),
}
HEADLINE = "phishing", "elec2", "trump_approval", "sarcos"
SPARSE = "a9a", "sms_spam"
REORDERED = "sarcos", "winequality", "penguins", "phishing", "segment"
SHUFFLES = 5


class Table(NamedTuple):
    x: Terms
    y: Floats
    """Targets, or class numbers."""
    classes: int
    """0 for regression."""

    def take(self, rows: Array) -> "Table":
        return Table(self.x[rows], self.y[rows], self.classes)

    def rows(self) -> Rows:
        names = tuple(map(array_name, range(self.x.shape[1])))
        if self.classes:
            return Rows(names, dense(self.x), labels=Coded(self.y.astype(np.int32), list(range(self.classes))))
        return Rows(names, dense(self.x), y=self.y[:, None])

    def records(self) -> list[dict[str, float]]:
        if isinstance(self.x, np.ndarray):
            return [{f"x{j}": value for j, value in enumerate(row)} for row in self.x.tolist()]
        pairs = [(f"x{j}", value) for j, value in zip(self.x.indices.tolist(), self.x.data.tolist(), strict=True)]
        return [dict(pairs[start:stop]) for start, stop in zip(self.x.indptr, self.x.indptr[1:], strict=False)]


class Peer(NamedTuple):
    """`predict` gives the target, or the probability of the class that it is handed."""

    predict: Callable[[dict[str, float], Any], float]
    learn: Callable[[dict[str, float], Any], object]


def run(quick: bool) -> Iterator[Result]:
    yield from _abrupt_changes(300 if quick else 10_000)
    if (folder := reference_data()) is None:
        return
    ratios = []
    for name, source in SOURCES.items():
        rows = _read(folder, source)[: 300 if quick else None]
        options = {"features": {source.text: "text"}} if source.text else {}
        model, ours = _progressive(rows, source.classify, **options)
        table = _table(model, rows)
        peers = {peer: float(each.mean()) for peer, each in _peers_progressive(table).items()}
        result = _result(f"Progressive, {name}", "log loss" if source.classify else "MAE", ours.mean(), peers)
        yield result
        if name in HEADLINE:
            ratios.append(ours.mean() / min(peers.values()))
        if name in SPARSE:
            ours = _progressive(rows, True, rule="adaptive", **options)[1]
            yield _result(f"Progressive, {name}, `adaptive`", "log loss", ours.mean(), peers)
        if name in REORDERED:
            yield from _held_out(name, table)
    case = f"Geometric mean of {', '.join(HEADLINE)}"
    yield Result(case, "of the best peer's loss", math.prod(ratios) ** (1 / len(ratios)), 1, "best peer", "≤ 0.65")


def _held_out(name: str, table: Table) -> Iterator[Result]:
    """One pass over two thirds of the rows, shuffled and then sorted by the target; the loss on the other third.

    One split is noisy, so the shuffled figures are medians. The sorted ones use the last split.
    """
    blank = _create(table.classes > 0, **({"classes": list(range(table.classes))} if table.classes else {}))
    unit = "log loss" if table.classes else "MSE"

    def loss(model: Model, test: Table) -> float:
        scores = model.scores(test.rows())
        each = losses(Logistic(), test.y[:, None], scores) if table.classes else np.square(scores[:, 0] - test.y)
        return float(each.mean())

    pairs = []
    for seed in range(SHUFFLES):
        order = np.random.default_rng(seed).permutation(len(table.y))
        train, test = table.take(order[len(order) // 3 :]), table.take(order[: len(order) // 3])
        fitted = loss(fit(blank.config, LocalPartitions(list(numbered([train.rows()])))), test)
        pairs.append((loss(learn(blank, train.rows()).model, test), fitted))
    learned, typical = np.median(pairs, axis=0).tolist()
    yield Result(f"Shuffled, {name}", unit, learned, typical, "`fit`", "within 2%")
    train = train.take(np.argsort(train.y, kind="stable"))
    # Classes join as they come, as they do for a user who has not declared them.
    ours, peers = loss(learn(_create(table.classes > 0), train.rows()).model, test), {}
    for peer_name, peer in _peers(train).items():
        _peer_losses(peer, train, learning=True)
        peers[peer_name] = float(np.mean(_peer_losses(peer, test, learning=False) ** (1 if table.classes else 2)))
    if table.classes:
        yield _result(f"Sorted by class, {name}", unit, ours, peers, f"`fit` {fitted:.3g}")
    else:
        yield Result(f"Sorted by target, {name}", unit, ours, fitted, "`fit`", "within 2x", note=_listed(peers))
        ours = loss(learn(_create(False, rule="adaptive"), train.rows()).model, test)
        yield Result(f"Sorted by target, {name}, `adaptive`", unit, ours, fitted, "`fit`", "within 2x")


def _abrupt_changes(count: int) -> Iterator[Result]:
    """After `count` rows every weight is drawn again; the progressive loss over the next fifth as many."""
    rng = np.random.default_rng(0)
    z = rng.normal(size=(count + count // 5, 10))
    u = np.append(z[:count] @ rng.normal(size=10), z[count:] @ rng.normal(size=10))
    for classes, y in (0, u + rng.normal(size=len(u))), (2, 1.0 * (u + rng.logistic(size=len(u)) > 0)):
        table = Table(z, y, classes)
        ours = _progressive(table.rows(), classes > 0)[1][count:].mean()
        peers = {name: float(each[count:].mean()) for name, each in _peers_progressive(table).items()}
        kind, unit = ("classes", "log loss") if classes else ("regression", "MAE")
        yield _result(f"After an abrupt change, {kind}", unit, ours, peers)


def _result(case: str, unit: str, ours: float, peers: dict[str, float], *notes: str) -> Result:
    best = min(peers, key=peers.__getitem__)
    return Result(case, unit, float(ours), peers[best], best, "1x", note="; ".join([_listed(peers), *notes]))


def _listed(peers: dict[str, float]) -> str:
    return "; ".join(f"{name} {loss:.4g}" for name, loss in peers.items())


def _read(folder: Path, source: Source) -> Rows:
    roles = Roles((source.target,), source.ignore) if source.target else Roles()
    reading = Reading(True, source.classify, roles, words=frozenset(filter(None, [source.text])))
    with (folder / source.path).open("rb") as file:
        pieces = read_body(file, "text/csv" if source.target else "text/x-libsvm", None, reading)
        return merge([piece for piece in pieces if isinstance(piece, Rows)])


def _create(classify: bool, **options: object) -> Model:
    algorithm = "logistic_regression" if classify else "linear_regression"
    return Model.create(SPECS.validate_python({"algorithm": algorithm, **options}))


def _progressive(rows: Rows, classify: bool, **options: object) -> tuple[Model, Floats]:
    model, outcomes, _ = learn(_create(classify, **options), rows)
    return model, outcomes[:, 0] if rows.y is None else np.abs(outcomes[:, 1] - rows.y[:, 0])


def _table(model: Model, rows: Rows) -> Table:
    """The rows in the columns that the model made of them: one-hot categories, words, and no missing values."""
    blocks, classes = list(model.terms(rows)), model.state.classes
    x = np.vstack(blocks) if isinstance(blocks[0], np.ndarray) else scipy.sparse.vstack(blocks, format="csr")
    if classes is None:
        assert rows.y is not None
        return Table(x, rows.y[:, 0], 0)
    assert rows.labels is not None
    return Table(x, classes.targets(rows.labels)[:, 0], len(classes.index))


def _peers_progressive(table: Table) -> dict[str, Floats]:
    return {name: _peer_losses(peer, table, learning=True) for name, peer in _peers(table).items()}


def _peer_losses(peer: Peer, table: Table, learning: bool) -> Floats:
    targets = table.y.astype({0: float, 2: bool}.get(table.classes, int)).tolist()
    predictions = []
    for x, y in zip(table.records(), targets, strict=True):
        predictions.append(peer.predict(x, y))
        if learning:
            peer.learn(x, y)
    return np.asarray(-np.log(np.maximum(predictions, 1e-15)) if table.classes else np.abs(predictions - table.y))


def _peers(table: Table) -> dict[str, Peer]:
    classes = table.classes
    linear = {0: linear_model.LinearRegression, 2: linear_model.LogisticRegression}
    make = linear.get(classes, linear_model.SoftmaxRegression)
    models = {"River, scaler and SGD": preprocessing.StandardScaler() | make()}
    if not classes:
        models["River, Bayesian"] = linear_model.BayesianLinearRegression()
    elif not isinstance(table.x, np.ndarray):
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
