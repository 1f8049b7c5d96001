"""Each column's importance, and how the score moves with it: a curve, the effects of its levels, or a date's cycles."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from algorithms.data.feature import DAY, HARMONICS, TIME_KINDS, Feature
from algorithms.model.explain.contributions import Explainer
from algorithms.model.explain.pairs import strongest_pairs
from algorithms.model.model import Model
from algorithms.numerics.arrays import Floats, Ints

CURVE_POINTS = 49
"""Enough to draw a curve smoothly. On the cycle of a day, they are half an hour apart."""
MAX_LEVELS = 200
"""The most levels or words listed for a column: those that move the most rows the furthest."""


def effects(model: Model, top: int) -> dict[str, Any]:
    """The `top` columns and interactions, the most important first."""
    explainer = Explainer(model)
    sources = explainer.sources
    variances = sum((part.variances() for part in explainer.parts), np.zeros((len(sources.names), 1)))
    importance = np.sqrt(variances.max(axis=1))
    listed = [
        {"column": sources.names[source], "kind": sources.kind(source), "importance": float(importance[source])}
        | _shape(explainer, source)
        for source in np.argsort(-importance, kind="stable")[:top].tolist()
    ]
    pairs = strongest_pairs(explainer, importance)
    return {"baseline": explainer.baseline, "n_columns": len(sources.names), "effects": listed, "pairs": pairs}


def _shape(explainer: Explainer, source: int) -> dict[str, Any]:
    sources = explainer.sources
    name, kind, columns = sources.names[source], sources.kind(source), sources.columns(source)
    own = np.array([sources.schema.columns.name(column) == name for column in columns[:1].tolist()])
    feature = sources.schema.features.get(name)
    numbers = int(own.sum()) if feature is None or feature.slot < 0 else len(feature.column_names(name))
    found: dict[str, Any] = {}
    if own.any():
        low, high = sources.extremes(columns[:1])
        x = np.linspace(low[0], high[0], CURVE_POINTS)
        shown = np.datetime_as_string((x * DAY).astype("datetime64[s]")) if kind in TIME_KINDS else x
        found["curve"] = {"x": shown.tolist(), "effect": _effects(explainer, columns[:1], csr_array(x[:, None]))}
    if feature is not None and feature.cycles:
        found["cycles"] = _cycles(explainer, feature, columns[:numbers])
    if len(indicators := columns[numbers:]):
        found["levels"] = _levels(explainer, source, indicators)
    return found


def _effects(explainer: Explainer, columns: Ints, settings: csr_array) -> list[Any]:
    return explainer.reported(_summed(explainer, columns, settings))


def _summed(explainer: Explainer, columns: Ints, settings: csr_array) -> Floats:
    blank = np.zeros((settings.shape[0], explainer.model.state.outputs))
    return sum((part.effects(columns, settings) for part in explainer.parts), blank)


def _cycles(explainer: Explainer, feature: Feature, columns: Ints) -> dict[str, Any]:
    """Hours of the day, and days of the week from Monday or of the year, all in UTC."""
    found = {}
    waves = columns[-2 * len(feature.cycles) :]
    cycle_of = np.repeat([wave.partition("/")[0] for wave in feature.cycles], 2)
    for cycle in dict.fromkeys(cycle_of.tolist()):
        seconds, own = np.linspace(0, HARMONICS[cycle][0], CURVE_POINTS), cycle_of == cycle
        # 1970 began on a Thursday.
        settings = feature.waves(seconds + (4 * DAY if cycle == "week" else 0))[:, own]
        x = seconds / (DAY / 24 if cycle == "day" else DAY)
        found[cycle] = {"x": x.tolist(), "effect": _effects(explainer, waves[own], csr_array(settings))}
    return found


def _levels(explainer: Explainer, source: int, columns: Ints) -> dict[str, Any]:
    """A category's level is set against the mean over its levels. Any other column, against its being 0."""
    sources = explainer.sources
    name, exclusive = sources.names[source], sources.kind(source) == "category"
    chosen = np.sort(np.argsort(-explainer.sway[columns], kind="stable")[:MAX_LEVELS])
    # The last setting has every column at 0, as a reference level does.
    settings = csr_array((np.ones(len(chosen)), (np.arange(len(chosen)), chosen)), (len(chosen) + 1, len(columns)))
    values = _summed(explainer, columns, settings)
    names = [sources.schema.columns.name(column) for column in columns[chosen].tolist()]
    if exclusive and (omitted := sources.schema.features[name].omitted):
        names.append(omitted)
    short = [each.removeprefix(name + ("=" if exclusive else ":")) for each in names]
    return dict(zip(short, explainer.reported(values if exclusive else values - values[-1]), strict=False))
