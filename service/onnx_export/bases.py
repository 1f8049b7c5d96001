"""Each basis' `expand`, as a graph. The equations are in algorithms/bases."""

import functools
import math

import numpy as np

from algorithms.terms.auto.generation import Generation
from algorithms.terms.bases import granule, random
from algorithms.terms.bases.basis import Basis
from algorithms.terms.bases.fourier import Fourier
from algorithms.terms.bases.geometry import SMALLEST
from algorithms.terms.bases.polynomial import Polynomial
from algorithms.terms.bases.rbf import Rbf
from algorithms.terms.bases.time import TimeCells
from service.onnx_export import auto
from service.onnx_export.distances import squared_distances
from service.onnx_export.graph import Value, inexpressible


@functools.singledispatch
def expand(basis: Basis, x: Value) -> Value:
    raise inexpressible(f"The {basis.__struct_config__.tag} basis has no form in ONNX.")


expand.register(Generation, auto.terms)


@expand.register
def _polynomial(basis: Polynomial, x: Value) -> Value:
    z = (x - basis.centre) * basis.gain
    inputs = len(basis.centre)
    levels, last = [z], np.arange(inputs)
    for _ in range(basis.degree - 1):
        # Each monomial of one degree, times each input from its last factor on, gives the next degree in order.
        counts = inputs - last
        parents = np.repeat(np.arange(len(last)), counts)
        last = np.arange(len(parents)) - (counts.cumsum() - inputs)[parents]
        levels.append(levels[-1].columns(parents) * z.columns(last))
    return z.beside(*levels[1:])


@expand.register
def _fourier(basis: Fourier, x: Value) -> Value:
    turns = (x - basis.origin).apply("Mod", basis.period, fmod=1) / basis.period
    inputs, harmonics = np.divmod(np.arange(basis.width // 2), basis.order)
    angles: Value = turns.columns(inputs) * (2 * math.pi * (harmonics + 1))
    return angles.apply("Cos").beside(angles.apply("Sin")).columns(np.arange(basis.width).reshape(2, -1).T.ravel())


@expand.register
def _rbf(basis: Rbf, x: Value) -> Value:
    return (-squared_distances(x, basis.centers, 1 / basis.scale)).exp()


@expand.register
def _time(basis: TimeCells, x: Value) -> Value:
    times = x.columns(np.arange(basis.width) // basis.centers.shape[1])
    return (((times - basis.centers.ravel()) / basis.sigma.ravel()).square() * -0.5).exp() * times.positive()


@expand.register
def _random(basis: random.RandomUnits, x: Value) -> Value:
    return _drive(basis, ((x - basis.middle) / basis.half).clip(random.FARTHEST)).positive()


@expand.register
def _granule(basis: granule.Granule, x: Value) -> Value:
    each = len(basis.preferred)
    fibres = ((x - basis.middle) / basis.half).clip(granule.EDGE if each > 1 else granule.FARTHEST)
    if each > 1:
        inputs, tuned = np.divmod(np.arange(len(basis.middle) * each), each)
        fibres = (-((fibres.columns(inputs) - basis.preferred[tuned]) / basis.tuning).square()).exp()
    drive = _drive(basis, fibres)
    excess = (drive - drive.largest(basis.winners + 1).reduce("Min")).apply("Max", 0.0)
    return excess / excess.reduce("SumSquare").apply("Max", SMALLEST).apply("Sqrt")


def _drive(cells: random.RandomUnits | granule.Granule, activity: Value) -> Value:
    wiring = zip(cells.sources, cells.weights, strict=True)
    shares: list[Value] = [activity.columns(sources) * weights for sources, weights in wiring]
    return functools.reduce(Value.__add__, shares) + cells.bias
