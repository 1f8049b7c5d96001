"""State of `auto` that carries on from something: from a `fit`, or from state with fewer terms or classes."""

import numpy as np

from algorithms.numerics.arrays import Floats
from algorithms.objectives.family import Family
from algorithms.objectives.losses import expanded_loss
from algorithms.predictors.linear import Linear
from algorithms.rules.auto import by_class
from algorithms.rules.auto.settled import usual_prior, usual_weight
from algorithms.rules.auto.state import (
    INFORMATION,
    LAYERS,
    SETTLED,
    TINY,
    Settings,
    inverse_scale,
    l2_by_term,
    layers_of,
    outputs_of,
    set_gram,
    table_of,
    tally_of,
    terms_of,
)
from algorithms.rules.classes import newcomer_score
from algorithms.rules.rule import Fitted, State


def from_fit(state: State, fitted: Fitted, family: Family, settings: Settings) -> None:
    """Fill blank `state`, so that it scores as the fit does and is as sure of itself."""
    linear, terms, outputs, tally = fitted.predictor, terms_of(state), outputs_of(state), tally_of(state)
    assert isinstance(linear, Linear)
    weights, bias = layers_of(table_of(state)), layers_of(state["bias"])[0]
    count = float(round(min(max(fitted.rows / fitted.mean_weight, 1.0), 1e12)))
    rows = count * usual_weight(fitted.rows / count)
    furthest = np.sqrt(2 * np.log(count) + 4)
    terms["place"][fitted.numeric] = 1 + np.arange(len(fitted.numeric))
    numeric = terms["place"] > 0
    center = terms["center"] = terms["origin"] = fitted.mean * numeric * settings.bias
    size = np.hypot(fitted.mean - center, fitted.deviation)
    size = np.where(size > TINY, size, 0.0)
    # A numeric term is taken to be normal, and any other to be 0 or one height.
    usual = np.where(numeric, 0.8 * size, np.maximum(np.abs(fitted.mean), size / np.sqrt(rows))) * (size > 0)
    height = np.copysign(size**2 / np.maximum(usual, TINY), fitted.mean)
    terms["square"], terms["absolute"] = rows * size**2, rows * usual
    terms["reach"], terms["paid"] = np.where(numeric, size * furthest, height), rows
    inverse = inverse_scale(terms["absolute"], terms["square"], settings.least_scale)
    weights[:, :, SETTLED] = linear.weights
    outputs["origin"] = bias[:, SETTLED] = linear.bias + (center - linear.center) @ linear.weights
    tally["rows"], tally["clock"], tally["total"], tally["numeric"] = count, rows, fitted.rows, len(fitted.numeric)
    tally["length"] = np.square(size * inverse).sum()

    curvature, noise = outputs["curvature"], outputs["noise"] = _typical(fitted, linear, family)
    outputs["miss"] = 0.8 * np.sqrt(noise) / curvature
    if not family.classifies:
        outputs["center"], outputs["square"] = fitted.target_mean * settings.bias, rows * fitted.target_deviation**2
        outputs["reach"] = np.hypot(fitted.target_mean - outputs["center"], fitted.target_deviation) * furthest
        tally["record"] = (2 * outputs["miss"] if family.quadratic else outputs["reach"]).sum()
    else:
        # A calibrated classifier's mean error is twice its curvature, and a record is about twice the mean.
        tally["record"] = 4 * curvature[0]
    tally["span"] = min(count, settings.horizon)
    # The fit's rows are taken to have come in no order.
    outputs["rises"] = outputs["falls"] = rows / 2
    by_class.drop(state)
    bias[:, INFORMATION], weights[:, :, INFORMATION] = rows * curvature, np.outer(terms["square"], curvature)
    tally["sparse"] = "l1" in fitted.carry
    if "gram" not in state:
        return

    # The sums are those of rows for which the fit's weights, under the fit's penalty, are the solution.
    gram = _curvature(fitted, linear, curvature[: len(state["gram"])]) * rows
    shift = np.append(0.0, linear.center - center)
    gram = gram + shift[:, None] * gram[:, :1]
    gram = gram + gram[:, :, :1] * shift
    gram[:, 0] *= settings.bias
    gram[:, :, 0] *= settings.bias
    for stored, matrix in zip(state["gram"], gram, strict=True):
        set_gram(stored, matrix)
    l2 = l2_by_term(settings, len(terms))
    penalty = fitted.carry.get("penalty", 0.0) * (rows / fitted.rows) - l2 * rows
    # Where the fit had no penalty, a prior that would hardly have moved its weights.
    lengths = np.square(linear.weights * (size > 0)[:, None] / np.maximum(inverse, TINY)[:, None]).sum(axis=0)
    doubt = 0.1 if family.classifies else 1e-3 * noise / curvature
    prior = (doubt * (len(inverse) + 1) / (lengths + outputs["miss"] ** 2 + TINY)).min()
    if "penalty" not in fitted.carry and rows < 2 * np.count_nonzero(inverse):
        # So few rows do not determine the weights, and the next ones would swing them wildly.
        prior = usual_prior(family.classifies, tally["length"], curvature.mean())
    state["given"][:] = np.maximum(penalty, prior / np.maximum(inverse, TINY) ** 2 + TINY**3) * (inverse > 0)
    whole = np.vstack([np.zeros(len(outputs)), linear.weights]).T
    pulls = (state["given"] + l2 * rows) * linear.weights.T
    if "lasso" in state and "l1" in fitted.carry:
        state["lasso"][:] = fitted.carry["l1"] / fitted.rows
        pulls += rows * state["lasso"] * np.sign(linear.weights.T)
    moment = state["moment"][:, : len(shift)]
    moment[:] = (gram @ whole[:, :, None])[:, :, 0]
    outputs["squares"] = (moment * whole).sum(axis=1) + 2 * (pulls * linear.weights.T).sum(axis=1)
    outputs["squares"] += rows * noise / curvature
    moment[:, 1:] += pulls


def _typical(fitted: Fitted, linear: Linear, family: Family) -> tuple[Floats, Floats]:
    """The mean curvature and squared gradient of the fit's rows, by output."""
    outputs, size = len(linear.bias), len(linear.weights) + 1
    if family.classifies:
        # The curvature of a calibrated classifier is about half of its loss.
        curvature = np.full(outputs, min(max(fitted.loss / outputs / 2, 1e-3), 0.25))
        return curvature, curvature
    if "factor" in fitted.carry:
        factor = fitted.carry["factor"] / np.sqrt(fitted.rows)
        return np.ones(outputs), np.square(factor[:, size:] - factor[:, 1:size] @ linear.weights).sum(axis=0)
    if "curvature" in fitted.carry and fitted.carry["curvature"][:, 0, 0].all():
        curvature = np.broadcast_to(fitted.carry["curvature"][:, 0, 0] / fitted.rows, outputs)
    elif family.robust:
        curvature = np.full(outputs, 0.25 / max(fitted.loss / outputs, TINY))
    else:
        means = np.maximum(np.abs(fitted.target_mean), TINY)[None]
        curvature = expanded_loss(family, means, family.link.score(means)).curvatures[0]
    # Near its minimum a loss is g²/2h. The outputs share it as they do the variance.
    variance = fitted.target_deviation**2 + TINY**2
    return curvature, 2 * fitted.loss * curvature * (variance / variance.sum())


def _curvature(fitted: Fitted, linear: Linear, typical: Floats) -> Floats:
    """Of the fit's mean loss, for each Gram matrix. Without the solver's, terms count as uncorrelated."""
    if "factor" in fitted.carry:
        factor = fitted.carry["factor"][:, : len(fitted.mean) + 1] / np.sqrt(fitted.rows)
        return np.asarray(factor.T @ factor)[None]
    if "curvature" in fitted.carry:
        return fitted.carry["curvature"][: len(typical)] / fitted.rows
    offset = np.append(1.0, fitted.mean - linear.center)
    moments = np.outer(offset, offset) + np.diag(np.append(0.0, fitted.deviation**2))
    return np.asarray(np.multiply.outer(typical, moments))


def from_smaller(state: State, old: State, family: Family) -> None:
    """Fill blank `state`, which has more terms or more classes than `old`."""
    known, outputs = len(old["outputs"]), len(state["outputs"])
    if not by_class.is_kept(old):
        by_class.drop(state)
    parts = {name: old[name] for name in state if name in old}
    parts["terms" if "terms" in state else "table"] = table_of(old)
    if splits := family.classifies and known == 1 < outputs:
        # The one score of two classes becomes a score for each.
        for name, part in parts.items():
            if name in ("table", "terms", "bias"):
                parts[name] = np.hstack([part, part[:, LAYERS:]])
            elif name not in ("tally", "given", "lasso", "classes"):
                parts[name] = np.concatenate([part, part])
    for name, part in parts.items():
        state[name][tuple(map(slice, part.shape))] = part
    tally = tally_of(state)
    if "gram" not in state:
        tally["prior"] = 0.0
    if not family.classifies or outputs == known:
        return
    weights, bias = layers_of(table_of(state)), layers_of(state["bias"])
    if splits:
        halves, known = np.array([-family.split, family.split]), 2
        for layers in weights, bias:
            layers[:, :2, :INFORMATION] *= halves[:, None]
        outputs_of(state)["origin"][:2] *= halves
        if "gram" in state:
            state["moment"][:2] *= halves[:, None]
    start = newcomer_score(family, bias[0, :known, SETTLED], tally["clock"])
    bias[0, known:, SETTLED] = outputs_of(state)["origin"][known:] = start
    # The rows so far all speak against a new class, together about as much as one row speaks for it. In a sorted file
    # none like them will come again, so there they count in full.
    share = 1.0 if tally["sorted"] else 1.0 / max(bias[0, :known, INFORMATION].mean(), 1.0)
    for layers in weights, bias:
        layers[:, known:, INFORMATION] = share * layers[:, :known, INFORMATION].mean(axis=1, keepdims=True)
    if "gram" in state:
        state["gram"][known:] = share * state["gram"][:known].mean(axis=0)
    tally["rows_due"] = 0.0
