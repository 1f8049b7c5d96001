"""From the state that an earlier release stored to today's. The spec keeps its meaning, and the model its predictions.

A snapshot names the layout of its structs, and the revision of the rule whose state it holds. Old state is handled as
plain dicts and arrays, so no old struct and no old rule has to stay in the code.
"""

from typing import Any

import numpy as np

from algorithms.metrics import histogram
from algorithms.model.config import shared_config
from algorithms.model.stored import first_rules
from algorithms.numerics import moments
from algorithms.numerics.arrays import Floats
from algorithms.numerics.errors import InvalidInput
from algorithms.numerics.limits import Limits
from algorithms.rules.auto.rule import Auto
from algorithms.rules.online_state import OnlineState
from algorithms.specs.spec import Spec

LAYOUT = 2
"""Raised when a release changes a stored struct in a way that a field's default cannot cover."""


def refuse_later(found: int, known: int) -> None:
    """For a layout or a rule's revision."""
    if found > known:
        raise InvalidInput("A later release of Vermis wrote this model. Upgrade to open it.", code="invalid_model_file")


def _own_columns(schema: dict[str, Any]) -> None:
    """Layout 1 told a column's owner by its name, and kept sums only for a category's first levels."""
    names, features = schema["columns"], schema["features"]
    joints = {"category": "=", "text": ":"}
    prefixes = {name: name + joints[f["kind"]] for name, f in features.items() if f["kind"] in joints}
    owners, table, weight = np.full(len(names), -1, np.int32), np.zeros((len(names), 2)), 0.0
    for place, (owner, prefix) in enumerate(prefixes.items()):
        owners[[name.startswith(prefix) and name not in features for name in names]] = place
        if (head := features[owner].get("head")) is not None:
            counts = features[owner]["counts"]
            table[head[head >= 0]], weight = counts[head >= 0, None], max(weight, float(counts.sum()))
    schema["columns"] = [names, list(prefixes), owners]
    schema["sums"] = {"weight": weight, "table": table if weight else table[:0]}


def _recall_sums(state: dict[str, Any], rows: float, mean: Floats, deviation: Floats) -> None:
    """Every sparse column's sums, from the moments of the terms that a fit or a rule had kept."""
    if state["expansion"] is None and len(state["schema"]["numeric"]) < len(mean):
        scale, peaks = np.ones(len(mean)), state["scaler"]["peaks"] if state["scaler"] else []
        scale[: len(peaks)] = peaks
        table = rows * np.column_stack([mean * scale, (mean**2 + deviation**2) * scale**2])
        state["schema"]["sums"] = {"weight": float(rows), "table": table}


def _turned(tally: Floats, classifies: bool) -> Floats:
    """A tally began with a row of totals. A regression's had a row for each output, and no range of its targets."""
    totals, below = np.zeros((3, max(len(tally) - 1, 1))), tally[1:]
    totals[:, 0] = tally[0, :3]
    if classifies:
        return np.vstack([totals, below[:, : totals.shape[1]]])
    origin, sums, squares, absolute_error, squared_error = below.T if len(below) else np.zeros((5, 1))
    return np.vstack([totals, absolute_error, squared_error, moments.of_sums(tally[0, 1], origin, sums, squares)])


def upgraded(state: dict[str, Any], spec: Spec, layout: int, revision: int, limits: Limits) -> dict[str, Any]:
    """The fields of today's `ModelState`. `state` may come from anyone, so `limits` bound what is made from it."""
    if layout < 2:
        state["online"] = state.pop("learner")
        _own_columns(state["schema"])
        for part in filter(None, [state["schema"], state["scaler"]]):
            part["moments"] = moments.of_sums(*part["moments"])
        if (fit := state["fitted"]) is not None:
            _recall_sums(state, fit["rows"], fit["mean"], fit["deviation"])
        if state["expansion"] is not None:
            state["expansion"] = {"blocks": [state["expansion"]]}
        if state["progress"] is not None:
            # Scores were not kept, so the ranking metrics cover the rows from here on.
            classes = len(state["classes"]["labels"]) if state["classes"] else 0
            state["progress"]["bins"] = histogram.blank(spec.loss_family, min(classes, limits.max_classes))
            state["progress"]["tally"] = _turned(state["progress"]["tally"], spec.loss_family.classifies)
    rule = shared_config(spec, limits, state["l2"]).rule
    if isinstance(rule, Auto) and revision < 2 and (online := state["online"]) is not None:
        arrays = online["shared"] | ({} if online["table"] is None else {"terms": online["table"]})
        fitted = first_rules.as_fitted(arrays, online["outputs"], spec.loss_family)
        _recall_sums(state, fitted.rows, fitted.mean, fitted.deviation)
        state["online"] = OnlineState.resumed(rule, fitted, len(fitted.mean), online["outputs"], limits)
    return state
