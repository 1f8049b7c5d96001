"""Checks on a model read from a file. Compiled loops trust shapes and indices, so nothing unchecked reaches one."""

import contextlib

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from algorithms.data.draft import MAX_ROWS, ROWS
from algorithms.data.rows import Rows
from algorithms.model import warm_up
from algorithms.model.model import Model
from algorithms.model.reports.weights import spread_of
from algorithms.model.state import StoredFitted
from algorithms.numerics.errors import LimitExceeded, require
from algorithms.predictors.class_moments import ClassMoments, shapes_of
from algorithms.predictors.gaussians import Gaussians
from algorithms.predictors.kernels import KernelExpansion
from algorithms.predictors.linear import Linear
from algorithms.rules.online_state import OnlineState
from algorithms.rules.rule import MAX_FACTOR_WIDTH, State
from algorithms.specs.classifiers import GaussianBayesSpec
from algorithms.terms.auto.generation import Generation


def check(model: Model) -> None:
    """Raise `InvalidInput` unless the model's parts fit each other and its spec."""
    state, config = model.state, model.config
    schema, limits = state.schema, config.limits
    schema.check()
    require((state.classes is None) == (config.classifier is None), "the classes")
    require(state.rows >= 0 and state.targets >= 0 and (state.l2 is None or 0 <= state.l2 < np.inf), "the counts")
    require(schema.columns.size <= limits.max_features, "it is past VERMIS_MAX_FEATURES")
    require(state.classes is None or state.size <= limits.max_classes, "it is past VERMIS_MAX_CLASSES")
    limits.check_memory(4_096 * state.size, "This model")
    if state.classes is not None:
        state.classes.check()
    for part in (state.scaler, state.expansion):
        if part is not None:
            part.check(schema)
    require(state.expansion is None or (model.spec.basis is not None and state.scaler is None), "the basis")
    for block in state.expansion.blocks if state.expansion else ():
        require(isinstance(block.basis, Generation) == model.spec.grows, "the basis")
        require(block.l2 in [None, *(basis.l2 for basis in model.spec.bases)], "the basis' penalty")
        require(not model.spec.grows or block.basis.width in (1, *range(3, state.outputs), state.outputs), "the basis")
    require((state.kept is not None) == config.keeps_rows, "the kept rows")
    if state.kept is not None:
        state.kept.check(schema, state.rows, state.targets, 0 if state.classes is None else state.size)
    if state.progress is not None:
        state.progress.check(config.family, state.size)
    if state.online is not None:
        shape = state.online.width, state.online.outputs
        require(shape == (state.width(), state.outputs) and state.fitted is None, "the rule's shape")
        state.online.check(config.rule, limits)
        with np.errstate(all="ignore"):
            require(_is_finite(model.predictor) and _is_finite(spread_of(model)), "the rule's numbers")
    if state.fitted is not None:
        _check_fitted(model, state.fitted)
    require((state.fleet is not None) == bool(model.spec.by and state.rows), "the members")
    require(
        not (model.spec.by and (state.online or state.fitted or state.scaler or state.warm_up is not None)),
        "the members",
    )
    if state.fleet is not None:
        state.fleet.check(state.width(), state.outputs, schema.numeric)
    if state.warm_up is not None:
        require(sum(map(_checked_length, state.warm_up)) == state.rows < warm_up.ROWS, "the first rows")
        for rows in state.warm_up:
            known = state.classes and rows.labels and state.classes.targets(rows.labels).min() >= 0
            require(known or (rows.y is not None and rows.y.shape[1] == state.targets), "the first rows' targets")
    if (draft := state.draft) is not None:
        require(sum(map(_checked_length, draft.rows)) == draft.count == state.rows < MAX_ROWS, "the first rows")
        require(0 < draft.limit <= ROWS, "the first rows")
        for rows in draft.rows:
            keys = rows.members
            is_keyed = keys and keys.codes.min() >= 0 and all(isinstance(key, str) for key in keys.levels)
            require(is_keyed if model.spec.by else keys is None, "the first rows' keys")
            is_labelled = rows.labels is not None and rows.labels.codes.min() >= 0
            require(is_labelled if state.classes else rows.y is not None, "the first rows' targets")
    if (sample := state.sample) is not None:
        require(sample.ndim == 2 and sample.shape[1] == schema.columns.size + (state.targets or 1), "the sample")
        require(state.classes is None or ((sample[:, -1] >= 0) & (sample[:, -1] < state.size)).all(), "the sample")
    require(state.residuals is None or state.residuals.shape[1:] == (2 * state.targets,), "the residuals")


def _check_fitted(model: Model, fitted: StoredFitted) -> None:
    state = model.state
    width, outputs = state.width(), state.outputs
    config = model.config
    kind = Linear if config.is_linear else Gaussians if isinstance(config.spec, GaussianBayesSpec) else KernelExpansion
    require(isinstance(fitted.predictor, kind) and _is_finite(fitted) and fitted.loss >= 0, "the fit's numbers")
    fitted.predictor.check(width, outputs)
    require(fitted.mean.shape == fitted.deviation.shape == (width,) and state.report is not None, "the fit's means")
    require(fitted.target_mean.shape == fitted.target_deviation.shape == (state.targets,), "the fit's targets")
    require(np.array_equal(fitted.numeric, state.numeric_terms()) and 0 < fitted.rows < np.inf, "the fit's rows")
    require(0 < fitted.mean_weight < np.inf, "the fit's mean weight")
    _check_carry(model, fitted.carry)
    # A fit too large to learn on from still predicts, and `learn` refuses it before reading any of this.
    with contextlib.suppress(LimitExceeded), np.errstate(all="ignore"):
        OnlineState.resumed(config.rule, fitted, width, outputs, config.limits).check(config.rule, config.limits)


def _check_carry(model: Model, carry: State) -> None:
    spec, width, outputs = model.spec, model.state.width(), model.state.outputs
    expected: dict[str, tuple[int, ...]] = {}
    if isinstance(spec, GaussianBayesSpec):
        expected = dict(zip(ClassMoments._fields, shapes_of(spec.covariance, width, outputs), strict=True))
    elif spec.is_glm:
        columns = 1 + width + outputs
        if "factor" in carry or (spec.rule == "rls" and width <= MAX_FACTOR_WIDTH):
            expected = {"factor": (min(max(len(carry.get("factor", ())), 1), columns), columns), "rows": (1,)}
        optional = {
            "curvature": (outputs, 1 + width, 1 + width),
            "penalty": (width,),
            "l1": (width,),
            "scale": (outputs,),
        }
        expected |= {name: shape for name, shape in optional.items() if name in carry}
        require(all((carry[name] >= 0).all() for name in carry.keys() & {"penalty", "l1", "scale"}), "the penalty")
    shapes = {name: array.shape for name, array in carry.items() if array.dtype == np.float64}
    require(shapes == expected and len(carry) == len(expected), "what the fit left for `learn`")


def _is_finite(part: object) -> bool:
    if isinstance(part, Struct | dict):
        return all(map(_is_finite, part.values() if isinstance(part, dict) else astuple(part)))
    return not isinstance(part, np.ndarray | float) or bool(np.isfinite(part).all())


def _checked_length(rows: Rows) -> int:
    require(rows.numbers.ndim == 2 and rows.numbers.shape[1] == len(rows.names) and len(rows), "the first rows")
    count = len(rows)
    for column in (*rows.coded.values(), *filter(None, [rows.labels, rows.members])):
        codes, levels = column.codes, len(column.levels)
        inside = codes.shape == (count,) and codes.min() >= -1 and codes.max() < levels
        require(inside and len(column.readings or column.levels) == levels, "the first rows' words")
    if (sparse := rows.sparse) is not None:
        ends = sparse.indptr
        fits = ends.shape == (count + 1,) and sparse.values.shape == sparse.indices.shape == (ends[-1],)
        require(fits and ends[0] == 0 and (np.diff(ends) >= 0).all(), "the first rows' sparse values")
        inside = (sparse.indices >= 0) & (sparse.names is None or sparse.indices < len(sparse.names))
        require(inside.all(), "the first rows' sparse values")
    require(rows.y is None or (rows.y.ndim == 2 and len(rows.y) == count), "the first rows' targets")
    require(rows.weight is None or rows.weight.shape == (count,), "the first rows' weights")
    return count
