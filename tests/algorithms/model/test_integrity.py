"""A file with a valid checksum and any one field altered is refused, or else does no harm."""

import contextlib
import copy

import msgspec
import numpy as np
import pytest

from algorithms.model import learning
from algorithms.model.predict.inference import Asked, predict
from algorithms.model.reports import summary
from algorithms.model.reports.evaluation import Evaluation
from algorithms.model.reports.weights import weights
from algorithms.numerics.errors import InvalidInput
from algorithms.numerics.limits import Limits
from service.store import files
from tests.algorithms.blocks import create, dump, fit, learn, load, rows_of

SPECS = [
    {"algorithm": "linear_regression"},
    {"algorithm": "linear_regression", "rule": "rls", "basis": {"type": "polynomial"}},
    {"algorithm": "linear_regression", "rule": "sgd", "l2": 0.1, "standardize": True},
    {"algorithm": "logistic_regression", "class_weight": "balanced"},
    {"algorithm": "logistic_regression", "rule": "adaptive", "sparse": True},
    {"algorithm": "perceptron", "basis": {"type": "cmac", "size": 32, "tilings": 4}},
    {"algorithm": "svm", "kernel": {"type": "rbf"}},
    {"algorithm": "gaussian_bayes", "covariance": "full"},
]
RECORDS = [{"a": np.sin(i), "b": np.cos(3.0 * i), "kind": "pqr"[i % 3]} for i in range(20)]


def is_array(value):
    return isinstance(value, list) and len(value) == 3 and isinstance(value[2], bytes)


def alterations(value):
    if is_array(value):
        array = np.frombuffer(value[2], value[0]).reshape(value[1])
        odd = [-1, np.nan, 1e300] if array.dtype.kind == "f" else [-7, 10**9]
        arrays = [array[:-1], array[..., :-1], array[None], array.astype("<f4"), np.zeros_like(array)]
        arrays += [np.full_like(array, each) for each in odd]
        return [[each.dtype.str, each.shape, each.tobytes()] for each in arrays]
    if isinstance(value, dict):
        return [None, {}, dict(list(value.items())[:-1])]
    if isinstance(value, list):
        return [None, value[:-1], value + value[:1]]
    if isinstance(value, str):
        return ["", "number", "linear"]
    return [not value] if isinstance(value, bool) else [None, -1, 0, 10**9] + [np.nan] * isinstance(value, float)


def fields(value, path=()):
    yield path, value
    if isinstance(value, dict | list) and not is_array(value):
        for key in value if isinstance(value, dict) else range(min(len(value), 1 if len(path) < 2 else 10)):
            yield from fields(value[key], (*path, key))


def altered(node, path, value):
    if not path:
        return value
    node = copy.copy(node)
    node[path[0]] = altered(node[path[0]], path[1:], value)
    return node


def use(model, y):
    rows = rows_of(model, [*RECORDS[:2], {"a": None, "b": 1.0, "kind": "new", "late": 1.0}], y[:3])
    interval = None if model.config.classifier else 0.9
    for _ in range(2):
        with contextlib.suppress(InvalidInput):
            predict(model, rows, [], Asked(interval))
            Evaluation(model).add(rows)
        msgspec.json.encode([summary.summary(model), summary.trace(model), summary.sample(model)], enc_hook=float)
        weights(model, errors=True)
        with contextlib.suppress(InvalidInput):
            model = learning.learn(model, rows).model


@pytest.mark.parametrize("train", [fit, learn])
@pytest.mark.parametrize("spec", SPECS, ids=lambda spec: "-".join(map(str, list(spec.values())[:2])))
def test_an_altered_file_is_refused_or_harmless(spec, train):
    model = create(**spec)
    y = [i // 2 % 3 for i in range(len(RECORDS))] if model.config.classifier else np.arange(20.0) % 7
    saved = files.unseal(dump(train(model, RECORDS, y)), dict)
    refused, crashes = 0, []
    for path, value in list(fields(saved["memory"]))[1:]:
        for other in alterations(value):
            data = altered(saved, ("memory", *path), other)
            try:
                with np.errstate(all="ignore"):
                    try:
                        loaded = load(files.seal(data))
                    except InvalidInput:
                        refused += 1
                        continue
                    use(loaded, y)
            except Exception as error:
                crashes.append(f"{path} = {other!r:.50}: {error!r:.90}")
    assert not crashes, "\n".join(crashes)
    assert refused > 100


def test_a_file_past_the_limits_is_refused():
    data = dump(fit(create(), RECORDS, np.arange(20.0)))
    with pytest.raises(InvalidInput, match="VERMIS_MAX_FEATURES"):
        load(data, Limits(max_features=3))
