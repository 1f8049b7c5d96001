"""What the encoder has to say: of names that it does not know or was not sent, and of values that look odd."""

from collections import Counter

import numpy as np

from algorithms.data.entries import Entries, gap_name
from algorithms.data.glitches import is_code
from algorithms.data.options import ColumnOptions
from algorithms.data.rows import Rows, listed, spell
from algorithms.data.schema import Schema, refuse_undeclared
from algorithms.numerics.arrays import Floats
from algorithms.numerics.errors import Notice, RowError
from algorithms.numerics.moments import fields


def report_names(schema: Schema, spec: ColumnOptions, rows: Rows, notices: list[Notice]) -> None:
    sent = [*rows.names, *rows.coded]
    unknown = [name for name in sent if name not in schema]
    refuse_undeclared(spec, unknown)
    if not schema.columns.size:
        return
    if not spec.sparse and rows.sparse is None and (unknown or not sent):
        strange = set(unknown)
        present = {name: column.codes >= 0 for name, column in rows.coded.items()}
        present |= dict(zip(rows.names, ~np.isnan(rows.numbers.T), strict=True))
        known = np.any([present[name] for name in sent if name not in strange], axis=0)
        lost = ~known & np.any([present[name] for name in unknown], axis=0)
        if len(unknown) == len(sent) or lost.any():
            detail = f"it has none of the model's features, which are {listed(schema.some_names(), 50)}."
            raise RowError(detail, int(np.argmax(lost)), code="no_known_feature")
    if unknown and not spec.sparse:
        notices.append(_left_out(unknown))
    report_absent(schema, spec, rows, notices)


def report_absent(schema: Schema, spec: ColumnOptions, rows: Rows, notices: list[Notice]) -> None:
    sent = {*rows.names, *rows.coded}
    absent = [name for name, feature in schema.features.items() if name not in sent and feature.kind != "ignored"]
    if absent and not spec.sparse:
        notices.append(Notice("absent_feature", f"Absent, and so missing: {listed(absent)}."))


def report_unknown(schema: Schema, spec: ColumnOptions, unknown: Entries, notices: list[Notice]) -> None:
    """New words, tags and combinations are usual, and go unreported."""
    if unknown.owner is None:
        rows = unknown.first_rows()
        refuse_undeclared(spec, list(rows), list(rows.values()))
        notices.append(_left_out(list(rows)))
    elif schema.kind_of(unknown.owner) == "category":
        names = [name for name in unknown.first_rows() if name != gap_name(unknown.owner)]
        if names:
            notices.append(Notice("unknown_category", f"Not known to the model, and so average: {listed(names)}."))


def _left_out(names: list[str]) -> Notice:
    return Notice("unknown_feature", f"Not known to the model, and so left out: {listed(names)}.")


def unmatched_notices(schema: Schema, spec: ColumnOptions) -> list[Notice]:
    """A misspelt name would otherwise do nothing, in silence. A sparse model's names come and go."""
    names = dict.fromkeys([*spec.kinds, *spec.basis_columns, *(name for names in spec.interactions for name in names)])
    if spec.sparse or not (absent := [name for name in names if name not in schema]):
        return []
    detail = f"Named in `kinds`, `interactions` or a basis, but not among the features so far: {listed(absent)}."
    return [Notice("unmatched_name", detail)]


def case_notices(name: str, levels: list[str]) -> list[Notice]:
    """Such levels are not joined, since case does tell some codes apart."""
    folded = [level.casefold().replace("\xa0", " ") for level in levels]
    if len(set(folded)) == len(levels):
        return []
    counts = Counter(folded)
    alike = [level for key, level in sorted(zip(folded, levels, strict=True)) if counts[key] > 1]
    detail = f"{name!r:.80} has levels that differ only in case or spacing, and each is learned apart: {listed(alike)}."
    return [Notice("similar_levels", f"{detail} If they mean the same, spell them alike.")]


def find_codes(numbers: Floats, table: Floats, before: Floats | None = None) -> set[tuple[float, int]]:
    """(value, slot) for each extreme in `table` that is a usual code and lies far from the column's other values."""
    found = set()
    for slot, code in [*enumerate(fields(table).low.tolist()), *enumerate(fields(table).high.tolist())]:
        if not is_code(code) or code not in (others := numbers[:, slot]):
            continue
        if before is not None:
            others = np.append(others, [fields(before).low[slot], fields(before).high[slot]])
        others = others[np.isfinite(others) & (others != code)]
        if len(others) > 1:
            low, high = others.min(), others.max()
            gap = max(low - code, code - high)
            if gap > 2 * (high - low) or (code < 0 <= low and gap > 0.01 * (high - low) and len(others) > 20):
                found.add((code, slot))
    return found


def code_notices(schema: Schema, found: set[tuple[float, int]]) -> list[Notice]:
    notices = []
    for code in sorted({code for code, _ in found}):
        names = [schema.columns.name(schema.numeric[slot]) for value, slot in sorted(found) if value == code]
        detail = (
            f"{spell(code)} in {listed(names)} looks like a code for a missing value, but was learned as a number. "
            f'If it is one, create the model with "missing": [{spell(code)}].'
        )
        notices.append(Notice("suspected_missing_code", detail))
    return notices
