"""Categories whose values seldom repeat, so that their weights would teach nothing.

`fit` leaves one out, and `learn` takes it up at the row where enough values have repeated after all. A stream cannot
leave one out, since its first values are all new. Under both, a column that still looks so at MAX_LEVELS is given up.
"""

import zlib
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from algorithms.data.entries import Entries, gap_name
from algorithms.data.feature import Feature
from algorithms.data.options import ColumnOptions
from algorithms.data.rows import Label, Rows, spell
from algorithms.data.schema import Schema
from algorithms.numerics.arrays import Ints
from algorithms.numerics.errors import Notice

MANY_LEVELS = 30
MAX_LEVELS = 10_000
_NEW_SHARE = 0.6
"""Of its values, more than this were new when they came."""


def is_id_like(levels: Any, values: Any) -> Any:
    return (levels > _NEW_SHARE * values) & (levels >= MANY_LEVELS)


def left_out(name: str, levels: Collection[str], values: int, notices: list[Notice]) -> Feature:
    """For a `fit` that found these distinct values among so many."""
    detail = (
        f"{name!r:.80} was left out: with {len(levels):,} distinct values in {values:,}, it looks "
        "like an identifier or free text. To use it, give it as `category`, `text` or `number` in `kinds`."
    )
    met = _checksums(levels) if len(levels) < MAX_LEVELS else None
    notices.append(Notice("id_like", detail))
    return Feature("ignored", levels=len(levels), seen=values, met=met)


def repeating(schema: Schema, rows: Rows) -> dict[str, int]:
    """Count these rows for the features that were left out. Returns the row at which each is no identifier any more."""
    found: dict[str, int] = {}
    for name, feature in schema.features.items():
        if feature.met is None or (column := rows.column(name)) is None:
            continue
        given = np.flatnonzero(column.codes >= 0)
        met, seen = np.append(feature.met, _checksums(column.levels)[column.codes[given]]), feature.seen + len(given)
        schema.change(name, met=met, seen=seen)
        # The distinct values are counted again only when the last count no longer settles it.
        if not is_id_like(feature.levels, seen):
            distinct, firsts = np.unique(met, return_index=True)
            levels = np.bincount(firsts, minlength=len(met)).cumsum()[len(feature.met) :]
            repeats = ~is_id_like(levels, np.arange(feature.seen, seen) + 1) & (levels < MAX_LEVELS)
            found |= {name: int(given[repeats.argmax()])} if repeats.any() else {}
            schema.change(name, met=distinct if len(distinct) < MAX_LEVELS else None, levels=len(distinct))
    return found


def admitted(schema: Schema, spec: ColumnOptions, part: Entries, new: dict[str, int]) -> dict[str, int]:
    """Those of a category's new names that get a column. `new` has the row at which each first appears."""
    name = str(part.owner)
    feature, levels = schema.features[name], [level for level in new if level != gap_name(name)]
    room = MAX_LEVELS - feature.levels
    if len(levels) >= room > 0 and not (spec.sparse or spec.wants(name) or schema.buckets):
        seen = feature.seen + part.where(part.rows <= new[levels[room - 1]]).count_levels()
        schema.change(name, closed=is_id_like(MAX_LEVELS, seen))
    refused = set(levels[room:] if schema.features[name].closed else ())
    return {level: row for level, row in new.items() if level not in refused} if refused else new


def kept_notices(schema: Schema, spec: ColumnOptions) -> list[Notice]:
    """For the categories that a stream has kept."""
    return [
        Notice(
            "id_like",
            f"{name!r:.80} looks like an identifier: most rows bring a new value, which adds a weight and teaches "
            "nothing. Leave it out, or give it as `category` or `text` in `kinds`.",
        )
        for name, feature in schema.features.items()
        if feature.kind == "category" and feature.seen and not spec.wants(name)
        if feature.closed or is_id_like(feature.levels, feature.seen)
    ]


def up_to_date(kept: list[Notice], schema: Schema, spec: ColumnOptions) -> list[Notice]:
    """A model's notices, with just those of identifiers that are true now."""
    ignored = tuple(f"{name!r:.80} was" for name, feature in schema.features.items() if feature.kind == "ignored")
    return [each for each in kept if each.code != "id_like" or each.detail.startswith(ignored)] + kept_notices(
        schema, spec
    )


def _checksums(levels: Iterable[Label]) -> Ints:
    return np.array([zlib.crc32(spell(level).encode()) for level in levels], np.uint32).view(np.int32)
