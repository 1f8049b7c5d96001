"""What a model knows of its features: their kinds, their columns and their running means."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from algorithms.data import glitches
from algorithms.data.feature import INDICATOR_KINDS, OMITTED, TIME_KINDS, WAVES, WORD_KINDS, Feature
from algorithms.data.options import ColumnOptions
from algorithms.data.rows import Rows, listed
from algorithms.data.sums import Sums
from algorithms.data.vocabulary import Vocabulary
from algorithms.numerics import moments
from algorithms.numerics.arrays import NO_INDICES, Floats, Ints
from algorithms.numerics.errors import InvalidInput, RowError, require
from algorithms.numerics.limits import Limits

MIN_GAPS = 10
"""A number gets an indicator for its gaps once it has had this many. Fewer would only fit their own noise."""
MAX_DENSE_WIDTH = 128
"""Up to this many columns, a dense row is as quick as a sparse one."""
_MOST_SHARED = 256
_NO_SUMS = Sums()


class Schema(Struct):
    """A column is numeric (in every row, with gaps filled by its mean) or sparse (0 where absent).

    Methods that change it replace fields and never alter them, so a shallow copy is a new version.
    """

    columns: Vocabulary = field(default_factory=Vocabulary)
    features: dict[str, Feature] = {}
    numeric: Ints = field(default_factory=lambda: NO_INDICES)
    moments: Floats = field(default_factory=lambda: moments.blank(0))
    sums: Sums = field(default_factory=lambda: _NO_SUMS)
    gaps: dict[str, int] = {}
    """How often each number or date has been missing, up to MIN_GAPS."""
    buckets: int = 0
    """Once the model is nearly full: the columns that each feature's new names share."""
    loose: int = 0
    """Sparse columns that are features in their own right, and not in `features`."""
    array_length: int = 0
    plain: tuple[str, ...] | None = None
    """The features' names if all are plain numbers: rows with just these need no more than their gaps filled."""
    usual: Floats = field(default_factory=lambda: glitches.NO_DOUBT)
    """Beside `moments`, for the columns that may have had `glitches`."""

    def __contains__(self, name: object) -> bool:
        """Whether this is a feature, or a column such as `island=Dream`."""
        return isinstance(name, str) and (name in self.features or name in self.columns)

    def awaits(self, name: str) -> bool:
        """Whether a value under this name would add a feature."""
        feature = self.features.get(name)
        return name not in self.columns if feature is None else feature.empty

    @property
    def is_narrow(self) -> bool:
        return self.columns.size <= max(MAX_DENSE_WIDTH, 2 * len(self.numeric))

    def kind_of(self, name: str | None) -> str | None:
        feature = self.features.get(name or "")
        return None if feature is None else feature.kind

    def change(self, name: str, **fields: object) -> None:
        self.features = self.features | {name: replace(self.features[name], **fields)}

    def add(self, new: dict[str, Feature], limits: Limits) -> None:
        """Add features, with a column for each of their numbers."""
        names: list[str] = []
        # One that was left out moves to the end, since the slots follow the features' order.
        self.features = {name: feature for name, feature in self.features.items() if name not in new} | new
        for name, feature in new.items():
            if feature.slot >= 0:
                self.features[name] = replace(feature, slot=len(self.numeric) + len(names))
                names += feature.column_names(name)
        if len(set(names)) < len(names) or any(name in self.columns for name in names):
            raise InvalidInput(f"Two of the features {listed(list(new))} would share a column's name. Rename one.")
        self.numeric = np.append(self.numeric, np.arange(len(names), dtype=np.int32) + self.columns.size)
        self.moments = np.hstack([self.moments, moments.blank(len(names))])
        self.usual = glitches.widened(self.usual, len(self.numeric)) if self.usual.size else self.usual
        self.extend(names, limits)

    def extend(
        self,
        names: Sequence[str],
        limits: Limits,
        owners: Sequence[str | None] = (None,),
        places: Ints | None = None,
        rows: Ints = NO_INDICES,
    ) -> None:
        """Add columns. `places` say which of `owners` has each, if there are several; `rows`, where each appears."""
        room = max(limits.max_features - self.columns.size, 0)
        if len(names) > room:
            raise RowError(
                f"{names[room]!r:.80} would take the model past {limits.max_features:,} features. "
                "Leave out columns that identify rows, or raise VERMIS_MAX_FEATURES.",
                int(rows[room]) if len(rows) else 0,
                code="limit_exceeded",
            )
        if self.plain and not self.sums.weight:
            # Plain rows were not counted, and the new columns were 0 in them all.
            self.sums = Sums(float(moments.fields(self.moments).weight.max()))
        self.columns = self.columns.extended(names, owners, places)
        self.plain = self._plain()
        self.sums = _NO_SUMS if self.plain else self.sums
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

    def is_complete(self, rows: Rows) -> bool:
        """For rows that the schema was surveyed from: whether their numbers are its columns as they stand."""
        return self.is_plain(rows) and not any(self.gaps.values())

    def columns_of(self, name: str) -> Ints:
        """The sparse columns of a feature or interaction: its levels, words, tags, products and gaps."""
        return self.columns.owned_by([name])

    def derived(self) -> Ints:
        """The columns of interactions, and of numbers' gaps. They bypass any basis."""
        indicators = {name for name, feature in self.features.items() if feature.kind in INDICATOR_KINDS}
        return self.columns.owned_by([name for name in self.columns.owner_names() if name not in indicators])

    def owners(self) -> tuple[list[str], Ints]:
        """The features and interactions that have columns, and for each column the place of its own among them."""
        places = {name: place for place, name in enumerate(self.columns.owner_names())}
        owner = self.columns.owners()
        slots = [name for name, feature in self.features.items() for _ in feature.column_names(name)]
        owner[self.numeric] = [places.setdefault(name, len(places)) for name in slots]
        loose = np.flatnonzero(owner < 0)
        owner[loose] = [places.setdefault(self.columns.name(column), len(places)) for column in loose.tolist()]
        used, first, inverse = np.unique(owner, return_index=True, return_inverse=True)
        order, names = np.argsort(first), list(places)
        return [names[place] for place in used[order].tolist()], np.argsort(order).astype(np.int32)[inverse]

    def usual_moments(self) -> Floats:
        """The numeric columns' `moments` without a stream's glitches. A gap takes its mean from here."""
        return glitches.left_out(self.moments, self.usual)

    def column_moments(self) -> tuple[Floats, Floats]:
        """Every column's mean and deviation over the rows so far."""
        table = numeric = self.usual_moments()
        if not self.plain:
            table = moments.of_sums(self.sums.weight, 0.0, *self.sums.totals(self.columns.size).T)
            table[:, self.numeric] = numeric
        return moments.mean(table), moments.deviation(table)

    def has_level(self, feature: Feature) -> Callable[[str], bool]:
        return lambda level: level == feature.omitted or level in self.columns

    def head_names(self, feature: Feature) -> list[str]:
        """A category's first levels."""
        head = [] if feature.head is None else feature.head.tolist()
        return [feature.omitted or "" if column == OMITTED else self.columns.name(column) for column in head]

    def without_values(self) -> "Schema":
        """Without the checksums of identifiers, from which short ones could be worked out."""
        return replace(self, features={name: replace(each, met=None) for name, each in self.features.items()})

    def some_names(self) -> list[str]:
        """Feature names for a message."""
        return list(self.features) or [self.columns.name(column) for column in range(min(self.loose, 50))]

    def check(self) -> None:
        count = len(self.numeric)
        require(len(set(self.columns.names())) == self.columns.size, "a column is named twice")
        inside = self.numeric.ndim == 1 and (np.diff(self.numeric, prepend=-1, append=self.columns.size) > 0).all()
        require(inside and self.plain == self._plain(), "the numeric columns")
        require(moments.is_sound(self.moments, count), "the columns' means")
        require(
            self.usual.shape == glitches.NO_DOUBT.shape or moments.is_sound(self.usual, count), "the columns' means"
        )
        slots = 0
        for name, feature in self.features.items():
            known = feature.kind in ("number", "ignored", *WORD_KINDS) and set(feature.cycles) <= set(WAVES)
            require(known and feature.slot in (-1, slots) and not (feature.kind == "number" and feature.cycles), name)
            require((feature.slot >= 0) == (feature.kind in TIME_KINDS) or feature.kind == "number", name)
            slots += len(feature.column_names(name))
            if feature.head is not None or feature.counts is not None:
                head, counts = feature.head, feature.counts
                fits = head is not None and counts is not None and head.shape == counts.shape == (head.size,)
                inside = head is not None and ((head >= OMITTED) & (head != -1) & (head < self.columns.size)).all()
                require(fits and inside, name)
            require(feature.met is None or (feature.met.ndim == 1 and feature.kind == "ignored"), name)
        require(slots == count and self.buckets >= 0, "the numeric columns")
        self.sums.check(self.columns.size)


@functools.lru_cache(64)
def _plain_features(names: tuple[str, ...]) -> tuple[tuple[str, ...], dict[str, Feature]]:
    return names, {name: Feature("number", slot) for slot, name in enumerate(names)}


def declared_columns(spec: ColumnOptions) -> list[str]:
    """The columns that a sparse model has from the start, so that a basis is built on all of them."""
    if not spec.sparse or spec.features is None:
        return []
    taken = [name for name in spec.features if spec.has_basis or name in spec.basis_columns]
    return [name for name in taken if spec.declared.get(name) in (None, "number", "boolean")]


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
