"""What a model knows of its features: their kinds, their columns and their running means."""

import functools
from collections.abc import Sequence

import numpy as np
from msgspec import Struct, field

from algorithms.data.feature import CYCLES, OMITTED, TIME_KINDS, WORD_KINDS, Feature
from algorithms.data.options import ColumnOptions
from algorithms.data.rows import Rows, array_name, listed
from algorithms.data.vocabulary import Vocabulary
from algorithms.numerics import moments
from algorithms.numerics.arrays import NO_FLOATS, NO_INDICES, Floats, Ints
from algorithms.numerics.errors import InvalidInput, RowError, require
from algorithms.numerics.limits import Limits

HEAD_LEVELS = 100
"""A missing category takes the mean over this many of its levels, so that it never costs more."""
_MOST_SHARED = 256


class Schema(Struct):
    """A column is numeric (in every row, with gaps filled by its mean) or sparse (0 where absent).

    Methods that change it replace fields and never alter them, so a shallow copy is a new version.
    """

    columns: Vocabulary = field(default_factory=Vocabulary)
    features: dict[str, Feature] = {}
    numeric: Ints = field(default_factory=lambda: NO_INDICES)
    moments: Floats = field(default_factory=lambda: moments.blank(NO_FLOATS))
    loose: int = 0
    """Sparse columns that are features in their own right, and not in `features`."""
    array_length: int = 0
    plain: tuple[str, ...] | None = None
    """The features' names if all are plain numbers: rows with just these need no more than their gaps filled."""

    def __contains__(self, name: object) -> bool:
        """Whether this is a feature, or a column such as `island=Dream`."""
        return isinstance(name, str) and (name in self.features or name in self.columns)

    def add(self, new: dict[str, Feature], limits: Limits) -> None:
        """Add features, with a column for each of their numbers. Their origins are left for the caller to set."""
        names: list[str] = []
        self.features = dict(self.features)
        for name, feature in new.items():
            self.features[name] = feature
            if feature.slot >= 0:
                feature.slot = len(self.numeric) + len(names)
                names += feature.column_names(name)
        if len(set(names)) < len(names) or any(name in self.columns for name in names):
            raise InvalidInput(f"Two of the features {listed(list(new))} would share a column's name. Rename one.")
        self.numeric = np.append(self.numeric, np.arange(len(names), dtype=np.int32) + self.columns.size)
        self.moments = np.hstack([self.moments, moments.blank(np.zeros(len(names)))])
        self.extend(names, limits)

    def extend(self, names: Sequence[str], limits: Limits, rows: Sequence[int] = ()) -> None:
        """Add columns. `rows` say where each first appears."""
        room = limits.max_features - self.columns.size
        if len(names) > room:
            raise RowError(
                f"{names[max(room, 0)]!r:.80} would take the model past {limits.max_features:,} features. "
                "Leave out columns that identify rows, or raise VERMIS_MAX_FEATURES.",
                rows[max(room, 0)] if rows else 0,
                code="limit_exceeded",
            )
        self.columns = self.columns.extended(names)
        self.plain = self._plain()
        self.share()

    def share(self) -> None:
        """Thousands of models often have the same few numeric features, and then keep one copy of them."""
        if self.plain and len(self.plain) <= _MOST_SHARED:
            self.plain, self.features = _plain_features(self.plain)
            self.columns = Vocabulary(self.plain)

    def _plain(self) -> tuple[str, ...] | None:
        numbers = len(self.features) == len(self.numeric) == self.columns.size > 0
        return tuple(self.features) if numbers and all(f.kind == "number" for f in self.features.values()) else None

    def is_plain(self, rows: Rows) -> bool:
        """Whether the rows hold just the model's numbers, in its order."""
        if self.plain != rows.names or rows.coded or rows.sparse is not None:
            return False
        return not rows.positional or self.array_length <= len(rows.names)

    def columns_of(self, name: str) -> Ints:
        """The indicator columns of a category or text. This reads every name."""
        prefix = name + ("=" if self.features[name].kind == "category" else ":")
        owned = (each.startswith(prefix) and each not in self.features for each in self.columns.names())
        return np.flatnonzero(np.fromiter(owned, bool)).astype(np.int32)

    def array_names(self, spec: ColumnOptions) -> list[str]:
        """The numeric features that array positions stand for."""
        if spec.features is not None:
            return list(spec.features)
        names: list[str] = []
        while array_name(len(names)) in self.features:
            names.append(array_name(len(names)))
        return names

    def some_names(self) -> list[str]:
        """Feature names for a message."""
        return list(self.features) or [self.columns.name(column) for column in range(min(self.loose, 50))]

    def check_arrays(self, rows: Rows, spec: ColumnOptions) -> None:
        """Refuse array rows unless their positions are the model's features."""
        sent = [*rows.names, *rows.coded]
        if spec.features is not None:
            fits, names = len(sent) == len(spec.features), list(spec.features)
        else:
            known = len(self.features) + self.loose
            matched = sum(name in self for name in sent)
            length = self.array_length or (len(sent) if self.loose else known)
            fits, names = not known or (matched == known and len(sent) == length), self.some_names()
        if not fits:
            raise RowError(
                f"an array of length {len(sent)} does not fit this model, whose features are {listed(names, 50)}. "
                "Send an object with these names or, if they are declared or x1, x2, …, an array of their values.",
                code="wrong_shape",
            )

    def check(self) -> None:
        count = len(self.numeric)
        require(len(set(self.columns.names())) == self.columns.size, "a column is named twice")
        inside = self.numeric.ndim == 1 and (np.diff(self.numeric, prepend=-1, append=self.columns.size) > 0).all()
        require(inside and self.moments.shape == (6, count) and self.plain == self._plain(), "the numeric columns")
        require(np.isfinite(self.moments[: moments.LOW]).all(), "the columns' means")
        slots = 0
        for name, feature in self.features.items():
            known = feature.kind in ("number", "ignored", *WORD_KINDS) and set(feature.cycles) <= set(CYCLES)
            require(known and feature.slot in (-1, slots) and not (feature.kind == "number" and feature.cycles), name)
            require((feature.slot >= 0) == (feature.kind in TIME_KINDS) or feature.kind == "number", name)
            slots += len(feature.column_names(name)) if feature.slot >= 0 else 0
            if feature.kind == "category":
                head, counts = feature.head, feature.counts
                fits = head is not None and counts is not None and head.shape == counts.shape == (head.size,)
                inside = head is not None and ((head >= OMITTED) & (head != -1) & (head < self.columns.size)).all()
                require(fits and inside, name)
        require(slots == count, "the numeric columns")


@functools.lru_cache(64)
def _plain_features(names: tuple[str, ...]) -> tuple[tuple[str, ...], dict[str, Feature]]:
    return names, {name: Feature("number", slot) for slot, name in enumerate(names)}


def new_feature(kind: str, spec: ColumnOptions, cycles: tuple[str, ...] = ("day", "week")) -> Feature:
    """A feature of a declared or detected kind, before `Schema.add` gives it its slot."""
    if kind in TIME_KINDS:
        return Feature(kind, 0, ("day",) if kind == "time" else cycles)
    if kind in ("number", "boolean"):
        return Feature("number", -1 if spec.sparse else 0)
    return Feature(kind, head=NO_INDICES, counts=NO_FLOATS) if kind == "category" else Feature(kind)


def declared_kind(spec: ColumnOptions, name: str) -> str | None:
    return spec.features.get(name) if isinstance(spec.features, dict) else None


def declared_columns(spec: ColumnOptions) -> list[str]:
    """The columns that a sparse model has from the start, so that a basis is built on all of them."""
    if not spec.sparse or spec.features is None or not spec.has_basis:
        return []
    return [name for name in spec.features if declared_kind(spec, name) in (None, "number", "boolean")]


def refuse_undeclared(spec: ColumnOptions, names: Sequence[str], rows: Sequence[int] = ()) -> None:
    if spec.features is None:
        return
    declared = set(spec.features)
    for index, name in enumerate(names):
        if name not in declared and not (spec.sparse and name.partition("=")[0] in declared):
            raise RowError(
                f"{name!r:.80} is not among the declared features, {listed(list(spec.features), 50)}. "
                "List every feature in `features`, or leave this one out, as `?ignore=` does for a table.",
                rows[index] if rows else 0,
                code="undeclared_feature",
            )
