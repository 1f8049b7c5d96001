"""Weights and their standard errors by name, in the units sent."""

from fractions import Fraction
from typing import Any

import numpy as np

from algorithms.data.entries import gap_name
from algorithms.model.explain.importance import term_importance
from algorithms.model.model import Model
from algorithms.model.reports import significance
from algorithms.numerics.arrays import NO_FLOATS, Array, Floats
from algorithms.predictors.kernels import KernelExpansion
from algorithms.predictors.linear import Linear, Spread

_MAX_EXACT_TERMS = 256
_exact: Any = np.frompyfunc(Fraction, 1, 1)


def spread_of(model: Model) -> Spread | None:
    """The uncertainty of the model's weights, where its solver or rule knows it."""
    predictor, online = model.predictor, model.state.online
    if not isinstance(predictor, Linear):
        return None
    try:
        return (
            predictor.spread or (online and model.config.rule_for(model.state.expansion).spread(online.state())) or None
        )
    except np.linalg.LinAlgError:
        # A covariance that has overflowed is not known.
        return None


def weights(model: Model, top: int | None = None, errors: bool = False, importance: bool = False) -> dict[str, Any]:
    """`bias` and `weights`, of the `top` most important if given; and their `std_errors` and `importance` if asked."""
    predictor = model.predictor
    if not isinstance(predictor, Linear):
        return {"bias": None, "weights": {}} | _parameters(model)
    coefficients: Array = np.vstack([predictor.bias, predictor.weights])
    # Undoing a centring cancels digits, so where the solver has more of them the arithmetic is exact.
    exact = predictor.low is not None and coefficients.size <= _MAX_EXACT_TERMS
    if exact:
        coefficients = _exact(coefficients) + _exact(predictor.low)
    names, references = _named_terms(model)
    values = _to_sent(model, predictor, coefficients, references)
    values = np.vectorize(_to_float, [float])(values) if exact else values
    order = np.delete(np.arange(len(names)), [first for first, _ in references if not names[first]])
    sizes = term_importance(model, predictor, values[1:]) if importance or top is not None else NO_FLOATS
    if top is not None:
        order = order[np.lexsort((-np.abs(values[1 + order]).max(axis=1), -sizes[order]))[:top]]
    kept = [names[index] for index in order.tolist()], np.append(0, order + 1)
    classes = model.state.classes
    reply = _by_name(*kept, values if classes is None else classes.in_order(values))
    if importance:
        reply["importance"] = dict(zip(kept[0], sizes[order].tolist(), strict=True))
    spread = spread_of(model) if errors else None
    if spread is not None and (deviations := standard_errors(model, predictor, spread)) is not None:
        if classes is not None:
            values, deviations = classes.in_order(values), np.abs(classes.in_order(deviations))
        tested = significance.wald(model, spread, values, deviations) if significance.is_testable(model) else {}
        reply |= {name: _by_name(*kept, each) for name, each in ({"std_errors": deviations} | tested).items()}
    return reply


def standard_errors(model: Model, predictor: Linear, spread: Spread) -> Floats | None:
    """Of [bias; weights] in the units sent, where they are known."""
    if not spread.factor.size:
        return spread.errors
    references = _named_terms(model)[1]
    factors = (_to_sent(model, predictor, factor.copy(), references) for factor in spread.factor)
    norms: Floats = np.column_stack([np.hypot.reduce(factor, axis=1, initial=0) for factor in factors])
    return norms * spread.noise


def _to_float(value: Fraction) -> float:
    try:
        return float(value)
    except OverflowError:
        return 1e308 if value > 0 else -1e308


def _by_name(names: list[str], rows: Array, values: Floats) -> dict[str, Any]:
    bias, *rest = (values[rows, 0] if values.shape[1] == 1 else values[rows]).tolist()
    return {"bias": bias, "weights": dict(zip(names, rest, strict=True))}


def _named_terms(model: Model) -> tuple[list[str], list[tuple[int, list[int]]]]:
    """The names to report; and for each category whose first level still has a term, that term and the others."""
    schema, names = model.state.schema, model.state.term_names()
    references = []
    if model.config.reference_levels and model.spec.bias:
        categories = [name for name in model.state.plain_categories() if not schema.features[name].closed]
        term = {name: index for index, name in enumerate(names)} if categories else {}
        for name in categories:
            # Blanks are reported against the first level too.
            levels = sorted(map(schema.columns.name, schema.columns_of(name)), key=lambda n: (n == gap_name(name), n))
            omitted = schema.features[name].omitted
            if levels and levels[0] != gap_name(name) and (omitted is None or levels[0] < omitted):
                # If another level has no term, it takes over the first one's place. Otherwise that is dropped.
                references.append((term[levels[0]], [term[level] for level in levels[1:]]))
                names[term[levels[0]]] = omitted or ""
    return names, references


def _to_sent(model: Model, predictor: Linear, coefficients: Array, references: list[tuple[int, list[int]]]) -> Array:
    """Turn [bias; weights] on the predictor's terms into those on the named terms, in place. A linear map."""
    state = model.state
    number = _exact if coefficients.dtype == object else np.asarray
    with np.errstate(over="ignore", invalid="ignore"):
        coefficients[0] -= number(predictor.center) @ coefficients[1:]
        for block, terms in state.expansion.spans() if state.expansion else ():
            if block.basis.shifted:
                rows = np.append(0, 1 + terms)
                coefficients[rows] = block.basis.to_sent(coefficients[rows])
        if state.scaler is not None:
            shift, scale = map(number, state.scaler.by_column(state.schema))
            coefficients[1:] /= scale[:, None]
            coefficients[0] -= shift @ coefficients[1:]
    for first, others in references:
        base = coefficients[1 + first].copy()
        coefficients[0] += base
        coefficients[1 + np.array(others, int)] -= base
        coefficients[1 + first] = -base
    return coefficients


def _parameters(model: Model) -> dict[str, Any]:
    """What a predictor that is not linear has in place of weights, with its points in the units sent."""
    state, predictor = model.state, model.predictor
    found: dict[str, Any] = predictor.describe()
    assert state.classes is not None
    shift, scale = state.scaler.by_column(state.schema) if state.scaler else (0.0, 1.0)
    if isinstance(predictor, KernelExpansion):
        if isinstance(vectors := found["support_vectors"], np.ndarray):
            found["support_vectors"] = vectors * scale + shift
        elif state.scaler:
            # Only numeric columns are shifted, and every row stores those.
            columns = vectors["indices"]
            vectors["values"] = vectors["values"] * np.take(scale, columns) + np.take(shift, columns)
        for name in ("dual_coefficients", "bias"):
            values = state.classes.in_order(np.asarray(found[name]))
            found[name] = values[..., 0] if state.outputs == 1 else values
    else:
        order = state.classes.order
        found = {
            "priors": found["priors"][order],
            "means": found["means"][order] * scale + shift,
            "variances": found["variances"][order] * np.square(scale),
        }
    return {"terms": state.term_names()} | _plain(found)


def _plain(found: dict[str, Any]) -> dict[str, Any]:
    return {name: _plain(each) if isinstance(each, dict) else np.asarray(each).tolist() for name, each in found.items()}
