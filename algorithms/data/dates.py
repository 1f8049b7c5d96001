"""Dates and times of day, read from text.

Values that differ only in their digits share a shape, such as `0000-00-00`. A pattern runs once for each shape,
and gives the matrix that turns the characters of all its values into fields.
"""

import functools
import re
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from algorithms.numerics.arrays import Floats

_YEAR, _MONTH, _DAY, _HOUR, _MINUTE, _SECOND, _OFFSET, _MERIDIEM, _FORM = range(9)
# The forms of a value. In an _UNORDERED date the day and month are read day first, and may be the other way round.
_INVALID, _DATE, _SHORT_YEAR, _UNORDERED, _UNORDERED_SHORT_YEAR, _TIME = range(6)

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:size]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for size in (3, 9)} | {"sept": 9}
_NAME = rf"(?P<name>{'|'.join(_MONTHS)})\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_NTH = r"(?P<day>00?)(?:st|nd|rd|th|\.)?"
_ZONE = r"(?: ?(?:z|utc|gmt))?(?: ?(?P<sign>[+-])(?P<zone_hour>00)(?::?(?P<zone_minute>00))?)?"
_SECONDS = r"(?P<second>00)(?:[.,](?P<fraction>0{1,12}))?"
_CLOCK = rf"(?P<hour>00?)(?:[:.](?P<minute>00)(?:[:.]{_SECONDS})?)?(?: ?(?P<meridiem>[ap])\.?m\.?)?"
_THEN_CLOCK = rf"(?:(?:t|,? {{1,2}}| at )(?=00?[:.]0|00? ?[ap]|(?<=t)00){_CLOCK}{_ZONE})?"
_PATTERNS = [
    (_DATE, r"(?P<year>0000)([-/])(?P<month>00?)\2(?P<day>00?)" + _THEN_CLOCK),
    (_DATE, r"(?P<year>0000)-(?P<month>00)"),
    (_DATE, rf"(?P<year>0000)(?P<month>00)(?P<day>00)t(?P<hour>00)(?P<minute>00)(?:{_SECONDS})?{_ZONE}"),
    (_DATE, rf"{_WEEKDAY}{_NTH}[-/ ]?{_NAME},?[-/ ]?(?P<year>0000|00){_THEN_CLOCK}"),
    (_DATE, rf"{_WEEKDAY}{_NAME}[-/ ]{_NTH}(?:, ?|[-/ ])(?P<year>0000|00){_THEN_CLOCK}"),
    (_DATE, rf"(?P<year>0000)[-/ ]{_NAME}[-/ ]{_NTH}{_THEN_CLOCK}"),
    (_DATE, rf"{_NAME}[- ](?P<year>0000)"),
    # Dots and dashes also join version numbers and codes, so those forms need their padding or a full year.
    (_DATE, r"(?P<year>0000)\.(?P<month>00)\.(?P<day>00)" + _THEN_CLOCK),
    (_DATE, r"(?P<day>00?)\.(?P<month>00?)\.(?P<year>0000|(?<=00\.00\.)00)" + _THEN_CLOCK),
    (_UNORDERED, r"(?P<day>00?)/(?P<month>00?)/(?P<year>0000|00)" + _THEN_CLOCK),
    (_UNORDERED, r"(?P<day>00?)-(?P<month>00?)-(?P<year>0000|(?<=00-00-)00)" + _THEN_CLOCK),
    (_TIME, rf"(?=00?:00(?!\.)|00\.00\.00|00?(?:\.00)? ?[ap]){_CLOCK}{_ZONE}"),
]
_PLACES = {
    "year": (_YEAR, 1),
    "month": (_MONTH, 1),
    "day": (_DAY, 1),
    "hour": (_HOUR, 1),
    "minute": (_MINUTE, 1),
    "second": (_SECOND, 1),
    "fraction": (_SECOND, 1),
    "zone_hour": (_OFFSET, 3600),
    "zone_minute": (_OFFSET, 60),
}
_TO_SHAPE = bytes.maketrans(b"123456789", b"0" * 9).lower()
_LONGEST = 80
_CHUNK = 8_192
_GLANCE = 40
_SHARE = 0.95


def detect(values: Sequence[str]) -> str | None:
    """The kind that reads over 95% of a column's distinct values, if there is one.

    It is `date`, `date_dmy`, `date_mdy` or `time`; or `date_ambiguous` where no value tells day from month.
    """
    first = _encode(values[:_GLANCE]).translate(_TO_SHAPE).split(b"\n")
    clock = sum(_reader(shape, True) is not None for shape in first)
    calendar = sum(_reader(shape, False) is not None for shape in first)
    enough = _SHARE * len(values)
    if 2 * calendar > len(first):
        kinds = ("date", "date_dmy", "date_mdy")
        counts = [[np.isfinite(_instants(fields, kind)).sum() for kind in kinds] for fields in _read(values, False)]
        plain, day_first, month_first = np.sum(counts, axis=0)
        if day_first != month_first and max(day_first, month_first) > enough:
            return "date_dmy" if day_first > month_first else "date_mdy"
        if day_first > enough:
            return "date" if plain == day_first else "date_ambiguous"
    if 2 * clock > len(first) and np.isfinite(seconds(values, "time")).sum() > enough:
        return "time"
    return None


def seconds(values: Sequence[str], kind: str) -> Floats:
    """Seconds since 1970 UTC, or since midnight for `time`. NaN where a value is not of that kind.

    A date without an offset is in UTC. A time of day is the one on its own clock, whatever its offset.
    """
    convert = _since_midnight if kind == "time" else functools.partial(_instants, kind=kind)
    return np.concatenate([np.empty(0), *map(convert, _read(values, kind == "time"))])


def _encode(values: Sequence[str]) -> bytes:
    """A line for each value."""
    text = "\n".join(values)
    if text.count("\n") >= len(values):
        text = "\n".join(value.replace("\n", " ") for value in values)
    return text.replace("\u202f", " ").replace("\xa0", " ").encode("ascii", "replace")


def _read(values: Sequence[str], clock: bool) -> Iterator[Floats]:
    """Fields × values, in chunks that stay in cache. A value of no known shape is all zeros."""
    for start in range(0, len(values), _CHUNK):
        text = _encode(values[start : start + _CHUNK])
        shapes = text.translate(_TO_SHAPE).split(b"\n")
        numbers = {shape: number for number, shape in enumerate(dict.fromkeys(shapes))}
        codes = np.fromiter(map(numbers.__getitem__, shapes), np.int16, len(shapes))
        characters = np.frombuffer(text, np.uint8)
        starts = np.concatenate([[0], np.flatnonzero(characters == ord("\n")) + 1])
        fields = np.zeros((len(shapes), _FORM + 1))
        for shape, number in numbers.items():
            if (reader := _reader(shape, clock)) is not None:
                rows = np.flatnonzero(codes == number)
                digits = sliding_window_view(characters, len(shape))[starts[rows]] - np.uint8(ord("0"))
                fields[rows] = digits.astype(np.float64) @ reader[:-1] + reader[-1]
        yield np.ascontiguousarray(fields.T)


def _reader(shape: bytes, clock: bool) -> Floats | None:
    return _match(shape.decode(), clock) if len(shape) <= _LONGEST and b"0" in shape else None


@functools.lru_cache(maxsize=1_024)
def _match(shape: str, clock: bool) -> Floats | None:
    """(characters + 1) × fields: what each digit is worth, then what the letters say."""
    for form, pattern in _PATTERNS:
        if (form == _TIME) == clock and (match := re.fullmatch(rf"\s*{pattern}\s*", shape)):
            break
    else:
        return None
    found = {name: text for name, text in match.groupdict().items() if text}
    reader = np.zeros((len(shape) + 1, _FORM + 1))
    for name in found.keys() & _PLACES.keys():
        (field, unit), (start, stop) = _PLACES[name], match.span(name)
        top = -1 if name == "fraction" else stop - start - 1
        reader[start:stop, field] = unit * 10.0 ** (top - np.arange(stop - start))
    if found.get("sign") == "-":
        reader[:, _OFFSET] *= -1
    reader[-1, _MONTH] = _MONTHS.get(found.get("name", ""), 0)
    reader[-1, _DAY] = "day" not in found
    reader[-1, _MERIDIEM] = {"a": 1, "p": 2}.get(found.get("meridiem", ""), 0)
    reader[-1, _FORM] = form + (found.get("year") == "00")
    return reader


def _since_midnight(fields: Floats) -> Floats:
    hour, minute, second, meridiem = fields[_HOUR], fields[_MINUTE], fields[_SECOND], fields[_MERIDIEM]
    valid = (fields[_FORM] != _INVALID) & (minute < 60) & (second < 61) & ((meridiem == 0) | (hour <= 12))
    hour = np.where(meridiem == 0, hour, hour * (hour < 12) + 12 * (meridiem - 1))
    total = hour * 3600 + minute * 60 + second
    return np.where(valid & ((hour < 24) | (total == 86_400)), total, np.nan)


def _instants(fields: Floats, kind: str) -> Floats:
    year, month, day, form = fields[_YEAR], fields[_MONTH], fields[_DAY], fields[_FORM]
    unordered = form >= _UNORDERED
    if kind == "date_mdy":
        month, day = np.where(unordered, day, month), np.where(unordered, month, day)
    # Two-digit years run from 1969 to 2068, as in POSIX.
    year = year + ((form == _SHORT_YEAR) | (form == _UNORDERED_SHORT_YEAR)) * np.where(year < 69, 2000, 1900)
    months = (year * 12 + np.clip(month, 1, 12) - 1).astype(np.intp)
    days = _month_starts()[months] + day - 1
    valid = (year >= 1) & (month >= 1) & (month <= 12) & (day >= 1) & (days < _month_starts()[months + 1])
    valid &= np.abs(fields[_OFFSET]) < 86_400
    if kind == "date":
        valid &= ~unordered
    return np.where(valid, days * 86_400 - fields[_OFFSET] + _since_midnight(fields), np.nan)


@functools.cache
def _month_starts() -> Floats:
    """Days since 1970 of the first of each month from year 0."""
    return np.arange("0000-01", "10000-02", dtype="datetime64[M]").astype("datetime64[D]").astype(np.float64)
