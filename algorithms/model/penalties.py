"""The penalty that a fit starts from: the spec's numbers, and a scale for each block of terms."""

import numpy as np

from algorithms.data.schema import Schema
from algorithms.model.config import Config
from algorithms.model.state import ModelState
from algorithms.numerics import moments
from algorithms.numerics.arrays import Floats, Ints
from algorithms.numerics.limits import MAX_MAGNITUDE
from algorithms.objectives.penalty import Penalty
from algorithms.solvers import by_block
from algorithms.solvers.design import Block, Design
from algorithms.terms.blocks import blocks_of


def penalty_of(config: Config, state: ModelState, columns: Design) -> Penalty:
    """What the service is to choose is 0 here. `columns` is the design before any basis."""
    spec = config.spec
    penalty = Penalty(spec.penalty or 0.0, spec.given_l1, chosen=spec.penalty is None)
    if not spec.unit_free or state.scaler is not None:
        return penalty
    # Indicators and a basis's terms are near 1 as they are. So a rare level is shrunk more than a common one.
    scales = np.ones(state.width())
    for block in blocks_of(state.schema, state.expansion):
        if block.kind == "numbers":
            scales[block.terms] = _sizes(state.schema, columns, block.columns, spec.bias)
    return penalty._replace(scales=scales)


def carried(penalty: Penalty, state: ModelState, weight: float) -> dict[str, Floats]:
    """For `rules.rule.Fitted`: each part by term, on the loss summed over rows whose weights add up to `weight`."""
    width = state.width()
    penalty = by_block.merged(penalty, state.own_penalties(), width)
    parts = {"penalty": penalty.l2_by_term(width), "l1": penalty.l1_by_term(width)}
    return {name: np.minimum(weight * part, MAX_MAGNITUDE**3) for name, part in parts.items() if part.any()}


def implied_terms(config: Config, state: ModelState) -> int:
    """How many terms follow from the others only because a category's first level, the reference, has a column."""
    if not (config.reference_levels and config.spec.bias):
        return 0
    features = [state.schema.features[name] for name in state.plain_categories()]
    return sum(feature.levels > 0 and feature.omitted is None for feature in features)


def _sizes(schema: Schema, columns: Design, wanted: Ints, centred: bool) -> Floats:
    """As `standardize` has them: a numeric column's deviation, and a sparse one's largest value."""
    sizes = np.ones(columns.width)
    if len(schema.numeric) < columns.width and not np.isin(wanted, schema.numeric).all():
        sizes = moments.largest(columns.reduce(_measure, moments.merge))
    sizes[schema.numeric] = np.hypot(moments.deviation(schema.moments), moments.mean(schema.moments) * (not centred))
    return np.where(sizes > 1 / MAX_MAGNITUDE, sizes, 1.0)[wanted]


def _measure(block: Block) -> Floats:
    return moments.measure(block.x)
