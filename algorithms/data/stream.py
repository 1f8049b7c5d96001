"""The encoder in `learn`: features and names join at the row where they first appear, and means run along."""

import numpy as np

from algorithms.data import encoding, glitches, hints, identifiers
from algorithms.data.encoding import Encoded
from algorithms.data.entries import Entries
from algorithms.data.feature import Feature
from algorithms.data.growth import Growth, Newcomers
from algorithms.data.kinds import SoFar, Tally, judge, new_feature
from algorithms.data.rows import Rows, listed
from algorithms.data.schema import refuse_undeclared
from algorithms.numerics.arrays import NO_INDICES, Floats, Ints
from algorithms.numerics.errors import Notice

OWN_SHARE = 0.75
"""Of the most features that a model may have. Names that come later share the rest, so a stream never has to stop."""
_MIN_BUCKETS = 64
"""Fewer shared columns would hold only noise, and the limit is better reported."""


class Stream(Growth):
    def joining(self, rows: Rows) -> dict[int, list[str]]:
        """The features that join in this block, by the row at which they do. Call it once for each block."""
        schema, firsts = self.schema, dict[str, int]()
        if not self.spec.sparse and (places := [at for at, name in enumerate(rows.names) if schema.awaits(name)]):
            gaps = np.isnan(rows.numbers[:1])[:, places]
            gaps = np.isnan(rows.numbers)[:, places] if gaps.any() else gaps
            first = gaps.argmin(axis=0).tolist()
            firsts = {rows.names[places[at]]: first[at] for at in np.flatnonzero(~gaps.all(axis=0)).tolist()}
        for name, column in rows.coded.items():
            if schema.awaits(name) and (is_given := column.codes >= 0).any():
                firsts[name] = int(is_given.argmax())
        joining: dict[int, list[str]] = {}
        for name, row in (firsts | identifiers.repeating(schema, rows)).items():
            joining.setdefault(row, []).append(name)
        return joining

    def admit(self, names: list[str], rows: Rows, row: int, verdicts: dict[str, Feature]) -> None:
        """Add the features that join at this row. Those on which the draft has no verdict go by their value there."""
        new = {name: verdicts.get(name) or self._judged(name, rows, row) for name in rows.as_sent(names)}
        if self.schema.columns.size:
            self._report(list(new))
        self.add_features(new)
        if self.spec.independent_columns:
            for part in encoding.split(self.schema, self.spec, rows[row : row + 1], adding=True)[1]:
                if (
                    part.owner in new
                    and new[part.owner].kind == "category"
                    and part.owner not in self.spec.basis_columns
                ):
                    self.omit(part.owner, *part.first_rows())

    def encode(self, rows: Rows) -> tuple[Encoded, Ints]:
        """For rows whose features are all admitted. Also returns the row at which each new column appears."""
        schema, spec, weight = self.schema, self.spec, encoding.row_weights(rows)
        if not schema.is_plain(rows):
            schema.array_length = len(rows.names) + len(rows.coded) if rows.positional else schema.array_length
            hints.report_absent(schema, spec, rows, self.notices)
        filled, parts = encoding.read(schema, spec, rows, lambda numbers: self._filled(numbers, weight), adding=True)
        if schema.plain and not parts:
            return Encoded(filled, []), NO_INDICES
        parts, births = list(map(self._past_first_gaps, parts)), NO_INDICES
        found = [encoding.find(schema, part, writer=True) for part in parts]
        if any(np.count_nonzero(columns == -1) for columns in found):
            births = self._add_unknown(parts, found)
            found = [encoding.find(schema, part, writer=True) for part in parts]
        for part, columns in zip(parts, found, strict=True):
            if part.owner and schema.kind_of(part.owner) == "category" and not spec.sparse:
                self.count_levels(part.owner, columns, weight, part.count_levels())
        cells = [encoding.known_cells(schema, part, columns) for part, columns in zip(parts, found, strict=True)]
        schema.sums = schema.sums if schema.plain else schema.sums.added(cells, weight, len(rows), schema.columns.size)
        return Encoded(filled, cells), births

    def _judged(self, name: str, rows: Rows, row: int) -> Feature:
        if not self.schema.awaits(name):
            # A fit took it for an identifier.
            return new_feature("category", self.spec)
        if name not in rows.coded and name not in self.spec.declared:
            return new_feature("number", self.spec)
        so_far = SoFar(0, rows.column(name, slice(row + 1, None)), may_wait=False)
        return judge(name, Tally.of(rows.column(name, slice(row, row + 1))), self.spec, self.notices, so_far)

    def _filled(self, numbers: Floats, weight: Floats) -> Floats:
        """Add the numbers to the moments, and fill each gap with the mean before it. The same array, if it has none."""
        schema, before = self.schema, self.schema.moments
        schema.moments = before.copy()
        has_gaps, has_far, too_large, has_code = glitches.observe(numbers, weight, before, schema.moments)
        if too_large:
            encoding.refuse_extremes(schema, numbers)
        if has_code:
            self.notices.extend(hints.code_notices(schema, hints.find_codes(numbers, schema.moments, before)))
        if has_gaps or has_far or schema.usual.size:
            schema.usual, numbers = glitches.follow(numbers, weight, before, schema.moments, schema.usual, has_gaps)
        return numbers

    def _past_first_gaps(self, part: Entries) -> Entries:
        if part.owner not in self.schema.features or self.schema.features[part.owner].slot < 0:
            return part
        return part.where(slice(max(self.count_gaps(part.owner, len(part.rows)) - 1, 0), None))

    def _add_unknown(self, parts: list[Entries], found: list[Ints]) -> Ints:
        """Give the unknown names columns of their own while there is room, and then columns that they share."""
        schema, most, births = self.schema, self.limits.max_features, NO_INDICES
        if not schema.buckets:
            new = self._newcomers(parts, found)
            for rows in (rows for owner, rows in new if owner is None and rows):
                refuse_undeclared(self.spec, list(rows), list(rows.values()))
                if schema.columns.size:
                    self._report(list(rows))
            room = max(int(OWN_SHARE * most) - schema.columns.size, 0)
            if sum(len(rows) for _, rows in new) > room and all(part.names is not None for part in parts):
                # Each feature and interaction gets a share, and so do the loose names and a feature to come.
                owners = sum(feature.slot < 0 for feature in schema.features.values()) + len(self.spec.interactions) + 2
                buckets = (most - schema.columns.size - room - len(schema.features)) // owners
                schema.buckets = buckets if buckets >= _MIN_BUCKETS else 0
            births = self.add_columns(new, room if schema.buckets else None)
        if schema.buckets:
            shared = [encoding.sharing(schema, part, encoding.find_own(schema, part) == -1) for part in parts]
            new = self._newcomers(shared, [encoding.find_own(schema, part) for part in shared])
            births = np.append(births, self.add_columns(new))
        self.notices.extend(identifiers.kept_notices(schema, self.spec))
        return births

    def _newcomers(self, parts: list[Entries], found: list[Ints]) -> Newcomers:
        new: Newcomers = []
        for part, columns in zip(parts, found, strict=True):
            rows = part.where(columns == -1).first_rows()
            if rows and self.schema.kind_of(part.owner) == "category":
                rows = identifiers.admitted(self.schema, self.spec, part, rows)
            new.append((part.owner, rows))
        return new

    def _report(self, names: list[str]) -> None:
        self.notices.append(Notice("new_feature", f"New to the model, and learned from here on: {listed(names)}."))
