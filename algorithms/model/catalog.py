"""Every algorithm: its spec, its batch solver and its online rules. Schemas and contract tests derive from this."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, NamedTuple, TypeAlias

from pydantic import Field, TypeAdapter

from algorithms.numerics.arrays import Floats
from algorithms.objectives.penalty import Penalty
from algorithms.predictors.gaussians import Gaussians
from algorithms.predictors.kernels import KernelExpansion
from algorithms.predictors.linear import Linear
from algorithms.rules.auto.rule import Adaptive, Auto
from algorithms.rules.budget_svm import BudgetSvm
from algorithms.rules.pegasos import Pegasos
from algorithms.rules.rls import Rls
from algorithms.rules.rule import Rule
from algorithms.rules.running_gaussians import RunningGaussians
from algorithms.rules.sgd import Sgd
from algorithms.solvers import choice, gaussian_bayes, one_pass, perceptron
from algorithms.solvers.by_block import ByBlock, without_own
from algorithms.solvers.choice import Chosen
from algorithms.solvers.design import Design
from algorithms.solvers.glm.irls import Irls
from algorithms.solvers.least_squares.least_squares import LeastSquares
from algorithms.solvers.loan import Loan
from algorithms.solvers.solution import Fitter, Solution
from algorithms.solvers.svm import linear_svm
from algorithms.solvers.svm.fitter import Svm
from algorithms.specs.classifiers import GaussianBayesSpec, LogisticRegressionSpec, PerceptronSpec, SvmSpec
from algorithms.specs.regressions import LinearRegressionSpec, RescorlaWagnerSpec
from algorithms.specs.spec import Spec


class Job(NamedTuple):
    design: Design
    penalty: Penalty
    """With 0 for what is to be chosen."""
    rates: Floats
    implied: int
    """Terms that follow from the others by design."""
    loan: Loan | None
    own_penalties: Floats
    """See `by_block`."""


class Algorithm(NamedTuple):
    spec: type[Spec]
    solver: Callable[..., Chosen]
    """Takes a spec and a `Job`."""
    rules: dict[str, Callable[[Any], Rule]]
    in_passes: bool
    """Its solver needs only summaries of the parts, so it can run on a cluster. The others take rows in order."""


def _fitter(design: Design, spec: Spec, loan: Loan | None = None) -> Fitter:
    if spec.loss_family.quadratic and not spec.lasso:
        return LeastSquares(design, spec, loan and loan.summary)
    return Irls(design, spec, loan=loan)


def _regression(spec: LinearRegressionSpec | LogisticRegressionSpec, job: Job) -> Chosen:
    design, penalty = job.design, job.penalty
    if spec.l1 == "auto":
        # With both to choose, `l2` is that of ridge alone.
        curve = _fitter(design, spec.model_copy(update={"l1": 0.0})).curve(penalty) if spec.l2 == "auto" else None
        penalty = penalty if curve is None else penalty._replace(l2=curve.best)
        return choice.chosen_l1(Irls(design, spec), penalty)._replace(curve=curve)
    if len(job.own_penalties):
        fitter: Fitter = ByBlock(partial(_fitter, spec=spec), spec, job.own_penalties, design)
    else:
        fitter = _fitter(design, spec, job.loan)
    covered = without_own(design, job.own_penalties)
    if spec.penalty is not None or not covered.width:
        return Chosen(fitter.solve(penalty), penalty)
    if spec.l2 == "auto":
        return choice.chosen_l2(fitter, penalty)
    return choice.by_default(fitter, covered, spec.loss_family, spec.bias, penalty, job.implied)


def _svm(spec: SvmSpec, job: Job) -> Chosen:
    fitter = Svm(job.design, spec)
    if spec.l2 == "auto":
        return choice.chosen_l2(fitter, job.penalty)
    penalty = Penalty(spec.penalty or linear_svm.default_l2(job.design.rows))
    return Chosen(fitter.solve(penalty), penalty)


def _in_order(solver: Callable[..., Solution]) -> Callable[[Spec, Job], Chosen]:
    return lambda spec, job: Chosen(solver(job.design, spec, job.rates), job.penalty)


def _bayes(spec: GaussianBayesSpec, job: Job) -> Chosen:
    return Chosen(gaussian_bayes.solve(job.design, spec), job.penalty)


def _or_kernel(linear: Callable[[Any], Rule]) -> Callable[[SvmSpec], Rule]:
    return lambda spec: BudgetSvm(spec) if spec.nonlinear else linear(spec)


ALGORITHMS = {
    "linear_regression": Algorithm(
        LinearRegressionSpec, _regression, {"auto": Auto, "rls": Rls, "sgd": Sgd, "adaptive": Adaptive}, True
    ),
    "logistic_regression": Algorithm(
        LogisticRegressionSpec, _regression, {"auto": Auto, "sgd": Sgd, "adaptive": Adaptive}, True
    ),
    "perceptron": Algorithm(PerceptronSpec, _in_order(perceptron.solve), {"perceptron": Sgd}, False),
    "svm": Algorithm(SvmSpec, _svm, {"auto": _or_kernel(Auto), "pegasos": _or_kernel(Pegasos)}, False),
    "gaussian_bayes": Algorithm(GaussianBayesSpec, _bayes, {"running": RunningGaussians}, True),
    "rescorla_wagner": Algorithm(RescorlaWagnerSpec, _in_order(one_pass.solve), {"rescorla_wagner": Sgd}, False),
}

AnySpec: TypeAlias = Annotated[
    LinearRegressionSpec | LogisticRegressionSpec | PerceptronSpec | SvmSpec | GaussianBayesSpec | RescorlaWagnerSpec,
    Field(discriminator="algorithm"),
]
StoredPredictor: TypeAlias = Linear | KernelExpansion | Gaussians
SPECS: TypeAdapter[AnySpec] = TypeAdapter(AnySpec)


def solve(spec: Spec, job: Job) -> Chosen:
    """Run the algorithm's solver, and report what it chose."""
    chosen = ALGORITHMS[spec.algorithm].solver(spec, job)
    statistics = chosen.solution.statistics
    if spec.is_glm and (curve := chosen.l1_curve or chosen.curve) is not None:
        # Where terms rival the rows, the training loss would make `learn` too sure of the fit.
        chosen.solution.held_out_loss = float(curve.loss.min())
    if spec.penalty is None:
        statistics["l2"] = chosen.penalty.l2
    if len(job.own_penalties) and (chosen.penalty.l2 or (job.own_penalties > 0).any()):
        # That of the unpenalised terms served the choice. Ridge reports none.
        statistics["rank"] = None
    if spec.lasso:
        statistics["l1"] = chosen.penalty.l1
    for name, curve in ("l2", chosen.curve), ("l1", chosen.l1_curve):
        if curve is not None:
            statistics[f"{name}_curve"] = {name: curve.values.tolist(), "loss": curve.loss.tolist()}
    return chosen
