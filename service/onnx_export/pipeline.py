"""`predict` as one graph: features → columns → terms → scores → predictions."""

import functools

import numpy as np

from algorithms.data.classes import Classes
from algorithms.data.entries import gap_name
from algorithms.data.rows import listed
from algorithms.model.model import Model
from algorithms.numerics import moments
from algorithms.numerics.arrays import Array
from algorithms.numerics.errors import InvalidInput
from algorithms.objectives.family import MAX_LOG_MEAN, Link
from service import signature
from service.formats.pieces import missing_numbers
from service.onnx_export import bases, predictors
from service.onnx_export.graph import Graph, Value, inexpressible


def serialize(model: Model) -> bytes:
    kinds = signature.features(model)
    if words := signature.words(kinds):
        named = listed([f"{name} ({kinds[name]})" for name in words])
        raise inexpressible(f"ONNX export takes models whose features are all numbers, and this one has {named}.")
    if not (model.is_trained and model.state.schema.columns.size):
        raise InvalidInput("The model has learned from no feature yet. Train it first.", code="not_trained")
    graph = Graph()
    x = _columns(model, list(kinds), graph.input(signature.MATRIX, len(kinds)))
    scores = predictors.scores(model.predictor, _terms(model, x))
    classes, labels = model.state.classes, signature.labels(model)
    fields = {"predictions": _mean(model.config.family.link, scores)}
    if classes is not None and labels is not None:
        fields = _decide(classes, labels, scores, "probabilities" in signature.outputs(model))
    for name, (dtype, shape) in signature.outputs(model).items():
        graph.output(name, fields[name], dtype, shape)
    return graph.serialize(model.spec.algorithm, signature.described(model, kinds))


def _columns(model: Model, names: list[str], x: Value) -> Value:
    """The model's columns in its own order, with gaps filled, and scaled."""
    schema, scaler = model.state.schema, model.state.scaler
    position = {name: at for at, name in enumerate(names)}
    derived = {gap_name(name): (name,) for name in schema.gaps} | {"*".join(n): n for n in model.spec.interactions}
    columns = schema.columns.names()
    if strange := [name for name in columns if name not in position and name not in derived]:
        raise inexpressible(f"ONNX export takes only numbers, and this model has the categories {listed(strange)}.")
    missing = x.apply("IsNaN")
    for code in missing_numbers(model.spec.missing):
        missing = missing.apply("Or", x.apply("Equal", code))
    fill = np.zeros(len(names))
    fill[[position[columns[column]] for column in schema.numeric]] = moments.mean(schema.moments)
    x, extra = missing.apply("Where", fill, x), []
    for name in columns:
        if name not in position:
            first, *others = ([position[source]] for source in derived[name])
            made = x.columns(first) if others else missing.columns(first).apply("Where", np.ones(1), np.zeros(1))
            position[name] = len(position)
            extra.append(functools.reduce(Value.__mul__, map(x.columns, others), made))
    order = [position[name] for name in columns]
    x = x.beside(*extra) if extra else x
    if order != list(range(len(position))):
        x = x.columns(order)
    if scaler is None:
        return x
    shift, scale = scaler.by_column(schema)
    return (x - shift) / scale


def _terms(model: Model, x: Value) -> Value:
    expansion = model.state.expansion
    if expansion is None:
        return x
    first, *others = (bases.expand(block.basis, x.columns(block.inputs)) for block in expansion.blocks)
    bypass = expansion.bypass(model.state.schema.columns.size)
    return first.beside(*others, *([x.columns(bypass)] if len(bypass) else []))


def _mean(link: Link, scores: Value) -> Value:
    return scores.apply("Min", MAX_LOG_MEAN).exp() if link is Link.LOG else scores


def _decide(classes: Classes, labels: Array, scores: Value, probabilistic: bool) -> dict[str, Value]:
    if len(labels) > 2:
        each = scores = scores.columns(classes.order)
    else:
        scores = -scores if classes.order == [1, 0] else scores
        # One score is the later class's lead over the earlier, which wins a tie.
        each = (scores * 0.0).beside(scores) if len(labels) == 2 else scores
    picks = each.apply("ArgMax", axis=1, keepdims=0)
    fields = {"predictions": scores.graph.constant(labels).apply("Gather", picks), "scores": scores}
    return fields | {"probabilities": each.apply("Softmax", axis=1)} if probabilistic else fields
