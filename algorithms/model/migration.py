"""From the state that an earlier release stored to today's. The spec keeps its meaning, and the model its predictions.

A snapshot names the layout of its structs, and the revision of the rule whose state it holds. Old state is handled as
plain dicts and arrays, so no old struct and no old rule has to stay in the code.
"""

from typing import Any

from algorithms.metrics import histogram
from algorithms.numerics.errors import InvalidInput
from algorithms.numerics.limits import Limits
from algorithms.specs.spec import Spec

LAYOUT = 2
"""Raised when a release changes a stored struct in a way that a field's default cannot cover."""


def refuse_later(found: int, known: int) -> None:
    """For a layout or a rule's revision."""
    if found > known:
        raise InvalidInput("A later release of Vermis wrote this model. Upgrade to open it.", code="invalid_model_file")


def upgraded(state: dict[str, Any], spec: Spec, layout: int, revision: int, limits: Limits) -> dict[str, Any]:
    """The fields of today's `ModelState`. `state` may come from anyone, so `limits` bound what is made from it."""
    if layout < 2:
        state["online"] = state.pop("learner")
        if state["expansion"] is not None:
            state["expansion"] = {"blocks": [state["expansion"]]}
        if state["progress"] is not None:
            # Scores were not kept, so the ranking metrics cover the rows from here on.
            classes = len(state["classes"]["labels"]) if state["classes"] else 0
            state["progress"]["bins"] = histogram.blank(spec.loss_family, min(classes, limits.max_classes))
    return state
