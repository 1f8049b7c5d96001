"""The shapes of bodies and replies, for OpenAPI. The tests hold the real replies to them."""

from typing import Literal, TypeAlias

from pydantic import BaseModel, Field

from algorithms.model.catalog import AnySpec

Label: TypeAlias = bool | float | str
Values: TypeAlias = float | list[float | None] | None
"""A number, or a list with several outputs or with three classes or more. Null where it is undefined."""


class Problem(BaseModel):
    """RFC 9457. A stream's problem also has the counts of its reply: `learned`, `offset` and so on."""

    type: str
    title: str
    status: int
    code: str = Field(description="Stable, for programs.", examples=["invalid_row"])
    detail: str = Field(examples=["Row 2: It has 1 values, but the first row has 2. Send null where one is missing."])
    row: int | None = Field(None, description="The row at fault, from 1.")
    learned: int | None = Field(None, description="The rows before it that were kept.")
    columns: list[str] | None = Field(None, description="A table's columns, when none was named as the target.")


class Notice(BaseModel):
    code: str
    detail: str


class Versioned(BaseModel):
    version: int
    warnings: list[Notice] = []


class ClassMetrics(BaseModel):
    """Of one class against the rest."""

    label: Label = Field(alias="class")
    n: float = Field(description="The weight of its rows.")
    precision: float | None
    recall: float | None
    f1: float | None
    auc: float | None
    average_precision: float | None


class CalibrationBin(BaseModel):
    start: float = Field(alias="from")
    to: float
    n: float = Field(description="The weight of the rows whose probability is in this range.")
    predicted: float
    observed: float


class Metrics(BaseModel):
    n: int
    loss: float | None
    mse: float | None = None
    mae: float | None = None
    r2: float | None = None
    deviance: float | None = None
    accuracy: float | None = None
    log_loss: float | None = None
    positive: Label | None = Field(
        None, description="The class that the next five describe. Where it is null, they are means over the classes."
    )
    precision: float | None = None
    recall: float | None = None
    f1: float | None = None
    auc: float | None = None
    average_precision: float | None = None
    confusion: list[list[float]] | None = Field(
        None, description="A row for each true class, in the order of `classes`."
    )
    by_class: list[ClassMetrics] | None = None
    calibration: list[CalibrationBin] | None = None


class HeldOutMetrics(Metrics):
    """Each row was scored by a fit that had not seen it."""

    folds: int
    ordered: bool
    fold_losses: list[float | None]


class ProgressiveMetrics(Metrics):
    """Each row was scored before it was learned. A `fit` starts them anew."""

    recent: Metrics = Field(description="Over the latest 200 rows.")
    fit: Metrics | None = Field(description="On the rows of the last `fit`.")
    cv: HeldOutMetrics | None = Field(description="Of the last `fit`, if it was asked for `cv`.")
    held_out: dict[str, Metrics] | None = Field(description="As in the `statistics` of the last `fit`.")


class Drift(BaseModel):
    count: int
    rows: list[int] = Field(description="The latest rows of the trace at which the loss was seen to have risen.")


class LabelCounts(BaseModel):
    unlabelled: int | None = Field(description="Predictions whose label has not come. Null if the journal is busy.")
    waiting: int | None = Field(description="Predictions whose window has not ended, with a label or without.")
    labelled: int
    defaulted: int
    skipped: int


class Summary(Versioned):
    id: str
    spec: AnySpec
    n_samples: int
    n_terms: int
    n_members: int | None = Field(None, description="In a fleet.")
    l2: float | None = Field(description="The penalty in use; null while the service has yet to choose one.")
    link: Literal["identity", "log", "logit"] = Field(description="The score, as a function of the expected target.")
    classes: list[Label] | None
    features: dict[str, str] = Field(description="How each column was read.")
    target: list[str]
    ignored: list[str]
    metrics: ProgressiveMetrics
    drift: Drift
    labels: LabelCounts | None = Field(None, description="From `GET`, once a prediction has been remembered.")
    checkpoint: str | None = Field(
        None, description="After `fit`, restore and import: where the replaced state is kept."
    )


class Damaged(BaseModel):
    id: str
    error: Problem


class Page(BaseModel):
    models: list[Summary | Damaged]
    next: str | None = Field(description="Pass it as `after` for the next page.")
    total: int = Field(description="The models that `search` finds, on all pages.")


class Coefficients(BaseModel):
    bias: Values
    weights: dict[str, Values]


class Significance(BaseModel):
    """Beside the standard errors of an unpenalised fit."""

    p_values: Coefficients | None = None
    lower: Coefficients | None = Field(None, description="With `upper`, the 95% confidence limits.")
    upper: Coefficients | None = None


class Weights(Significance, Versioned, Coefficients):
    """A kernel SVM adds `support_vectors` and `dual_coefficients`; Gaussian Bayes, its classes' moments."""

    importance: dict[str, float | None] = Field({}, description="Each weight times its term's standard deviation.")
    std_errors: Coefficients | None = None


class Statistics(Significance):
    """Each solver adds its own, such as `rank`, `margin` or `l2_curve`."""

    std_errors: Coefficients | None
    residual_sd: Values = None
    r2: Values = None
    log_likelihood: Values = None
    held_out: dict[str, Metrics] | None = Field(
        None, description="Under the `auto` basis: its metrics on held-out rows (`auto`), and a line's (`linear`)."
    )


class Fit(Summary, Coefficients):
    loss_trace: list[float | None]
    converged: bool
    statistics: Statistics
    left_out: int = Field(description="Rows without a target.")


class Cause(Notice):
    row: int


class Learned(Versioned):
    n_samples: int
    learned: int
    loss: float | None = Field(description="The mean over these rows, each scored before its update.")
    offset: int | None = None
    duplicates: int | None = None
    skipped: int | None = None
    errors: list[Cause] = []
    left_out: int = 0
    features: dict[str, str] = {}
    bias: Values = None
    weights: dict[str, Values] = {}
    predictions: list[Label | Values] = []
    losses: list[float | None] = []


class Labelled(Versioned):
    n_samples: int
    learned: int
    loss: float | None
    duplicates: int
    unknown: list[str | int]
    held: int = Field(0, description="Labels that are kept until their windows end.")
    late: list[str | int] = Field([], description="IDs whose windows had ended.")
    left_out: int = 0
    skipped: int | None = None
    errors: list[Cause] = []


class Predictions(Versioned):
    predictions: list[Label | Values]
    classes: list[Label] = []
    scores: list[Values] = []
    probabilities: list[list[float | None]] = []
    lower: list[Values] = []
    upper: list[Values] = []
    kept: dict[str, list[Label | None]] = {}
    contributions: list[dict[str, Values]] = Field([], description="By column. With `baseline` they sum to the score.")
    baseline: Values = None


class Threshold(BaseModel):
    """What predicting the positive class from this threshold up would give."""

    threshold: float
    precision: float | None
    recall: float | None
    f1: float | None
    accuracy: float | None
    true_positives: float
    false_positives: float
    false_negatives: float
    true_negatives: float


class Evaluated(Versioned):
    n_samples: int
    left_out: int
    classes: list[Label] = []
    metrics: Metrics
    thresholds: list[Threshold] = []


class Curve(BaseModel):
    n: list[int]
    loss: list[float | None]


class Trace(BaseModel):
    version: int
    fit: list[float | None]
    learn: Curve
    recent: list[float | None]
    drift: list[int]


class Sample(BaseModel):
    version: int
    features: list[str]
    X: list[list[float]]
    y: list[Label | Values]
    residuals: dict[str, list[Values]] | None


class Stream(BaseModel):
    name: str
    offset: int
    last_error: str | None = None


class Streams(BaseModel):
    streams: list[Stream]


class Checkpoint(BaseModel):
    name: str
    created: str
    automatic: bool
    version: int
    n_samples: int


class Checkpoints(BaseModel):
    checkpoints: list[Checkpoint]


class Status(BaseModel):
    status: str
