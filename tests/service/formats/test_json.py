import json

import numpy as np
import pytest

from algorithms.data.merge import layout, merge
from algorithms.model.stored import codec
from algorithms.numerics.errors import InvalidInput, RowError
from service.formats.json_body import from_object, parse
from service.formats.ndjson import NdjsonDecoder
from service.formats.reading import Reading, Roles

NDJSON = "application/x-ndjson"
PADDING = " " * 5000
"""Makes a body large enough for the matrix reader."""


@pytest.mark.parametrize("padding", ["", PADDING], ids=["small", "large"])
class TestBodies:
    @pytest.mark.parametrize(
        ("body", "rows"),
        [
            ('{"x": [1, true], "y": 3}', [({"x1": 1, "x2": 1}, 3)]),
            ('{"x": {"a": 1, "b": "u", "c": null}, "y": [3, 4]}', [({"a": 1, "b": "u"}, [3, 4])]),
            (
                '{"X": [[1, 2], [3, 4.5]], "y": [[5, 6], [7, 8]]}',
                [({"x1": 1, "x2": 2}, [5, 6]), ({"x1": 3, "x2": 4.5}, [7, 8])],
            ),
            ('{"X": [[null, "u"]], "y": [5]}', [({"x2": "u"}, 5)]),
            ('{"X": [{"a": 1}, {"b": 2}], "y": [5, 6]}', [({"a": 1}, 5), ({"b": 2}, 6)]),
            ('[{"x": [1], "y": 2}, {"x": [3], "y": 4}]', [({"x1": 1}, 2), ({"x1": 3}, 4)]),
        ],
    )
    def test_forms(self, reader, padding, body, rows):
        reading = reader.reading(None)
        assert reader.plain([parse((body + padding).encode(), reading)]) == rows
        assert reader.plain([from_object(json.loads(body), reading)]) == rows

    @pytest.mark.parametrize(
        ("body", "index", "cause"),
        [
            ('{"X": [[1,2],[3],[4,5,6]], "y": [1,2,3]}', 1, "1 values"),
            ('{"X": [[1,2],[[3],4]], "y": [1,2]}', 1, "a list"),
            ('{"X": [[1,2],[[],[3,4]]], "y": [1,2]}', 1, "a list"),
            ('{"X": [[1],[NaN]], "y": [1,2]}', 1, "NaN"),
            ('{"X": [[1],[2],[1e999]], "y": [1,2,3]}', 2, "infinite"),
            ('{"X": [[1],{"a":1}], "y": [1,2]}', 1, "one form"),
            ('{"X": [[1],[2]], "y": [1,null]}', 1, "null"),
            ('{"X": [[1],[2]], "y": [1,"NaN"]}', 1, "'NaN'"),
            ('{"X": [[1],[2]], "y": [[1,2],[3]]}', 1, "1 values"),
            ('{"X": [[1],[2]], "y": [1,2], "weight": [1,-1]}', 1, "weight"),
            ('{"X": [[1],[2]], "y": [1,2], "id": [1,1.5]}', 1, "id"),
            ('{"x": [1], "y": Infinity}', 0, "infinite"),
            ('{"x": [1' + "0" * 400 + '], "y": 1}', 0, "too large"),
            ('{"x": [1], "y": null}', 0, "null"),
            ('{"x": [1], "y": 1, "label": 2}', 0, "'label'"),
            ('{"features": [1], "y": 1}', 0, "'features'"),
            ('{"x": 1, "y": 1}', 0, "list or an object"),
        ],
    )
    def test_bad_rows(self, reader, padding, body, index, cause):
        with pytest.raises(RowError, match=cause) as caught:
            parse((body + padding).encode(), reader.reading(None))
        assert caught.value.index == index

    @pytest.mark.parametrize(
        ("body", "cause"),
        [
            ('{"X": [], "y": []}', "one or more"),
            ('{"X": [[1]], "y": [1, 2]}', "2 entries"),
            ('{"X": [[1]], "x": [1], "y": [1]}', "Unknown field"),
            ('{"X": [[1]], "y": [1], "error": [1]}', "y alone"),
            ('{"x": ["\\ud800"], "y": 1}', "Unicode"),
            ("[" * 5000, "nested"),
            ("a,y\n1,2", "Content-Type"),
            ("3", "no rows"),
        ],
        ids=lambda value: value[:20],
    )
    def test_bad_bodies(self, reader, padding, body, cause):
        with pytest.raises(InvalidInput, match=cause):
            parse((body + padding).encode(), reader.reading(None))


def test_fields(reader):
    rows = parse(
        b'{"X": [[1], [2]], "error": [3, 4], "weight": [0, 2], "id": [7, "b"]}', reader.reading(array_names=("a",))
    )
    assert (rows.names, rows.positional, rows.is_error) == (("a",), True, True)
    assert (rows.weight.tolist(), rows.ids) == ([0, 2], ["7", "b"])


def test_sparse_and_dropped_keys(reader):
    roles = Roles(ignore=("NOTE",), remembered=("old",))
    body = b'{"x": {"a": 2, "b": "u", "c": null, "text": "hi", "note": [1], "old": 1}, "y": true}'
    reading = reader.reading(roles=roles, classify=True, sparse=True, words=frozenset({"text"}))
    assert reader.plain([parse(body, reading)]) == [({"a": 2, "b=u": 1, "text": "hi"}, True)]
    assert parse(b'{"x": {"a": 2, "old": 1}, "y": 1}', reader.reading(roles=roles)).names == ("a",)


def test_flat_events(reader):
    lines = '{"x": 1, "Y": 2}\n\n{"x": 3}\n{"b": "u", "Y": 4}\n{"b": [1], "Y": 4}\nnot json\n'
    rows = reader.both(lines, NDJSON)
    assert rows[:3] == [({"x": 1}, 2), "left out", ({"b": "u"}, 4)]
    assert "a list" in rows[3]
    assert "not valid JSON" in rows[4]
    assert "no column 'z'" in reader.both(lines, NDJSON, target="z")[0]


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ('{"x": [1.5, 2], "y": 1}', {}),
        ('{"x": [1.5, 2], "y": [1, 2], "weight": 2, "id": 3}', {}),
        ('{"x": {"a": 1.5, "y": 2, "b": "u"}, "y": 1}', {"classify": True, "target": None}),
        ('{"a": 1.5, "b": "2024-01-01", "y": "up"}', {"classify": True}),
        ('{"x": {"a": 1.5}, "y": 1}', {"labelled": False}),
    ],
)
@pytest.mark.parametrize(
    "odd",
    [
        "{0}",
        "{0}{0}",
        "null",
        '{{"x": [1], "y": 1}}',
        '{{"x": [1, 2]}}',
        '{{"y": 1}}',
        "{{}}",
        '{{"x": {{"a": "v"}}, "y": 1}}',
    ],
)
def test_both_ndjson_readers_agree(reader, line, options, odd):
    lines = [line] * 800 + [odd.format(line), line]
    body = "\n".join(lines).encode() + b"\n"
    assert reader.whole(body, NDJSON, **options) == reader.stream(body, NDJSON, range(0, len(body), 4000), **options)
    if odd == "{0}":
        assert NdjsonDecoder(reader.reading(**options))._uniform(body) is not None


@pytest.mark.parametrize("sparse", [False, True])
def test_merged_blocks_hold_the_same_rows(reader, sparse):
    documents = [
        {"x": {"a": 1, "b": "u"}, "y": True},
        {"x": {"a": None, "b": "v"}, "y": 1, "weight": 3},
        {"X": [{"a": 2, "b": None}, {"a": 3, "b": "u"}], "y": ["z", True]},
    ]
    blocks = [from_object(document, reader.reading(classify=True, sparse=sparse)) for document in documents]
    assert len(set(map(layout, blocks))) == 1
    merged = merge(blocks)
    assert reader.plain([merged]) == reader.plain(blocks)
    assert list(map(type, merged.labels.levels)) == [bool, int, str]
    np.testing.assert_array_equal(merged.weight, [1, 3, 1, 1])
    assert layout(from_object({"x": [1], "y": 1}, reader.reading(classify=True))) != layout(merged)


@pytest.mark.parametrize("key", ["p-1", " p-1", "", 7, 7.5, 2**70, True, None, ["a"]])
@pytest.mark.parametrize("others", [{}, {"load": 2}, {"load": "high"}])
def test_one_row_with_a_known_word_is_read_as_in_a_list_of_rows(key, others):
    row, reading = {"x": {"pump": key, **others}, "y": 3}, Reading(True, False, words=frozenset({"pump"}))
    alone, listed = (parse(json.dumps(body).encode(), reading) for body in (row, [row]))
    assert codec.pack(alone) == codec.pack(listed)
