"""JSON objects that are one row each: {"x": …, "y": …}, or flat like a table's row."""

import json
from collections.abc import Hashable, Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

import msgspec

from algorithms.numerics.errors import InvalidInput, RowError
from service.formats.json_rows import add_ids, add_targets, add_weights, features, flattened, is_tags, show
from service.formats.pieces import Faults, cut
from service.formats.reading import Piece, Reading, listing
from service.formats.roles import Plan, fold, plan_table
from service.formats.table import BLOCK_CELLS

FIELDS = frozenset(("x", "y", "error", "weight", "id"))
SHAPES = 'Send {"x": [1, 2], "y": 3} for one row, or {"X": [[1, 2], [3, 4]], "y": [5, 6]} for many.'

_decode = msgspec.json.Decoder().decode
_KEPT_NAMES = 100_000


def decode(text: bytes) -> Any:
    try:
        return _decode(text)
    except (ValueError, RecursionError):
        pass
    # The standard parser lets NaN and 1e999 through, so that their row and field can be named.
    try:
        document = json.loads(text)
    except RecursionError:
        raise InvalidInput(f"The JSON is nested too deeply. {SHAPES}", code="invalid_json") from None
    except ValueError as error:
        raise InvalidInput(
            f"This is not valid JSON: {error}. For another format, such as text/csv, set Content-Type.",
            code="invalid_json",
        ) from None
    _check_unicode(document)
    return document


def _check_unicode(document: Any) -> None:
    try:
        msgspec.json.encode(document)
    except (ValueError, RecursionError):
        raise InvalidInput("The JSON has a string that is not valid Unicode, or is nested too deeply.") from None


def target_field(document: dict[str, Any], features_field: str, reading: Reading) -> str:
    """Check an object's fields, and say which holds the target."""
    if unknown := [key for key in document if key != features_field and (key == "x" or key not in FIELDS)]:
        raise InvalidInput(
            f"Unknown field {listing(unknown)}. Beside {features_field} there may be y or error, weight and id.",
            code="unknown_field",
        )
    if reading.roles.need_a_table:
        raise InvalidInput(
            f"?weight=, ?id= and ?error= name a table's columns. Beside {features_field}, send them as fields."
        )
    field = "error" if "error" in document else "y"
    if reading.labelled:
        if field == "error" and ("y" in document or reading.classify):
            raise InvalidInput("Send y alone: error takes its place, and only for regression models.")
        if document.get(field) is None:
            raise InvalidInput(f"{field} is {'null' if field in document else 'absent'}. Send each row's target.")
    return field


def is_flat(document: dict[str, Any]) -> bool:
    return type(document.get("x")) not in (list, dict)


class Record(NamedTuple):
    x: Any
    field: str
    y: Any
    weight: Any
    id: Any

    def shape(self) -> Hashable:
        """Records of one shape fit in one block."""
        x, y = self.x, self.y
        return len(x) if type(x) is list else -1, self.field, len(y) if type(y) is list else 1, self.id is None


class Records:
    """Reads the objects of one body."""

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.worded: dict[str, bool] = {}
        self._plans: dict[tuple[str, ...], Plan] = {}
        self._planned = 0

    def read(self, documents: Iterable[Any], split: bool = True) -> Iterator[Piece]:
        """An error among `documents` stands for a row that could not be decoded. `split` bounds each block."""
        records = map(self._record, documents)
        for shape, run in groupby(records, lambda record: None if isinstance(record, RowError) else record.shape()):
            same: list[Any] = list(run)
            if shape is None:
                yield from same
            else:
                for block in _bounded(same) if split and not self.reading.sparse else [same]:
                    yield from self._block(block)

    def _block(self, records: list[Record]) -> Iterator[Piece]:
        xs, fields, ys, weights, ids = map(list, zip(*records, strict=True))
        faults = Faults()
        if len(self.worded) > _KEPT_NAMES:
            self.worded.clear()
        rows = features(xs, self.reading, faults, self.worded)
        if self.reading.labelled:
            add_targets(rows, ys, fields[0], self.reading, faults)
            if weights.count(None) < len(weights):
                add_weights(rows, weights, faults)
        if ids[0] is not None:
            add_ids(rows, ids, faults)
        return cut(rows, faults, self.reading)

    def _record(self, document: Any) -> Record | RowError:
        try:
            if isinstance(document, InvalidInput):
                raise document
            if type(document) is not dict or not document:
                raise InvalidInput(f'A row is an object such as {{"x": [1, 2], "y": 3}}, and not {_kind(document)}.')
            if is_flat(document):
                return self._flat(document)
            field = target_field(document, "x", self.reading)
            y = document.get(field) if self.reading.labelled else None
            if type(y) is list and None in y:
                raise InvalidInput(f"{field} holds null. Send each row's target.")
            if document["x"] == []:
                raise InvalidInput("x is empty. Send a value for each feature.")
            return Record(document["x"], field, y, document.get("weight"), document.get("id"))
        except InvalidInput as error:
            return RowError(error.detail, code=None if error.code == InvalidInput.code else error.code)

    def plan(self, keys: tuple[str, ...]) -> Plan:
        if keys not in self._plans:
            if self._planned > _KEPT_NAMES:
                self._plans, self._planned = {}, 0
            self._plans[keys] = plan_table(keys, self.reading, fixed=False)
            self._planned += len(keys)
        return self._plans[keys]

    def _flat(self, document: dict[str, Any]) -> Record:
        roles = self.reading.roles
        if not (roles.target or roles.error or roles.ignore or roles.remembered):
            lists = [key for key, value in document.items() if type(value) is list and not is_tags(value)]
            if lists or document.keys() <= FIELDS:
                found = f"Unknown field {listing(lists)}." if set(lists) - FIELDS else "x must be a list or an object."
                raise InvalidInput(f"{found} {SHAPES} For a flat object, name its target with ?target=.")
        if dict in map(type, document.values()):
            document = flattened(document, self.reading)
        resolved = self.reading.resolved if self._plans and self.reading.labelled else None
        # Once the target has been seen, an event without it is unlabelled, and not a misspelling.
        if resolved and tuple(document) not in self._plans and not _holds(document, resolved.error or resolved.target):
            document = document | dict.fromkeys(resolved.error or resolved.target)
        plan, values = self.plan(tuple(document)), list(document.values())
        x = {plan.names[at]: values[at] for at in plan.features + plan.keep}
        y = values[plan.target[0]] if len(plan.target) == 1 else [values[at] for at in plan.target]
        if any(at is not None and values[at] is None for at in (plan.weight, plan.id)):
            raise InvalidInput("The weight or the ID is null. Send a value in every row.")
        weight, id = (None if at is None else values[at] for at in (plan.weight, plan.id))
        return Record(x, "error" if plan.is_error else "y", y, weight, id)


def _holds(document: dict[str, Any], names: tuple[str, ...]) -> bool:
    return set(map(fold, names)) <= set(map(fold, document))


def _kind(document: Any) -> str:
    return "an empty one" if document == {} else show(document)


def _bounded(records: list[Record]) -> Iterator[list[Record]]:
    """Cut where rows with ever new names would make a large table of missing values."""
    start = 0
    names: set[str] = set()
    if type(records[0].x) is dict:
        for at, record in enumerate(records):
            names.update(record.x)
            if at > start and (at - start) * len(names) > BLOCK_CELLS:
                yield records[start:at]
                start, names = at, set(record.x)
    yield records[start:]
