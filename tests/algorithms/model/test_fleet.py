"""Fleets against exact Bayesian filters that are told the truth, and against separate regressions."""

from itertools import pairwise

import numpy as np
import pytest
from msgspec.structs import replace
from pydantic import ValidationError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from algorithms.data.rows import Rows, coded
from algorithms.model import fitting
from algorithms.model.catalog import SPECS
from algorithms.model.fleet import members
from algorithms.model.folds import cross_validated
from algorithms.model.learning import learn
from algorithms.model.model import Model
from algorithms.model.predict.inference import Asked, predict
from algorithms.model.stored import codec, snapshot
from algorithms.numerics.errors import InvalidInput, NotFound, RowError
from algorithms.numerics.limits import Limits
from algorithms.numerics.partitions import LocalPartitions

NAMES = "a", "b", "c"
TYPICAL = np.array([0.5, 1.0, -1.0, 0.3])


def fleet(algorithm="linear_regression", limits=None, **spec):
    return Model.create(SPECS.validate_python({"algorithm": algorithm, "by": "device", **spec}), limits)


def world(size, count, spread, seed=0):
    """Each row's member, its features after a constant, and its true score."""
    rng = np.random.default_rng(seed)
    who, z = rng.integers(size, size=count), np.column_stack([np.ones(count), rng.normal(size=(count, 3))])
    return rng, who, z, (z * (TYPICAL + spread * rng.normal(size=(size, 4)))[who]).sum(axis=1)


def rows_of(who, z, y=None, labels=None, **words):
    """In units and at offsets that a fleet has to find for itself."""
    columns = {name: coded(values) for name, values in {"device": [f"d{each}" for each in who], **words}.items()}
    y, labels = None if y is None else y.reshape(len(who), -1), None if labels is None else coded(labels.tolist())
    return Rows(NAMES, z[:, 1:] * [1e-3, 1, 1e4] + [5, -1e3, 0], columns, y=y, labels=labels)


def fitted(model, rows):
    return fitting.fit(model.config, LocalPartitions(list(fitting.numbered([rows]))))


def reloaded(model):
    packed = codec.pack(snapshot.Snapshot(**snapshot.stored_fields(model, model.state)))
    return snapshot.restored(codec.unpack(packed, snapshot.Snapshot), model.config.limits, trusted=False)


def bayes_losses(who, z, y, spread):
    """A Kalman filter for each member, from the true prior and with the true noise."""
    means, covariances = np.tile(TYPICAL, (who.max() + 1, 1)), np.tile(spread**2 * np.eye(4), (who.max() + 1, 1, 1))
    errors = np.empty(len(y))
    for i, each in enumerate(who):
        gain, errors[i] = covariances[each] @ z[i], y[i] - means[each] @ z[i]
        means[each] += gain * errors[i] / (1 + gain @ z[i])
        covariances[each] -= np.outer(gain, gain) / (1 + gain @ z[i])
    return errors**2 / 2


@pytest.mark.parametrize(("size", "spread"), [(2_000, 0.5), (300, 0.001), (20, 30.0), (3, 1_000.0), (1, 1.0)])
@pytest.mark.parametrize("grouped", [False, True])
def test_a_stream_comes_close_to_the_filter_that_knows_the_fleet(size, spread, grouped):
    rng, who, z, truth = world(size, 6_000, spread)
    order = np.argsort(who, kind="stable") if grouped else np.arange(len(who))
    who, z, y = who[order], z[order], truth[order] + rng.normal(size=len(who))
    late = slice(5_000 if size == 3 else 3_000, None)
    losses = learn(fleet(), rows_of(who, z, y)).outcomes[late, 0]
    assert losses.mean() < (1.3 if grouped and size == 20 else 1.05) * bayes_losses(who, z, y, spread)[late].mean()


def test_a_member_unlike_all_the_others_ends_as_its_own_regression():
    rng, who, z, truth = world(30, 12_000, 0.0)
    y = np.where(who == 0, z @ [40, -20, 0, 9], truth) + rng.normal(size=len(who))
    model = learn(fleet(), rows_of(who, z, y)).model
    own = rows_of(who[who == 0], z[who == 0])
    alone = z[who == 0] @ np.linalg.lstsq(z[who == 0], y[who == 0])[0]
    assert np.abs(model.scores(own)[:, 0] - alone).mean() < 0.2


def test_a_member_that_changes_is_listed_as_worst_and_then_followed():
    rng, who, z, truth = world(10, 12_000, 1.0)
    errors = rng.normal(size=len(who))
    noise = np.square(errors[-2_000:][who[-2_000:] == 4]).mean() / 2
    y = truth + errors + (who == 4) * (np.arange(len(who)) >= 8_000) * (z @ [5, 0, -8, 0])
    rows = rows_of(who, z, y)
    changing = learn(fleet(), rows[:8_200]).model
    assert members.worst(changing, 0, 1, 1)["members"][0]["key"] == "d4"
    assert learn(changing, rows[8_200:]).outcomes[-2_000:, 0][who[-2_000:] == 4].mean() < 1.25 * noise


def test_glitches_spoil_no_member():
    rng, who, z, truth = world(30, 6_000, 1.0)
    y, sent = truth + rng.normal(size=len(who)), z.copy()
    y[500::700], sent[800::700, 2] = 1e12, -1e9
    model = learn(fleet(), rows_of(who, sent, y)).model
    assert np.square(model.scores(rows_of(who, z))[:, 0] - truth).mean() < 0.05


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize(("place", "value"), [("target", 1e12), ("column", -1e12), ("column", 200), ("late", 1e9)])
@pytest.mark.parametrize("size", [1, 10])
def test_glitches_among_the_first_rows_spoil_nothing(family, place, value, size):
    rng, who, z, truth = world(size, 800, 1.0)
    truth = truth if family == "gaussian" else 2 + 0.3 * truth
    y = truth + rng.normal(size=len(who)) if family == "gaussian" else 1.0 * rng.poisson(np.exp(truth))
    start = 100 * (place == "late")

    def error(glitches, fit):
        sent, targets = z.copy(), y.copy()
        sent[:start, 2] = np.nan
        order = np.random.default_rng(fleet().spec.seed).permutation(len(y)) if fit else np.arange(len(y))
        (targets if place == "target" else sent[:, 2])[order[start:][glitches]] = value
        rows, blank = rows_of(who, sent, targets), fleet(family=family)
        model = fitted(blank, rows) if fit else learn(blank, rows).model
        return np.square(model.scores(rows_of(who, z))[:, 0] - truth).mean()

    members_first = np.unique(who[start:], return_index=True)[1][::4]
    for fit in [False] if start else [False, True]:
        clean = error([], fit)
        for glitches in [0], [1], [2], [3], [15], [16], [0, 7], members_first:
            assert error(glitches, fit) < 1.5 * clean, (glitches, fit)


def test_a_first_count_far_above_the_rest_is_soon_outweighed():
    rng, who, z, _ = world(1, 1_000, 0.0)
    rows = rows_of(who, z, np.append(200.0, rng.poisson(7, 999)))
    assert np.abs(learn(fleet(family="poisson"), rows).model.scores(rows) - np.log(7)).max() < 0.3


@pytest.mark.parametrize("family", ["poisson", "gamma", "tweedie"])
def test_families_with_a_log_link_find_each_members_mean(family):
    rng, who, z, truth = world(20, 8_000, 1.0)
    mean = np.exp(4 + 0.3 * truth)
    y = rng.gamma(9, mean / 9) if family == "gamma" else rng.poisson(mean).astype(float)
    model = learn(fleet(family=family), rows_of(who, z, y)).model
    assert np.abs(model.scores(rows_of(who, z))[:, 0] - np.log(mean)).mean() < 0.04


@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_rare_huge_targets_are_not_taken_for_differences_between_members(family):
    excess = []
    for seed in range(4):
        rng, who, z, truth = world(100, 8_000, 1.0, seed)
        mean = np.exp(1 + 0.3 * truth)
        y = mean * rng.lognormal(-2, 2, len(who))
        rows = rows_of(who, z, y if family == "gamma" else 1.0 * rng.poisson(y))
        ratio = (mean / learn(fleet(family=family), rows).outcomes[:, 1])[4_000:]
        excess.append(np.mean(ratio - np.log(ratio) - 1))
    assert np.mean(excess) < 0.3


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("spread", [0.3, 2.0])
def test_classifiers_do_as_well_as_separate_or_pooled_regressions(classes, spread):
    rng, who, z, truth = world(15, 9_000, spread)
    scores = np.column_stack([0 * truth, truth, z[:, 3] * (who % 3 - 1) * spread][:classes])
    labels = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    rows, seen = rows_of(who, z, labels=labels), np.arange(len(who)) < 3_000
    separate = np.empty(scores.shape)
    for each in range(15):
        own = LogisticRegression().fit(z[seen & (who == each)], labels[seen & (who == each)])
        separate[who == each] = own.predict_proba(z[who == each])
    pooled = LogisticRegression().fit(z[seen], labels[seen]).predict_proba(z)
    best = min(log_loss(labels[~seen], each[~seen]) for each in (separate, pooled))
    blank = fleet("logistic_regression")
    for model in learn(blank, rows[:3_000]).model, fitted(blank, rows[:3_000]):
        assert log_loss(labels[~seen], predict(model, rows[3_000:], [])["probabilities"]) < 1.03 * best


@pytest.mark.parametrize("family", ["logistic", "poisson"])
def test_long_runs_without_a_rare_event_are_not_taken_for_drift(family):
    rng, who, z, _ = world(50, 24_000, 0.0)
    events = (rng.random(len(who)) < 0.01) * 1
    if family == "logistic":
        model = learn(fleet("logistic_regression", classes=[0, 1]), rows_of(who, z, labels=events)).model
    else:
        model = learn(fleet(family=family), rows_of(who, z, 1.0 * events)).model
    assert np.abs(model.scores(rows_of(who, z)) - np.log(0.01)).mean() < 0.5


def test_members_whose_columns_lie_far_apart_find_their_own_slopes():
    rng, who, z, truth = world(20, 12_000, 1.0)
    rows = rows_of(who, z + 1e3 * who[:, None], truth + rng.normal(size=len(who)))
    assert learn(fleet(), rows).outcomes[-3_000:, 0].mean() < 0.6


def test_a_log_link_finds_targets_far_from_1():
    rng, who, z, _ = world(50, 6_000, 0.0)
    model = learn(fleet(family="gamma"), rows_of(who, z, rng.gamma(2, 0.5e-9, len(who)))).model
    assert np.abs(model.scores(rows_of(who, z)) - np.log(1e-9)).mean() < 0.3


def test_members_recover_from_a_run_of_wild_targets():
    rng, who, z, truth = world(10, 6_000, 1.0)
    y = truth + rng.normal(size=len(who))
    y[2_000:2_100] = 1e6
    assert learn(fleet(), rows_of(who, z, y)).outcomes[-1_500:, 0].mean() < 0.6


def eventful(algorithm):
    """Rows with gaps, weights, glitches, a late column, a category past the own columns, and a late third class."""
    rng, who, z, truth = world(40, 900, 1.0)
    level = (rng.random(900) * np.linspace(1, 300, 900)).astype(int)
    y, labels = np.column_stack([truth + level % 3, -truth]), (truth > 0) + (truth > 2) * (np.arange(900) > 300) * 1
    targets = {"y": y} if algorithm == "linear_regression" else {"labels": labels}
    rows = rows_of(who, z, **targets, place=[f"p{each}" for each in level])
    rows.numbers[:70, 1] = rows.numbers[::13, 0] = np.nan
    y[:2, 1] = rows.numbers[70:72, 1] = 1e9
    return replace(rows, weight=rng.choice([0.0, 1.0, 1.0, 2.0], 900))


@pytest.mark.parametrize("algorithm", ["linear_regression", "logistic_regression"])
def test_results_ignore_cuts_reloads_and_abandoned_versions(algorithm):
    rows, model, outcomes = eventful(algorithm), fleet(algorithm), []
    whole = learn(model, rows)
    for start, stop in pairwise([*range(12), 69, 70, 71, 255, 400, 401, 650, 900]):
        learn(model, rows[600:640])
        model, outcome, _ = learn(model, rows[start:stop])
        outcomes.append(outcome)
        model = reloaded(model) if stop % 2 else model
    assert np.array_equal(np.concatenate(outcomes), whole.outcomes)
    assert codec.pack(model.state.fleet) == codec.pack(whole.model.state.fleet)


def test_levels_past_the_own_columns_are_learned_by_the_whole_fleet():
    rng, who, z, truth = world(100, 20_000, 1.0)
    level, effects = rng.integers(200, size=len(who)), 2 * rng.normal(size=200)
    rows = rows_of(who, z, truth + effects[level] + rng.normal(size=len(who)), place=[f"p{each}" for each in level])
    model = learn(fleet(), rows[:18_000]).model
    errors = model.scores(rows[18_000:])[:, 0] - rows.y[18_000:, 0]
    assert np.square(errors).mean() < 1.5
    assert model.scores(rows[18_000:18_001])[0] == pytest.approx(learn(model, rows[18_000:18_001]).outcomes[0, 1:])


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_many_categories_do_not_unsettle_targets_far_from_0(family):
    rng, who, z, truth = world(20, 1_500, 0.3)
    words = {f"w{at}": rng.choice([*"pqrs"], len(who), p=[0.7, 0.1, 0.1, 0.1]).tolist() for at in range(40)}
    logs = 12 + 0.1 * (truth + rng.normal(size=len(who)))
    learned = learn(fleet(family=family), rows_of(who, z, logs if family == "gaussian" else np.exp(logs), **words))
    predicted = learned.outcomes[:, 1] if family == "gaussian" else np.log(learned.outcomes[:, 1])
    assert np.std((predicted - logs)[-500:]) < 0.14


def test_fit_ignores_a_sorted_order_and_cv_scores_each_row_by_its_member():
    rng, who, z, truth = world(50, 3_000, 2.0)
    rows = rows_of(who, z, truth + rng.normal(size=len(who)))
    parts = LocalPartitions(list(fitting.numbered([rows[np.argsort(rows.y[:, 0])]])))
    model = reloaded(cross_validated(fitting.fit(fleet().config, parts), parts, 3, False))
    assert np.square(model.scores(rows)[:, 0] - truth).mean() < 0.1
    assert 0.85 < model.state.report.metrics["mse"] < 1 < model.state.report.held_out["mse"] < 1.25
    assert learn(model, rows[:500]).outcomes[:, 0].mean() < 0.55


def test_intervals_cover_quiet_noisy_and_new_members():
    rng, who, z, truth = world(400, 40_000, 1.0)
    y = truth + rng.normal(size=len(who)) * np.where(who % 2, 0.5, 2.0)
    rows, seen = rows_of(who, z, y), (np.arange(len(who)) < 30_000) & (who < 300)
    reply = predict(learn(fleet(), rows[np.flatnonzero(seen)]).model, rows, notices := [], Asked(0.9))
    covered = (np.array(reply["lower"]) < y) & (y < np.array(reply["upper"]))
    for half in 0, 1:
        assert 0.87 < covered[(who < 300) & (who % 2 == half) & ~seen].mean() < 0.96
    assert covered[who >= 300].mean() > 0.9
    assert [notice.code for notice in notices] == ["new_member"]


def test_a_members_weights_give_its_predictions_until_it_is_deleted():
    rng, who, z, truth = world(6, 600, 1.0)
    rows = rows_of(who, z, truth + rng.normal(size=len(who)))
    first = model = learn(fleet(), rows).model
    before, typical = model.scores(rows)[:, 0], model.scores(rows_of(who + 6, z))[:, 0]
    for each in range(6):
        found, own = members.member(model, f"d{each}"), who == each
        assert (found["n_samples"], found["last_row"]) == (own.sum(), np.flatnonzero(own)[-1] + 1)
        assert found["bias"] + rows.numbers[own] @ list(found["weights"].values()) == pytest.approx(before[own])
        model = members.without(model, f"d{each}")
        assert np.array_equal(reloaded(model).scores(rows)[:, 0], np.where(who <= each, typical, before))
        assert members.worst(model, 0, 9, 1)["total"] == model.state.fleet.size == 5 - each
        with pytest.raises(NotFound):
            members.member(model, f"d{each}")
    assert np.array_equal(first.scores(rows)[:, 0], before)
    assert members.member(learn(model, rows[:1]).model, f"d{who[0]}")["n_samples"] == 1


def test_a_row_costs_only_its_own_member():
    _, who, z, truth = world(5_000, 10_000, 1.0)
    rows = rows_of(who, z, truth)
    model = learn(learn(fleet(), rows).model, rows[:1]).model
    tables = [each.state.fleet.lines.members._node.array for each in (model, learn(model, rows[1:2]).model)]
    assert tables[0] is tables[1]


def test_rows_without_a_key_and_members_past_the_limit_are_refused_at_their_row():
    rows = rows_of(range(9_000), np.ones((9_000, 4)), np.ones(9_000))
    small = fleet(limits=Limits(max_memory=1 << 20))
    with pytest.raises(RowError, match="room for") as error:
        learn(small, rows)
    assert learn(small, rows[: error.value.index]).model.state.fleet.size == error.value.index > 300
    rows.coded["device"].codes[7] = -1
    with pytest.raises(RowError, match="no 'device'") as error:
        learn(small, rows[:9])
    assert error.value.index == 7


@pytest.mark.parametrize(
    "spec",
    [{"algorithm": "svm"}, {"family": "huber"}, {"rule": "sgd"}, {"l2": 1.0}, {"basis": {"type": "rbf"}},
     {"features": ["device", "a"]}, {"interactions": [["device", "a"]]}],
)  # fmt: skip
def test_what_a_fleet_cannot_do_is_refused_at_creation(spec):
    with pytest.raises(ValidationError, match="`by`"):
        fleet(**spec)


@pytest.mark.parametrize("part", ["pool", "priors", "own", "columns"])
def test_a_file_whose_parts_do_not_fit_is_refused(part):
    model = learn(fleet(), eventful("linear_regression")).model
    lines = model.state.fleet.lines
    setattr(lines, part, getattr(lines, part)[..., :-1].copy())
    with pytest.raises(InvalidInput, match="members"):
        reloaded(model)
