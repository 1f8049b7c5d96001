"""From Arrow columns to Rows: the step that every table format shares."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from algorithms.data.rows import Coded, Rows, spell
from algorithms.numerics.arrays import Array, Floats
from algorithms.numerics.errors import InvalidInput
from service.formats.arrow_types import is_coded, is_list, is_text, simplify
from service.formats.cells import Text, codes_of, infinite_rows, read_text, read_typed
from service.formats.numerals import ADVICE, Numerals, floats, matches
from service.formats.pieces import Faults, cut, side_by_side
from service.formats.reading import Piece, Reading, quote
from service.formats.roles import Plan, array_names

BLOCK_CELLS = 1 << 20
_NUMBERS = {pa.from_numpy_dtype(code).id for code in "bBhHiIqQfd"}
_CODE = re.compile("[A-Z]{2}|AMER|APAC|EMEA|LATAM")
"""Beside such a level, NA is Namibia or North America."""
_TOTAL = r"(?i)^\s*((grand )?totals?|sum|summe|gesamt):?\s*$"


class Numbers(NamedTuple):
    """Features that have been read as numbers."""

    columns: list[int]
    """In the order of the plan."""
    matrix: Floats


def _only(usable: Array, text: pa.Array) -> pa.Array:
    return pc.if_else(usable, text.cast(pa.string()), pa.NA)


class Table:
    """Turns the blocks of one table into pieces.

    With `numerals` its strings are text that may spell numbers. They may come as a dictionary, all in use.
    """

    def __init__(self, plan: Plan, reading: Reading, stream: bool, numerals: Numerals | None = None) -> None:
        self.plan = plan
        self.reading = reading
        self.numerals = numerals
        self.worded: dict[str, bool] = {}
        """For each column that has had a value, whether the first was a word."""
        self.categorical: set[str] = set()
        """The columns that a typed file marks as categories. Their numbers are words."""
        self.padded: set[str] = set()
        """The columns with cells such as 007. They keep their spelling, in case they turn out to be codes."""
        self.quoted_na: set[str] = set()
        self._first_words: dict[str, str] = {}
        self._counted = {*plan.features, *plan.target, plan.weight}
        self._stream = stream
        self._sum = 0.0
        self._widths: dict[int, int] = {}
        self._codes = [code for code in reading.missing if isinstance(code, str)]

    def is_words(self, name: str) -> bool:
        return self.worded.get(name) or name in self.reading.words or name in self.categorical

    def read_batch(self, batch: pa.RecordBatch) -> Iterator[Piece]:
        """A batch of any length, in blocks."""
        columns = {at: batch.column(at) for at in self.plan.used}
        lists = set(filter(is_list, set(batch.schema.types)))
        width = (
            sum(self._width(at, array) if lists and array.type in lists else 1 for at, array in columns.items()) or 1
        )
        self.reading.limits.check("max_cells", width * batch.num_rows, "A batch of rows")
        self.reading.limits.check("max_line", 8 * max(self._widths.values(), default=0), "A list of numbers")
        step = max(BLOCK_CELLS // width, 1)
        for start in range(0, batch.num_rows, step):
            block = {at: array.slice(start, step) for at, array in columns.items()} if step < len(batch) else columns
            yield from self.read(block, min(step, batch.num_rows - start), Faults())

    def read(
        self, columns: Mapping[int, pa.Array], count: int, faults: Faults, numbers: Numbers | None = None
    ) -> Iterator[Piece]:
        """`columns` need not hold the features that are among the `numbers`."""
        plan, numbers = self.plan, numbers or self._typed_numbers(columns, count)
        for at in plan.keep:
            self.reading.kept.setdefault(plan.names[at], []).extend(simplify(plan.names[at], columns[at]).to_pylist())
        self._observe(columns)
        y = labels = None
        usable = np.ones(count, bool)
        if plan.target and self.reading.classify:
            labels = self._labels(plan.names[plan.target[0]], columns[plan.target[0]], faults)
            usable &= labels.codes >= 0
        elif plan.target:
            outputs = [part for at in plan.target for part in self._spread(at, columns[at], faults)]
            y = side_by_side([self._numbers(name, array, faults) for name, array in outputs], count)
            if self.numerals:
                self._drop_totals(columns.get(min(plan.used)), y)
            usable &= ~np.isnan(y[:, 0])
        usable[list(faults)] = False
        read = set(numbers.columns)
        features = {at: columns[at] for at in plan.features if at not in read}
        if not usable.all():
            # The words of a row that is not learned, such as one of units, must not turn a column into categories.
            features |= {at: _only(usable, array) for at, array in features.items() if self._is_text(array)}
        rows = self._features(features, numbers, count, faults)
        rows.y, rows.labels, rows.is_error = y, labels, plan.is_error and y is not None
        if plan.weight is not None:
            name = plan.names[plan.weight]
            rows.weight = self._numbers(name, simplify(name, columns[plan.weight]), faults).copy()
        if plan.id is not None:
            ids = read_typed(simplify(plan.names[plan.id], columns[plan.id]))
            faults.mark(ids.codes < 0, lambda _: "The ID is missing. Give every row one, or leave out ?id=.")
            rows.ids = np.array([*map(spell, ids.levels), ""], object)[ids.codes].tolist()
        return cut(rows, faults, self.reading)

    def _observe(self, columns: Mapping[int, pa.Array]) -> None:
        """Let every column show its decimal mark before any is read."""
        for at, array in columns.items():
            name = self.plan.names[at]
            if self.numerals and self._is_text(array) and at in self._counted and not self.is_words(name):
                self.numerals.observe(name, simplify(name, array[:1000]))

    def _is_text(self, array: pa.Array) -> bool:
        return is_text(array) or (self.numerals is not None and is_coded(array))

    def _simplified(self, name: str, array: pa.Array) -> pa.Array:
        return array if self._is_text(array) else simplify(name, array)

    def _drop_totals(self, first: pa.Array | None, y: Floats) -> None:
        """Take the target from a row that starts with Total, if it is the sum of the targets above."""
        with np.errstate(all="ignore"):
            sums = self._sum + np.cumsum(np.where(np.isfinite(y[:, 0]), y[:, 0], 0))
            above, self._sum = np.append(self._sum, sums[:-1]), sums[-1]
            if first is None or not self._is_text(first):
                return
            totals = np.flatnonzero(np.abs(y[:, 0] - above) < 1e-4 * np.abs(above))
        if len(totals) and len(totals := totals[matches(first.take(totals).cast(pa.string()), _TOTAL)]):
            y[totals] = np.nan
            self.reading.note("total_row", "A row of totals was left out.")

    def _features(self, columns: Mapping[int, pa.Array], numbers: Numbers, count: int, faults: Faults) -> Rows:
        """`columns` holds the features that are not among the `numbers`."""
        features, matrix = self.plan.features, numbers.matrix
        names = tuple(self.plan.names[at] for at in numbers.columns)
        if not all(map(self.worded.__contains__, names)):
            self.worded.update((names[at], False) for at in np.flatnonzero(~np.isnan(matrix).all(axis=0)))
        if not columns:
            return Rows(names, matrix)
        positional = len(features) == 1 and is_list(columns[features[0]].type)
        if positional and (whole := self._matrix(features[0], columns[features[0]])) is not None:
            return Rows(array_names(whole.shape[1], self.reading), whole, positional=True)
        plain, unread = zip(names, matrix.T, strict=True), self._spread
        parts = [
            part for at in features for part in (unread(at, columns[at], faults) if at in columns else [next(plain)])
        ]
        if positional:
            parts = list(zip(array_names(len(parts), self.reading), (array for _, array in parts), strict=True))
        if len(dict(parts)) < len(parts):
            raise InvalidInput(
                "The items of a list column are numbered after it, and clash with another column's name."
            )
        read = {
            name: part if isinstance(part, np.ndarray) else self._feature(name, part, faults) for name, part in parts
        }
        numeric = {name: column for name, column in read.items() if not isinstance(column, Coded)}
        coded = {name: column for name, column in read.items() if isinstance(column, Coded)}
        matrix = side_by_side(list(numeric.values()), count) if len(numeric) > len(names) else matrix
        return Rows(tuple(numeric), matrix, coded, positional=positional, order=tuple(read) if coded else ())

    def _typed_numbers(self, columns: Mapping[int, pa.Array], count: int) -> Numbers:
        """The features whose type is a number, in one call: one by one, they would be most of a wide table's work."""
        names = self.plan.names
        found = [at for at in self.plan.features if columns[at].type.id in _NUMBERS and not self.is_words(names[at])]
        if not (found and count):
            return Numbers(found, np.empty((count, len(found))))
        batch = pa.RecordBatch.from_arrays([columns[at] for at in found], [""] * len(found))
        # The matrix outlives the batch. Among Arrow's own pages, it would keep those from going back to the system.
        tensor = batch.to_tensor(null_to_nan=True, memory_pool=pa.system_memory_pool())
        return Numbers(found, np.require(tensor.to_numpy(), float, ["C", "W"]))

    def _width(self, at: int, array: pa.Array) -> int:
        """The length of a list column's first list."""
        if at not in self._widths and array.null_count < len(array):
            self._widths[at] = pc.first(pc.list_value_length(array)).as_py()
        return self._widths.get(at, 0)

    def _matrix(self, at: int, array: pa.Array) -> Floats | None:
        """Even lists of numbers are row-major already."""
        width, kind = self._width(at, array), array.type.value_type
        if (
            not (pa.types.is_floating(kind) or pa.types.is_integer(kind))
            or not (floats(pc.list_value_length(array)) == width).all()
            or any(map(self.is_words, array_names(width, self.reading)))
        ):
            return None
        return floats(array.flatten()).reshape(len(array), width).copy()

    def _spread(self, at: int, array: pa.Array, faults: Faults) -> list[tuple[str, pa.Array]]:
        """A column, or one for each item of a list column."""
        name = self.plan.names[at]
        if not is_list(array.type):
            return [(name, self._simplified(name, array))]
        width = max(self._width(at, array), 1)
        lengths = pc.list_value_length(array).fill_null(0).to_numpy()
        uneven = lengths != width
        faults.mark(
            uneven & array.is_valid().to_numpy(zero_copy_only=False),
            lambda row: f"{quote(name)} has {lengths[row]} values. Send {width} in every row.",
        )
        items, starts = simplify(name, array.flatten()), np.cumsum(lengths) - lengths
        return [(f"{name}{item + 1}", items.take(pa.array(starts + item, mask=uneven))) for item in range(width)]

    def _feature(self, name: str, array: pa.Array, faults: Faults) -> Floats | Coded:
        words = self.is_words(name)
        if not (words or name in self.padded) and (values := self._plain(name, array)) is not None:
            if name not in self.worded and not np.isnan(values).all():
                self.worded[name] = False
            return values
        if self.numerals is None:
            if array.null_count < len(array):
                self.worded.setdefault(name, is_text(array))
            column = self._typed(name, array, faults)
            return Coded(column.codes, list(map(spell, column.levels))) if name in self.categorical else column
        text = read_text(name, array, self.numerals, self._codes)
        # An NA that is kept counts as a word from here on.
        if words or text.words.any():
            self._keep_levels(name, text)
        if words:
            return text.coded(text.missing)
        first = int((~(text.missing | text.placeholder))[text.codes].argmax())
        if not (text.missing | text.placeholder)[text.codes[first]]:
            self.worded.setdefault(name, bool(text.words[text.codes[first]]))
        if not (text.words.any() or name in self.padded):
            return self._sure(name, text, faults)
        if not text.words.any():
            self._sure(name, text, faults)
            return text.coded(text.missing | text.placeholder)
        if not self._stream:
            return text.coded(text.missing)
        # A stream cannot look ahead, so a placeholder is missing until the column has turned out to hold words.
        column = text.coded(text.missing if self.worded[name] else text.missing | text.placeholder)
        column.codes = np.where(np.arange(len(array)) < first, np.int32(-1), column.codes)
        return column

    def _keep_levels(self, name: str, text: Text) -> None:
        """In a column of words, a level that the model knows is not missing, and NA may be a code."""
        if name not in self._first_words and text.words.any():
            self._first_words[name] = text.levels[text.codes[text.words[text.codes].argmax()]].as_py()
        word = self._first_words.get(name, "")
        # Some writers quote every cell, the missing ones among dates too.
        is_quoted = name in self.quoted_na and word[:1].isalpha()
        has_na = is_quoted or name in self.reading.categories or _CODE.fullmatch(word)
        for at in np.flatnonzero(text.missing[:-1]).tolist():
            cell = text.levels[at].as_py()
            is_level = (has_na and cell == "NA") or f"{name}={cell}" in self.reading.known
            text.missing[at] = not is_level or cell in self._codes

    def _plain(self, name: str, array: pa.Array) -> Floats | None:
        """The column's numbers, if it plainly holds nothing else."""
        if is_coded(array):
            levels = self._plain(name, array.dictionary)
            return None if levels is None else np.append(levels, np.nan)[codes_of(array.indices)]
        if is_text(array) and (self.numerals is None or not self.numerals.is_plain(name, array)):
            return None
        try:
            if is_text(array):
                # Arrow tries every cell before it fails, and a column of words shows it in the first few.
                floats(array[:16])
            return floats(array)
        except pa.ArrowInvalid:
            return None

    def _typed(self, name: str, array: pa.Array, faults: Faults) -> Coded:
        column = read_typed(array)
        if array.type == pa.float64():
            faults.mark(infinite_rows(column), lambda _: f"{quote(name)} is infinite. Send a finite number.")
        return column

    def _sure(self, name: str, text: Text, faults: Faults) -> Floats:
        def describe(row: int) -> str:
            mark = "comma" if "," in text.cell(row) else "point"
            return f"{quote(name)} is {text.cell(row)}, where the {mark} may mark decimals or thousands. {ADVICE}"

        faults.mark(text.unsure[text.codes], describe)
        return text.values[text.codes]

    def _numbers(self, name: str, array: pa.Array, faults: Faults) -> Floats:
        """A column that must hold numbers."""
        if (values := self._plain(name, array)) is not None:
            return values
        if self.numerals is None:
            column = read_typed(array)
            words = np.array([*(level not in self._codes for level in column.levels), False])[column.codes]
            values = np.full(len(array), np.nan)
        else:
            text = read_text(name, array, self.numerals, self._codes)
            words, values = text.words[text.codes], self._sure(name, text, faults)
        faults.mark(words, lambda row: f"{quote(name)} is the text {quote(array[row].as_py())}. Send a number.")
        return values

    def _labels(self, name: str, array: pa.Array, faults: Faults) -> Coded:
        array = self._simplified(name, array)
        if self.numerals is None:
            return self._typed(name, array, faults)
        text = read_text(name, array, self.numerals, self._codes)
        faults.mark(np.isinf(text.values)[text.codes], lambda _: f"{quote(name)} is infinite. Send a class label.")
        declared = pc.is_in(text.levels, pa.array(map(spell, self.reading.classes), pa.string()))
        return text.coded(text.missing & ~np.append(declared.to_numpy(zero_copy_only=False), False))
