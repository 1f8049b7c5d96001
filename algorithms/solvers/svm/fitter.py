"""The support vector machine as a `solution.Fitter`."""

from algorithms.objectives.penalty import Penalty
from algorithms.solvers.cross_validation import l2_curve
from algorithms.solvers.design import Design
from algorithms.solvers.solution import Curve, Solution
from algorithms.solvers.svm import kernel_svm, linear_svm
from algorithms.specs.classifiers import SvmSpec

_ROUGH = 1e-3
"""The tolerance of fits that only serve to choose `l2`."""


class Svm:
    def __init__(self, design: Design, spec: SvmSpec) -> None:
        self.design, self.spec = design, spec

    def solve(self, penalty: Penalty) -> Solution:
        solve = kernel_svm.solve if self.spec.nonlinear else linear_svm.solve
        return solve(self.design, self.spec, penalty.l2)

    def curve(self, penalty: Penalty) -> Curve:
        rough = self.spec.model_copy(update={"tol": self.spec.tol or _ROUGH})
        return l2_curve(lambda fold: Svm(fold, rough), self.design, self.spec, penalty)
