"""How a request's body is to be read, given the model and the query."""

from collections.abc import Iterator
from typing import BinaryIO

from algorithms.data.feature import WORD_KINDS
from algorithms.data.rows import Rows
from algorithms.data.schema import Schema
from algorithms.model.config import Config
from algorithms.numerics.errors import InvalidInput
from service.api.call import Call
from service.api.queries import LearnQuery, TableQuery
from service.formats import catalog, json_body
from service.formats.gunzip import MAGIC
from service.formats.reading import BodyLimits, LeftOut, Piece, Reading, Roles, piece_length
from service.store.record import Columns, Record

SMALL_BODY = 1 << 20
"""JSON up to this size is read from memory."""
SLOW_JSON = 1 << 15

_JSON_TYPES = frozenset({b"", b"application/json", b"application/x-www-form-urlencoded"})


def reading_for(call: Call, record: Record, query: TableQuery, labelled: bool, afresh: bool = False) -> Reading:
    return reading_within(call.service.settings.body_limits, record, query, labelled, afresh)


def reading_within(limits: BodyLimits, record: Record, query: TableQuery, labelled: bool, afresh: bool) -> Reading:
    """With `afresh`, as for `fit`, only the spec says what a column is."""
    config, state, columns = record.model.config, record.model.state, record.columns
    spec, classifier = config.spec, config.classifier
    error = query.error if type(query) is LearnQuery else ()
    if afresh and query.target:
        columns = Columns()
    roles = Roles(
        tuple(query.target) or (() if error else columns.target),
        tuple(query.ignore),
        query.weight or columns.weight,
        query.id,
        tuple(error),
        columns.target + columns.others,
    )
    words = _word_features(config, None if afresh else state.schema)
    if record.challengers and not afresh:
        # Read as numbers, a fleet's long keys would lose their last digits.
        words |= {by for each in record.challengers.values() if (by := each.standing.spec.get("by"))}
    return Reading(
        labelled,
        classifier is not None,
        roles,
        spec.sparse,
        None if spec.features is None else tuple(spec.features),
        words,
        tuple(spec.missing),
        limits,
        ()
        if classifier is None or state.classes is None
        else tuple(classifier.classes or () if afresh else state.classes.labels),
        () if afresh else state.schema,
        () if afresh else columns.target,
        categories=_declared_categories(config),
        sheet=query.sheet,
        first_index=None if afresh else columns.first_index,
    )


def _declared_categories(config: Config) -> frozenset[str]:
    words = config.declared_words
    return words and frozenset(name for name in words if config.spec.declared.get(name, "category") == "category")


def _word_features(config: Config, schema: Schema | None) -> frozenset[str]:
    if schema is None or schema.plain:
        return config.declared_words
    return config.declared_words | {name for name, feature in schema.features.items() if feature.kind in WORD_KINDS}


def remembered(reading: Reading) -> Columns | None:
    """The roles to keep for later tables, if this body was one."""
    found = reading.resolved
    if found is None:
        if reading.first_index is None:
            return None
        found = Roles(remembered=reading.roles.remembered)
    target = found.target or reading.roles.target
    others = (*found.remembered, *found.ignore, *found.error, found.weight, found.id)
    return Columns(
        target,
        tuple(name for name in dict.fromkeys(others) if name and name not in target),
        found.weight or reading.roles.weight,
        reading.first_index,
    )


async def small_json(call: Call) -> bytes | None:
    """The body, if it is small, plain JSON. Otherwise it is left to be read."""
    headers = call.headers
    is_json = (
        headers.get(b"content-type", b"") in _JSON_TYPES
        or catalog.find(call.header(b"content-type")) is json_body.FORMAT
    )
    most = min(SMALL_BODY, call.service.settings.max_json)
    small = b"transfer-encoding" not in headers and int(headers.get(b"content-length", 0)) <= most
    if not (is_json and small) or b"content-encoding" in headers:
        return None
    body = await call.chunk()
    if call.more:
        body += await call.body("max_json")
    if body.startswith(MAGIC):
        call.put_back(body)
        return None
    return body


def is_slow_json(body: bytes) -> bool:
    """Whether it is worth parsing off the loop: a matrix of numbers is quick, and many named values are not."""
    return len(body) > SLOW_JSON and b'"' in body[100:SLOW_JSON]


def size_setting(call: Call) -> str:
    """The setting that limits a whole body of this type."""
    return "max_json" if catalog.find(call.header(b"content-type")) is json_body.FORMAT else "max_body"


def pieces_of(call: Call, file: BinaryIO, reading: Reading) -> Iterator[Piece]:
    return catalog.read_body(file, call.header(b"content-type"), call.header(b"content-encoding"), reading)


class Blocks:
    """A whole body's rows, each block with the number of its first data row. The first bad row is raised."""

    def __init__(self, pieces: Iterator[Piece]) -> None:
        self._pieces = pieces
        self.left_out = 0

    def __iter__(self) -> Iterator[tuple[int, Rows]]:
        start = 0
        for piece in self._pieces:
            if isinstance(piece, Rows):
                yield start, piece
            elif isinstance(piece, LeftOut):
                self.left_out += piece.count
            else:
                raise piece.shifted(start - piece.index)
            start += piece_length(piece)
        if self.left_out == start:
            raise InvalidInput("No row has a target.", code="no_target")
