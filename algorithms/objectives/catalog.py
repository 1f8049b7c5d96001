"""Every family."""

from algorithms.objectives import gamma, gaussian, hinge, huber, logistic, perceptron, poisson, quantile, tweedie
from algorithms.objectives.family import ClassFamily, Family

FAMILIES: tuple[type[Family], ...] = (
    gaussian.Gaussian,
    logistic.Logistic,
    hinge.Hinge,
    perceptron.Perceptron,
    poisson.Poisson,
    gamma.Gamma,
    tweedie.Tweedie,
    huber.Huber,
    quantile.Quantile,
)

REGRESSIONS = {family.name: family for family in FAMILIES if not issubclass(family, ClassFamily)}
"""The choices of `family` on `linear_regression`."""
