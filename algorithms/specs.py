"""What users write to create a model: one flat, typed spec for each algorithm."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from algorithms import losses
from algorithms.bases.catalog import BasisSpec
from algorithms.options import NonNegative, Number, Options, Positive, Seed
from algorithms.rows import spell

Kind = Literal["number", "boolean", "category", "text", "date", "date_dmy", "date_mdy", "time"]
ClassLabel = bool | Annotated[int, Field(gt=-(2**63), lt=2**63)] | Number | str
Rate = Annotated[
    Positive | dict[str, NonNegative],
    Field(description="The step of the textbook rule: a number, or an object by feature (and `bias`)."),
]
Penalty = Annotated[
    NonNegative | Literal["auto"],
    Field(
        description="Objective = mean loss + ½·l2·‖w‖². `auto` has `fit` choose it by cross-validation, and is the "
        "default where terms can rival the rows: under `random`, `granule`, `cmac` or an `rbf` at each row, and for "
        "a linear regression on text."
    ),
]
MaxIter = Annotated[
    Annotated[int, Field(ge=1, le=10**9)] | None,
    Field(description="The most iterations of `fit`; by default the solver chooses."),
]
Tolerance = Annotated[Positive | None, Field(description="When `fit` has converged; by default the solver chooses.")]

TEXTBOOK_RULES = frozenset({"sgd", "perceptron", "pegasos", "rescorla_wagner"})
PEGASOS_L2 = 0.01


class Spec(Options):
    loss: ClassVar[int]
    default_rate: ClassVar[float] = 0.01

    algorithm: str
    rule: str
    bias: bool = Field(True, description="Whether the model has a constant term.")
    features: list[str] | dict[str, Kind] | None = Field(
        None,
        description="The features' names, or an object of their kinds. It names array rows and refuses other names.",
    )
    missing: list[Number | str] = Field([], description="Values that mean missing, such as -200.")
    sparse: bool = Field(False, description="An absent feature is 0, and a row costs only its non-zeros.")
    standardize: bool | None = Field(
        None,
        description="Apply `l2`, `gamma`, rates and basis geometry to standardised columns. By default, only "
        "what the service chooses is.",
    )
    basis: BasisSpec | None = Field(None, description="Basis functions between the features and the weights.")
    seed: Seed = Field(0, description="Fixes every random choice.")
    keep_sample: bool = Field(True, description="Keep a bounded sample of the rows for `GET …/sample`.")

    @property
    def textbook(self) -> bool:
        return self.rule in TEXTBOOK_RULES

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
    def _distinct_features(self) -> Self:
        if self.features is not None and not 0 < len(set(self.features)) == len(self.features):
            raise ValueError("`features` must name one feature or more, each once")
        return self

    @model_validator(mode="after")
    def _default_penalty(self) -> Self:
        """Filled in here, so that `fit`, `learn` and the summary all see the same one."""
        unset = self.penalty == 0 and "l2" in type(self).model_fields.keys() - self.model_fields_set
        # Logistic regression sees to rare words itself, since they separate the classes.
        words = self.loss == losses.SQUARED and isinstance(self.features, dict) and "text" in self.features.values()
        if unset and (words or (self.basis is not None and self.basis.memorises)):
            object.__setattr__(self, "l2", "auto")
        if self.rule == "pegasos" and getattr(self, "l2", None) is None:
            object.__setattr__(self, "l2", PEGASOS_L2)
        return self


class ClassifierSpec(Spec):
    classes: list[ClassLabel] | None = Field(None, description="The only labels allowed. By default new ones join.")
    class_weight: Literal["balanced"] | dict[str, NonNegative] | None = Field(
        None, description="Importance by class, or `balanced` for the inverse of each class's frequency."
    )

    @model_validator(mode="after")
    def _distinct_classes(self) -> Self:
        if self.classes is not None and not 2 <= len({spell(label) for label in self.classes}) == len(self.classes):
            raise ValueError("`classes` must list two labels or more, each once")
        weighted = self.class_weight if isinstance(self.class_weight, dict) else {}
        if self.classes is not None and (strays := weighted.keys() - set(map(spell, self.classes))):
            raise ValueError(f"`class_weight` names {min(strays)!r:.60}, which is not among `classes`")
        return self


class LinearRegressionSpec(Spec):
    """Least squares and ridge regression."""

    loss = losses.SQUARED

    algorithm: Literal["linear_regression"]
    rule: Literal["auto", "rls", "sgd", "adaptive"] = "auto"
    l2: Penalty = 0.0
    learning_rate: Rate = 0.01
    forgetting: float = Field(
        1.0, gt=0, le=1, description="Under `rls`, a row's weight falls by this at each later row."
    )

    @model_validator(mode="after")
    def _forgetting_needs_rls(self) -> Self:
        if self.forgetting < 1 and self.rule != "rls":
            raise ValueError('`forgetting` needs "rule": "rls"; `auto` follows change by itself')
        return self


class LogisticRegressionSpec(ClassifierSpec):
    """Logistic regression, with softmax for three classes or more."""

    loss = losses.LOGISTIC

    algorithm: Literal["logistic_regression"]
    rule: Literal["auto", "sgd", "adaptive"] = "auto"
    l2: Penalty = 0.0
    learning_rate: Rate = 0.01
    max_iter: MaxIter = None
    tol: Tolerance = None


class PerceptronSpec(ClassifierSpec):
    """Rosenblatt's perceptron."""

    loss = losses.PERCEPTRON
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

    loss = losses.HINGE

    algorithm: Literal["svm"]
    rule: Literal["auto", "pegasos"] = "auto"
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

    loss = losses.LOGISTIC

    algorithm: Literal["gaussian_bayes"]
    rule: Literal["running"] = "running"
    bias: Literal[True] = True
    covariance: Literal["shared", "full", "diagonal"] = "shared"


class RescorlaWagnerSpec(Spec):
    """Classical conditioning: ΔVᵢ = salienceᵢ · learning_rate · xᵢ · (outcome − V·x)."""

    loss = losses.SQUARED
    default_rate = 0.1

    algorithm: Literal["rescorla_wagner"]
    rule: Literal["rescorla_wagner"] = "rescorla_wagner"
    bias: Literal[False] = False
    sparse: Literal[True] = True
    learning_rate: Rate = 0.1
    salience: dict[str, NonNegative] = Field({}, description="By cue; 1 for cues that it does not name.")

    @property
    def rates(self) -> dict[str, float]:
        rates = super().rates
        return {cue: self.salience.get(cue, 1.0) * rates.get(cue, self.rate) for cue in self.salience | rates}
