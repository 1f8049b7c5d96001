"""What a column or a label is taken for: the same in `fit` and `learn`, and however the rows are cut."""

import numpy as np
import pytest

from algorithms.data.rows import tag_set
from algorithms.model import learning
from algorithms.model.reports.summary import summary
from algorithms.model.reports.weights import weights
from algorithms.numerics.errors import InvalidInput, RowError
from tests.algorithms.blocks import create, dump, fit, learn, load, rows_of, scores

RNG = np.random.default_rng(0)
A = RNG.normal(size=60).round(2).tolist()
ROW_BY_ROW = range(1, 60)


def kinds(model):
    return summary(model)["features"]


def warnings(model):
    return {each["code"]: each["detail"] for each in summary(model)["warnings"]}


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ([f"{1 + day % 28:02}/02/2020" for day in range(60)], "date_dmy"),
        ([f"02/{1 + day % 28:02}/2020" for day in range(60)], "date_mdy"),
        ([4019, 4280] * 4 + ["V700"] + [4019, 4280, 250] * 17, "category"),
        ([4019, 4280] * 25 + ["V700"] + [4019] * 9, "category"),
        (list(map(str, A)), "number"),
        (["7.0", "007", "7"] * 20, "category"),
        (["3.9", "3.10", "3.11"] * 20, "category"),
    ],
)
def test_a_stream_ends_with_the_kind_that_fit_finds(cells, kind):
    records, y = [{"c": cell} for cell in cells], A
    told = learn(create(rule="rls", kinds={"c": kind}), records, y)
    half = load(dump(learn(create(rule="rls"), records[:5], y[:5])))
    for model in (
        learn(create(rule="rls"), records, y),
        learn(create(rule="rls"), records, y, cuts=ROW_BY_ROW),
        learn(half, records[5:], y[5:]),
    ):
        assert kinds(model) == kinds(fit(create(), records, y)) == {"c": kind}
        assert scores(model, records) == pytest.approx(scores(told, records))
        assert summary(model)["n_samples"] == 60


def test_dates_that_never_show_their_order_are_refused():
    records = [{"c": f"{1 + month % 12:02}/01/{2000 + month // 12}"} for month in range(60)]
    first = learning.learn(create(), rows_of(create(), records[:3], A[:3]))
    assert [notice.code for notice in first.notices] == ["ambiguous_date"]
    for train, cuts in (fit, ()), (learn, ()), (learn, ROW_BY_ROW):
        with pytest.raises(RowError, match="day first or month first"):
            train(create(), records, A, cuts=cuts)


def test_a_word_in_the_first_row_of_numbers():
    records, y = [{"a": "about 1"}] + [{"a": a} for a in A[1:]], [2 * a for a in A]
    for train in fit, learn:
        with pytest.raises(RowError, match="'about 1'") as refusal:
            train(create(), records, y)
        assert refusal.value.index == 0
    model = learn(create(rule="rls"), records, y, cuts=ROW_BY_ROW)
    assert "'about 1'" in warnings(model)["stray_word"]
    assert weights(model)["weights"] == pytest.approx({"a": 2}, rel=0.01)


@pytest.mark.parametrize("cells", [[1, 2, "oops", 4], ["2020-01-01", "2020-01-02", "oops", "2020-01-03"]])
@pytest.mark.parametrize("cuts", [(), (1, 2, 3)])
def test_a_bad_cell_in_a_young_stream_is_still_refused(cells, cuts):
    with pytest.raises(RowError, match="'oops'"):
        learn(create(), [{"c": cell} for cell in cells], A[:4], cuts=cuts)


@pytest.mark.parametrize("train", [fit, learn])
def test_typed_codes_keep_their_spelling_and_case_is_reported(train):
    records = [{"c": cell} for cell in ["7.0", "007", "7", "Leeds", "LEEDS"] * 12]
    model = train(create(rule="rls"), records, [1, 2, 3, 4, 5] * 12)
    assert scores(model, records[:5])[:, 0] == pytest.approx([1, 2, 3, 4, 5])
    assert "'c=LEEDS'" in warnings(model)["similar_levels"]


@pytest.mark.parametrize("train", [fit, learn])
def test_codes_and_row_counters_are_named(train):
    site, age = RNG.integers(30, size=(2, 3_000))
    y = RNG.normal(size=30)[site] + np.sin(age / 8) + RNG.normal(size=3_000)
    records = [{"n": n, "site": site[n], "age": age[n], "shop_id": n % 7} for n in range(3_000)]
    found = warnings(train(create(), records, y))
    assert ": 'n'." in found["row_counter"]
    assert ": 'site', 'shop_id'." in found["code_like"]
    told = train(create(kinds={"site": "category", "shop_id": "number", "n": "number"}), records, y)
    assert not warnings(told)
    assert kinds(told) == {"n": "number", "site": "category", "age": "number", "shop_id": "number"}


def test_quantities_are_not_named_though_the_target_jumps_with_them():
    rng = np.random.default_rng(0)
    columns = {
        "amount": rng.integers(1, 30, 5_000) * (rng.random(5_000) < 0.3),
        "pulse": rng.normal(70, 8, 5_000).round(),
        "hours": rng.integers(30, 50, 5_000),
        "site": rng.permutation(60)[(60 ** rng.random(5_000)).astype(int)],
    }
    jumps = sum(rng.normal(size=120)[columns[name].astype(int)] for name in ("amount", "pulse", "site"))
    records = [dict(zip(columns, row, strict=True)) for row in np.transpose(list(columns.values())).tolist()]
    assert ": 'site'." in warnings(fit(create(), records, jumps + 3 * (columns["hours"] == 40)))["code_like"]


def test_a_fit_with_no_terms_is_refused_with_the_remedy():
    with pytest.raises(InvalidInput, match=r"no terms.*'note' was left out.*`kinds`"):
        fit(create(), [{"note": f"word {n}"} for n in range(60)], A)


def test_a_list_is_no_level():
    model = fit(create(), [{"g": level} for level in "ab" * 30], A)
    with pytest.raises(RowError, match="`tags`") as refusal:
        scores(model, [{"g": "a"}, {"g": tag_set("ab")}])
    assert refusal.value.index == 1


def test_a_misspelt_name_is_reported():
    assert "'huor'" in warnings(fit(create(kinds={"huor": "category"}), [{"hour": a} for a in A], A))["unmatched_name"]


@pytest.mark.parametrize("train", [fit, learn])
def test_true_is_one(train):
    labels = [int(a > 0) for a in A[:-2]] + [True, False]
    model = train(create("logistic_regression"), [{"a": a} for a in A], labels)
    assert list(map(repr, summary(model)["classes"])) == ["0", "1"]


def test_a_late_class_is_reported():
    model = learn(create("logistic_regression"), [{"a": a} for a in A * 2], [0, 1] * 60)
    assert [each.code for each in learning.learn(model, rows_of(model, [{"a": 1}], [-1])).notices] == ["new_class"]


@pytest.mark.parametrize(("train", "cuts"), [(fit, ()), (learn, ()), (learn, ROW_BY_ROW)])
def test_a_quantity_is_no_class(train, cuts):
    records = [{"a": a} for a in A]
    with pytest.raises(RowError, match="linear_regression"):
        train(create("logistic_regression"), records, A, cuts=cuts)
    assert len(summary(train(create("gaussian_bayes"), records, [0.5, 1, 1.5] * 20, cuts=cuts))["classes"]) == 3
