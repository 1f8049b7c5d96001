"""Count the files' rows, number them, and hand them to the same `fit` that one machine runs."""

import operator
import sys
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any, TypeVar

from distributed import Client
from msgspec import structs

from algorithms.data.rows import listed
from algorithms.model import fitting
from algorithms.model.config import Config
from algorithms.model.model import Model
from algorithms.model.reports.summary import fit_results
from algorithms.numerics.errors import InvalidInput, Notice, RowError
from algorithms.specs.spec import Spec
from service.api.queries import TableQuery
from service.api.reading import reading_within, remembered
from service.formats.reading import left_out_notices
from service.partitioned.cluster import memory_limits
from service.partitioned.files import Census, Span, spans_of
from service.partitioned.partitions import partitions_of
from service.settings import Settings
from service.store import files
from service.store.record import Columns, Record

A = TypeVar("A")
T = TypeVar("T")

_KEPT_SHARE = 1 / 8
"""Of the workers' memory, for rows. Their terms may take twice as much again."""


def fit(
    client: Client, spec: Spec, paths: list[str], roles: dict[str, Any], earlier: Columns
) -> tuple[bytes, dict[str, Any]]:
    settings = Settings()
    blank = Record("", 0, Model.create(spec, settings.limits), {}, earlier)
    # A file is read a block at a time, so its length needs no limit.
    limits = replace(settings.body_limits, max_cells=sys.maxsize, max_decompressed=sys.maxsize)
    reading = reading_within(limits, blank, TableQuery(**roles), labelled=True, afresh=True)
    spans = [span for found in _each(client, partial(spans_of, reading), paths) for span in found]
    counted = _each(client, Span.census, spans)
    if {0, 1} <= {census.reading.first_index for census in counted}:
        # LIBSVM files that count from 0, though some never use that index.
        reading = structs.replace(reading, first_index=0)
        counted = _each(client, Span.census, [replace(span, reading=reading) for span in spans])
    filled = [census for census in counted if census.rows]
    if not filled:
        raise InvalidInput("No row of these files has a target.", code="no_target")
    model = _fit(client, blank.model.config, filled)

    left_out = sum(census.left_out for census in counted)
    by_code = {notice.code: notice for census in reversed(counted) for notice in census.reading.notices}
    notices = [*by_code.values(), *_uneven(filled), *left_out_notices(left_out), *model.state.notices]
    columns = next(filter(None, (remembered(census.reading) for census in filled)), Columns())
    results = fit_results(model) | {"left_out": left_out, "warnings": [notice._asdict() for notice in notices]}
    return files.dump(Record("", 0, model, {}, columns)), results


def _fit(client: Client, config: Config, counted: list[Census]) -> Model:
    starts = [0, *accumulate(census.rows for census in counted[:-1])]
    spans = [replace(census.span, start=start) for census, start in zip(counted, starts, strict=True)]
    kept = _kept([census.size for census in counted], memory_limits(client))
    try:
        return fitting.fit(config, partitions_of(client, spans, kept))
    except RowError as error:
        span = spans[bisect_right(starts, error.index) - 1]
        raise _each(client, span.located, [error])[0] from None


def _each(client: Client, function: Callable[[A], T], items: Sequence[A]) -> list[T]:
    """function(item) for each, on the workers."""
    sources = [[item] for item in items]
    return partitions_of(client, sources).reduce(partial(_alone, function), operator.add) if items else []


def _alone(function: Callable[[A], T], item: A) -> list[T]:
    return [function(item)]


def _kept(sizes: list[int], limits: list[int]) -> list[int]:
    """The sizes of the spans that stay in memory, which are the first to fit there, and 0 for the rest."""
    room, most = _KEPT_SHARE * sum(limits), _KEPT_SHARE * min(limits, default=0)
    kept = []
    for size in sizes:
        kept.append(size if size <= min(room, most) else 0)
        room -= kept[-1]
    return kept


def _uneven(counted: list[Census]) -> list[Notice]:
    everywhere = frozenset().union(*(census.columns for census in counted))
    for census in counted:
        if absent := sorted(everywhere - census.columns):
            detail = f"{census.span.path} lacks {listed(absent)}, which other rows have. There they count as missing."
            return [Notice("absent_feature", detail)]
    return []
