"""Numbers as people write them: decimal commas, grouped digits, currency signs and the like.

Most cells spell one number whatever the locale: 1,5 and 1.5 and 1.234,5 and 1,234,567. Those that spell two, such as
1,234 and 1.234, follow the other cells of their column or, failing that, of their table.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from algorithms.numerics.arrays import Array, Floats
from algorithms.numerics.errors import InvalidInput
from service.formats.reading import quote

ADVICE = "Add decimal=comma or decimal=point to Content-Type, as in 'text/csv; decimal=comma'."
_EXPONENT = r"([eE][+-]?\d+)?"
_LEAD = r"[1-9]\d{0,2}"
_PLAIN = rf"^[+-]?((\d+\.?\d*|\.\d+){_EXPONENT}|(?i:inf|infinity))$"
_WHOLE = r"^(-?\d+|(?i:inf|infinity))$"
_BARE = r"^(-?\d*$|[A-Za-z]|\d{4}-\d\d-)"
"""Words, whole numbers and ISO dates, as most cells that are not plain numbers are, have no marks to be worked out."""
_EITHER = {mark: rf"^[+-]?{_LEAD}[{mark}]\d{{3}}(e-2)?$" for mark in ".,"}
_MARKED = {
    ".": rf"^[+-]?(\d*\.\d+|{_LEAD}(,\d{{3}})+\.\d+|{_LEAD}(,\d{{3}}){{2,}}){_EXPONENT}$",
    # Four groups between points are more likely a network address.
    ",": rf"^[+-]?(\d*,\d+|{_LEAD}(\.\d{{3}})+,\d+|{_LEAD}(\.\d{{3}}){{2}}){_EXPONENT}$",
}
_DURATION = r"^(?P<days>-?\d+) days?,? \+?(?P<hours>\d\d?):(?P<minutes>\d\d):(?P<seconds>\d\d(?:\.\d+)?)$"
_GAP = "[ \u00a0\u202f\u2009'’]"
_DRESSED = rf"^[^A-Za-z]*([−–$€£¥(%０-９]|\d{_GAP}\d|\d-$)[^A-Za-z]*$|^−|\d[eE]−"
_UNDRESS = (
    ("[−–]", "-"),
    (rf"^([+(-]?)[$€£¥]{_GAP}?|{_GAP}?[$€£¥]$", r"\1"),
    (rf"^([+(-]?{_LEAD}){_GAP}(\d{{3}})(?:{_GAP}(\d{{3}}))?(?:{_GAP}(\d{{3}}))?([.,]\d+)?([)-]?)$", r"\1\2\3\4\5\6"),
    (r"^\(([\d.,]+)\)$|^([\d.,]+)-$", r"-\1\2"),
    (rf"^([+-]?[\d.,]+){_GAP}?%$", r"\1e-2"),
)


def matches(cells: pa.Array, pattern: str) -> Array:
    found = pc.match_substring_regex(cells, pattern)
    return np.asarray(found.fill_null(False) if found.null_count else found)


def floats(array: pa.Array) -> Floats:
    """Numbers, with NaN for null. The result may share the array's memory."""
    array = array if array.type == pa.float64() else array.cast(pa.float64(), safe=False)
    values: Floats = array.to_numpy(zero_copy_only=False)
    return values


def plain_numbers(cells: pa.Array) -> Floats:
    """What each cell spells as a program would write it, else NaN."""
    try:
        return floats(cells)
    except pa.ArrowInvalid:
        return floats(pc.if_else(matches(cells, _PLAIN), cells, pa.NA))


def holds(cells: pa.Array, mark: str) -> bool:
    return bool(pc.any(pc.match_substring(cells, mark)).as_py())


def is_padded(cells: pa.Array) -> Array:
    """Which cells are such as 007."""
    padded = pc.and_(pc.starts_with(cells, "0"), pc.ascii_is_decimal(cells))
    # Without a type, Arrow would infer one, and try an import each time to do so.
    long = pc.greater(pc.binary_length(cells), pa.scalar(1, pa.int32()))
    found: Array = pc.and_(padded, long).to_numpy(zero_copy_only=False)
    return found


def _durations(cells: pa.Array) -> Floats:
    """Seconds, as in a typed file, from the way in which pandas, Python and SQL write days and a time."""
    parts = pc.extract_regex(cells, _DURATION).flatten()
    seconds: Floats = np.column_stack([*map(floats, parts)]) @ np.array([86_400, 3_600, 60, 1])
    return seconds


def _undress(cells: pa.Array) -> pa.Array:
    if matches(cells, _DRESSED).any():
        cells = pc.utf8_normalize(cells, "NFKC")
        for pattern, replacement in _UNDRESS:
            cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells


class Numerals:
    """The decimal marks that one table's columns have shown."""

    def __init__(self, declared: str | None, trust_points: bool, doubt_points: bool = False) -> None:
        """With `trust_points`, commas in other columns do not turn 1.234 into a thousand and more.

        With `doubt_points`, 1.234 is not read until some cell shows the mark.
        """
        self._doubt_points = doubt_points
        self._declared = declared
        self._trust_points = trust_points
        self._marks: dict[str, str] = {}
        self._shown: set[str] = set(declared or "")
        self._assumed: set[str] = set()

    @property
    def known(self) -> bool:
        return bool(self._shown)

    @property
    def usual(self) -> str:
        return "," if self._shown == {","} else "."

    @property
    def doubtful(self) -> bool:
        return self._doubt_points and not self._shown

    def is_plain(self, name: str, cells: pa.Array) -> bool:
        """Whether cells that a program could read as numbers mean those numbers."""
        return self.mark(name) == "." and not (self.doubtful and holds(cells, "."))

    def mark(self, name: str) -> str:
        """The mark by which the column's 1.234 is read."""
        return self._declared or self._marks.get(name) or ("." if self._trust_points else self.usual)

    def observe(self, name: str, cells: pa.Array) -> None:
        """Learn the column's mark from cells that can be read only one way."""
        if self._declared or name in self._marks:
            return
        if not holds(cells, ",") and (self._shown == {"."} or not holds(cells, ".")):
            return
        cells = _undress(pc.utf8_trim_whitespace(cells))
        if 2 * matches(cells, "[A-Za-z]{2}").sum() > len(cells):
            return
        votes = {mark: (matches(cells, _MARKED[mark]) & ~matches(cells, _EITHER[mark])).sum() for mark in ".,"}
        if votes[","] > votes["."] and name in self._assumed:
            raise InvalidInput(f"Column {quote(name)} has decimal commas after cells such as 1.234. {ADVICE}")
        if any(votes.values()):
            self._marks[name] = "," if votes[","] > votes["."] else "."
            self._shown.add(self._marks[name])
        elif self.mark(name) == "." and not self.doubtful and matches(cells, _EITHER["."]).any():
            self._assumed.add(name)

    def read(self, name: str, cells: pa.Array) -> tuple[Floats, Array]:
        """The number that each cell spells, else NaN, and which cells could spell two."""
        self.observe(name, cells)
        unsure = np.zeros(len(cells), bool)
        if matches(cells, _BARE).all():
            return floats(pc.if_else(matches(cells, _WHOLE), cells, pa.NA)), unsure
        cells = _undress(cells)
        if matches(cells, r"^[+-]?\d*[.,]\d").any():
            comma = matches(cells, _MARKED[","])
            either = matches(cells, _EITHER[","])
            mark = self._marks.get(name) or (self.usual if len(self._shown) == 1 else None)
            if mark != ",":
                comma &= ~either
            if mark is None:
                unsure = either | (self.doubtful & matches(cells, _EITHER["."]))
            if self.mark(name) == ",":
                comma |= matches(cells, _EITHER["."])
            point = matches(cells, _MARKED["."]) | (either & ~unsure)
            as_comma = pc.replace_substring(pc.replace_substring(cells, ".", ""), ",", ".")
            cells = pc.if_else(comma, as_comma, pc.if_else(point, pc.replace_substring(cells, ",", ""), cells))
        values = plain_numbers(cells)
        if np.isnan(values).any() and holds(cells, "day"):
            values = np.where(np.isnan(values), _durations(cells), values)
        return np.where(unsure, np.nan, values), unsure
