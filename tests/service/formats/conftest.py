import io
from itertools import pairwise

import pytest

from algorithms.numerics.errors import RowError
from service.formats.catalog import open_stream, read_body
from service.formats.reading import LeftOut, Reading, Roles


class Reader:
    """Reads bodies into one plain entry a data row: (features, target), "left out", or a fault's text."""

    @staticmethod
    def reading(target="y", classify=False, labelled=True, roles=None, **options):
        return Reading(labelled, classify, roles or Roles(target=(target,) if target else ()), **options)

    def whole(self, body, media_type="text/csv", encoding=None, reading=None, **options):
        body = body.encode() if isinstance(body, str) else body
        return self.plain(read_body(io.BytesIO(body), media_type, encoding, reading or self.reading(**options)))

    def stream(self, body, media_type="text/csv", cuts=None, **options):
        body = body.encode() if isinstance(body, str) else body
        decoder = open_stream(media_type, None, self.reading(**options))
        edges = range(len(body) + 1) if cuts is None else [0, *sorted(cut % len(body) for cut in cuts), len(body)]
        pieces = [piece for start, stop in pairwise(edges) for piece in decoder.feed(body[start:stop])]
        return self.plain([*pieces, *decoder.finish()])

    def both(self, body, media_type="text/csv", **options):
        """Whole and a byte at a time, which must agree."""
        rows = self.whole(body, media_type, **options)
        assert self.stream(body, media_type, **options) == rows
        return rows

    def plain(self, pieces):
        found = []
        for piece in pieces:
            if isinstance(piece, RowError):
                found.append(piece.detail)
            elif isinstance(piece, LeftOut):
                found += ["left out"] * piece.count
            else:
                assert piece.numbers.flags.c_contiguous
                found += [(self._features(piece, row), self._target(piece, row)) for row in range(len(piece))]
        return found

    def _features(self, rows, row):
        x = {name: value for name, value in zip(rows.names, rows.numbers[row].tolist(), strict=True) if value == value}
        x |= {name: self._level(column, row) for name, column in rows.coded.items() if column.codes[row] >= 0}
        if (sparse := rows.sparse) is not None:
            for at in range(sparse.indptr[row], sparse.indptr[row + 1]):
                index = sparse.indices[at]
                x[sparse.names[index] if sparse.names else f"x{index + 1}"] = sparse.values[at]
        return x

    def _target(self, rows, row):
        if rows.y is not None:
            return rows.y[row, 0] if rows.y.shape[1] == 1 else rows.y[row].tolist()
        return rows.labels and self._level(rows.labels, row)

    @staticmethod
    def _level(column, row):
        code = column.codes[row]
        assert code >= 0
        return column.levels[code] if not column.readings or column.readings[code] is None else column.readings[code]


@pytest.fixture(scope="session")
def reader():
    return Reader()
