"""`predict` as one graph: features → columns → terms → scores → predictions."""

import json

from algorithms.data.classes import Classes
from algorithms.model.model import Model
from algorithms.numerics.arrays import Array
from algorithms.numerics.errors import InvalidInput
from algorithms.objectives.family import MAX_LOG_MEAN, Link
from service import signature
from service.onnx_export import bases, columns, predictors
from service.onnx_export.graph import Graph, Value, inexpressible


def serialize(model: Model) -> bytes:
    if model.spec.by is not None:
        raise inexpressible("A fleet has weights for each member, and a graph has one set.")
    numbers, categories = columns.inputs_of(model)
    if not (model.is_trained and model.state.schema.columns.size):
        raise InvalidInput("The model has learned from no feature yet. Train it first.", code="not_trained")
    graph = Graph()
    x = columns.encode(model, graph)
    scores = predictors.scores(model.predictor, _terms(model, x))
    classes, labels = model.state.classes, signature.labels(model)
    fields = {"predictions": _mean(model.config.family.link, scores)}
    if classes is not None and labels is not None:
        fields = _decide(classes, labels, scores, "probabilities" in signature.outputs(model))
    for name, (dtype, shape) in signature.outputs(model).items():
        graph.output(name, fields[name], dtype, shape)
    metadata = signature.described(model, numbers) | {columns.LEVELS: json.dumps(categories)}
    return graph.serialize(model.spec.algorithm, metadata)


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
