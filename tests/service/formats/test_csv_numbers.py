"""Columns of plain numbers are read in place, which must give the rows that reading them as text gives."""

import math
from decimal import Decimal

import numpy as np
import pytest

from service.formats import csv, csv_numbers
from service.formats.csv_numbers import read_numbers
from service.formats.csv_records import split_records
from service.formats.table import Numbers

ODD_CELLS = ["", "NA", "01", ".5", "+3", "-", ".", "-.", "--1", "1-", "1.2.3", "1234567.8.9", "[2]", "true", "1:"]
ODD_CELLS += ["1e999", "-7e22", " 2 ", '" 2"', "1/2", "é", "9" * 19, "9" * 25, f"0.{'0' * 30}1", "nan", "-inf"]
ODD_LINES = ["", "1,2", "1,2,3,4", "1,2,", "1,2\n3,4,5,6", "1,\r2,3"]
ODD_LINES += [line for cell in ODD_CELLS for line in (f"{cell},2,3", f"1,{cell},3")]


@pytest.mark.parametrize(("separator", "mark"), [",.", ";,", "\t."])
def test_it_reads_as_the_general_reader_does(reader, separator, mark, monkeypatch):
    spelling = str.maketrans(",.", separator + mark)
    bodies = [f"a,y,b\n1.5,2,3\n{odd}\n4,5e-3,-6\n".translate(spelling) for odd in ODD_LINES]
    quick = [reader.stream(body, cuts=[]) for body in bodies]
    monkeypatch.setattr(csv._Body, "_plain", lambda _, cells, starts, columns: Numbers([], np.empty((len(starts), 0))))
    assert quick == [reader.stream(body, cuts=[]) for body in bodies]


@pytest.mark.parametrize("mark", ".,")
def test_every_number_is_rounded_correctly(mark, monkeypatch):
    monkeypatch.setattr(csv_numbers, "_SHARE_CELLS", 1_000)
    rng = np.random.default_rng(0)
    values = (rng.normal(size=5_000) * 10.0 ** rng.integers(-6, 19, 5_000)).tolist()
    ties = [(Decimal(value) + Decimal(math.nextafter(value, 0))) / 2 for value in values]
    cells = [*map(repr, values), *(f"{value:.{at % 24}f}" for at, value in enumerate(values)), "1e-300", "-0", "5."]
    cells += [format(Decimal(f"{tie:.{digits}e}"), "f") for tie in ties for digits in (16, 17, 18)]
    records = split_records("".join(f"{cell}\n" for cell in cells).replace(".", mark).encode(), ";")
    numbers = read_numbers(records.cells, records.starts[:-1], [0], mark, threads=3)
    assert numbers.tobytes() == np.array([*map(float, cells)]).tobytes()
