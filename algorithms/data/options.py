"""The fields of a spec that say how columns and labels are read."""

from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from algorithms.data.rows import spell
from algorithms.numerics.options import NonNegative, Number, Options

Kind = Literal["number", "boolean", "category", "text", "tags", "date", "date_dmy", "date_mdy", "time"]
ClassLabel = bool | Annotated[int, Field(gt=-(2**63), lt=2**63)] | Number | str


class ColumnOptions(Options):
    bias: bool = Field(True, description="Whether the model has a constant term.")
    features: list[str] | dict[str, Kind] | None = Field(
        None,
        description="The features' names, or an object of their kinds. It names array rows and refuses other names.",
    )
    kinds: dict[str, Kind] = Field({}, description="The kinds of some features. The rest are inferred.")
    interactions: list[list[str]] = Field(
        [], max_length=1_000, description='Features to cross, such as [["hour", "workingday"]].'
    )
    missing: list[Number | str] = Field([], description="Values that mean missing, such as -200.")
    sparse: bool = Field(False, description="An absent feature is 0, and a row costs only its non-zeros.")
    standardize: bool | None = Field(
        None,
        description="Apply `l2`, `gamma`, rates and basis geometry to standardised columns. By default, only "
        "what the service chooses is.",
    )

    @cached_property
    def declared(self) -> dict[str, str]:
        """The kinds that `features` and `kinds` give."""
        return {**(self.features if isinstance(self.features, dict) else {}), **self.kinds}

    def wants(self, name: str) -> bool:
        """Whether the spec asks for this feature, which is then used however much it looks like an identifier."""
        return name in self.declared or name in self.basis_columns or any(name in each for each in self.interactions)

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
        """Whether there is one that names no `columns`, and so takes all."""
        return False

    @property
    def basis_columns(self) -> list[str]:
        """The columns that bases name."""
        return []

    @model_validator(mode="after")
    def _distinct_features(self) -> Self:
        if self.features is not None and not 0 < len(set(self.features)) == len(self.features):
            raise ValueError("`features` must name one feature or more, each once")
        if isinstance(self.features, dict) and any(self.features.get(n, k) != k for n, k in self.kinds.items()):
            raise ValueError("`features` and `kinds` give one feature two kinds")
        if not all(2 <= len(set(names)) == len(names) <= 4 for names in self.interactions):
            raise ValueError("each of `interactions` must name two to four features, each once")
        if len(set(map(frozenset, self.interactions))) < len(self.interactions):
            raise ValueError("`interactions` lists the same features twice")
        named = {*self.kinds, *(name for names in self.interactions for name in names)}
        if self.features is not None and (strays := named - set(self.features)):
            raise ValueError(f"{min(strays)!r:.60} is in `kinds` or `interactions`, but not among `features`")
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
