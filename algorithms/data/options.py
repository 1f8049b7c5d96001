"""The fields of a spec that say how columns and labels are read."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from algorithms.data.rows import spell
from algorithms.numerics.options import NonNegative, Number, Options

Kind = Literal["number", "boolean", "category", "text", "date", "date_dmy", "date_mdy", "time"]
ClassLabel = bool | Annotated[int, Field(gt=-(2**63), lt=2**63)] | Number | str


class ColumnOptions(Options):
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

    @property
    def reference_levels(self) -> bool:
        """Whether a category is reported against its first level: only differences are determined then."""
        return False

    @property
    def independent_columns(self) -> bool:
        """Whether `learn` must give that level no column. Most rules learn better from a column for each level."""
        return False

    @property
    def has_basis(self) -> bool:
        return False

    @model_validator(mode="after")
    def _distinct_features(self) -> Self:
        if self.features is not None and not 0 < len(set(self.features)) == len(self.features):
            raise ValueError("`features` must name one feature or more, each once")
        return self


class ClassOptions(Options):
    classes: list[ClassLabel] | None = Field(None, description="The only labels allowed. By default new ones join.")
    class_weight: Literal["balanced"] | dict[str, NonNegative] | None = Field(
        None, description="Importance by class, or `balanced` for the inverse of each class's frequency."
    )

    positive: ClassLabel | None = Field(
        None, description="The class that metrics and `threshold` are about. By default, the later of two."
    )

    @model_validator(mode="after")
    def _distinct_classes(self) -> Self:
        if self.classes is not None and not 2 <= len({spell(label) for label in self.classes}) == len(self.classes):
            raise ValueError("`classes` must list two labels or more, each once")
        if self.classes and self.positive is not None and spell(self.positive) not in map(spell, self.classes):
            raise ValueError(f"`positive` is {self.positive!r:.60}, which is not among `classes`")
        weighted = self.class_weight if isinstance(self.class_weight, dict) else {}
        if self.classes is not None and (strays := weighted.keys() - set(map(spell, self.classes))):
            raise ValueError(f"`class_weight` names {min(strays)!r:.60}, which is not among `classes`")
        return self
