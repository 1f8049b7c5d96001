"""The algorithms that predict a quantity."""

from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, model_validator

from algorithms.numerics.options import NonNegative
from algorithms.objectives.catalog import REGRESSIONS
from algorithms.objectives.family import Family
from algorithms.objectives.gaussian import Gaussian
from algorithms.specs.spec import DEFAULT_HORIZON, L1, L2, Horizon, MaxIter, Rate, Spec, Tolerance

if TYPE_CHECKING:
    FamilyName = str
else:
    FamilyName = Literal[tuple(REGRESSIONS)]

_USUAL = {"power": 1.5, "quantile": 0.5}
"""What a family's own option is when left out."""


class LinearRegressionSpec(Spec):
    """Least squares, and generalised linear, robust and quantile regression."""

    is_glm = True

    algorithm: Literal["linear_regression"]
    family: FamilyName = Field("gaussian", description="The kind of target, which sets the loss and the link.")
    power: float | None = Field(
        None, ge=1, le=2, description="For `tweedie`: the variance goes as the mean to this power. By default 1.5."
    )
    quantile: float | None = Field(
        None, gt=0, lt=1, description="For `quantile`: the share of targets below the prediction. By default 0.5."
    )
    rule: Literal["auto", "rls", "sgd", "adaptive"] = "auto"
    horizon: Horizon = DEFAULT_HORIZON
    l2: L2 = None
    l1: L1 = 0.0
    learning_rate: Rate = 0.01
    max_iter: MaxIter = None
    tol: Tolerance = None
    forgetting: float = Field(
        1.0, gt=0, le=1, description="Under `rls`, a row's weight falls by this at each later row."
    )

    @property
    def loss_family(self) -> Family:
        family = REGRESSIONS[self.family]
        return family(getattr(self, family.option) if family.option else 0.0)

    @model_validator(mode="after")
    def _options_suit_the_family(self) -> Self:
        family = REGRESSIONS[self.family]
        for option, usual in _USUAL.items():
            if option == family.option and getattr(self, option) is None:
                object.__setattr__(self, option, usual)
            elif option != family.option and getattr(self, option) is not None:
                owner = next(name for name, each in REGRESSIONS.items() if each.option == option)
                raise ValueError(f'`{option}` needs "family": "{owner}"')
        if self.rule == "rls" and not family.quadratic:
            raise ValueError(
                f'`rls` is least squares, so it cannot learn the `{self.family}` family; use "rule": "auto"'
            )
        return self

    @model_validator(mode="after")
    def _forgetting_needs_rls(self) -> Self:
        if self.forgetting < 1 and self.rule != "rls":
            raise ValueError('`forgetting` needs "rule": "rls"; `auto` follows change by itself')
        return self


class RescorlaWagnerSpec(Spec):
    """Classical conditioning: ΔVᵢ = salienceᵢ · learning_rate · xᵢ · (outcome − V·x)."""

    default_family = Gaussian()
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
