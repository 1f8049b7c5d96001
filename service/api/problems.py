"""Errors as RFC 9457 problems. This is where the error tree meets HTTP's statuses."""

import logging
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from algorithms.numerics import errors
from service import logs
from service.api.queries import NAME
from service.api.replies import Reply, encode, reply

MEDIA_TYPE = "application/problem+json"
_RETRY_SECONDS = 5


class Unauthorized(errors.VermisError):
    code = "unauthorized"


class Forbidden(errors.VermisError):
    code = "forbidden"


class HeadersTooLarge(errors.VermisError):
    code = "headers_too_large"


_STATUSES: dict[type[Exception], int] = {
    errors.Cancelled: 400,
    Unauthorized: 401,
    Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.TooLarge: 413,
    errors.UnsupportedFormat: 415,
    errors.InvalidInput: 422,
    HeadersTooLarge: 431,
    errors.Unavailable: 503,
}
_NOT_FIELDS = frozenset(
    {"body", "query", "path", "bool", "int", "float", "str", "constrained-int", "constrained-float"}
)
_BY_STATUS = {
    400: ("invalid_json", "The body cannot be read as JSON."),
    404: ("not_found", "There is no such route. See /docs."),
    405: ("method_not_allowed", "This route does not take this method. See /docs."),
}


def out_of_memory() -> errors.Unavailable:
    return errors.Unavailable("The service ran out of memory. Send less at a time.", code="out_of_memory")


def problem(error: Exception) -> dict[str, Any]:
    extra: dict[str, Any] = {}
    error = out_of_memory() if isinstance(error, MemoryError) else error
    if isinstance(error, errors.VermisError):
        status = next(_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES)
        status = 507 if error.code == "storage_full" else status
        code, detail, extra = error.code, error.detail, error.extra
        if isinstance(error, errors.RowError):
            detail, extra = row_detail(error), {"row": error.index + 1, **extra}
    elif isinstance(error, RequestValidationError | ValidationError):
        status, code, detail = 422, "invalid_request", _explain(error.errors())
    elif isinstance(error, HTTPException):
        status = 422 if error.status_code == 400 else error.status_code
        code, detail = _BY_STATUS.get(error.status_code, ("error", error.detail))
    else:
        logs.event("request_failed", logging.ERROR, error)
        status, code, detail = 500, "internal_error", "The service failed. Its log says where."
    detail = detail.encode(errors="replace").decode()
    return {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "code": code,
        "detail": detail,
        **extra,
    }


def row_detail(error: errors.RowError) -> str:
    return f"Row {error.index + 1}: {error.detail[:1].upper()}{error.detail[1:]}"


def problem_reply(error: Exception, path: str) -> Reply:
    content = problem(error)
    if path.startswith("/v2"):
        # Clients of the Open Inference Protocol read only this field, and KServe's only from plain JSON.
        response = reply(content | {"error": content["detail"]}, content["status"])
    else:
        response = Reply(encode(content), content["status"], (b"content-type", MEDIA_TYPE.encode()))
    if isinstance(error, HTTPException):
        response.headers.update(error.headers or {})
    if content["code"] in ("busy", "out_of_memory"):
        response.headers["retry-after"] = str(_RETRY_SECONDS)
    if isinstance(error, Unauthorized):
        response.headers["www-authenticate"] = "Bearer"
    return response


def _explain(faults: Sequence[Mapping[str, Any]]) -> str:
    """Name each field and what is wrong with it. The input is not repeated: it may not be fit to send."""
    lines = []
    for fault in faults[:6]:
        # Pydantic puts the names of a union's members among the fields.
        path = [str(step)[:60] for step in fault["loc"] if step not in _NOT_FIELDS and "[" not in str(step)]
        message = fault["msg"][:300].removeprefix("Value error, ")
        if fault["type"] == "extra_forbidden":
            message = "there is no such field"
        elif NAME in message:
            message = "use up to 128 letters, digits, _ . : and -, and start with a letter, a digit or _"
        whole = "The body" if "body" in fault["loc"] else "The request"
        lines.append(f"{'.'.join(path) or whole}: {message}")
    return "; ".join(dict.fromkeys(lines)) + "."
