import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_svmlight_file

from service.formats.catalog import read_body

LIBSVM = "text/x-libsvm"
finite = st.floats(allow_nan=False, allow_infinity=False)
values = finite.map(repr) | st.floats(-1e6, 1e6).map("{:.7f}".format)
lines = st.lists(st.tuples(finite, st.dictionaries(st.integers(1, 10**6), values, max_size=6)), min_size=1)


@given(lines, st.lists(st.integers(0, 2000), max_size=8))
def test_values_are_exact_wherever_it_is_cut(reader, rows, cuts):
    body = "\n".join(" ".join([repr(y), *(f"{index}:{text}" for index, text in x.items())]) for y, x in rows)
    expected = [({f"x{index}": float(text) for index, text in x.items()}, y) for y, x in rows]
    assert reader.stream(body, LIBSVM, cuts) == expected


def test_comments_queries_and_codes(reader):
    body = "# title\r\n+1 qid:3 1:0.5\t4:-9 # note\r\n\r\n-1\r\n"
    assert reader.both(body, LIBSVM, classify=True, missing=(-9,)) == [({"x1": 0.5}, 1), ({}, -1)]
    assert reader.both("2:1\n", LIBSVM, labelled=False) == [({"x2": 1}, None)]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 2:1 2:3", "twice"),
        ("1 2:nan", "'nan'"),
        ("1 2:", "''"),
        ("1 a:1", "form"),
        ("1 99999999999999999999:1", "past"),
        ("1,2 1:1", "label"),
        ("1:1", "label"),
    ],
)
def test_bad_lines_stand_alone(reader, line, cause):
    first, bad, last = reader.both(f"1 1:1e0\n{line}\n2 3:1e1\n", LIBSVM)
    assert (first, last) == (({"x1": 1}, 1), ({"x3": 10}, 2))
    assert cause in bad


def test_the_first_rows_show_what_indices_count_from(reader):
    assert reader.both("1 0:5 2:6\n2 1:7\n", LIBSVM) == [({"x1": 5, "x3": 6}, 1), ({"x2": 7}, 2)]
    late = "2 1:7\n1 0:5\n"
    assert reader.whole(late, LIBSVM) == reader.both(late, LIBSVM + "; base=0") == [({"x2": 7}, 2), ({"x1": 5}, 1)]
    assert "base=0" in reader.stream(late, LIBSVM)[1]


@pytest.mark.parametrize("name", ["heart_scale", "a9a", "a9a.t"])
def test_reference_files_match_scikit_learn(reader, data, name):
    x, y = load_svmlight_file(data / "libsvm" / name, zero_based=False)
    with open(data / "libsvm" / name, "rb") as file:
        (rows,) = read_body(file, LIBSVM, None, reader.reading())
    sparse = rows.sparse
    for found, right in [
        (sparse.values, x.data),
        (sparse.indices, x.indices),
        (sparse.indptr, x.indptr),
        (rows.y[:, 0], y),
    ]:
        np.testing.assert_array_equal(found, right)
