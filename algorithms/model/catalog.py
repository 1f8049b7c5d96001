"""Every algorithm: its spec, its batch solver and its online rules. Schemas and contract tests derive from this."""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, TypeAlias

from pydantic import Field, TypeAdapter

from algorithms.numerics.arrays import Floats
from algorithms.predictors.gaussians import Gaussians
from algorithms.predictors.kernels import KernelExpansion
from algorithms.predictors.linear import Linear
from algorithms.rules.adaptive import Adaptive
from algorithms.rules.auto import Auto
from algorithms.rules.budget_svm import BudgetSvm
from algorithms.rules.pegasos import Pegasos
from algorithms.rules.rls import Rls
from algorithms.rules.rule import Rule
from algorithms.rules.running_gaussians import RunningGaussians
from algorithms.rules.sgd import Sgd
from algorithms.solvers import cross_validation, gaussian_bayes, one_pass, perceptron
from algorithms.solvers.design import Design
from algorithms.solvers.glm import irls
from algorithms.solvers.least_squares import least_squares
from algorithms.solvers.solution import Solution
from algorithms.solvers.svm import kernel_svm, linear_svm
from algorithms.specs.classifiers import GaussianBayesSpec, LogisticRegressionSpec, PerceptronSpec, SvmSpec
from algorithms.specs.regressions import LinearRegressionSpec, RescorlaWagnerSpec
from algorithms.specs.spec import Spec


class Algorithm(NamedTuple):
    spec: type[Spec]
    solver: Callable[..., Solution]
    rules: dict[str, Callable[[Any], Rule]]
    in_passes: bool
    """Its solver needs only summaries of the parts, so it can run on a cluster. The others take rows in order."""


def _solve_svm(design: Design, spec: SvmSpec, l2: float) -> Solution:
    return (kernel_svm.solve if spec.nonlinear else linear_svm.solve)(design, spec, l2)


def _or_kernel(linear: Callable[[Any], Rule]) -> Callable[[SvmSpec], Rule]:
    return lambda spec: BudgetSvm(spec) if spec.nonlinear else linear(spec)


ALGORITHMS = {
    "linear_regression": Algorithm(
        LinearRegressionSpec, least_squares.solve, {"auto": Auto, "rls": Rls, "sgd": Sgd, "adaptive": Adaptive}, True
    ),
    "logistic_regression": Algorithm(
        LogisticRegressionSpec, irls.solve, {"auto": Auto, "sgd": Sgd, "adaptive": Adaptive}, True
    ),
    "perceptron": Algorithm(PerceptronSpec, perceptron.solve, {"perceptron": Sgd}, False),
    "svm": Algorithm(SvmSpec, _solve_svm, {"auto": _or_kernel(Auto), "pegasos": _or_kernel(Pegasos)}, False),
    "gaussian_bayes": Algorithm(GaussianBayesSpec, gaussian_bayes.solve, {"running": RunningGaussians}, True),
    "rescorla_wagner": Algorithm(RescorlaWagnerSpec, one_pass.solve, {"rescorla_wagner": Sgd}, False),
}

AnySpec: TypeAlias = Annotated[
    LinearRegressionSpec | LogisticRegressionSpec | PerceptronSpec | SvmSpec | GaussianBayesSpec | RescorlaWagnerSpec,
    Field(discriminator="algorithm"),
]
StoredPredictor: TypeAlias = Linear | KernelExpansion | Gaussians
SPECS: TypeAdapter[AnySpec] = TypeAdapter(AnySpec)


def solve(design: Design, spec: Spec, rates: Floats) -> tuple[Solution, float]:
    """Run the algorithm's solver. Also returns the `l2` that it used."""
    solver = ALGORITHMS[spec.algorithm].solver
    if isinstance(spec, PerceptronSpec | RescorlaWagnerSpec):
        return solver(design, spec, 0.0, rates=rates), 0.0
    l2, curve = spec.penalty, None
    if getattr(spec, "l2", None) == "auto":
        linear = isinstance(spec, LinearRegressionSpec)
        l2, curve = (
            least_squares.choose_l2(design, spec) if linear else cross_validation.choose_l2(solver, design, spec)
        )
    elif l2 is None:
        l2 = linear_svm.default_l2(design.rows)
    solution = solver(design, spec, l2)
    if spec.penalty is None:
        solution.statistics["l2"] = l2
    if curve is not None:
        solution.statistics["l2_curve"] = curve
    return solution, l2
