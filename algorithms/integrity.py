"""Checks on a model read from a file. Kernels trust shapes and indices, so nothing unchecked reaches one."""

import contextlib

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from algorithms import warm_up
from algorithms.batch.solution import MAX_FACTOR_WIDTH
from algorithms.class_moments import ClassMoments, shapes_of
from algorithms.errors import LimitExceeded, require
from algorithms.gaussians import Gaussians
from algorithms.kernels import KernelExpansion
from algorithms.learner import Learner
from algorithms.memory import StoredFitted
from algorithms.model import Model
from algorithms.online.rule import State
from algorithms.predictors import Linear
from algorithms.rows import Rows
from algorithms.specs import GaussianBayesSpec
from algorithms.weights import spread_of


def check(model: Model) -> None:
    """Raise `InvalidInput` unless the model's parts fit each other and its spec."""
    memory, recipe = model.memory, model.recipe
    schema, limits = memory.schema, recipe.limits
    schema.check()
    require((memory.classes is None) == (recipe.classifier is None), "the classes")
    require(memory.rows >= 0 and memory.targets >= 0 and (memory.l2 is None or 0 <= memory.l2 < np.inf), "the counts")
    require(schema.columns.size <= limits.max_features, "it is past VERMIS_MAX_FEATURES")
    require(memory.classes is None or memory.size <= limits.max_classes, "it is past VERMIS_MAX_CLASSES")
    limits.check_memory(4_096 * memory.size, "This model")
    if memory.classes is not None:
        memory.classes.check()
    for part in (memory.scaler, memory.expansion):
        if part is not None:
            part.check(schema)
    require(memory.expansion is None or (model.spec.basis is not None and memory.scaler is None), "the basis")
    if memory.progress is not None:
        memory.progress.check(recipe.loss, memory.size)
    if memory.learner is not None:
        shape = memory.learner.width, memory.learner.outputs
        require(shape == (memory.width(), memory.outputs) and memory.fitted is None, "the rule's shape")
        memory.learner.check(recipe.rule, limits)
        with np.errstate(all="ignore"):
            require(_is_finite(model.predictor) and _is_finite(spread_of(model)), "the rule's numbers")
    if memory.fitted is not None:
        _check_fitted(model, memory.fitted)
    if memory.warm_up is not None:
        require(sum(map(_checked_length, memory.warm_up)) == memory.rows < warm_up.ROWS, "the first rows")
        for rows in memory.warm_up:
            known = memory.classes and rows.labels and memory.classes.targets(rows.labels).min() >= 0
            require(known or (rows.y is not None and rows.y.shape[1] == memory.targets), "the first rows' targets")
    if (sample := memory.sample) is not None:
        require(sample.ndim == 2 and sample.shape[1] == schema.columns.size + (memory.targets or 1), "the sample")
        require(memory.classes is None or ((sample[:, -1] >= 0) & (sample[:, -1] < memory.size)).all(), "the sample")
    require(memory.residuals is None or memory.residuals.shape[1:] == (2 * memory.targets,), "the residuals")


def _check_fitted(model: Model, fitted: StoredFitted) -> None:
    memory = model.memory
    width, outputs = memory.width(), memory.outputs
    recipe = model.recipe
    kind = Linear if recipe.is_linear else Gaussians if isinstance(recipe.spec, GaussianBayesSpec) else KernelExpansion
    require(isinstance(fitted.predictor, kind) and _is_finite(fitted) and fitted.loss >= 0, "the fit's numbers")
    fitted.predictor.check(width, outputs)
    require(fitted.mean.shape == fitted.deviation.shape == (width,) and memory.report is not None, "the fit's means")
    require(fitted.target_mean.shape == fitted.target_deviation.shape == (memory.targets,), "the fit's targets")
    require(np.array_equal(fitted.numeric, memory.numeric_terms()) and 0 < fitted.rows < np.inf, "the fit's rows")
    _check_carry(model, fitted.carry)
    # A fit too large to learn on from still predicts, and `learn` refuses it before reading any of this.
    with contextlib.suppress(LimitExceeded), np.errstate(all="ignore"):
        Learner.resumed(recipe.rule, fitted, width, outputs, recipe.limits).check(recipe.rule, recipe.limits)


def _check_carry(model: Model, carry: State) -> None:
    spec, width, outputs = model.spec, model.memory.width(), model.memory.outputs
    expected: dict[str, tuple[int, ...]] = {}
    if isinstance(spec, GaussianBayesSpec):
        expected = dict(zip(ClassMoments._fields, shapes_of(spec.covariance, width, outputs), strict=True))
    elif spec.algorithm == "linear_regression" and width <= MAX_FACTOR_WIDTH:
        columns = 1 + width + outputs
        expected = {"factor": (min(max(len(carry.get("factor", ())), 1), columns), columns), "rows": (1,)}
    elif spec.algorithm == "logistic_regression" and carry:
        expected = {"curvature": (outputs, 1 + width, 1 + width)}
    shapes = {name: array.shape for name, array in carry.items() if array.dtype == np.float64}
    require(shapes == expected and len(carry) == len(expected), "what the fit left for `learn`")


def _is_finite(part: object) -> bool:
    if isinstance(part, Struct | dict):
        return all(map(_is_finite, part.values() if isinstance(part, dict) else astuple(part)))
    return not isinstance(part, np.ndarray | float) or bool(np.isfinite(part).all())


def _checked_length(rows: Rows) -> int:
    require(rows.numbers.ndim == 2 and rows.numbers.shape[1] == len(rows.names) and len(rows), "the first rows")
    count = len(rows)
    for column in (*rows.coded.values(), *filter(None, [rows.labels])):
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
