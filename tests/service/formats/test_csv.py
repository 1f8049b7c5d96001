import io

import numpy as np
import pandas as pd
import pytest

from algorithms.numerics.errors import InvalidInput
from service.formats.catalog import open_stream, read_body
from service.formats.reading import Roles

CLEAN = "größe,kind,y\n1.5,red,2\n-2500.25,blé,3\n"
ROWS = [({"größe": 1.5, "kind": "red"}, 2), ({"größe": -2500.25, "kind": "blé"}, 3)]
SAVED = {
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")},
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "no last line end": CLEAN.strip(),
    "decimal commas": "größe;kind;y\n1,5;red;2\n-2.500,25;blé;3\n",
    "grouped": 'größe,kind,y\n$1.50,red,2\n"(2,500.25)",blé,3\n',
    "spaced digits": "größe;kind;y\n1,5;red;2\n−2 500,25;blé;3\n",
    "padding": ' größe , kind , y\n 1.5 , "red" , 2\n-2500.25,\tblé ,3 \n',
    "empty rows and columns": "größe,kind,y,,\n\n1.5,red,2,,\n,,,,\n  \n-2500.25,blé,3,,\n,,,,\n",
    "titles": "Report, final\nRows,2\n\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "numpy header": "# " + CLEAN,
    "pandas index": ",größe,kind,y\n0,1.5,red,2\n1,-2500.25,blé,3\n",
    "target case": CLEAN.replace(",y", ",Y"),
}


@pytest.mark.parametrize("body", SAVED.values(), ids=SAVED)
def test_files_as_people_save_them(reader, body):
    assert reader.both(body) == ROWS
    assert [x for x, _ in reader.whole(body, labelled=False)] == [x for x, _ in ROWS]


@pytest.mark.parametrize("title", ["", "Report\n", "Report;;\n\n"])
def test_header_without_a_target(reader, title):
    assert reader.both(title + "a;b;c\n1,5;2;3\n2,5;3;4\n", labelled=False, target=None)[1][0]["a"] == 2.5
    assert reader.both("a\n1\n2\n", labelled=False) == [({"a": 1}, None), ({"a": 2}, None)]


def test_a_declared_charset_wins(reader):
    assert reader.both("a,y\nčaj,1\n".encode("cp1250"), "text/csv; charset=windows-1250") == [({"a": "čaj"}, 1)]


def test_ambiguous_numbers(reader):
    assert "'1,234'" in reader.both("a;y\n1,234;1\n")[0]
    assert reader.both("a;y\n1,234;1\n", "text/csv; decimal=comma") == [({"a": 1.234}, 1)]
    assert reader.both("a;y\n1,234;1\n", "text/csv; decimal=point") == [({"a": 1234}, 1)]
    assert reader.both("a;b;y\n1,234;1.234;0,5\n") == [({"a": 1.234, "b": 1234}, 0.5)]
    assert reader.both('a,b,y\n"1,234",1.234,0.5\n') == [({"a": 1234, "b": 1.234}, 0.5)]
    with pytest.raises(InvalidInput, match="decimal commas"):
        reader.stream("a\ty\n1.234\t1\n2,5\t1\n")


def test_points_between_semicolons_need_evidence(reader):
    body = "a;y\n25.300;7\n"
    assert "'25.300', where the point may mark decimals or thousands" in reader.both(body)[0]
    assert reader.both(body, "text/csv; decimal=comma") == [({"a": 25_300}, 7)]
    assert reader.both("a;y\n25.300;0.5\n") == [({"a": 25.3}, 0.5)]


@pytest.mark.parametrize(
    "body",
    [
        "    a     y\n 0.5  -1\n   2    3  \n",
        "A table, by y\n\na y\n0.5 -1\n2 3\n",
        "# a y\n5e-1 -1e0\n2e0 3e0\n",
        "     a   y\n0  0.5  -1\n1  2.0   3\n",
        '"a" "y"\n"Mazda RX4" 0.5 -1\n"Fiat" 2 3\n',
        '"a"\t"y"\n"1"\t0.5\t-1\n"2"\t2\t3\n',
        "a\ty\n1\t0.5\t-1\n2\t2\t3\n",
        '"a","y"\n"1",0.5,-1\n"2",2,3\n',
    ],
)
def test_spaces_and_row_names(reader, body):
    assert reader.both(body) == [({"a": 0.5}, -1), ({"a": 2}, 3)]


def test_one_column_may_hold_spaces(reader):
    rows = reader.both("address\n12 High St\n14 Low St\n9 Mill Rd\n", labelled=False, target=None)
    assert [x["address"] for x, _ in rows] == ["12 High St", "14 Low St", "9 Mill Rd"]


@pytest.mark.parametrize(
    ("cells", "options", "level"),
    [
        ("EU NA", {}, "NA"),
        ("APAC NA", {}, "NA"),
        ('"Europe" "NA"', {}, "NA"),
        ("Europe NA", {"categories": frozenset("g"), "words": frozenset("g")}, "NA"),
        ('"Europe" NA', {}, None),
        ("MALE NA", {}, None),
        ("EU NA", {"missing": ("NA",)}, None),
        ('"2024-01-02" "NA"', {}, None),
        ('"1" "NA"', {}, None),
    ],
)
def test_na_is_a_level_among_codes_in_quotes_or_in_a_declared_category(reader, cells, options, level):
    rows = reader.both("g,y\n" + "".join(f"{cell},1\n" for cell in cells.split()), **options)
    assert rows[1][0].get("g") == level


def test_padded_numbers_keep_their_spelling(reader):
    (rows,) = read_body(io.BytesIO(b"code,y\n0389,1\n4019,2\n"), "text/csv", None, reader.reading())
    assert (rows.coded["code"].levels, rows.coded["code"].readings) == (["0389", "4019"], [389, 4019])


def test_missing_spellings(reader):
    rows = reader.both("a,b,y\n1,x,1\nNA,None,1\nNone,-,1\n-,n/A,1\n#DIV/0!,?,1\nTRUE,,1\n1,x,null\n")
    assert [row[0] for row in rows[1:-1]] == [{"b": "None"}, {"b": "-"}, {}, {}, {"a": 1}]
    assert rows[-1] == "left out"
    assert reader.both("a,y\n1,None\n2,NA\n", classify=True) == [({"a": 1}, "None"), "left out"]
    assert reader.both("a,y\n2,NA\n", classify=True, classes=("EU", "NA")) == [({"a": 2}, "NA")]


def test_bad_rows_stand_alone(reader):
    roles = Roles(target=("y",), weight="w")
    rows = reader.both("a,w,y\n1,1,1\n2,1\n1e999,1,1\n3,-1,1\n4,1,abc\n5,1,inf\n6,1,1,1\n7,,1\n8,0,2\n", roles=roles)
    causes = ["2 cells", "'a' is infinite", "-1", "'abc'", "infinite", "4 cells", "missing"]
    assert all(cause in row for cause, row in zip(causes, rows[1:-1], strict=True))
    assert (rows[0], rows[-1]) == (({"a": 1}, 1), ({"a": 8}, 2))


def test_rows_of_units_and_totals(reader):
    rows = reader.both("n,mass,y\n,kg,\n1,2,3\n2,4,5\nTotal,6,8\n")
    assert rows == ["left out", ({"n": 1, "mass": 2}, 3), ({"n": 2, "mass": 4}, 5), "left out"]
    assert reader.both("sex,y\nmale,3\nTotal,7\n")[1] == ({"sex": "Total"}, 7)


def test_words_stay_coded_and_keep_their_spelling(reader):
    decoder = open_stream("text/csv", None, reader.reading(words=frozenset({"zip"})))
    list(decoder.feed(b"seat,zip,a,y\nA1,01234,1,1\n"))
    (rows,) = decoder.feed(b"007,02134,oops,1\n")
    assert [(c.levels, c.readings) for c in rows.coded.values()] == [
        (["007"], [7]),
        (["02134"], [2134]),
        (["oops"], [None]),
    ]
    (rows,) = decoder.feed(b"8,1,2,1\n")
    assert rows.names == ("a",)


def test_roles(reader):
    reading = reader.reading(roles=Roles(target=("Y1,y2",), ignore=("a,b",), weight="W", id="key"))
    (rows,) = open_stream("text/csv", None, reading).feed(b'key,"a,b",c,c,w,y1,y2\n007,1,2,3,4,5,6\n')
    assert (rows.names, rows.ids, rows.weight.tolist(), rows.y.tolist()) == (("c", "c_2"), ["007"], [4], [[5, 6]])
    assert reading.resolved == Roles(("y1", "y2"), ("a,b",), "w", "key")
    remembered = Roles(target=("T",), remembered=("T", "gone"))
    assert reader.whole("t,a\n1,2\n", labelled=False, roles=remembered) == [({"t": 1, "a": 2}, None)]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("1.5,2,3\n4,5,6\n", "no header"),
        ("1.5 2 3\n4 5 6\n", "no header"),
        ("5.1,3.5,setosa\n4.9,3.0,setosa\n", "no header"),
        ("a,b\n1,2\n", "no column 'y'.*'a', 'b'"),
        ("a,y,y\n1,2,3\n", "Several columns"),
        ('a,y\n1,2\n"open,3\n4,5\n', "never closed"),
        (b"a,y\n\x81,1\n", "charset="),
    ],
)
def test_spoiled_bodies(reader, body, cause):
    for read in (reader.whole, reader.stream):
        with pytest.raises(InvalidInput, match=cause):
            read(body)


@pytest.mark.parametrize(
    ("name", "target", "options"),
    [
        ("files/AirQualityUCI.csv", "CO(GT)", {"sep": ";", "decimal": ","}),
        ("files/winequality-red.csv", "quality", {"sep": ";"}),
        ("files/penguins.csv", "year", {}),
        ("files/titanic.csv", "Survived", {}),
        ("textbook/saheart.csv", "chd", {}),
        ("textbook/prostate.csv", "lpsa", {}),
        ("nist/Filip.csv", "y", {}),
        ("nist/Longley.csv", "y", {}),
        ("streams/elec2.csv", "class", {}),
        ("streams/segment.csv", "category", {}),
        ("streams/sms_spam.csv", "label", {}),
        ("streams/sarcos_inv_test.csv", "torque1", {}),
    ],
)
def test_reference_files_match_pandas(reader, data, name, target, options):
    frame = pd.read_csv(data / name, **options).dropna(how="all").dropna(axis=1, how="all")
    with open(data / name, "rb") as file:
        (rows,) = read_body(file, "text/csv", None, reader.reading(target, classify=True))
    features = frame.drop(columns=target)
    np.testing.assert_array_equal(rows.numbers, features.select_dtypes("number"))
    for column, cells in features.select_dtypes(exclude="number").items():
        found = np.array([*rows.coded[column].levels, ""], object)[rows.coded[column].codes]
        assert found.tolist() == cells.fillna("").str.strip().tolist()
    labels = [
        level if value is None else value for level, value in zip(rows.labels.levels, rows.labels.readings, strict=True)
    ]
    assert [labels[code] for code in rows.labels.codes] == frame[target].tolist()
