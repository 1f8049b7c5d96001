"""Path and query parameters. Unknown ones are refused, so that a misspelt `target` is never passed over."""

from functools import cached_property
from typing import Annotated, Any, Literal, Self, get_origin
from urllib.parse import parse_qs

from fastapi import Path
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from algorithms.model.folds import MAX_FOLDS
from algorithms.model.predict.inference import Asked

NAME = r"^[A-Za-z0-9_][A-Za-z0-9_.:-]{0,127}$"
ModelId = Annotated[str, Path(pattern=NAME, description="Letters, digits and `_.:-`; 128 at most.", examples=["demo"])]
StreamName = Annotated[
    str,
    Path(
        pattern=NAME,
        description="The `stream` of an earlier `learn`. Choose `sensor` there first.",
        examples=["sensor"],
    ),
]
CheckpointName = Annotated[str, Path(pattern=NAME, examples=["before-launch"])]
Count = Annotated[int, Field(ge=0, lt=2**53)]


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @field_validator("include", mode="before", check_fields=False)
    @classmethod
    def _split(cls, values: Any) -> Any:
        if isinstance(values, list) and all(isinstance(value, str) for value in values):
            return [part.strip() for value in values for part in value.split(",") if part.strip()]
        return values

    @classmethod
    def parse(cls, query: bytes) -> Self:
        """As FastAPI does it, for the routes that the front serves."""
        sent = parse_qs(query.decode("latin-1"), keep_blank_values=True)
        lists = {name for name, field in cls.model_fields.items() if get_origin(field.annotation) is list}
        return cls.model_validate({name: values if name in lists else values[-1] for name, values in sent.items()})


class ReadQuery(Parameters):
    min_version: Count = Field(0, description="Wait up to 5 s for the model to reach this version.")


class TableQuery(ReadQuery):
    target: list[str] = Field(
        [], description="A table's target columns. By default, the ones last used.", examples=[["y"]]
    )
    ignore: list[str] = Field([], description="Columns to leave out.")
    weight: str | None = Field(None, description="The column of row weights.")
    id: str | None = Field(None, description="The column of row IDs. `predict` remembers such rows for `labels`.")
    sheet: str | None = Field(None, description="A workbook's sheet. By default, the first that has the target.")


class LearnQuery(TableQuery):
    error: list[str] = Field([], description="Columns of target minus prediction, in place of `target`.")
    include: list[Literal["weights", "predictions", "losses"]] = Field([], description="More fields for the reply.")
    on_error: Literal["stop", "skip"] = Field("stop", description="What to do at a bad row.")
    stream: str | None = Field(
        None, pattern=NAME, description="A name under which the position is committed.", examples=["", "sensor"]
    )
    offset: Count | None = Field(
        None,
        description="The number, from 0, of this body's first row in `stream`. Without it, the body starts the stream.",
    )
    end: Count | None = Field(
        None, description="For offsets that have gaps: the body covers those from `offset` up to, but not, this one."
    )

    @model_validator(mode="after")
    def _offset_needs_stream(self) -> Self:
        if self.offset is not None and self.stream is None:
            raise ValueError("`offset` needs `stream`, the name of the stream that it counts in")
        if self.end is not None and (self.offset is None or self.end <= self.offset):
            raise ValueError("`end` needs `stream` and an `offset` below it")
        return self


class LabelsQuery(TableQuery):
    id: str | None = Field(None, description="A table's column of IDs; by default, `id`.")
    on_error: Literal["stop", "skip"] = Field("stop", description="With `skip`, a bad label does not fail the others.")


class FitQuery(TableQuery):
    cv: int | None = Field(None, ge=2, le=MAX_FOLDS, description="Add `metrics.cv`, from this many folds.")
    ordered: bool = Field(False, description="Each fold of `cv` trains only on the rows before it.")

    @model_validator(mode="after")
    def _ordered_needs_cv(self) -> Self:
        if self.ordered and self.cv is None:
            raise ValueError("`ordered` needs `cv`, the number of folds")
        return self


class _ThresholdQuery(TableQuery):
    threshold: float | None = Field(
        None, description="Predict the positive class from this probability up, or this score where there are none."
    )


class EvaluateQuery(_ThresholdQuery):
    include: list[Literal["thresholds"]] = Field([], description="More fields for the reply.")


class PredictQuery(_ThresholdQuery):
    interval: float | None = Field(None, gt=0, lt=1, description="The coverage of `lower` and `upper`, such as 0.95.")
    keep: list[str] = Field([], description="Columns to return as sent, beside the predictions. Nothing is stored.")
    include: list[Literal["contributions"]] = Field([], description="More fields for the reply.")

    @cached_property
    def asked(self) -> Asked:
        return Asked(self.interval, self.threshold, "contributions" in self.include)


class WeightsQuery(ReadQuery):
    top: Count | None = Field(None, description="Keep this many of the most important weights.")
    std_errors: bool = Field(False, description="Add the standard errors, where they are known.")


class ListQuery(Parameters):
    limit: int = Field(100, ge=1, le=1_000)
    after: str | None = Field(None, pattern=NAME, description="`next`, from the page before.")
    search: str = Field("", max_length=128, description="Only IDs that hold this text, in any case.")


class ExportQuery(ReadQuery):
    format: Literal["vermis", "onnx"] = "vermis"
    checkpoint: str | None = Field(None, pattern=NAME, description="Export this checkpoint, and not the present state.")
    sample: bool = Field(
        False, description="Include the sample and the rows that the `auto` basis keeps, so that it grows on exactly."
    )


class ImportQuery(Parameters):
    replace: bool = Field(False, description="Import over an existing model, which is checkpointed first.")
    fitted: bool = Field(
        False,
        description="The file is a `fit` of this model, made elsewhere. As after `fit`, streams keep their positions.",
    )
    fit: str | None = Field(
        None, pattern=NAME, description="With `fitted`, its name in `PUT …/fits/{name}`: the rows since go on top."
    )

    @model_validator(mode="after")
    def _mark_needs_fitted(self) -> Self:
        if self.fit is not None and not self.fitted:
            raise ValueError("`fit` needs `fitted=true`")
        return self
