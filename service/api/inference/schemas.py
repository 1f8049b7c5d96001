"""The protocol's bodies and replies, for OpenAPI."""

from typing import Any

from pydantic import BaseModel, Field

from service.api.inference.tensors import BFLOAT, DATATYPES


class InferenceServer(BaseModel):
    name: str
    version: str
    extensions: list[str]


class InferenceHealth(BaseModel):
    live: bool
    ready: bool | None = None


class ModelReadiness(BaseModel):
    name: str
    ready: bool


class TensorMetadata(BaseModel):
    name: str
    datatype: str
    shape: list[int]


class ModelMetadata(BaseModel):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]
    parameters: dict[str, str] = Field(description="`features` and `classes` in order, each as JSON.")


class OutputTensor(TensorMetadata):
    data: list[bool | float | str | None]


class Inference(BaseModel):
    model_name: str
    model_version: str
    id: str
    outputs: list[OutputTensor]
    parameters: dict[str, str] = Field({}, description="`warnings`, as JSON.")


def _object(required: list[str], **properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": required}


_TEXT, _FLAG = {"type": "string"}, {"type": "boolean"}
_INPUT = _object(
    ["name", "shape", "datatype"],
    name=_TEXT,
    shape={"type": "array", "items": {"type": "integer", "minimum": 1}, "minItems": 1, "maxItems": 2},
    datatype={"enum": [*DATATYPES, BFLOAT]},
    data={"type": "array", "items": {}, "description": "Row-major, flat or by row."},
    parameters=_object([], binary_data_size={"type": "integer", "minimum": 0}),
)
_OUTPUT = _object(["name"], name=_TEXT, parameters=_object([], binary_data=_FLAG))
REQUEST = {
    "schema": _object(
        ["inputs"],
        id=_TEXT,
        inputs={"type": "array", "items": _INPUT, "minItems": 1},
        outputs={"type": "array", "items": _OUTPUT},
        parameters=_object(
            [], binary_data_output=_FLAG, interval={"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1}
        ),
    ),
    "example": {"inputs": [{"name": "x", "shape": [2, 2], "datatype": "FP64", "data": [0.1, 0.0, 0.08, -0.4]}]},
}
