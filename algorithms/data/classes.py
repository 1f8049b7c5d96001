"""Class labels. They are numbered as they join, and reported sorted."""

from collections import Counter
from collections.abc import Container, Iterable

import numpy as np
from msgspec import Struct, field

from algorithms.data.options import ClassOptions
from algorithms.data.rows import Coded, Label, coded, listed, spell
from algorithms.numerics.arrays import NO_FLOATS, Array, Floats
from algorithms.numerics.errors import Notice, RowError, require
from algorithms.numerics.limits import Limits

MAX_FRACTIONS = 12
"""Half stars and grades are classes. A target with more distinct fractions than this is a quantity."""
_LATE = 100
"""A class that first appears after this many rows is worth a warning."""
_PRIOR_ROWS = 20
"""Running frequencies start from this many rows of each class, or a rare class's first row would swamp the rest."""
_TWINS = {"true": "1", "1": "true", "false": "0", "0": "false"}


class Classes(Struct):
    """Methods that change it replace fields and never alter them, so a shallow copy is a new version."""

    labels: list[Label] = []
    """As first sent."""
    index: dict[str, int] = {}
    """By spelling, so that 1 in JSON and 1.0 in a table are one class."""
    totals: Floats = field(default_factory=lambda: NO_FLOATS)
    """Each class's weight so far, kept for `balanced`."""

    @property
    def outputs(self) -> int:
        return len(self.labels) if len(self.labels) > 2 else 1

    @property
    def order(self) -> list[int]:
        """The class numbers, in the labels' sorted order."""
        return sorted(range(len(self.labels)), key=lambda number: _sort_key(self.labels[number]))

    def sorted(self) -> list[Label]:
        return sorted(self.labels, key=_sort_key)

    def in_order(self, values: Array) -> Array:
        """Scores or weights, with outputs on the last axis, as they are reported."""
        order = self.order
        return 0 - values if order == [1, 0] else values[..., order] if len(order) > 2 else values

    def find(self, column: Coded) -> list[int]:
        """The class of each level, or −1."""
        return list(map(self._find, column.levels, column.values()))

    def number_of(self, label: Label) -> int | None:
        number = self.find(coded([label]))[0]
        return None if number < 0 else number

    def _find(self, text: Label, value: Label) -> int:
        """By spelling, then by value. True is 1, unless both are declared."""
        number = self.index.get(spell(text), -1)
        return number if number >= 0 else self.index.get(key := spell(value), self.index.get(_TWINS.get(key, key), -1))

    def targets(self, column: Coded) -> Floats:
        """Rows × 1 class numbers, −1 for unknown labels."""
        return np.array(self.find(column), float).take(column.codes)[:, None]

    def first_rows(self, column: Coded) -> dict[int, Label]:
        """The new labels by the row at which they first appear."""
        found = self.find(column)
        if -1 not in found:
            return {}
        codes, rows = np.unique(column.codes, return_index=True)
        values = column.values()
        return {row: values[code] for code, row in zip(codes.tolist(), rows.tolist(), strict=True) if found[code] < 0}

    def add(self, labels: Iterable[Label], spec: ClassOptions, limits: Limits) -> None:
        self.labels, self.index = list(self.labels), dict(self.index)
        for label in labels:
            if spell(label) in self.index or (label not in (spec.classes or ()) and self._find(label, label) >= 0):
                continue
            if spec.classes is not None and len(self.labels) >= len(spec.classes):
                raise self.undeclared(label)
            if len(self.labels) >= limits.max_classes:
                raise RowError(
                    f"the label {label!r:.80} would take the model past {limits.max_classes:,} classes. For a target "
                    "that is a quantity, use `linear_regression`; otherwise raise VERMIS_MAX_CLASSES.",
                    code="limit_exceeded",
                )
            self.index[spell(label)] = len(self.labels)
            self.labels.append(label)
        self.totals = np.append(self.totals, np.zeros(len(self.labels) - len(self.totals)))

    def refuse_quantities(self, column: Coded, spec: ClassOptions | None) -> None:
        """At the first new label that is a fraction, if there would be too many."""
        if any(map(_is_fraction, column.values())) and spec is not None and spec.classes is None:
            new = {row: label for row, label in self.first_rows(column).items() if _is_fraction(label)}
            if new:
                _refuse_quantities([*new.values(), *self.labels], min(new))

    def late_notices(self, label: Label, rows: int) -> list[Notice]:
        if rows < _LATE or len(self.labels) < 2 or self._find(label, label) >= 0:
            return []
        detail = f"The label {label!r:.80} is a new class, after {rows:,} rows of {listed(self.sorted())}."
        return [Notice("new_class", f"{detail} To refuse other labels, declare `classes`.")]

    def undeclared(self, label: Label) -> RowError:
        detail = f"the label {label!r:.80} is not among the declared classes, {listed(self.labels, 50)}."
        return RowError(detail, code="unknown_class")

    def importance(self, spec: ClassOptions) -> Floats:
        """`class_weight` by class number. `balanced` goes by the totals as they stand."""
        if isinstance(spec.class_weight, dict):
            return np.array([spec.class_weight.get(spell(label), 1.0) for label in self.labels])
        present = self.totals > 0
        shares: Floats = present * self.totals.sum() / np.where(present, self.totals * present.sum(), 1)
        return shares

    def running_importance(self, spec: ClassOptions, y: Floats, weight: Floats | None, rows: int) -> Floats:
        """Row weights times `class_weight`, where `balanced` goes by the rows up to each, after `rows` others."""
        numbers = y[:, 0].astype(np.intp)
        weight = np.ones(len(y)) if weight is None else weight
        if spec.class_weight != "balanced":
            return weight * self.importance(spec)[numbers]
        own, before = np.empty(len(y)), self.totals
        for number in np.unique(numbers):
            own[numbers == number] = before[number] + weight[numbers == number].cumsum()
        self.totals = before + np.bincount(numbers, weight, len(before))
        total = before.sum() + weight.cumsum()
        # Weights may be in any unit, so the prior is in rows of the mean weight so far.
        prior = _PRIOR_ROWS * total / (rows + np.arange(1, len(y) + 1))
        shares: Floats = weight * (total / len(before) + prior) / np.where(total > 0, own + prior, 1)
        return shares

    def check(self) -> None:
        fits = self.index == {spell(label): number for number, label in enumerate(self.labels)}
        require(fits and self.totals.shape == (len(self.index),) == (len(self.labels),), "the classes")


def new_classes(spec: ClassOptions, limits: Limits, found: Iterable[Label] = ()) -> Classes:
    """The declared classes, or else those `found`, numbered in sorted order."""
    classes, labels = Classes(), sorted(spec.classes or found, key=_sort_key)
    _refuse_quantities([] if spec.classes else labels)
    classes.add(labels, spec, limits)
    return classes


def _is_fraction(label: Label) -> bool:
    return type(label) is float and not label.is_integer()


def _refuse_quantities(labels: list[Label], row: int = 0) -> None:
    if len(fractions := list(filter(_is_fraction, labels))) > MAX_FRACTIONS:
        raise RowError(
            f"the target has values such as {listed(fractions, 3)}, so it is a quantity and not a class. "
            "Use `linear_regression`. If they are classes, list them in `classes`.",
            row,
            code="continuous_target",
        )


def label_weights(column: Coded, weight: Floats | None, declared: Container[str]) -> Counter[tuple[str, Label]]:
    """The total weight of each label, under its spelling and its value: True and 1 must not share a key."""
    used, totals = np.bincount(column.codes), np.bincount(column.codes, weight)
    values = column.values()
    found: Counter[tuple[str, Label]] = Counter()
    for code in np.flatnonzero(used).tolist():
        label = column.levels[code] if spell(column.levels[code]) in declared else values[code]
        found[spell(label), label] += totals[code]
    return found


def _sort_key(label: Label) -> tuple[bool, Label]:
    return isinstance(label, str), label
