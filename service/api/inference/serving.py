"""Model metadata and inference."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from algorithms.data.rows import listed, spell
from algorithms.model.model import Model
from algorithms.model.predict.inference import Asked
from algorithms.numerics.errors import InvalidInput, NotFound
from service import signature
from service.api import predicting
from service.api.answers import Answers
from service.api.call import Call
from service.api.inference import request, tensors
from service.api.inference.request import Output, OutputParameters, Parameters, Request
from service.api.reading import reading_for
from service.api.replies import BYTES, Reply, encode, with_warnings
from service.formats.reading import quote
from service.store.record import Record
from service.threads import off_loop

T = TypeVar("T")

JSON_LENGTH = b"inference-header-content-length"
_FEW_BYTES, _FEW_VALUES = 1 << 16, 1 << 13
"""Up to these, reading a request stays on the event loop."""


async def served(call: Call, model_id: str, version: int | None) -> Record:
    record = await call.store.read(model_id)
    if version is not None and version != record.version:
        raise NotFound(
            f"{model_id!r} is at version {record.version}, and only that is served. Leave out the version, or clone "
            "a checkpoint to a model of its own.",
            code="version_not_found",
        )
    return record


def metadata(model_id: str, record: Record) -> bytes:
    model = record.model
    kinds = signature.features(model)
    if words := set(signature.words(kinds)):
        inputs = [{"name": name, "datatype": "BYTES" if name in words else "FP64", "shape": [-1]} for name in kinds]
    else:
        inputs = [{"name": signature.MATRIX, "datatype": "FP64", "shape": [-1, len(kinds) or -1]}]
    outputs = [
        {"name": name, "datatype": tensors.DATATYPE_OF[dtype], "shape": [-1, *shape]}
        for name, (dtype, shape) in signature.outputs(model).items()
    ]
    heading = {"name": model_id, "versions": [str(record.version)], "platform": "vermis"}
    return encode(heading | {"inputs": inputs, "outputs": outputs, "parameters": signature.described(model, kinds)})


async def infer(call: Call, model_id: str, version: int | None) -> Reply:
    body = await call.body("max_json")
    record = await served(call, model_id, version)
    model, reading = record.model, reading_for(call, record, predicting.PLAIN, labelled=False)
    encoding, json_length = call.header(b"content-encoding"), call.header(JSON_LENGTH)
    quick = len(body) <= _FEW_BYTES and not encoding and model.state.schema.columns.size <= _FEW_VALUES
    asked, rows = await _run(quick, lambda: request.read(body, encoding, json_length, model, reading))
    parameters = asked.parameters or Parameters()
    wanted = _wanted(asked, parameters, model)
    answers = Answers(model, Asked(parameters.interval), reading.notices)
    await predicting.gather(call, model_id, record, rows, answers)
    heading = {"model_name": model_id, "model_version": str(record.version), "id": asked.id or ""}
    return await _run(not predicting.is_large(model, rows, answers.asked), lambda: _reply(heading, answers, wanted))


async def _run(quick: bool, work: Callable[[], T]) -> T:
    return work() if quick else await off_loop(work)


def _wanted(asked: Request, parameters: Parameters, model: Model) -> dict[str, bool]:
    """The outputs to send, each with whether it goes as bytes."""
    known = [*signature.outputs(model), *(("lower", "upper") if parameters.interval else ())]
    wanted = {}
    for output in asked.outputs or map(Output, known):
        own = output.parameters or OutputParameters()
        if output.name not in known:
            detail = f"There is no output {quote(output.name)}. Ask for some of {listed(known)}."
            raise InvalidInput(detail, code="unknown_output")
        if own.classification or own.shared_memory_region:
            raise InvalidInput("Of Triton's extensions, only binary tensors are served. `predictions` holds the class.")
        wanted[output.name] = parameters.binary_data_output if own.binary_data is None else own.binary_data
    return wanted


def _reply(heading: dict[str, Any], answers: Answers, wanted: dict[str, bool]) -> Reply:
    types, written = signature.outputs(answers.model), []
    answer = with_warnings(answers.arrays(), answers.notices)
    for name, binary in wanted.items():
        dtype = types.get(name, types["predictions"])[0]
        values = list(map(spell, answer[name])) if dtype.kind == "O" else answer[name]
        written.append(tensors.write(name, np.asarray(values, dtype), binary))
    content = heading | {"outputs": [tensor for tensor, _ in written]}
    if "warnings" in answer:
        content["parameters"] = {"warnings": json.dumps(answer["warnings"])}
    head = encode(content)
    if not any(wanted.values()):
        return Reply(head)
    response = Reply(b"".join([head, *(data for _, data in written)]), 200, (b"content-type", BYTES.encode()))
    response.raw_headers.append((JSON_LENGTH, b"%d" % len(head)))
    return response
