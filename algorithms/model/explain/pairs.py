"""The pairs of columns that act together: where the effect of one depends on the other."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, hstack

from algorithms.model.explain.contributions import Explainer
from algorithms.model.explain.parts import Probed
from algorithms.model.explain.sources import Sources
from algorithms.numerics.arrays import Array, Floats, Ints

MAX_PAIRS = 5
_CANDIDATES = 12
"""A column that matters in a pair is important by itself too, so only the most important are tried."""
_FAINT = 0.01
"""A pair weaker than this share of the most important column is not listed."""
_GRID_POINTS = 9


def strongest_pairs(explainer: Explainer, importance: Floats) -> list[dict[str, Any]]:
    sources, ranked = explainer.sources, np.argsort(-importance, kind="stable")[:_CANDIDATES]
    probed = [part for part in explainer.parts if isinstance(part, Probed)]
    if not probed or len(ranked) < 2:
        return []
    strengths = np.sqrt(np.sum([part.pair_variances(ranked) for part in probed], axis=0).max(axis=2))
    found = []
    for place in np.argsort(-strengths, axis=None, kind="stable")[:MAX_PAIRS].tolist():
        if (strength := float(strengths.flat[place])) > _FAINT * importance.max():
            pair = ranked[list(divmod(place, len(ranked)))].tolist()
            names = [sources.names[source] for source in pair]
            found.append({"columns": names, "strength": strength} | _table(explainer, probed, *pair))
    return found


def _table(explainer: Explainer, parts: list[Probed], first: int, second: int) -> dict[str, Any]:
    """What the two add to the score together, beyond what each adds alone."""
    down, across = _axis(explainer.sources, first), _axis(explainer.sources, second)
    if down is None or across is None:
        return {}
    (x, x_columns, x_settings), (y, y_columns, y_settings) = down, across
    row, column = np.divmod(np.arange(len(x) * len(y)), len(y))
    columns, settings = np.append(x_columns, y_columns), hstack([x_settings[row], y_settings[column]], format="csr")
    table: Array = np.zeros((len(row), explainer.model.state.outputs))
    table = sum((part.effects(columns, settings) for part in parts), table).reshape(len(x), len(y), -1)
    for axis in 0, 1:
        table -= table.mean(axis=axis, keepdims=True)
    return {"x": x, "y": y, "effect": [explainer.reported(line) for line in table]}


def _axis(sources: Sources, source: int) -> tuple[list[Any], Ints, csr_array] | None:
    """A number's range, or a category's commonest levels: as shown, their columns, and the settings of those."""
    columns, kind = sources.columns(source), sources.kind(source)
    if kind == "number":
        low, high = sources.extremes(columns[:1])
        values = np.linspace(low[0], high[0], _GRID_POINTS)
        return values.tolist(), columns[:1], csr_array(values[:, None])
    if kind != "category":
        return None
    chosen = np.sort(np.argsort(-sources.mean[columns], kind="stable")[:_GRID_POINTS])
    names = [
        sources.schema.columns.name(at).removeprefix(sources.names[source] + "=") for at in columns[chosen].tolist()
    ]
    settings = csr_array((np.ones(len(chosen)), (np.arange(len(chosen)), chosen)), (len(chosen), len(columns)))
    return names, columns, settings
