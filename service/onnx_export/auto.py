"""A generation of the `auto` basis, as a graph. The equations are in algorithms/terms/auto."""

import numpy as np
from onnx import TensorProto
from scipy.sparse import csr_array

from algorithms.terms.auto.cells import Cells
from algorithms.terms.auto.generation import Generation
from algorithms.terms.auto.radial import SQUASH, Radial
from service.onnx_export.distances import squared_distances
from service.onnx_export.graph import Value

_TILINGS_AT_ONCE = 256
"""A runtime holds this many numbers for each row and output."""


def terms(generation: Generation, x: Value) -> Value:
    inputs, line = generation.inputs, generation.line
    score: Value = x @ line.weights + generation.bias
    if not len(inputs.low):
        return score
    shape = len(line.weights), len(inputs.low)
    x.graph.reserve(8 * shape[0] * shape[1])
    v = x @ csr_array((inputs.factors, inputs.targets, inputs.starts), shape).toarray()
    u = v.apply("Max", inputs.low).apply("Min", inputs.high)
    beyond = v - u
    below, above = beyond.apply("Min", 0.0).apply("Max", -line.reach), beyond.apply("Max", 0.0).apply("Min", line.reach)
    score = score + (u - inputs.low).beside(below, above) @ np.vstack([line.slopes, *line.trend])
    if generation.radial is not None:
        score = score + _radial(generation.radial, u)
    if (cells := generation.cells) is not None:
        for first in range(0, len(cells.tests), _TILINGS_AT_ONCE):
            score = score + _cells(cells, slice(first, first + _TILINGS_AT_ONCE), u)
    return score


def _radial(radial: Radial, u: Value) -> Value:
    s = (u - radial.mean) / radial.deviation
    points = (s / ((s / SQUASH).square() + 1.0).apply("Sqrt")) @ radial.metric
    distances = squared_distances(points, radial.centres.T, np.ones(len(radial.centres)))
    return (distances + 1.0).apply("Reciprocal") @ radial.weights.T


def _cells(cells: Cells, tilings: slice, u: Value) -> Value:
    tests, thresholds, values = cells.tests[tilings], cells.thresholds[tilings], cells.values[:, tilings]
    count, depth = tests.shape
    place = u.graph.constant((np.arange(count, dtype=np.float64) * 2**depth)[None])
    for d in range(depth):
        passed = u.columns(tests[:, d]).apply("Greater", thresholds[:, d]).apply("Cast", to=TensorProto.DOUBLE)
        place = place + passed * 2.0 ** (depth - 1 - d)
    table = u.graph.constant(values.reshape(len(values), -1).T)
    active = table.apply("Gather", place.apply("Cast", to=TensorProto.INT64)).apply("Cast", to=TensorProto.DOUBLE)
    return active.reduce("Sum").reshape(len(values)) * cells.unit
