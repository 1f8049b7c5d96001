"""One Arrow column as numbers or as coded values, whether its cells are typed or text."""

import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from algorithms.data.rows import Coded, storable
from algorithms.numerics.arrays import Array, Floats, Ints
from service.formats.arrow_types import is_text
from service.formats.numerals import Numerals
from service.formats.pieces import drop_levels
from service.formats.reading import quote

MISSING = ("", "na", "n/a", "n.a.", "nan", "-nan", "null", "?", "<na>", "nat", "\\n", "#n/a", "#na", "#nv")
"""Missing in any column of a text table, in any case. So are a spreadsheet's errors."""
_ERRORS = ("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
_PLACEHOLDERS = ("none", "nil", "missing", "-", "--", "–", "—", ".")
"""Missing among numbers, but a category among words."""

_MISSING, _PLACEHOLDER, _FALSE, _TRUE = range(4)
_WORDS = {
    **dict.fromkeys(MISSING + _ERRORS, _MISSING),
    **dict.fromkeys(_PLACEHOLDERS, _PLACEHOLDER),
    "false": _FALSE,
    "true": _TRUE,
}
_WORD_SET = pa.array(list(_WORDS))
_WORD_KINDS = np.array([*_WORDS.values(), -1])


class Text(NamedTuple):
    """A column of text by its distinct cells. Each array but `codes` has an entry for each, and a last for null."""

    codes: Ints
    levels: pa.Array
    values: Floats
    missing: Array
    placeholder: Array
    boolean: Array
    unsure: Array

    @property
    def words(self) -> Array:
        found: Array = np.isnan(self.values) & ~(self.missing | self.placeholder | self.unsure)
        return found

    def cell(self, row: int) -> str:
        return quote(self.levels[self.codes[row]].as_py())

    def coded(self, dropped: Array) -> Coded:
        levels = self.levels.to_pylist()
        readings: list[bool | int | float | None] = [None] * len(levels)
        for at in np.flatnonzero(np.isfinite(self.values)).tolist():
            value, digits = float(self.values[at]), levels[at].lstrip("+-")
            whole = digits.isdecimal() and len(digits) < 40
            readings[at] = bool(value) if self.boolean[at] else storable(int(levels[at])) if whole else value
        return drop_levels(Coded(self.codes, levels, readings), dropped[:-1].tolist())


def read_text(name: str, cells: pa.Array, numerals: Numerals, missing_codes: list[str]) -> Text:
    codes, levels = _encode(cells)
    values, unsure = numerals.read(name, levels)
    kinds = _WORD_KINDS[codes_of(pc.index_in(pc.utf8_lower(levels), _WORD_SET))]
    if missing_codes:
        kinds[pc.is_in(levels, pa.array(missing_codes)).to_numpy(zero_copy_only=False)] = _MISSING
    kinds = np.append(kinds, _MISSING)
    values = np.where(kinds >= _FALSE, kinds - _FALSE, np.where(kinds < 0, np.append(values, np.nan), np.nan))
    return Text(
        codes, levels, values, kinds == _MISSING, kinds == _PLACEHOLDER, kinds >= _FALSE, np.append(unsure, False)
    )


def read_typed(array: pa.Array) -> Coded:
    """Typed values as levels. Blank strings and NaN are missing."""
    codes, distinct = _encode(array)
    levels = distinct.to_pylist()
    return drop_levels(Coded(codes, levels), [level == "" or level != level for level in levels])


def infinite_rows(column: Coded) -> Array:
    infinite = np.array([*(type(level) is float and math.isinf(level) for level in column.levels), False])
    rows: Array = infinite[column.codes]
    return rows


def codes_of(indices: pa.Array) -> Ints:
    """With −1 for null."""
    codes: Ints = (indices.fill_null(-1) if indices.null_count else indices).to_numpy()
    return codes


def _encode(array: pa.Array) -> tuple[Ints, pa.Array]:
    encoded = array.dictionary_encode()
    indices, levels = encoded.indices, encoded.dictionary
    if is_text(levels):
        trimmed = pc.utf8_trim_whitespace(pc.ascii_rtrim(levels, "\0"))
        if not trimmed.equals(levels):
            encoded = trimmed.dictionary_encode()
            indices, levels = encoded.indices.take(indices), encoded.dictionary
    return codes_of(indices), levels
