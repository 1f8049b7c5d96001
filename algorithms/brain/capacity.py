"""The cerebellum as a perceptron: mossy fibres → `granule` basis → one Purkinje cell.

Random on-off patterns get random labels, and the capacity is the longest run of them that a `fit` gets all right.
For points in general position its median is twice the number of weights (Cover), the bias among them.
"""

from bisect import bisect_left
from functools import cache
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from algorithms.brain.experiment import Lab, Parameters, Report, check_cost
from algorithms.data.rows import Coded, Rows, array_name
from algorithms.model import fitting
from algorithms.model.model import Model
from algorithms.numerics.arrays import dense
from algorithms.numerics.partitions import LocalPartitions

Cells = Annotated[int, Field(ge=4, le=400)]
InDegree = Annotated[int, Field(ge=1, le=200)]
CodingLevel = Annotated[float, Field(ge=0.01, le=0.95)]

_MOST_WORK = 2e6
_EPOCHS = 300


class Cerebellum(Parameters):
    """How many patterns a Purkinje cell can store, against the size and wiring of its granule layer."""

    mossy_fibers: int = Field(20, ge=4, le=200)
    cells: Cells = Field(40, description="Granule cells, while something else varies.")
    in_degree: InDegree = Field(4, description="Fibres to a cell, while something else varies; all, if fewer.")
    coding_level: CodingLevel = Field(0.3, description="The share of cells that fire, while something else varies.")
    cell_counts: list[Cells] = Field([20, 40, 60, 80], max_length=12)
    in_degrees: list[InDegree] = Field([1, 2, 4, 8], max_length=12)
    coding_levels: list[CodingLevel] = Field([0.03, 0.1, 0.3, 0.5], max_length=12)
    repeats: int = Field(3, ge=1, le=100, description="Draws of the wiring and the patterns, for each point.")
    algorithm: Literal["logistic_regression", "perceptron"] = Field(
        "logistic_regression",
        description="The first finds separating weights if any exist. The perceptron has 300 epochs, and stores fewer.",
    )


class Capacity(Report):
    patterns: float = Field(description="Stored without an error: the mean of `draws`.")
    draws: list[int]
    cover_bound: int = Field(description="Twice the weights. It is a median, so one draw may pass it.")
    dimension: float = Field(description="The participation ratio of the code that the Purkinje cell receives.")


class LayerCapacity(Capacity):
    cells: int
    in_degree: int
    coding_level: float


class CerebellumReport(Report):
    without_granule_layer: Capacity
    by_cells: list[LayerCapacity]
    by_in_degree: list[LayerCapacity]
    by_coding_level: list[LayerCapacity]


def run(options: Cerebellum, lab: Lab) -> tuple[CerebellumReport, Model]:
    usual = cells, in_degree, level = options.cells, options.in_degree, options.coding_level
    sweeps = {
        "by_cells": [(each, in_degree, level) for each in options.cell_counts],
        "by_in_degree": [(cells, each, level) for each in options.in_degrees],
        "by_coding_level": [(cells, in_degree, each) for each in options.coding_levels],
    }
    widths = [options.mossy_fibers, *(layer[0] for layer in {usual}.union(*sweeps.values()))]
    work = (
        options.repeats * (5 if options.algorithm == "perceptron" else 1) * sum((width + 40) ** 2 for width in widths)
    )
    check_cost(work, _MOST_WORK, "units of work", "Lower `repeats` or the cell counts, or ask for fewer points.")

    @cache
    def measured(cells: int, in_degree: int, coding_level: float) -> tuple[LayerCapacity, Model]:
        layer: dict[str, Any] = {
            "cells": cells,
            "in_degree": min(in_degree, options.mossy_fibers),
            "coding_level": coding_level,
        }
        basis = {"type": "granule", "fibers": 1, "ranges": [[0, 1]] * options.mossy_fibers, **layer}
        capacity, model = _measure(options, basis, cells, lab)
        return LayerCapacity(**dict(capacity), **layer), model

    curves = {name: [measured(*layer)[0] for layer in layers] for name, layers in sweeps.items()}
    direct = _measure(options, None, options.mossy_fibers, lab)[0]
    return CerebellumReport(without_granule_layer=direct, **curves), measured(*usual)[1]


def patterns(fibers: int, count: int, seed: int) -> Rows:
    """A seed gives the same first patterns for any count."""
    bits = (np.random.default_rng(seed).random((count, fibers + 1)) < 0.5).astype(np.int32)
    names = tuple(map(array_name, range(fibers)))
    return Rows(names, bits[:, 1:].astype(float), labels=Coded(bits[:, 0].copy(), [-1, 1]))


def _measure(options: Cerebellum, basis: dict[str, Any] | None, width: int, lab: Lab) -> tuple[Capacity, Model]:
    bound, draws, dimensions, models = 2 * (width + 1), [], [], []
    own = {"max_iter": _EPOCHS} if options.algorithm == "perceptron" else {"l2": 0.0}
    for seed in np.random.default_rng(options.seed).integers(2**32, size=options.repeats).tolist():
        blank = lab.model(
            algorithm=options.algorithm, classes=[-1, 1], basis=basis, seed=seed, keep_sample=False, **own
        )
        # Six standard deviations past the bound.
        rows = patterns(options.mossy_fibers, bound + 6 * round(bound**0.5), seed)
        stored, model = longest_stored(blank, rows, lab)
        draws.append(stored)
        models.append(model)
        dimensions.append(_dimension(model, rows))
    mean = float(np.mean(draws))
    return Capacity(patterns=mean, draws=draws, cover_bound=bound, dimension=float(np.mean(dimensions))), models[0]


def longest_stored(blank: Model, rows: Rows, lab: Lab) -> tuple[int, Model]:
    """By bisection, since what separates some rows separates the first of them too."""
    assert rows.labels is not None
    labels = rows.labels.codes
    # A fit needs both classes, and one alone is stored by the bias.
    least = int(np.argmax(labels != labels[0])) + 1

    @cache
    def fitted(count: int) -> Model:
        return fitting.fit(blank.config, LocalPartitions(list(fitting.numbered([rows[:count]])), lab.stop))

    def fails(count: int) -> bool:
        return bool(((fitted(count).scores(rows[:count])[:, 0] > 0) != labels[:count]).any())

    stored = bisect_left(range(len(rows) + 1), True, lo=least, key=fails) - 1
    return stored, fitted(max(stored, least))


def _dimension(model: Model, rows: Rows) -> float:
    """(Σλ)²/Σλ², over the eigenvalues of the terms' covariance."""
    covariance = np.cov(np.concatenate([dense(terms) for terms in model.terms(rows)]), rowvar=False)
    return float(np.trace(covariance) ** 2 / (np.square(covariance).sum() or 1.0))
