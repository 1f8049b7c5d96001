"""The algorithms that predict a class."""

from typing import Annotated, Literal

from pydantic import Field

from algorithms.numerics.options import NonNegative, Options, Positive
from algorithms.objectives.hinge import Hinge
from algorithms.objectives.logistic import Logistic
from algorithms.objectives.perceptron import Perceptron
from algorithms.specs.spec import DEFAULT_HORIZON, L1, L2, ClassifierSpec, Horizon, MaxIter, Rate, Tolerance


class LogisticRegressionSpec(ClassifierSpec):
    """Logistic regression, with softmax for three classes or more."""

    default_family = Logistic()
    is_glm = True

    algorithm: Literal["logistic_regression"]
    rule: Literal["auto", "sgd", "adaptive"] = "auto"
    horizon: Horizon = DEFAULT_HORIZON
    l2: L2 = None
    l1: L1 = 0.0
    learning_rate: Rate = 0.01
    max_iter: MaxIter = None
    tol: Tolerance = None


class PerceptronSpec(ClassifierSpec):
    """Rosenblatt's perceptron."""

    default_family = Perceptron()
    default_rate = 0.1

    algorithm: Literal["perceptron"]
    rule: Literal["perceptron"] = "perceptron"
    learning_rate: Rate = 0.1
    max_iter: MaxIter = None


class KernelSpec(Options):
    """`rbf` is exp(−gamma·‖a − b‖²), `polynomial` is (gamma·a·b + coef0)^degree and `linear` is a·b."""

    type: Literal["linear", "polynomial", "rbf"]
    gamma: Positive | None = Field(None, description="By default it is chosen from standardised columns.")
    degree: int = Field(3, ge=1, le=20)
    coef0: NonNegative = 1.0


class SvmSpec(ClassifierSpec):
    """The support vector machine, linear or with a kernel."""

    default_family = Hinge()

    algorithm: Literal["svm"]
    rule: Literal["auto", "pegasos"] = "auto"
    horizon: Horizon = DEFAULT_HORIZON
    l2: Annotated[
        Positive | Literal["auto"] | None,
        Field(
            description="Objective = mean hinge + ½·l2·‖w‖². `auto` cross-validates; by default the service chooses."
        ),
    ] = None
    kernel: KernelSpec | None = None
    budget: int = Field(512, ge=2, le=100_000, description="The most support vectors that `learn` keeps for a kernel.")
    max_iter: MaxIter = None
    tol: Tolerance = None

    @property
    def nonlinear(self) -> bool:
        return self.kernel is not None and self.kernel.type != "linear"


class GaussianBayesSpec(ClassifierSpec):
    """A Gaussian for each class, and Bayes' theorem."""

    default_family = Logistic()

    algorithm: Literal["gaussian_bayes"]
    rule: Literal["running"] = "running"
    bias: Literal[True] = True
    covariance: Literal["shared", "full", "diagonal"] = "shared"
