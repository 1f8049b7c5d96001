"""What routes say of themselves in OpenAPI: their errors, and the bodies that FastAPI does not parse."""

from typing import Any

from service.api import problems
from service.formats.media_types import MEDIA_TYPES, UPLOAD

_ERRORS = {
    401: "`unauthorized`: the token is missing or wrong.",
    403: "`foreign_host`, `foreign_origin`, `forwarded` or `read_only`.",
    404: "`model_not_found`, `checkpoint_not_found`, `stream_not_found`, `version_not_found` or `not_found`.",
    409: "`model_exists`, `model_replaced`, `checkpoint_exists`, `id_conflict`, `stream_gap`, `stream_mismatch` "
    "or `version_not_reached`.",
    413: "`too_large`: the body is past the limit that `detail` names.",
    415: "`unsupported_media_type`.",
    422: "The request cannot be used: `invalid_request`, `invalid_input`, `invalid_row`, `wrong_shape`, `diverged`, "
    "`limit_exceeded` and others. `detail` says what to send instead.",
    503: "`stopping`, `storage_error`, `database_unavailable`, `model_damaged`, `busy` or "
    "`out_of_memory`: nothing changed. `commit_unknown`: it may have.",
    507: "`storage_full`. Nothing changed.",
}
_PROBLEM = {problems.MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
ERRORS: dict[int | str, dict[str, Any]] = {
    status: {"description": description, "content": _PROBLEM} for status, description in _ERRORS.items()
}
INFERENCE_ERRORS = {
    status: error | {"content": {"application/json": _PROBLEM[problems.MEDIA_TYPE]}} for status, error in ERRORS.items()
}

BINARY = {"schema": {"type": "string", "format": "binary"}}

_CELL = {"type": ["number", "string", "boolean", "null"]}
_ROW = {"anyOf": [{"type": "array", "items": _CELL}, {"type": "object", "additionalProperties": _CELL}]}
_TARGET = {"type": ["number", "string", "boolean", "array"], "items": {"type": "number"}}
_FIELDS = {
    "y": _TARGET,
    "error": _TARGET,
    "weight": {"type": "number", "minimum": 0},
    "id": {"type": ["string", "integer"]},
}


def _one_or_many(one: dict[str, Any], required: list[str]) -> list[dict[str, Any]]:
    """A field's value for one row, or lists of them; `x` is then called `X`."""
    plural = {"x": "X"}
    many = {plural.get(name, name): {"type": "array", "items": schema} for name, schema in one.items()}
    return [
        {"title": "One row", "type": "object", "properties": one, "required": required},
        {
            "title": "Many rows",
            "type": "object",
            "properties": many,
            "required": [plural.get(name, name) for name in required],
        },
    ]


def body(content: dict[str, Any]) -> dict[str, Any]:
    return {"requestBody": {"required": True, "content": content}}


def example(value: dict[str, Any]) -> dict[str, Any]:
    """For a body that FastAPI parses. Without one, /docs makes up values that the service would refuse."""
    return {"requestBody": {"content": {"application/json": {"example": value}}}}


def rows_body(labelled: bool) -> dict[str, Any]:
    examples: dict[str, dict[str, Any]] = {
        "many rows": {"X": [[0.1, 0.0], [0.08, -0.4], [0.03, -0.7]], "y": [-4.9, -3.6, -1.0]},
        "named rows": {"X": [{"x1": 0.1, "x2": 0.0}, {"x1": 0.08, "x2": -0.4}], "y": [-4.9, -3.6]},
        "one row": {"x": [0.03, -0.7], "y": -1.0},
    }
    shown = {
        name: {"value": {field: value for field, value in example.items() if labelled or field != "y"}}
        for name, example in examples.items()
    }
    content: dict[str, Any] = dict.fromkeys(MEDIA_TYPES.values(), BINARY)
    content[UPLOAD] = {"schema": {"type": "object", "properties": {"file": BINARY["schema"]}, "required": ["file"]}}
    content["application/json"] = {"schema": {"anyOf": _one_or_many({"x": _ROW, **_FIELDS}, ["x"])}, "examples": shown}
    content["text/csv"] = {"schema": {"type": "string"}, "example": "x1,x2,y\n0.1,0,-4.9\n0.08,-0.4,-3.6\n"}
    return body(content)


def labels_body() -> dict[str, Any]:
    schema = {"anyOf": _one_or_many({name: _FIELDS[name] for name in ("id", "y", "weight")}, ["id", "y"])}
    table = {"schema": {"type": "string"}, "example": "id,y\norder-17,1\n"}
    return body({"application/json": {"schema": schema, "example": {"id": "order-17", "y": 1}}, "text/csv": table})
