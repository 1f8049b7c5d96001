"""What the specs of all algorithms share."""

from functools import cached_property
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from algorithms.data.options import ClassOptions, ColumnOptions
from algorithms.numerics.options import NonNegative, Options, Positive, Seed
from algorithms.objectives.family import Family
from algorithms.specs.labels import LabelWindow
from algorithms.terms.bases.basis import BasisOptions
from algorithms.terms.bases.catalog import BasisSpec

Rate = Annotated[
    Positive | dict[str, NonNegative],
    Field(description="The step of the textbook rule: a number, or an object by feature (and `bias`)."),
]
L2 = Annotated[
    NonNegative | Literal["auto"] | None,
    Field(
        description="Objective = mean loss + ½·l2·‖w‖². `auto` has `fit` choose it by held-out loss. By default `fit` "
        "is unpenalised where the rows determine the weights, and otherwise chooses."
    ),
]
L1 = Annotated[
    NonNegative | Literal["auto"],
    Field(description="Adds l1·‖w‖₁ to the objective, which sets weights to 0. `auto` has `fit` cross-validate it."),
]
MaxIter = Annotated[
    Annotated[int, Field(ge=1, le=10**9)] | None,
    Field(description="The most iterations of `fit`; by default the solver chooses."),
]
Tolerance = Annotated[Positive | None, Field(description="When `fit` has converged; by default the solver chooses.")]
Horizon = Annotated[
    int,
    Field(
        ge=1,
        le=10**9,
        description="How many rows ahead `auto` and `adaptive` should be good at. The default suits labels that come "
        "late; 1 is for a stream in which each label comes before the next prediction.",
    ),
]

DEFAULT_HORIZON = 400
"""Long enough that copying the last label gains nothing, and short enough that a drift is seen within a few hundred."""
TEXTBOOK_RULES = frozenset({"sgd", "perceptron", "pegasos", "rescorla_wagner"})
PEGASOS_L2 = 0.01
_UNSET_IN_FLEETS = {"rule": "auto", "basis": None, "l2": None, "l1": 0.0, "standardize": None, "bias": True}
"""A fleet's own rule learns its penalty from how its members differ, and gives each a bias."""


class _Method(Options):
    """A class of its own, so that these two fields come first in a summary."""

    algorithm: str
    rule: str


class Spec(ColumnOptions, _Method):
    default_family: ClassVar[Family]
    default_rate: ClassVar[float] = 0.01
    is_glm: ClassVar[bool] = False
    """Whether it is one of the two regressions, whose weights maximise a likelihood less a penalty."""

    basis: BasisSpec | None = Field(
        None, description="Basis functions between the features and the weights: one basis, or a list of them."
    )
    seed: Seed = Field(0, description="Fixes every random choice.")
    by: str | None = Field(
        None, min_length=1, description="Makes a fleet, with a member for each value of this column."
    )
    labels: LabelWindow | None = Field(None, description="For labels that may never come, such as a missed click's.")
    keep_sample: bool = Field(True, description="Keep some rows, for `GET …/sample` and to grow the `auto` basis.")

    @property
    def loss_family(self) -> Family:
        return self.default_family

    @cached_property
    def bases(self) -> list[BasisOptions]:
        return [] if self.basis is None else [*self.basis] if isinstance(self.basis, list) else [self.basis]

    @property
    def has_basis(self) -> bool:
        return any(basis.columns is None for basis in self.bases)

    @cached_property
    def basis_columns(self) -> list[str]:
        return [name for basis in self.bases for name in basis.columns or ()]

    @property
    def own_penalties(self) -> bool:
        """Whether some basis has an `l2` of its own."""
        return any(basis.l2 is not None for basis in self.bases)

    @property
    def grows(self) -> bool:
        """Whether the basis is grown from the rows and their targets."""
        return any(basis.grown for basis in self.bases)

    @property
    def exact_if_possible(self) -> bool:
        """Whether `fit` decides if there is a penalty at all."""
        return self.is_glm and getattr(self, "l2", 0.0) is None

    @property
    def lasso(self) -> bool:
        return bool(getattr(self, "l1", 0.0))

    @property
    def given_l1(self) -> float:
        """`l1` if it is a number."""
        l1 = getattr(self, "l1", 0.0)
        return 0.0 if l1 == "auto" else float(l1)

    @property
    def levels_are_terms(self) -> bool:
        return self.is_glm and not self.sparse and all(basis.numbers_only or basis.columns for basis in self.bases)

    @property
    def reference_levels(self) -> bool:
        return self.levels_are_terms and self.penalty == 0 and not self.lasso

    @property
    def independent_columns(self) -> bool:
        return self.rule == "rls" and self.bias and self.reference_levels

    @property
    def textbook(self) -> bool:
        return self.rule in TEXTBOOK_RULES

    @property
    def needs_named_terms(self) -> bool:
        """Whether centring a polynomial would change the model: its steps, its zeros, or the functions it spans."""
        return self.textbook or self.lasso or not self.bias

    @property
    def penalty(self) -> float | None:
        """`l2` as a number; None where the service chooses it."""
        l2 = getattr(self, "l2", 0.0)
        return None if l2 is None or l2 == "auto" else float(l2)

    @property
    def rate(self) -> float:
        """The learning rate of terms that have none of their own."""
        rate = getattr(self, "learning_rate", None)
        return rate if isinstance(rate, float) else self.default_rate

    @property
    def rates(self) -> dict[str, float]:
        """Learning rates by term name; `bias` names the constant."""
        rates = getattr(self, "learning_rate", None)
        return rates if isinstance(rates, dict) else {}

    @model_validator(mode="after")
    def _suits_a_fleet(self) -> Self:
        if (by := self.by) is None:
            return self
        if not self.is_glm or self.loss_family.robust:
            raise ValueError(
                "`by` needs `logistic_regression`, or `linear_regression` of any family but huber and quantile"
            )
        for name, usual in _UNSET_IN_FLEETS.items():
            if getattr(self, name) != usual:
                raise ValueError(
                    f"a fleet learns a line for each member, and its own penalty, so with `by` leave out `{name}`"
                )
        if by != by.strip() or self.wants(by) or by in (self.features or ()):
            raise ValueError(
                "`by` names a column that is no feature: keep it out of `features`, `kinds` and `interactions`"
            )
        return self

    @model_validator(mode="after")
    def _default_label_is_a_target(self) -> Self:
        if self.labels is not None:
            self.labels.check(self.loss_family, getattr(self, "classes", None))
        return self

    @model_validator(mode="after")
    def _default_penalty(self) -> Self:
        """Filled in here, so that `fit`, `learn` and the summary all see the same one."""
        if self.lasso and self.rule == "rls":
            raise ValueError('`rls` is least squares, so it cannot keep to `l1`; use "rule": "auto"')
        if self.exact_if_possible and self.lasso:
            object.__setattr__(self, "l2", 0.0)
        if self.exact_if_possible and any(basis.memorises and basis.l2 is None for basis in self.bases):
            object.__setattr__(self, "l2", "auto")
        if self.exact_if_possible and self.rule == "rls":
            # It promises what `fit` would give after every row, and cannot choose again at each.
            words = "text" in self.declared.values()
            object.__setattr__(self, "l2", "auto" if words else 0.0)
        if self.rule == "pegasos" and getattr(self, "l2", None) is None:
            object.__setattr__(self, "l2", PEGASOS_L2)
        return self

    @model_validator(mode="after")
    def _growth_has_no_settings(self) -> Self:
        if not self.grows:
            return self
        if len(self.bases) > 1 or self.basis_columns or self.own_penalties:
            raise ValueError(
                "the `auto` basis grows from all the columns and chooses its own penalties, so it takes no `columns` "
                "or `l2`, and no other basis beside it"
            )
        if self.rule != "auto" or getattr(self, "nonlinear", False):
            raise ValueError("the `auto` basis needs the rule `auto`: use either regression, or `svm` with no kernel")
        if self.penalty or getattr(self, "l1", 0) or not self.bias:
            raise ValueError("the `auto` basis chooses its own penalties and bias, so leave out `l2`, `l1` and `bias`")
        return self

    @model_validator(mode="after")
    def _own_penalties_can_be_kept(self) -> Self:
        if self.own_penalties and (not self.is_glm or self.rule not in ("auto", "adaptive") or self.lasso):
            raise ValueError(
                "an `l2` in a basis needs either regression, with the rule `auto` or `adaptive` and no `l1`; "
                "otherwise give one `l2` for the whole model"
            )
        return self


class ClassifierSpec(ClassOptions, Spec):
    pass
