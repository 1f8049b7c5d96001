"""The penalty that a fit starts from: the spec's numbers, and a scale for each block of terms."""

import numpy as np

from algorithms.data.feature import INDICATOR_KINDS
from algorithms.data.schema import Schema
from algorithms.model.config import Config
from algorithms.model.state import ModelState
from algorithms.numerics import moments
from algorithms.numerics.arrays import Floats
from algorithms.numerics.limits import MAX_MAGNITUDE
from algorithms.objectives.penalty import Penalty
from algorithms.solvers import by_block
from algorithms.solvers.design import Design
from algorithms.specs.spec import Spec
from algorithms.terms.bases.polynomial import Polynomial
from algorithms.terms.expansion import Expansion


def penalty_of(config: Config, state: ModelState, columns: Design, terms: Design) -> Penalty:
    """What the service is to choose is 0 here. `columns` is the design before any basis, and `terms` that after."""
    spec = config.spec
    penalty = Penalty(spec.penalty or 0.0, spec.given_l1, chosen=spec.penalty is None)
    if state.scaler is not None or not _is_unit_free(spec):
        return penalty
    scales = _sizes(state.schema, columns, spec.bias)
    if state.expansion is not None:
        scales = np.append(_basis_sizes(spec, state.expansion, terms), scales[state.expansion.bypass(columns.width)])
    return penalty._replace(scales=scales)


def _is_unit_free(spec: Spec) -> bool:
    """Whether all of the penalty is the service's to choose, and so must not depend on the columns' units."""
    if not spec.is_glm or spec.penalty or spec.given_l1 or spec.standardize is False:
        return False
    # These rules take one number for all terms.
    one_number = spec.textbook or spec.rule == "rls"
    return spec.exact_if_possible or spec.lasso or (spec.penalty is None and not one_number)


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


def _sizes(schema: Schema, columns: Design, centred: bool) -> Floats:
    """As `standardize` has them: a numeric column's deviation, and a sparse one's largest value.

    That is 1 for a level or a word, so a rare one is shrunk more than a common one.
    """
    sizes = np.ones(columns.width)
    if schema.loose or len(schema.derived()):
        sizes = moments.largest(columns.measure())
        sizes[schema.columns.owned_by([name for name, f in schema.features.items() if f.kind in INDICATOR_KINDS])] = 1.0
    sizes[schema.numeric] = _spread(schema.moments, centred)
    return _usable(sizes)


def _basis_sizes(spec: Spec, expansion: Expansion, terms: Design) -> Floats:
    """A basis' terms are near 1 as they are, but for the powers of numbers as they were sent."""
    sizes = np.ones(expansion.basis_width)
    powers = [span for block, span in expansion.spans() if isinstance(block.basis, Polynomial)]
    if powers and spec.needs_named_terms and not spec.standardize:
        raw = np.concatenate(powers)
        sizes[raw] = _spread(terms.measure(), spec.bias)[raw]
    return _usable(sizes)


def _spread(table: Floats, centred: bool) -> Floats:
    return np.asarray(np.hypot(moments.deviation(table), moments.mean(table) * (not centred)))


def _usable(sizes: Floats) -> Floats:
    return np.where(sizes > 1 / MAX_MAGNITUDE, sizes, 1.0)
