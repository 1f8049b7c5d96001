"""Example data, in forms that `fit` and `learn` take as they are."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, ConfigDict, Field

from algorithms.brain import examples
from service.api.call import Call, Reader
from service.api.replies import Reply, encode, preferred, reply
from service.formats.media_types import MEDIA_TYPES
from service.formats.writers import CSV, write_table
from service.threads import off_loop

router = APIRouter(prefix="/v1/examples", tags=["Examples"])

_TYPES = {form: MEDIA_TYPES[form] for form in ("json", "csv", "ndjson")}


class ExampleQuery(examples.Example):
    # A query's numbers arrive as text.
    model_config = ConfigDict(strict=False)

    format: Literal["json", "csv", "ndjson"] | None = Field(
        None, description="By default as `Accept` asks, or JSON. In CSV the target is the column `y`."
    )


class ArmQuery(examples.ArmExample, ExampleQuery):
    model_config = ExampleQuery.model_config


class PendulumQuery(examples.PendulumExample, ExampleQuery):
    model_config = ExampleQuery.model_config


class GaussiansQuery(examples.GaussiansExample, ExampleQuery):
    model_config = ExampleQuery.model_config


class RandomFunctionQuery(examples.RandomFunctionExample, ExampleQuery):
    model_config = ExampleQuery.model_config


class XorQuery(examples.XorExample, ExampleQuery):
    model_config = ExampleQuery.model_config


class ExampleRows(BaseModel):
    X: list[dict[str, float]]
    y: list[float]


class ExampleEntry(BaseModel):
    name: str
    description: str
    defaults: dict[str, Any]
    spec: dict[str, Any] = Field(description="A model that suits it.")


class ExampleList(BaseModel):
    examples: list[ExampleEntry]


_CATALOG: dict[str, tuple[type[examples.Example], dict[str, Any]]] = {
    "arm": (examples.ArmExample, {"algorithm": "linear_regression"}),
    "pendulum": (examples.PendulumExample, {"algorithm": "linear_regression", "basis": {"type": "rbf"}}),
    "gaussians": (examples.GaussiansExample, {"algorithm": "perceptron"}),
    "random-function": (examples.RandomFunctionExample, {"algorithm": "linear_regression", "basis": {"type": "rbf"}}),
    "xor": (examples.XorExample, {"algorithm": "svm", "kernel": {"type": "rbf"}}),
}


def _route(name: str) -> dict[str, Any]:
    text = {media_type: {"schema": {"type": "string"}} for form, media_type in _TYPES.items() if form != "json"}
    return {
        "path": f"/{name}",
        "description": _CATALOG[name][0].__doc__,
        "response_model": ExampleRows,
        "responses": {200: {"content": text}},
    }


async def _drawn(call: Call, query: ExampleQuery) -> Response:
    accepted = preferred(call.header(b"accept"), _TYPES.values())
    media_type = _TYPES[query.format] if query.format else accepted or _TYPES["json"]
    return Reply(await off_loop(_written, query, media_type), content_type=(b"content-type", media_type.encode()))


def _written(example: examples.Example, media_type: str) -> bytes:
    names, x, y = example.draw()
    if media_type == CSV:
        return write_table({**dict(zip(names, x.T, strict=True)), "y": y}, CSV)
    rows = [dict(zip(names, row, strict=True)) for row in x.tolist()]
    if media_type == _TYPES["json"]:
        return encode({"X": rows, "y": y})
    return b"".join(encode({"x": row, "y": target}) + b"\n" for row, target in zip(rows, y.tolist(), strict=True))


@router.get("", response_model=ExampleList)
async def list_examples(call: Reader) -> Response:
    """The example data sets, with their parameters' defaults."""
    entries = [
        {"name": name, "description": example.__doc__, "defaults": example().model_dump(), "spec": spec}
        for name, (example, spec) in _CATALOG.items()
    ]
    return reply({"examples": entries})


@router.get(**_route("arm"))
async def arm_example(call: Reader, query: Annotated[ArmQuery, Query()]) -> Response:
    return await _drawn(call, query)


@router.get(**_route("pendulum"))
async def pendulum_example(call: Reader, query: Annotated[PendulumQuery, Query()]) -> Response:
    return await _drawn(call, query)


@router.get(**_route("gaussians"))
async def gaussians_example(call: Reader, query: Annotated[GaussiansQuery, Query()]) -> Response:
    return await _drawn(call, query)


@router.get(**_route("random-function"))
async def random_function_example(call: Reader, query: Annotated[RandomFunctionQuery, Query()]) -> Response:
    return await _drawn(call, query)


@router.get(**_route("xor"))
async def xor_example(call: Reader, query: Annotated[XorQuery, Query()]) -> Response:
    return await _drawn(call, query)
