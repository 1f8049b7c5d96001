import datetime as dt
import io

import pytest
import xlsxwriter

from algorithms.numerics.errors import TooLarge

XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


def test_the_table_is_found_below_a_title_on_a_later_sheet(reader):
    with xlsxwriter.Workbook(sink := io.BytesIO(), {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        book.add_worksheet().write_row(0, 0, ["Notes", "none"])
        sheet = book.add_worksheet()
        sheet.write(0, 1, "Results")
        sheet.write_row(2, 1, ["when", "at", "tiny", "flag", "text", "Y"])
        sheet.write_row(3, 1, [dt.datetime(2024, 1, 2, 3, 4), dt.time(5, 6), 1.23456789e-12, True, "2,5", 1.234])
        sheet.write_row(5, 1, [dt.date(2024, 1, 3), None, "NA", False, 1.234, 2])
    assert reader.whole(sink.getvalue(), XLSX) == [
        ({"when": "2024-01-02T03:04:00", "at": "05:06:00", "tiny": 1.23456789e-12, "flag": 1, "text": 2.5}, 1.234),
        ({"when": "2024-01-03", "flag": 0, "text": 1.234}, 2),
    ]


def test_a_far_cell_is_refused_before_the_sheet_is_loaded(reader):
    with xlsxwriter.Workbook(sink := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["a", "y"])
        sheet.write(1_000_000, 16_000, 1)
    with pytest.raises(TooLarge, match="VERMIS_MAX_CELLS"):
        reader.whole(sink.getvalue(), XLSX)


def test_reference_workbook(reader, data):
    rows = reader.whole((data / "files/ENB2012_data.xlsx").read_bytes(), XLSX, target="y1,y2")
    assert len(rows) == 768
    assert (list(rows[0][0].values()), rows[0][1]) == ([0.98, 514.5, 294, 110.25, 7, 2, 0, 0], [15.55, 21.33])


def test_among_decimal_commas_a_point_marks_thousands_in_text_but_not_in_numbers(reader):
    with xlsxwriter.Workbook(sink := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["a", "57,7", "1.720", 1.725, "0,5"])
        sheet.write_column(0, 1, ["b", "1.720", "12", "2.500", 3])
        sheet.write_column(0, 2, ["y", 1, 2, 3, 4])
    assert [x for x, _ in reader.whole(sink.getvalue(), XLSX)] == [
        {"a": 57.7, "b": 1720},
        {"a": 1720, "b": 12},
        {"a": 1.725, "b": 2500},
        {"a": 0.5, "b": 3},
    ]
