"""The encoder as a graph: from a matrix of numbers and one of category levels to the model's columns."""

from collections.abc import Container, Sequence

import numpy as np
from onnx import TensorProto

from algorithms.data.entries import gap_name
from algorithms.data.feature import DAY, TIME_KINDS, WAVES, Feature
from algorithms.data.rows import listed, spell
from algorithms.model.model import Model
from algorithms.numerics import moments
from service import signature
from service.formats.pieces import missing_numbers
from service.onnx_export.graph import Graph, Value, inexpressible

LEVELS = "categories"
"""The name of the input that holds the categories, as strings. An empty one is missing."""


def inputs_of(model: Model) -> tuple[dict[str, str], list[str]]:
    """The kinds of the features in the matrix of numbers, and the names of the categories."""
    kinds = signature.features(model)
    if words := [f"{name} ({kind})" for name, kind in kinds.items() if kind in ("text", "tags")]:
        raise inexpressible(f"ONNX export takes numbers, dates and categories, and this model has {listed(words)}.")
    if model.state.schema.buckets:
        raise inexpressible("This model has so many levels that they share columns by a hash, which ONNX lacks.")
    categories = [name for name, kind in kinds.items() if kind == "category"]
    return {name: kind for name, kind in kinds.items() if kind != "category"}, categories


class _Table:
    """Columns by name, in pieces."""

    def __init__(self) -> None:
        self.places: dict[str, int] = {}
        self._pieces: list[Value] = []
        self._width = 0

    def add(self, names: Sequence[str], values: Value) -> None:
        """A name that is added again stands for its new column."""
        if names:
            self.places |= {name: self._width + at for at, name in enumerate(names)}
            self._pieces.append(values)
            self._width += len(names)

    def take(self, names: Sequence[str]) -> Value:
        if len(self._pieces) > 1:
            self._pieces = [Value.beside(*self._pieces)]
        order = [self.places[name] for name in names]
        return self._pieces[0] if order == list(range(self._width)) else self._pieces[0].columns(order)


def encode(model: Model, graph: Graph) -> Value:
    """The model's columns in its own order, with gaps filled, and scaled."""
    schema, table = model.state.schema, _Table()
    numbers, categories = inputs_of(model)
    if numbers:
        _add_numbers(model, table, numbers, graph.input(signature.MATRIX, len(numbers)))
    sent = graph.input(LEVELS, len(categories), TensorProto.STRING) if categories else None
    known = [(name, sent.columns([at])) for at, name in enumerate(categories) if sent and name in schema.features]
    levels = [_add_levels(model, table, name, cells) for name, cells in known]
    # An unknown level has no part in an interaction, so these come before it takes the mean of the known ones.
    for factors in model.spec.interactions:
        _add_products(table, _names(model, "*".join(factors)), len(factors))
    for (name, _), unknown in zip(known, levels, strict=True):
        _add_mean_levels(model, table, name, unknown)
    if strange := [name for name in schema.columns.names() if name not in table.places]:
        raise inexpressible(f"These columns have no form in ONNX: {listed(strange)}.")
    x = table.take(schema.columns.names())
    if model.state.scaler is None:
        return x
    shift, scale = model.state.scaler.by_column(schema)
    return (x - shift) / scale


def _add_numbers(model: Model, table: _Table, kinds: dict[str, str], x: Value) -> None:
    schema, missing = model.state.schema, x.apply("IsNaN")
    for code in missing_numbers(model.spec.missing):
        missing = missing.apply("Or", x.apply("Equal", code))
    means = dict(
        zip(map(schema.columns.name, schema.numeric.tolist()), moments.mean(schema.usual_moments()), strict=True)
    )
    table.add(list(kinds), missing.apply("Where", [means.get(name, 0.0) for name in kinds], x))
    if schema.gaps:
        table.add(list(map(gap_name, kinds)), missing.as_numbers())
    for at, (name, kind) in enumerate(kinds.items()):
        if kind in TIME_KINDS and (feature := schema.features.get(name)):
            names, values = feature.column_names(name), _of_seconds(feature, x.columns([at]))
            table.add(names, missing.columns([at]).apply("Where", [means[each] for each in names], values))


def _of_seconds(feature: Feature, seconds: Value) -> Value:
    parts = [] if feature.kind == "time" else [seconds / DAY]
    if feature.cycles:
        periods = np.repeat([WAVES[cycle] for cycle in feature.cycles], 2)
        phases = seconds.apply("Mod", periods, fmod=1) * (2 * np.pi / periods)
        # A cosine is a sine a quarter turn on, and onnxruntime has only the sine in float64.
        parts.append((phases + np.tile([np.pi / 2, 0], len(feature.cycles))).apply("Sin"))
    return Value.beside(*parts)


def _add_levels(model: Model, table: _Table, name: str, cells: Value) -> Value:
    """Returns 1 for the rows whose level is not known, or blank where the model has met no blank."""
    names, omitted = _names(model, name), model.state.schema.features[name].omitted
    numbers = {level.removeprefix(f"{name}="): at for at, level in enumerate([*names, *filter(None, [omitted])])}
    blank = numbers.pop(gap_name(name), -1)
    numbers |= dict.fromkeys(["", *map(spell, model.spec.missing)], blank)
    number = cells.looked_up(numbers, default=-1).as_numbers()
    table.add(names, number.apply("Equal", np.arange(len(names))).as_numbers())
    return number.apply("Equal", -1).as_numbers()


def _add_mean_levels(model: Model, table: _Table, name: str, unknown: Value) -> None:
    schema = model.state.schema
    feature = schema.features[name]
    if model.spec.sparse or feature.closed or feature.head is None or feature.counts is None:
        return
    if (shown := (feature.head >= 0) & (feature.counts > 0)).any():
        names = list(map(schema.columns.name, feature.head[shown].tolist()))
        table.add(names, table.take(names) + unknown * (feature.counts[shown] / feature.counts.sum()))


def _add_products(table: _Table, names: list[str], count: int) -> None:
    factored = {name: factors for name in names if (factors := _factors(name, count, table.places))}
    if factored:
        product, *others = map(table.take, zip(*factored.values(), strict=True))
        for factor in others:
            product = product * factor
        table.add(list(factored), product)


def _factors(name: str, count: int, known: Container[str]) -> list[str]:
    """The `count` known columns whose product has this name, or none. A level may itself hold a star."""
    if count == 1:
        return [name] if name in known else []
    for at in (at for at, letter in enumerate(name) if letter == "*" and name[:at] in known):
        if rest := _factors(name[at + 1 :], count - 1, known):
            return [name[:at], *rest]
    return []


def _names(model: Model, owner: str) -> list[str]:
    schema = model.state.schema
    return list(map(schema.columns.name, schema.columns_of(owner).tolist()))
