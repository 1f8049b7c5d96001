"""From a spec's list of bases to the blocks of an `Expansion`: the columns that each takes, and its geometry."""

from collections.abc import Callable

import numpy as np

from algorithms.data.feature import INDICATOR_KINDS
from algorithms.data.rows import listed
from algorithms.data.schema import Schema
from algorithms.numerics import moments
from algorithms.numerics.arrays import NO_INDICES, Floats, Ints, Terms
from algorithms.numerics.errors import InvalidInput, LimitExceeded
from algorithms.numerics.limits import Limits
from algorithms.specs.spec import Spec
from algorithms.terms.bases.basis import BasisOptions, Context
from algorithms.terms.bases.catalog import StoredBasis
from algorithms.terms.bases.geometry import bounded
from algorithms.terms.bases.polynomial import Plain
from algorithms.terms.expansion import BasisBlock, Expansion, select


def compose(
    spec: Spec, limits: Limits, schema: Schema, rows: int, sample: Callable[[int], Terms], table: Floats
) -> Expansion | None:
    """`sample` gives about so many of the `rows` as columns, and `table` has the columns' `moments` over all of them.

    A stream may not have brought every column yet, so a basis takes those that there are. It is left out with none,
    and until it has them all if its options are given input by input.
    """
    ready = [each for each in spec.bases if not (each.by_input and _absent(schema, each.columns or []))]
    bases = [(options, inputs) for options in ready if len(inputs := _inputs(schema, options))]
    if not bases:
        return None
    check_size([(options, len(inputs)) for options, inputs in bases], limits, rows)
    blocks = []
    for options, inputs in bases:
        chosen, own = select(sample(options.sample_rows() or rows), inputs), table[:, inputs]
        try:
            blocks.append(BasisBlock(_basis(spec, options, chosen, own), inputs, options.l2))
        except InvalidInput as error:
            if len(spec.bases) == 1:
                raise
            detail = f"Basis {spec.bases.index(options) + 1} of the list ({options.type}): {error.detail}"
            raise type(error)(detail, code=error.code) from None
    if len(rest := np.setdiff1d(schema.numeric, np.concatenate([inputs for _, inputs in bases]))):
        blocks.append(BasisBlock(_plain(spec, table[:, rest]), rest))
    return Expansion(blocks)


def check_size(bases: list[tuple[BasisOptions, int]], limits: Limits, rows: int) -> None:
    """Refuse bases that would explode on so many inputs each, before any of them is made."""
    if sum(options.width(inputs, rows) for options, inputs in bases) > limits.max_features:
        raise LimitExceeded(
            f"On {sum(inputs for _, inputs in bases):,} inputs this basis has more than {limits.max_features:,} terms. "
            "Ask for a smaller basis, or raise VERMIS_MAX_FEATURES."
        )
    for options, inputs in bases:
        limits.check_memory(8 * inputs * min(rows, options.sample_rows() or rows), "Choosing this basis")


def require_inputs(spec: Spec, schema: Schema) -> None:
    """For a fit, which has seen every column that it will."""
    if absent := _absent(schema, spec.basis_columns):
        detail = f"The basis names {listed(absent)}, but these rows give no such column to fit, or no value in it."
        present = [name for name in schema.some_names() if name not in absent]
        raise InvalidInput(f"{detail} The features are {listed(present, 50)}.", code="unknown_feature")
    if not all(len(_inputs(schema, options)) for options in spec.bases):
        raise InvalidInput("This basis needs a numeric feature, and these rows have none.")


def _absent(schema: Schema, names: list[str]) -> list[str]:
    return [name for name in dict.fromkeys(names) if not len(_columns_named(schema, name))]


def _inputs(schema: Schema, options: BasisOptions) -> Ints:
    kinds = {name: feature.kind for name, feature in schema.features.items()}
    refused = [name for name in options.columns or kinds if kinds.get(name) in INDICATOR_KINDS and options.numbers_only]
    if options.columns is None:
        bypass = np.concatenate([schema.derived(), *map(schema.columns_of, refused)])
        return np.delete(np.arange(schema.columns.size, dtype=np.int32), bypass)
    if refused:
        raise InvalidInput(
            f"The {options.type} basis expands numbers only, and {refused[0]!r:.80} is read as {kinds[refused[0]]}. "
            "Take it out of `columns`: it stays a term, and `interactions` can cross it with others."
        )
    named = np.concatenate([_columns_named(schema, name) for name in options.columns])
    return named[np.sort(np.unique(named, return_index=True)[1])]


def _columns_named(schema: Schema, name: str) -> Ints:
    """The column of this name, such as a number or a date's days. Or else a feature's levels, words or waves."""
    feature = schema.features.get(name)
    if name in schema.columns:
        return schema.columns.find([name])
    if feature is None:
        return NO_INDICES
    return schema.columns.find(feature.column_names(name)) if feature.slot >= 0 else schema.columns_of(name)


def _basis(spec: Spec, options: BasisOptions, sample: Floats, table: Floats) -> StoredBasis:
    # The centred polynomial is penalised differently.
    l2 = spec.penalty if options.l2 is None else options.l2
    as_sent = spec.needs_named_terms or bool(l2)
    scales = moments.mean(table), moments.deviation(table, constant=1.0)
    ranges = moments.fields(table).low.copy(), moments.fields(table).high.copy()
    basis = options.build(Context(sample, *ranges, *scales, spec.seed, bool(spec.standardize), as_sent))
    assert isinstance(basis, StoredBasis)
    return basis


def _plain(spec: Spec, table: Floats) -> Plain:
    """Standardised, unless the user's penalty or rates are meant for the numbers as sent."""
    mean, deviation = moments.mean(table), moments.deviation(table, constant=1.0)
    as_sent = spec.textbook or bool(spec.penalty or spec.given_l1) if spec.standardize is None else not spec.standardize
    if as_sent:
        return Plain(1, np.zeros_like(mean), np.ones_like(mean))
    return Plain(1, mean * spec.bias, 1 / bounded(np.hypot(deviation, mean * (not spec.bias))))
