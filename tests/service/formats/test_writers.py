import csv
import io

import numpy as np
import pyarrow as pa

from service.formats.writers import ARROW, CSV, write_table


def test_csv_keeps_formulas_as_text_and_numbers_exact():
    labels = ["=1+1", "@x", "-2+3", "-1", 'a,"b"', None]
    written = write_table({"=label": labels, "p": np.full(6, -1 / 3)}, CSV)
    header, *rows = csv.reader(io.StringIO(written.decode()))
    assert header == ["'=label", "p"]
    assert [row[0] for row in rows] == ["'=1+1", "'@x", "'-2+3", "-1", 'a,"b"', ""]
    assert {float(row[1]) for row in rows} == {-1 / 3}


def test_arrow_keeps_types():
    columns = {"p": np.array([[0.5, 1], [np.nan, 2]])[:, 0], "label": ["=a", None], "mixed": [True, 1], "n": [1, 2]}
    table = pa.ipc.open_stream(write_table(columns, ARROW)).read_all()
    assert table.to_pydict() == {"p": [0.5, None], "label": ["=a", None], "mixed": ["true", "1"], "n": [1, 2]}
