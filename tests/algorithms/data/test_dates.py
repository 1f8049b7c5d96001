from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from algorithms.data.dates import detect, seconds

MOMENTS = [datetime(1971, 1, 1, tzinfo=UTC) + timedelta(seconds=7_654_321 * i) for i in range(390)]


@pytest.mark.parametrize(
    ("layout", "kind"),
    [
        ("%Y-%m-%d", "date"),
        ("%Y-%m", "date"),
        ("%Y-%m-%dT%H:%M:%SZ", "date"),
        ("%Y-%m-%dT%H", "date"),
        (" %Y-%m-%d %H:%M ", "date"),
        ("%Y%m%dT%H%M%S", "date"),
        ("%Y/%m/%d", "date"),
        ("%Y.%m.%d", "date"),
        ("%d %B %Y", "date"),
        ("%b %d, %Y %I:%M %p", "date"),
        ("%a, %d %b %Y %H:%M:%S GMT", "date"),
        ("%d-%b-%y", "date"),
        ("%d.%m.%Y", "date"),
        ("%d.%m.%y", "date"),
        ("%d/%m/%Y %H.%M.%S", "date_dmy"),
        ("%d-%m-%y", "date_dmy"),
        ("%m/%d/%y %I:%M:%S %p", "date_mdy"),
        ("%m-%d-%Y", "date_mdy"),
    ],
)
def test_dates_agree_with_strptime(layout, kind):
    values = [moment.strftime(layout) for moment in MOMENTS]
    expected = [datetime.strptime(value, layout).replace(tzinfo=UTC).timestamp() for value in values]
    assert detect(values) == kind
    assert seconds(values, kind).tolist() == expected


@pytest.mark.parametrize("layout", ["%H:%M", "%H:%M:%S", "%H.%M.%S", "%I:%M %p", "%I%p"])
def test_times_agree_with_strptime(layout):
    values = [moment.strftime(layout) for moment in MOMENTS]
    assert detect(values) == "time"
    assert seconds(values, "time").tolist() == [
        (datetime.strptime(value, layout) - datetime(1900, 1, 1)).seconds for value in values
    ]


@pytest.mark.parametrize("kind", ["date", "date_dmy", "date_mdy"])
def test_every_date_kind_reads_unambiguous_spellings(kind):
    iso = ["2024-01-05T02:30:00+02:30", "2024-01-04T19:00:00.250-0500", "2024-01-05 01:00+01", "0001-01-01T00:00Z"]
    assert seconds(iso, kind) == pytest.approx([datetime.fromisoformat(text).timestamp() for text in iso], abs=1e-6)
    assert set(seconds(["5 Jan 2024", "Jan 5th, 2024", "05.01.2024", "2024/1/5"], kind)) == {1_704_412_800}


@pytest.mark.parametrize(
    "values",
    [[], [""], ["red", "May"], ["1.2.3", "1.10.12"], ["2023.1.2"], ["1-2", "10-12"], ["20240105"], ["18.00"], ["1/2"]],
)
def test_other_columns_are_not_dates(values):
    assert detect(values) is None


def test_one_value_settles_the_order():
    assert detect(["01/02/2024", "3/4/2024"]) == "date_ambiguous"
    assert detect(["01/02/2024"] * 9_000 + ["13/02/2024"]) == "date_dmy"
    assert detect(["13/02/2024", "02/13/2024"]) is None


def test_over_95_percent_must_parse():
    dates = [moment.date().isoformat() for moment in MOMENTS[:95]]
    assert detect(["unknown"] * 4 + dates) == "date"
    assert detect(["unknown"] * 5 + dates) is None


def test_impossible_values_are_nan():
    wrong = ["2023-02-29", "2024-13-01", "2024-01-00", "2024-01-05T25:00", "2024-01-05 13:00 PM", "01/02/2024", "18:00"]
    assert np.isnan(seconds(wrong, "date")).all()
    assert np.isnan(seconds(["24:01", "10:60", "2024-01-05"], "time")).all()


@given(st.lists(st.text() | st.text("0123456789-/.: \nTé"), max_size=5))
def test_any_text_keeps_its_neighbours_in_place(values):
    assert seconds([*values, "1970-01-02"], "date_dmy")[len(values) :].tolist() == [86_400]
