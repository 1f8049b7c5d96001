"""A model's inputs and outputs as typed tensors, which is how the inference protocol and ONNX see it."""

import json
import re

import numpy as np

from algorithms.data.feature import WORD_KINDS
from algorithms.data.rows import array_name, spell
from algorithms.model.model import Model
from algorithms.numerics.arrays import Array
from algorithms.numerics.errors import InvalidInput
from algorithms.objectives.family import Link

MATRIX = "x"
"""The name of the one input that holds every feature."""

Tensor = tuple[np.dtype, tuple[int, ...]]
"""A type, and the shape of one row."""

_POSITION = re.compile(r"x[1-9][0-9]{0,9}")


def features(model: Model) -> dict[str, str]:
    """Each feature's kind, in the order of a matrix's columns: as declared, as numbered, or else as they joined."""
    return ({model.spec.by: "category"} if model.spec.by else {}) | _features(model)


def _features(model: Model) -> dict[str, str]:
    schema, spec = model.state.schema, model.spec
    kinds = {name: feature.kind for name, feature in schema.features.items() if feature.kind != "ignored"}
    if spec.features is not None:
        return {name: kinds.get(name) or spec.declared.get(name) or "number" for name in spec.features}
    if schema.loose:
        owned = np.flatnonzero(schema.columns.owners() >= 0)
        names = np.delete(np.array(schema.columns.names(), object), np.concatenate([schema.numeric, owned]))
        kinds |= dict.fromkeys(names.tolist(), "number")
    if kinds and all(map(_POSITION.fullmatch, kinds)):
        last = max(schema.array_length, *(int(name[1:]) for name in kinds))
        # Arrays and sparse rows may have positions that taught nothing. A table's x1 and x3 are just names.
        if last == len(kinds) or ((schema.loose or schema.array_length) and last <= model.config.limits.max_features):
            return {name: kinds.get(name, "number") for name in map(array_name, range(last))}
    return kinds


def words(kinds: dict[str, str]) -> list[str]:
    """The features whose values are strings."""
    return [name for name, kind in kinds.items() if kind in WORD_KINDS]


def labels(model: Model) -> Array | None:
    """A classifier's sorted classes in the one type that holds them all; strings, if no other does."""
    classes = model.state.classes
    if classes is None:
        return None
    found = classes.sorted()
    if not found:
        raise InvalidInput("The model knows no class yet. Train it first.", code="not_trained")
    types = set(map(type, found))
    if types == {bool}:
        return np.array(found)
    if types <= {int, float}:
        largest = max(abs(label) for label in found if isinstance(label, int)) if int in types else 0
        if largest < (2**63 if types == {int} else 2**53):
            return np.array(found, np.int64 if types == {int} else np.float64)
    return np.array(list(map(spell, found)), object)


def outputs(model: Model) -> dict[str, Tensor]:
    """The fields of `predict`."""
    classes, real = labels(model), np.dtype(np.float64)
    scores: Tensor = real, (() if model.state.outputs == 1 else (model.state.outputs,))
    if classes is None:
        return {"predictions": scores}
    found: dict[str, Tensor] = {"predictions": (classes.dtype, ()), "scores": scores}
    return found | {"probabilities": (real, (len(classes),))} if model.config.family.link is Link.LOGIT else found


def described(model: Model, kinds: dict[str, str]) -> dict[str, str]:
    """What the columns of the input and of the outputs stand for. Both standards take only strings: these are JSON."""
    classes = model.state.classes
    found = {"features": json.dumps(list(kinds))}
    return found if classes is None else found | {"classes": json.dumps(classes.sorted())}
