"""What a model tells about itself."""

from typing import Any

import numpy as np

from algorithms.data import identifiers
from algorithms.metrics.progress import Progress
from algorithms.model.model import Model
from algorithms.model.predict.inference import by_row
from algorithms.model.reports.weights import weights

MAX_LISTED_FEATURES = 1_000


def summary(model: Model) -> dict[str, Any]:
    state, progress = model.state, _progress(model)
    report = state.report
    if state.progress is None:
        # Ranking no rows would be a tenth of a small fit.
        found = model.scoring.report(progress.tally)
        found |= {"recent": dict(found)}
    else:
        found = progress.metrics(model.scoring)
    fitted = {"fit": report and report.metrics, "cv": report and report.held_out}
    fitted["held_out"] = report and report.statistics.get("held_out")
    return {
        "spec": model.spec.model_dump(mode="json"),
        "n_samples": state.rows,
        "n_terms": state.width(),
        "n_members": None if model.spec.by is None else state.fleet.size if state.fleet else 0,
        "l2": model.spec.penalty if state.l2 is None else state.l2,
        "link": model.config.family.link.name.lower(),
        "classes": None if state.classes is None else state.classes.sorted(),
        "features": feature_kinds(model),
        "metrics": found | fitted,
        "drift": progress.drift(),
        "warnings": [notice._asdict() for notice in identifiers.up_to_date(state.notices, state.schema, model.spec)],
    }


def fit_results(model: Model) -> dict[str, Any]:
    """The fields that a reply to `fit` has beside the summary."""
    report = model.state.report
    assert report is not None
    found = weights(model, errors=True)
    tested = {name: found.pop(name) for name in ("p_values", "lower", "upper") if name in found}
    statistics = {"std_errors": found.pop("std_errors", None)} | tested | report.statistics
    return found | {"loss_trace": report.loss_trace, "converged": report.converged, "statistics": statistics}


def trace(model: Model) -> dict[str, Any]:
    report, progress = model.state.report, _progress(model)
    return {
        "fit": [] if report is None else report.loss_trace,
        "learn": progress.trace(),
        "recent": progress.latest()[1][:, 0].tolist(),
        "drift": progress.drift()["rows"],
    }


def sample(model: Model) -> dict[str, Any]:
    """Rows to plot: `X` and `y` for one or two numeric inputs, and a regression's targets beside its predictions."""
    state = model.state
    inputs = 0 if state.sample is None else state.schema.columns.size
    rows = np.empty((0, 1)) if state.sample is None else state.sample
    y = rows[:, inputs:]
    pairs = state.residuals
    if pairs is None and state.classes is None and state.progress is not None and model.spec.keep_sample:
        targets, outcomes, _ = state.progress.latest()
        pairs = np.hstack([targets, outcomes[:, 1:]])
    halves = [] if pairs is None else map(by_row, np.hsplit(pairs, 2))
    return {
        "features": [state.schema.columns.name(column) for column in range(inputs)],
        "X": rows[:, :inputs].tolist(),
        "y": by_row(y) if state.classes is None else [state.classes.labels[int(number)] for number in y[:, 0]],
        "residuals": dict(zip(("y", "predictions"), halves, strict=False)) or None,
    }


def _progress(model: Model) -> Progress:
    return model.state.progress or Progress.start(model.config.family, model.state.size)


def feature_kinds(model: Model) -> dict[str, str]:
    """How each column was read."""
    schema = model.state.schema
    kinds = {name: feature.kind for name, feature in schema.features.items()}
    if 0 < schema.loose <= MAX_LISTED_FEATURES and schema.columns.size <= 100 * MAX_LISTED_FEATURES:
        owned = {*np.flatnonzero(schema.columns.owners() >= 0), *schema.numeric}
        kinds |= {name: "number" for column, name in enumerate(schema.columns.names()) if column not in owned}
    return kinds
