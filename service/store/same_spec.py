"""Whether a `PUT` asks for the model that exists, although a default may have changed since it was created.

A stored spec has its defaults filled in, so it keeps its meaning. Beside it, a record keeps the spec as it was written.
"""

from typing import Any, TypeAlias

from algorithms.specs.spec import Spec

Fields: TypeAlias = dict[str, Any]

_LEFT_OUT = object()
_FIRST_DEFAULTS: Fields = {
    "rule": "auto", "bias": True, "missing": [], "sparse": False, "seed": 0, "keep_sample": True,
    "learning_rate": 0.01, "forgetting": 1.0, "budget": 512, "covariance": "shared", "salience": {},
}  # fmt: skip
_FIRST_BY_ALGORITHM: dict[str, Fields] = {
    "perceptron": {"rule": "perceptron", "learning_rate": 0.1},
    "gaussian_bayes": {"rule": "running"},
    "rescorla_wagner": {"rule": "rescorla_wagner", "bias": False, "sparse": True, "learning_rate": 0.1},
}
_FIRST_NESTED: dict[str, Fields] = {
    "basis": {"degree": 2, "order": 5, "in_degree": 4, "coding_level": 0.3, "count": 16},
    "kernel": {"degree": 3, "coef0": 1.0},
}


def as_written(spec: Spec) -> Fields:
    return spec.model_dump(mode="json", exclude_unset=True)


def is_same(sent: Spec, stored: Spec, written: Fields | None) -> bool:
    """Each field must have the stored value, or else be written, or left out, just as it was at the creation."""
    values = stored.model_dump(mode="json")
    return _agree(*map(_by_place, (sent.model_dump(mode="json"), values, as_written(sent), written or values)))


def _by_place(spec: Fields) -> Fields:
    """So that bases are compared one by one, and one alone is the list of one."""
    basis = spec.get("basis")
    return spec | {"basis": dict(enumerate(basis if isinstance(basis, list) else [basis]))} if basis else spec


def _agree(sent: Fields, stored: Fields, now: Fields, then: Fields) -> bool:
    def agrees(name: str) -> bool:
        parts = [fields.get(name, _LEFT_OUT) for fields in (sent, stored, now, then)]
        if parts[0] == parts[1] or parts[2] == parts[3]:
            return True
        return all(isinstance(part, dict) for part in parts) and _agree(*parts)

    return all(map(agrees, sent | stored))


def without_first_defaults(spec: Fields) -> Fields:
    """The first release did not keep how a spec was written, so all that were defaults then count as left out."""
    written = _without(spec, _FIRST_DEFAULTS | _FIRST_BY_ALGORITHM.get(spec["algorithm"], {}) | {"l2": _first_l2(spec)})
    nested = {name: defaults for name, defaults in _FIRST_NESTED.items() if isinstance(written.get(name), dict)}
    return written | {name: _without(written[name], defaults) for name, defaults in nested.items()}


def _without(fields: Fields, defaults: Fields) -> Fields:
    return {name: value for name, value in fields.items() if value not in (None, defaults.get(name))}


def _first_l2(spec: Fields) -> float | str | None:
    if spec["algorithm"] == "svm":
        return 0.01 if spec.get("rule") == "pegasos" else None
    basis: Fields = spec["basis"] if isinstance(spec.get("basis"), dict) else {}
    kinds: Fields = spec["features"] if isinstance(spec.get("features"), dict) else {}
    many_terms = basis.get("type") in ("random", "granule", "cmac") or basis.get("centers") == "data"
    return "auto" if many_terms or (spec["algorithm"] == "linear_regression" and "text" in kinds.values()) else 0.0
