"""CSV of plain numbers takes a shorter way, which must give the rows that Arrow's reader gives."""

import numpy as np
import pytest

from algorithms.data.rows import Rows
from service.formats import csv
from service.formats.catalog import open_stream
from service.formats.csv_numbers import read_columns
from service.formats.reading import Reading, Roles

ODD_LINES = [
    "",
    "1,2",
    "1,2,3,4",
    "1,,3",
    "1,2,",
    "1,NA,3",
    "01,.5,+3",
    "1,[2],3",
    "1,true,3",
    "1,1e999,3",
    " 1 , 2,3 ",
]
ODD_LINES += ["1,2\n3,4,5,6", "1,2,3,-7e22,4,5,6", "1,2\n-7e22\n", "1,\r2,3", f"1,{'9' * 19},3", f"1,{'9' * 25},3"]


@pytest.mark.parametrize("odd", ODD_LINES)
@pytest.mark.parametrize("separator", ",;\t")
def test_it_reads_as_the_general_reader_does(odd, separator, monkeypatch):
    def read():
        decoder = open_stream("text/csv", None, Reading(True, False, Roles(("y",))))
        pieces = decoder.feed(f"a,y,b\n1.5,2,3\n{odd}\n4,5e-3,-6\n".replace(",", separator).encode())
        return [repr(piece) if isinstance(piece, Rows) else str(piece) for piece in pieces]

    quick = read()
    monkeypatch.setattr(csv, "read_columns", lambda *_: None)
    assert quick == read()


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_every_digit_of_a_long_block_is_kept(end):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(20_000, 3)) * 10.0 ** rng.integers(-300, 300, (20_000, 3))
    block = "".join("\t".join(map(repr, row)) + end for row in values.tolist()).encode()
    np.testing.assert_array_equal(read_columns(block, b"\t", 3), values.T)
    assert read_columns(block + b"1,5\t2\n", b"\t", 3) is None
