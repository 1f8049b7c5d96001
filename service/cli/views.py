"""The service's replies as tables."""

from typing import Any

from service.cli.display import Reply, cell, say, table

MOST_WEIGHTS = 40
_MOST_CLASSES = 20


def models(reply: Reply) -> None:
    if not reply["models"]:
        say("No models yet. `vermis fit` or `vermis learn` makes one.")
        return
    table(["model", "algorithm", "version", "rows", "terms", "loss"], [_listed(model) for model in reply["models"]])


def _listed(model: Reply) -> list[Any]:
    if "error" in model:
        return [model["id"], model["error"]["code"], None, None, None, None]
    metrics = model["metrics"]
    fitted = metrics["cv"] or (metrics["held_out"] or {}).get("auto") or metrics["fit"] or {}
    loss = (metrics if metrics["n"] else fitted).get("loss")
    return [model["id"], model["spec"]["algorithm"], model["version"], model["n_samples"], model["n_terms"], loss]


def model(reply: Reply) -> None:
    """A summary with weights, as `show` and `fit` have it."""
    spec, statistics = reply["spec"], reply.get("statistics", {})
    facts = {"model": reply["id"], "version": reply["version"], "rows": reply["n_samples"]}
    facts |= {name: reply.get(name) for name in ("target", "ignored", "classes", "converged", "checkpoint")}
    bases = spec["basis"] if isinstance(spec["basis"], list) else [spec["basis"] or {}]
    grows = bases[0].get("type") == "auto"
    # The fit of such a basis has next to no options. `show` has them all.
    named = ("algorithm", "family", "basis") if grows and statistics else spec
    facts |= {name: spec.get(name) for name in named if name not in ("seed", "keep_sample", "classes")}
    facts |= {f"{name} predictions": count or None for name, count in reply.get("labels", {}).items()}
    facts |= {name: value for name, value in statistics.items() if isinstance(value, int | float)}
    table(None, [(name, value) for name, value in facts.items() if value not in (None, [], {})])
    learned = reply["metrics"]
    if grown := learned["held_out"]:
        # A grown basis fits its own rows closely, so its metrics on them would only mislead.
        first = {"held out: auto basis": grown["auto"], "held out: linear": grown["linear"]}
        first["cross-validated"] = learned["cv"]
    else:
        first = {"fit": learned["fit"], "held out": learned["cv"]}
    _metrics(first | {"online": learned, "recent": learned["recent"]})
    if grows:
        print()
        say(f"`vermis effects {reply['id']}` shows what it makes of each column.")
    elif reply.get("weights"):
        _weights(reply, reply.get("std_errors") or statistics.get("std_errors"))


def _metrics(columns: dict[str, Reply | None]) -> None:
    known = {title: metrics for title, metrics in columns.items() if metrics and metrics["n"]}
    if known:
        names = [name for name, value in next(iter(known.values())).items() if isinstance(value, int | float | str)]
        print()
        table(["metric", *known], [[name, *(metrics.get(name) for metrics in known.values())] for name in names])


def _weights(reply: Reply, errors: Reply | None) -> None:
    def listed(value: Any) -> list[Any]:
        return value if isinstance(value, list) else [value]

    weights, most = reply["weights"], reply.get("top") or MOST_WEIGHTS
    names = list(weights)
    if len(names) > most:
        names = sorted(names, key=lambda name: -max(abs(value or 0) for value in listed(weights[name])))[:most]
    rows = [["(bias)", *listed(reply["bias"])], *([name, *listed(weights[name])] for name in names)]
    outputs = len(rows[0]) - 1
    titles = reply["classes"] or reply["target"]
    header = ["term", *(["weight"] if outputs == 1 else titles if len(titles) == outputs else range(1, outputs + 1))]
    if errors and outputs == 1:
        header.append("std error")
        for row, error in zip(rows, [errors["bias"], *map(errors["weights"].get, names)], strict=True):
            row.append(error)
    print()
    table(header, rows)
    if len(names) == most < reply["n_terms"]:
        say(f"The largest {most:,} of {reply['n_terms']:,} weights. `vermis show --top N` gives more.")


def learned(reply: Reply) -> None:
    counts = {
        "learned": reply["learned"],
        "already learned": reply.get("duplicates") or None,
        "skipped": reply.get("skipped") or None,
        "without a target": reply.get("left_out") or None,
        **{name: reply.get(name) for name in ("loss", "version", "stream", "offset")},
        "rows in all": reply["n_samples"],
    }
    table(None, [(name, value) for name, value in counts.items() if value is not None])
    for cause in reply.get("errors", ()):
        say(cause["detail"])


def evaluated(reply: Reply) -> None:
    table(None, [("version", reply["version"]), ("rows", reply["n_samples"])])
    _metrics({"value": reply["metrics"]})
    confusion, classes = reply["metrics"].get("confusion"), reply.get("classes", ())
    if confusion and len(confusion) == len(classes) <= _MOST_CLASSES:
        rows = zip(map(cell, classes), confusion, strict=True)
        print()
        table(["true \\ predicted", *classes], [[label, *map(_whole, counts)] for label, counts in rows])
    for records in reply["metrics"].get("by_class"), reply["metrics"].get("calibration"), reply.get("thresholds"):
        if records:
            print()
            table(list(records[0]), [list(record.values()) for record in records])


def effects(reply: Reply) -> None:
    rows = [[each["column"], each["kind"], each["importance"], *_extremes(each)] for each in reply["effects"]]
    table(["column", "kind", "importance", "lowest at", "effect", "highest at", "effect"], rows)
    if len(rows) < reply["n_columns"]:
        say(f"The most important {len(rows):,} of {reply['n_columns']:,} columns. --top N gives more.")
    if reply["pairs"]:
        table(["pair", "strength"], [[" × ".join(pair["columns"]), pair["strength"]] for pair in reply["pairs"]])


def _extremes(effect: Reply) -> list[Any]:
    """Where a column's effect is least and greatest, and how large it is there. Of several outputs, the last."""
    points = list(effect.get("levels", {}).items())
    for cycle, curve in {"": effect.get("curve"), **effect.get("cycles", {})}.items():
        if curve:
            points += zip(
                [f"{cell(x)} of the {cycle}" if cycle else x for x in curve["x"]], curve["effect"], strict=True
            )
    last = [(at, (value[-1] if isinstance(value, list) else value) or 0.0) for at, value in points] or [(None, 0.0)]
    return [*min(last, key=lambda point: point[1]), *max(last, key=lambda point: point[1])]


def _whole(count: float) -> float:
    return int(count) if count == int(count) else count
