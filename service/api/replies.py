"""Replies, written with msgspec. A number that is undefined is sent as null."""

import re
from collections.abc import Container, Iterable
from typing import Any

import msgspec
import numpy as np
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from algorithms.model.model import Model
from algorithms.model.reports.summary import summary
from algorithms.numerics.errors import Notice
from service.store.record import Record
from service.threads import is_long

JSON = (b"content-type", b"application/json")
BYTES = "application/octet-stream"
"""The only type of file that most generated clients know."""
MAX_WARNINGS = 32
STEP_VALUES = 1 << 16
"""Making Python numbers holds the GIL, so it is done for about this many at a time."""
LARGE_REPLY = 1 << 20
_WORK_A_WEIGHT = 2_000
"""To write out a weight with its statistics, in the units of `is_long`."""
_QUALITY = re.compile(r";\s*q=([01](\.\d*)?)")


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise NotImplementedError(type(value))


encode = msgspec.json.Encoder(enc_hook=_plain).encode


class Reply(Response):
    """A response that skips Starlette's set-up, which costs as much as learning a row."""

    background = None

    def __init__(self, body: bytes, status: int = 200, content_type: tuple[bytes, bytes] = JSON) -> None:
        self.body, self.status_code = body, status
        self.raw_headers = [content_type, (b"content-length", b"%d" % len(body))]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """A large body goes in parts, each when the client has taken the last: until then its memory is in use."""
        if len(self.body) <= LARGE_REPLY:
            return await super().__call__(scope, receive, send)
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        for start in range(0, len(self.body), LARGE_REPLY):
            end = start + LARGE_REPLY
            await send({"type": "http.response.body", "body": self.body[start:end], "more_body": end < len(self.body)})
        return None


def json_list(values: np.ndarray) -> msgspec.Raw:
    """A flat array as JSON, made in steps."""
    runs = (encode(values[start : start + STEP_VALUES].tolist())[1:-1] for start in range(0, len(values), STEP_VALUES))
    return msgspec.Raw(b"".join((b"[", b",".join(runs), b"]")))


def reply(content: object, status: int = 200) -> Reply:
    return Reply(encode(content), status)


def preferred(accept: str, offered: Container[str]) -> str | None:
    """Of the offered media types that `Accept` names, the one of highest quality; of equals, the first named."""
    best, highest = None, 0.0
    for part in accept.lower().split(","):
        media_type = part.partition(";")[0].strip()
        quality = float(found[1]) if (found := _QUALITY.search(part)) else 1.0
        if media_type in offered and quality > highest:
            best, highest = media_type, quality
    return best


def with_warnings(content: dict[str, Any], notices: Iterable[Notice]) -> dict[str, Any]:
    if notices:
        content["warnings"] = [notice._asdict() for notice in list(dict.fromkeys(notices))[:MAX_WARNINGS]]
    return content


def heading(record: Record) -> dict[str, Any]:
    classes = record.model.state.classes
    return {"version": record.version} if classes is None else {"version": record.version, "classes": classes.sorted()}


def is_slow_to_describe(model: Model) -> bool:
    """Whether its summary, or its weights, are too long to make on the event loop."""
    listed = max(model.state.width(), model.state.schema.columns.size) * model.state.outputs
    return is_long(_WORK_A_WEIGHT * listed) or not model.config.is_linear


def described(model_id: str, record: Record) -> dict[str, Any]:
    """A model's summary."""
    columns = {"target": record.columns.target, "ignored": record.columns.others}
    found = {"id": model_id, "version": record.version, **summary(record.model), **columns}
    notices = *record.notices, *record.labels.notices(record.model.spec.labels is not None)
    found["warnings"] += [notice._asdict() for notice in notices]
    return found
