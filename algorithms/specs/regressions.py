"""The algorithms that predict a quantity."""

from typing import Literal, Self

from pydantic import Field, model_validator

from algorithms.numerics.options import NonNegative
from algorithms.objectives.gaussian import Gaussian
from algorithms.specs.spec import Penalty, Rate, Spec


class LinearRegressionSpec(Spec):
    """Least squares and ridge regression."""

    default_family = Gaussian()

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
