"""Short ways to make rows and models, for the tests that go through the whole core."""

from itertools import pairwise

import numpy as np

from algorithms.data.rows import Rows, Sparse, coded
from algorithms.model import fitting, learning
from algorithms.model.catalog import SPECS
from algorithms.model.model import Model
from algorithms.numerics.limits import Limits
from algorithms.numerics.partitions import LocalPartitions
from service.store import files
from service.store.record import Record


def create(algorithm="linear_regression", limits=None, **spec):
    return Model.create(SPECS.validate_python({"algorithm": algorithm, **spec}), limits)


def rows_of(model, records, y=None, weight=None):
    """A block from objects, as a format makes it: it knows only the names and levels that these rows hold."""
    names = dict.fromkeys(name for record in records for name in record)
    worded = {name for record in records for name, cell in record.items() if isinstance(cell, str)}
    words = {name: coded([record.get(name) for record in records]) for name in names if name in worded}
    plain = {name: column for column, name in enumerate(name for name in names if name not in worded)}
    rows = Rows((), np.empty((len(records), 0)), words, weight=None if weight is None else np.array(weight, float))
    if model.spec.sparse:
        held = [[(name, cell) for name, cell in record.items() if name in plain and cell] for record in records]
        cells = [sorted((plain[name], cell) for name, cell in row if not np.isnan(cell)) for row in held]
        columns, values = np.array([cell for row in cells for cell in row], float).reshape(-1, 2).T
        ends = np.cumsum([0, *map(len, cells)], dtype=np.int32)
        rows.sparse = Sparse(values.copy(), columns.astype(np.int32), ends, list(plain))
    else:
        rows.names = tuple(plain)
        rows.numbers = np.array([[record.get(name) for name in plain] for record in records], float)
    if y is not None and model.config.classifier is not None:
        rows.labels = coded(list(y))
    elif y is not None:
        rows.y = np.array(y, float).reshape(len(records), -1)
    return rows


def named(x):
    """A matrix as objects, with columns a, b, c, …"""
    return [dict(zip("abcdefghijklmnopqrstuvwxyz", row, strict=False)) for row in np.asarray(x, float).tolist()]


def learn(model, records, y, weight=None, cuts=()):
    for start, stop in pairwise([0, *cuts, len(records)]):
        part = None if weight is None else weight[start:stop]
        model = learning.learn(model, rows_of(model, records[start:stop], y[start:stop], part)).model
    return model


def fit(model, records, y, weight=None, cuts=()):
    spans = [slice(*span) for span in pairwise([0, *cuts, len(records)])]
    blocks = [rows_of(model, records[span], y[span], None if weight is None else weight[span]) for span in spans]
    return fitting.fit(model.config, LocalPartitions(list(fitting.numbered(blocks))))


def scores(model, records):
    return model.scores(rows_of(model, records))


def dump(model):
    return files.dump(Record("uid", 1, model))


def load(data, limits=None):
    return files.load(data, "uid", limits or Limits(), trusted=False).model
