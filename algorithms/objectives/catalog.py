"""Every family."""

from algorithms.objectives import gaussian, hinge, logistic, perceptron, poisson
from algorithms.objectives.family import ClassFamily, Family

FAMILIES: tuple[type[Family], ...] = (
    gaussian.Gaussian,
    logistic.Logistic,
    hinge.Hinge,
    perceptron.Perceptron,
    poisson.Poisson,
)

REGRESSIONS = {family.name: family for family in FAMILIES if not issubclass(family, ClassFamily)}
"""The choices of `family` on `linear_regression`."""
