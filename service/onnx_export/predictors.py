"""Each predictor's `scores`, as a graph."""

import functools
import math

import numpy as np

from algorithms.numerics.arrays import dense
from algorithms.predictors.gaussians import FARTHEST, Gaussians
from algorithms.predictors.kernels import KernelExpansion
from algorithms.predictors.linear import Linear, Predictor
from service.onnx_export.distances import squared_distances
from service.onnx_export.graph import Value, inexpressible


@functools.singledispatch
def scores(predictor: Predictor, terms: Value) -> Value:
    raise inexpressible(f"A {predictor.__struct_config__.tag} model has no form in ONNX.")


@scores.register
def _linear(predictor: Linear, terms: Value) -> Value:
    return (terms - predictor.center) @ predictor.weights + predictor.bias


@scores.register
def _kernel(predictor: KernelExpansion, terms: Value) -> Value:
    if not len(predictor.coefficients):
        return terms @ np.zeros((predictor.width, len(predictor.bias))) + predictor.bias
    terms.graph.reserve(8 * len(predictor.coefficients) * predictor.width)
    vectors = dense(predictor.vectors)
    if predictor.degree:
        values = (terms @ (predictor.gamma * vectors.T) + predictor.coef0).apply("Pow", predictor.degree)
    else:
        values = (-squared_distances(terms, vectors, np.full(predictor.width, math.sqrt(predictor.gamma)))).exp()
    return values @ predictor.coefficients + predictor.bias


@scores.register
def _gaussians(predictor: Gaussians, terms: Value) -> Value:
    distances = []
    for mean, unmix, gains in zip(predictor.means, predictor.unmix, predictor.gains, strict=True):
        z = (terms - mean) @ unmix if unmix.size else terms - mean
        distances.append((z * gains).reduce("SumSquare"))
    joint = Value.beside(*distances).apply("Min", FARTHEST) * -0.5 + predictor.levels
    seen = predictor.priors > 0
    if seen.any() and not seen.all():
        below_best = joint - joint.columns(np.flatnonzero(seen)).reduce("Max")
        joint = terms.graph.constant(seen).apply("Where", below_best, -predictor.margin)
    return joint.columns([1]) - joint.columns([0]) if len(seen) == 2 else joint
