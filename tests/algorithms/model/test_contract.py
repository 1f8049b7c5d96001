"""What every algorithm promises, under every rule, basis and option. The cases derive from the catalogue."""

import functools
import json
import math
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

from algorithms.model import learning
from algorithms.model.catalog import ALGORITHMS
from algorithms.model.predict.inference import predict
from algorithms.model.reports import summary
from algorithms.model.reports.evaluation import Evaluation
from algorithms.model.reports.weights import weights
from algorithms.numerics.errors import RowError
from algorithms.specs.spec import ClassifierSpec
from algorithms.terms.bases.catalog import BASES
from tests.algorithms.blocks import create, dump, fit, learn, load, rows_of, scores

ROWS = 300
"""Past the warm-up of a basis or scaler."""
CUTS = [1, 2, 3, 16, 17, 18, 40, 41, 100, 150, 255, 256, 257, 280]
SMALL = {"random": {"units": 24}, "granule": {"cells": 24}, "cmac": {"size": 64, "tilings": 4}, "time": {"count": 4}}
SMALL |= {"fourier": {"order": 2}, "rbf": {"centers": 8}}


def variants(name, rule):
    """(options, outputs or classes)."""
    fields = ALGORITHMS[name].spec.model_fields
    classifier = issubclass(ALGORITHMS[name].spec, ClassifierSpec)
    few, many = (2, 3) if classifier else (1, 2)
    yield from [({}, few), ({}, many), ({"sparse": True}, many), ({"standardize": True}, few)]
    for number, basis in enumerate(BASES):
        # Cross-validation is slow, and has a case of its own.
        penalty = {"l2": 0.01} if "l2" in fields and basis in ("random", "granule", "cmac") else {}
        yield {"basis": {"type": basis, **SMALL.get(basis, {})}, **penalty}, (few, many)[number % 2]
    if fields["bias"].annotation is bool:
        yield {"bias": False}, few
    if "l2" in fields:
        yield from [({"l2": 0.1, "standardize": True}, many), ({"l2": "auto"}, few)]
    if classifier:
        yield from [({"class_weight": "balanced"}, 3), ({"class_weight": {"b": 2.0}, "classes": ["b", "a", "c"]}, 2)]
    if "kernel" in fields:
        yield {"kernel": {"type": "rbf"}, "budget": 30}, 3
        yield {"kernel": {"type": "polynomial", "gamma": 0.2}, "sparse": True}, 2
    if "covariance" in fields:
        yield from [({"covariance": "full"}, 3), ({"covariance": "diagonal", "sparse": True}, 2)]
    if rule == "rls":
        yield {"forgetting": 0.98}, 1


CASES = [
    ({"algorithm": name, "rule": rule, **options}, size)
    for name, algorithm in ALGORITHMS.items()
    for rule in algorithm.rules
    for options, size in variants(name, rule)
]


@functools.cache
def stream(classifier, size):
    """Rows with gaps, and with a category, a feature and a class that each come late, in and after the warm-up."""
    rng = np.random.default_rng(size)
    x = rng.normal(size=(ROWS, 4)) * 0.4 + 0.5
    records = []
    for i, (a, b, late, last) in enumerate(x.tolist()):
        record = {"a": a, "b": b, "kind": "qrps"[rng.integers(2 + (i >= 17) + (i >= 270))]}
        record |= ({"late": late} if i >= 40 else {}) | ({"last": last} if i >= 275 else {})
        if i % 7 == 5:
            record[("a", "kind", "b")[i % 3]] = None
        records.append(record)
    signal = 2 * (x[:, 0] - x[:, 1]) + 0.3 * rng.normal(size=ROWS)
    if classifier:
        y = ["a" if size > 2 and i > 100 and x[i, 2] > 0.75 else "bc"[int(u > 0)] for i, u in enumerate(signal)]
    else:
        y = np.column_stack([signal, 3 - x[:, 1]])[:, :size].tolist()
    return records, y, rng.choice([0.0, 0.5, 1.0, 2.0], ROWS, p=[0.05, 0.25, 0.5, 0.2]).tolist()


class Case:
    def __init__(self, spec, size):
        self.new = functools.partial(create, **spec)
        self.records, self.y, self.weight = stream(self.new().config.classifier is not None, size)
        self.probe = [record for record in self.records[275:] if None not in record.values()]
        self.whole = self.learn(self.new(), 0, ROWS)
        self.fitted = self.fit()

    def learn(self, model, start, stop, cuts=()):
        return learn(model, self.records[start:stop], self.y[start:stop], self.weight[start:stop], cuts)

    def fit(self, cuts=()):
        return fit(self.new(), self.records[:200], self.y[:200], self.weight[:200], cuts)

    def agree(self, left, right, tolerance=1e-9):
        expected = scores(right, self.probe)
        assert np.isfinite(expected).all()
        assert_allclose(scores(left, self.probe), expected, rtol=0, atol=tolerance * max(1, np.abs(expected).max()))


def _name(case):
    return "-".join(re.findall(r"[\w.]+", f"{list(case[0].values())[:2]} {list(case[0].items())[2:]} {case[1]}"))


@pytest.fixture(scope="module", params=CASES, ids=_name)
def case(request):
    return Case(*request.param)


def test_chunking_changes_nothing(case):
    cut = case.learn(case.new(), 0, ROWS, CUTS)
    case.agree(cut, case.whole)
    assert cut.state.term_names() == case.whole.state.term_names()
    assert_allclose(summary.trace(cut)["learn"]["loss"], summary.trace(case.whole)["learn"]["loss"], 1e-7, 1e-9)


def test_the_same_rows_give_the_same_bytes(case):
    assert dump(case.learn(case.new(), 0, ROWS)) == dump(case.whole)
    assert dump(case.fit()) == dump(case.fitted)


def test_reading_changes_nothing(case):
    for model in case.whole, case.fitted, case.new():
        before = dump(model)
        strange = [record | {"kind": "unseen", "other": 1.0} for record in case.probe]
        evaluation = Evaluation(model)
        evaluation.add(rows_of(model, case.records[280:], case.y[280:]))
        replies = [predict(model, rows_of(model, strange), []), weights(model, errors=True), evaluation.report()]
        json.dumps([*replies, summary.summary(model), summary.trace(model), summary.sample(model)], allow_nan=False)
        assert dump(model) == before


def test_refused_and_abandoned_versions_leave_no_trace(case):
    for start, model in (12, case.learn(case.new(), 0, 12)), (200, case.fitted), (280, case.whole):
        before = dump(model)
        detour = [{"a": 1.0, "kind": "detour", "stray": 0.5}, {"b": 1.5, "kind": "q"}, {"a": 1e200}]
        with pytest.raises(RowError) as refusal:
            learn(model, detour, case.y[:3])
        assert (refusal.value.index, refusal.value.code) == (2, "value_too_large")
        learn(model, detour[:2], case.y[:2], cuts=[1])
        assert dump(model) == before
        later = case.learn(model, start, start + 8, [1])
        assert dump(model) == before
        assert dump(later) == dump(case.learn(load(before), start, start + 8, [1]))


def test_a_file_resumes_exactly(case):
    kept = model = case.new()
    for start, stop in (0, 1), (1, 20), (20, 260), (260, ROWS):
        kept, model = case.learn(kept, start, stop), case.learn(load(dump(model)), start, stop)
    assert dump(load(dump(model))) == dump(kept)


def test_learn_carries_on_from_fit(case):
    known = [{name: record[name] for name in ("a", "b", "late")} | {"kind": "p"} for record in case.probe[:1]]
    rows = rows_of(case.fitted, known, case.y[:1])
    evaluation = Evaluation(case.fitted)
    evaluation.add(rows)
    learned = learning.learn(case.fitted, rows)
    # A textbook rule's scaler follows each row before it is scored.
    follows = case.fitted.spec.textbook and case.fitted.spec.standardize
    assert learned.outcomes[0, 0] == pytest.approx(evaluation.report()["metrics"]["loss"], abs=0.1 if follows else 1e-7)
    assert learned.model.state.rows == 201
    case.agree(case.learn(case.fitted, 200, ROWS, [1, 70, 71, 76]), case.learn(case.fitted, 200, ROWS))


def term(name, record):
    """A term's value, from its name alone."""
    if name.startswith("missing("):
        return float(record.get(name[len("missing(") : -1]) is None)
    if "=" in name:
        feature, level = name.split("=")
        return float(record[feature] == level)
    return math.prod(record[factor.split("^")[0]] ** int(factor.partition("^")[2] or 1) for factor in name.split("*"))


def test_reported_weights_give_the_predictions(case):
    for model in case.whole, case.fitted:
        reported, basis = weights(model), model.spec.basis
        if not model.config.is_linear:
            assert reported["terms"] == model.state.term_names()
            continue
        probe = [record for record in case.probe if record["kind"] != "s"]
        if basis is None or basis.type == "polynomial":
            x = np.array([[term(name, record) for name in reported["weights"]] for record in probe])
        else:
            terms = next(model.terms(rows_of(model, probe)))
            columns = dict(zip(model.state.term_names(), (terms @ np.eye(terms.shape[1])).T, strict=True))
            x = np.column_stack([term_of(columns, name, probe) for name in reported["weights"]])
        reply = predict(model, rows_of(model, probe), [])
        expected = np.array(reply.get("scores", reply["predictions"]))
        found = x @ np.array(list(reported["weights"].values())) + reported["bias"]
        assert_allclose(found, expected, rtol=0, atol=1e-7 * max(1, np.abs(expected).max()))


def term_of(columns, name, records):
    return columns[name] if name in columns else [term(name, record) for record in records]


@pytest.mark.parametrize(("name", "rule"), [(name, rule) for name in ALGORITHMS for rule in ALGORITHMS[name].rules])
def test_the_contract_holds_while_words_make_a_model_wide(name, rule):
    """On the way, rows turn from dense to sparse, and `auto` hands over to its linear-cost rule."""
    rng = np.random.default_rng(0)
    records = [{"a": rng.normal(), "note": " ".join(f"w{k}" for k in rng.integers(400, size=6))} for _ in range(130)]
    y = [int(record["a"] > 0) + (i > 110 and i % 3 == 0) for i, record in enumerate(records)]
    new = functools.partial(create, name, rule=rule, features={"a": "number", "note": "text"})
    early = learn(new(), records[:100], y[:100], cuts=[1, 20, 30, 70])
    before = scores(load(dump(early)), records)
    learn(early, records[:3:-9], y[:3:-9], cuts=[1, 2])
    cut, whole = learn(early, records[100:], y[100:], cuts=range(1, 20)), learn(new(), records, y)
    assert early.state.width() > 300
    assert_allclose(scores(early, records), before, rtol=1e-12)
    assert_allclose(scores(cut, records[:1]), scores(whole, records)[:1], rtol=1e-9, atol=1e-9)
    assert_allclose(scores(cut, records), scores(whole, records), rtol=1e-9, atol=1e-9)
