"""A list of bases, each with its columns and its own penalty."""

import numpy as np
import pytest
from pydantic import ValidationError
from scipy.optimize import minimize
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import Lasso, LinearRegression, Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, PolynomialFeatures

from algorithms.model import learning
from algorithms.model.explain.contributions import Explainer
from algorithms.model.explain.effects import effects
from algorithms.model.reports.summary import fit_results
from algorithms.model.reports.weights import weights
from algorithms.numerics.errors import InvalidInput, LimitExceeded
from algorithms.numerics.limits import Limits
from tests.algorithms.blocks import create, dump, fit, learn, load, named, rows_of, scores

CENTRES = [[-1.0, 0.0], [0.0, 1.0], [1.0, -0.5], [0.5, 1.5]]
CURVE = {"type": "polynomial", "degree": 3, "columns": ["a"]}
BUMPS = {"type": "rbf", "columns": ["c", "b"], "centers": CENTRES, "scale": 1.0}
NAMES = ["a", "a^2", "a^3", "rbf1", "rbf2", "rbf3", "rbf4", "d", "town=1", "town=2"]


def table(count=400, seed=0):
    """Records, their terms as scikit-learn makes them, and a target."""
    rng = np.random.default_rng(seed)
    x = np.column_stack([rng.normal([1, 0, 0, 50], [1, 1, 1, 10], (count, 4)), rng.integers(3, size=count)])
    oracle = ColumnTransformer(
        [
            ("curve", PolynomialFeatures(3, include_bias=False), [0]),
            ("bumps", FunctionTransformer(lambda points: rbf_kernel(points, CENTRES, gamma=1.0)), [2, 1]),
            ("rest", "passthrough", [3]),
            ("town", OneHotEncoder(drop="first", sparse_output=False), [4]),
        ]
    )
    terms = oracle.fit_transform(x)
    y = terms @ [1, -0.5, 0.1, 2, -2, 1, 3, 0.05, 1, -1] - 3 + 0.3 * rng.normal(size=count)
    return [record | {"town": f"{town:.0f}"} for record, town in zip(named(x[:, :4]), x[:, 4], strict=True)], terms, y


def with_first_level(terms):
    return np.insert(terms, 8, 1 - terms[:, 8:].sum(axis=1), axis=1)


def coefficients(model):
    found = weights(model)
    return np.array([found["bias"], *found["weights"].values()])


def ridge(terms, y, l2):
    """The closed form, with an l2 for each term."""
    x = np.column_stack([np.ones(len(y)), terms])
    return np.linalg.solve(x.T @ x / len(y) + np.diag([0, *l2]), x.T @ y / len(y))


@pytest.mark.parametrize(("train", "spec"), [(fit, {}), (fit, {"l2": 0.0}), (learn, {"rule": "rls"})])
def test_the_weights_are_those_of_a_column_transformer(train, spec):
    records, terms, y = table()
    model, oracle = train(create(basis=[CURVE, BUMPS], **spec), records, y), LinearRegression().fit(terms, y)
    found = weights(model)
    assert found["weights"] == pytest.approx(dict(zip(NAMES, oracle.coef_, strict=True)))
    assert found["bias"] == pytest.approx(oracle.intercept_)
    new, new_terms, _ = table(30, seed=1)
    np.testing.assert_allclose(scores(model, new)[:, 0], oracle.predict(new_terms), atol=1e-8)
    assert not model.state.notices


def test_the_standard_errors_are_in_the_units_sent():
    records, terms, y = table()
    x = np.column_stack([np.ones(len(y)), terms])
    variance = np.linalg.lstsq(x, y)[1][0] / (len(y) - x.shape[1])
    statistics = fit_results(fit(create(basis=[CURVE, BUMPS]), records, y))["statistics"]
    expected = np.sqrt(variance * np.linalg.inv(x.T @ x).diagonal())
    np.testing.assert_allclose(list(statistics["std_errors"]["weights"].values()), expected[1:])
    assert list(statistics["p_values"]["weights"]) == NAMES


@pytest.mark.parametrize("standardize", [None, True])
def test_the_models_penalty_covers_every_term(standardize):
    records, terms, y = table()
    terms, d = with_first_level(terms), terms[:, 7]
    if standardize:
        terms, basis = np.column_stack([terms[:, 0], d]), CURVE | {"degree": 1}
        records = [{"a": record["a"], "d": record["d"]} for record in records]
        terms /= terms.std(axis=0)
    else:
        basis = [CURVE, BUMPS]
    model = fit(create(basis=basis, l2=0.1, standardize=standardize), records, y)
    np.testing.assert_allclose(scores(model, records)[:, 0], Ridge(0.1 * len(y)).fit(terms, y).predict(terms))


@pytest.mark.parametrize(("curve", "bumps", "rest"), [(0.5, 0.01, 0.1), (0.0, None, 0.1), (None, 0.05, None)])
def test_each_basis_has_its_own_penalty(curve, bumps, rest):
    records, terms, y = table()
    model = fit(create(basis=[CURVE | {"l2": curve}, BUMPS | {"l2": bumps}], l2=rest), records, y)
    terms = with_first_level(terms) if rest else terms
    l2 = np.repeat([(rest or 0) if own is None else own for own in (curve, bumps, None)], [3, 4, terms.shape[1] - 7])
    np.testing.assert_allclose(coefficients(model), ridge(terms, y, l2), rtol=1e-8)
    assert "p_values" not in fit_results(model)["statistics"]
    assert fit_results(model)["statistics"]["rank"] is None


def test_so_it_has_in_logistic_regression():
    records, terms, y = table()
    signs, l2 = (
        np.where(y + np.random.default_rng(1).logistic(size=len(y)) > 1, 1, -1),
        np.repeat([0, 0.02, 0], [4, 4, 3]),
    )
    x = np.column_stack([np.ones(len(y)), terms])

    def objective(w):
        margins = signs * (x @ w)
        return np.logaddexp(0, -margins).mean() + l2 @ w**2 / 2, l2 * w - x.T @ (signs / (1 + np.exp(margins))) / len(y)

    model = fit(create("logistic_regression", basis=[CURVE, BUMPS | {"l2": 0.02}]), records, signs.tolist())
    best = minimize(objective, np.zeros(11), jac=True, options={"gtol": 1e-10}).x
    np.testing.assert_allclose(coefficients(model), best, atol=1e-5)


def test_rare_levels_beside_a_penalised_basis_still_get_a_penalty():
    records, _, y = table()
    records = [record | {"town": f"town {at % 80}"} for at, record in enumerate(records)]
    model = fit(create("logistic_regression", basis=BUMPS | {"l2": 0.01}), records, (y > 1).tolist())
    assert "penalty_chosen" in [notice.code for notice in model.state.notices]
    assert np.abs(coefficients(model)).max() < 10


@pytest.mark.parametrize("unit", [1.0, 1e12])
def test_few_counts_beside_a_penalised_basis_do_not_run_away(unit):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(1_030, 8)), np.zeros(30)
    y[:4] = unit * np.array([1, 2, 1, 3])
    basis = [{"type": "rbf", "columns": ["a"], "centers": 5, "l2": 1.0}]
    model = fit(create(family="poisson", basis=basis), named(x[:30]), y)
    assert model.state.l2 > 0
    assert np.exp(scores(model, named(x[30:]))).mean() < y.max()


def test_free_terms_beside_a_penalised_basis_are_reported_if_they_separate_or_repeat():
    x = np.random.default_rng(0).normal(size=(60, 2))
    records, basis = named(np.column_stack([x, 2 * x[:, 1]])), [{"type": "rbf", "columns": ["a"], "l2": 1.0}]
    model = fit(create("logistic_regression", basis=basis, l2=0), records, (x[:, 1] > 0).tolist())
    assert {"separable", "rank_deficient"} <= {notice.code for notice in model.state.notices}


@pytest.mark.parametrize("own", [0.5, 0.0])
def test_auto_chooses_the_penalty_of_the_other_terms_alone(own):
    records, terms, y = table()
    model = fit(create(basis=[CURVE | {"l2": own}, BUMPS], l2="auto"), records, y)
    l2, terms = model.state.l2, with_first_level(terms)
    assert 0 < l2 < 0.01
    expected = ridge(terms, y, [own] * 3 + [l2] * 4 + [l2 * terms[:, 7].var()] + [l2] * 3)
    np.testing.assert_allclose(coefficients(model), expected, rtol=1e-7)


def test_with_no_other_terms_auto_has_nothing_to_choose():
    x = np.random.default_rng(0).normal(size=(1_000, 2))
    model = fit(create(basis=CURVE | {"l2": 0.1}, l2="auto"), named(x[:50, :1]), x[:50, 0])
    assert model.state.l2 == 0
    model = learn(model, named(x), x @ [1, 2])
    assert weights(model)["weights"]["b"] == pytest.approx(2, abs=0.05)


@pytest.mark.parametrize(
    ("rule", "fitted", "tolerance"), [("auto", 0, 0.03), ("auto", 200, 0.03), ("adaptive", 0, 0.1)]
)
def test_learn_keeps_to_each_penalty(rule, fitted, tolerance):
    records, terms, y = table(4_000)
    model = create(basis=[CURVE | {"l2": 1e-4}, BUMPS | {"l2": 0.2}], rule=rule, l2=0.0)
    model = fit(model, records[:fitted], y[:fitted]) if fitted else model
    whole, cut = (learn(model, records[fitted:], y[fitted:], cuts=cuts) for cuts in ((), (3, 100, 700)))
    expected = ridge(terms, y, np.repeat([1e-4, 0.2, 0], [3, 4, 3]))
    np.testing.assert_allclose(coefficients(whole)[4:8], expected[4:8], atol=tolerance)
    assert np.std(scores(whole, records)[:, 0] - terms @ expected[1:]) < 2 * tolerance
    np.testing.assert_allclose(coefficients(cut), coefficients(whole), rtol=1e-6)


@pytest.mark.parametrize("train", [fit, learn])
@pytest.mark.parametrize("algorithm", ["linear_regression", "logistic_regression", "svm", "gaussian_bayes"])
def test_dense_and_sparse_bases_are_explained_and_stored(algorithm, train):
    records, _, y = table()
    y = y if algorithm == "linear_regression" else (y > 1).tolist()
    tiles = {"type": "cmac", "columns": ["b", "c", "town"], "size": 64, "tilings": 4}
    model = train(create(algorithm, basis=[CURVE, tiles]), records, y)
    explainer = Explainer(model)
    found = explainer.reported(scores(model, records))
    assert np.corrcoef(found, y)[0, 1] > 0.6
    shares = explainer.contributions(rows_of(model, records[:20]))
    assert set(shares[0]) == {"a", "b", "c", "d", "town"}
    np.testing.assert_allclose([explainer.baseline + sum(row.values()) for row in shares], found[:20], atol=1e-8)
    copied, kept = (scores(learn(each, records[:5], y[:5]), records) for each in (load(dump(model)), model))
    np.testing.assert_allclose(copied, kept, rtol=1e-9)


def test_a_column_that_no_basis_names_is_explained_by_its_weight():
    records, terms, y = table()
    model = fit(create(basis=[CURVE, BUMPS]), records, y)
    slope, d = weights(model)["weights"]["d"], terms[:, 7]
    shares = Explainer(model).contributions(rows_of(model, records))
    np.testing.assert_allclose([row["d"] for row in shares], slope * (d - d.mean()))
    assert [sorted(pair["columns"]) for pair in effects(model, 9)["pairs"]] == [["b", "c"]]


@pytest.mark.parametrize("train", [fit, learn])
def test_its_units_do_not_matter(train):
    records, _, y = table()
    small = [record | {"d": 1e-7 * record["d"] + 3} for record in records]
    usual, moved = (scores(train(create(basis=BUMPS, l2="auto"), each, y), each) for each in (records, small))
    np.testing.assert_allclose(moved, usual, atol=1e-5)


def test_a_chosen_l1_weighs_powers_by_their_deviations():
    records, terms, y = table()
    records, terms = [record | {"a": 1e4 * record["a"]} for record in records], with_first_level(terms)
    model = fit(create(basis=[CURVE, BUMPS], l1="auto"), records, y)
    terms[:, [0, 1, 2, 7]] /= terms[:, [0, 1, 2, 7]].std(axis=0)
    oracle = Lasso(fit_results(model)["statistics"]["l1"], tol=1e-10, max_iter=100_000).fit(terms, y)
    np.testing.assert_allclose(scores(model, records)[:, 0], oracle.predict(terms), atol=1e-4)
    assert oracle.score(terms, y) > 0.9


def test_nor_do_a_polynomials_units_matter_without_a_bias():
    records, _, y = table()
    large = [record | {"a": 1e4 * record["a"]} for record in records]
    usual, moved = (scores(fit(create(basis=CURVE, l2="auto", bias=False), each, y), each) for each in (records, large))
    np.testing.assert_allclose(moved, usual, atol=1e-5)


def test_one_basis_is_the_list_of_one():
    records, _, y = table()
    alone, in_list = (fit(create(basis=each), records, y) for each in ({"type": "rbf"}, [{"type": "rbf"}]))
    assert weights(alone) == weights(in_list)


def test_bases_may_share_a_column_and_never_a_name():
    records, _, y = table()
    waves = {"type": "fourier", "order": 1, "columns": ["a"]}
    model = fit(create(basis=[CURVE, waves, BUMPS, BUMPS | {"columns": ["a", "d"]}], l2=0.1), records, y)
    names = model.state.term_names()
    assert names[:5] == ["a", "a^2", "a^3", "cos(a)", "sin(a)"]
    assert names[5:13] == [f"rbf{j}{place}" for place in ("", "#4") for j in range(1, 5)]


def test_nor_does_a_column_share_a_name_with_a_basis():
    records, _, y = table()
    records = [record | {"rbf1": record["d"] ** 2} for record in records]
    basis = [{"type": "polynomial", "columns": ["a", "b"]}, BUMPS]
    model = fit(create(basis=basis, interactions=[["a", "b"]], l2=0.1), records, y)
    found = weights(model)["weights"]
    assert list(found)[:9] == ["a", "b", "a^2", "a*b", "b^2", "rbf1", "rbf2", "rbf3", "rbf4"]
    assert set(list(found)[9:]) == {"d", "rbf1#3", "a*b#3", "town=0", "town=1", "town=2"}
    assert found["a*b#3"] == pytest.approx(found["a*b"])


def test_a_date_gives_its_days_and_keeps_its_waves():
    days = np.arange(200)
    records = [{"when": str(np.datetime64("2024-01-01") + day)} for day in days]
    y = (days / 100) ** 2 + (days % 7 == 3)
    model = fit(create(basis={"type": "polynomial", "columns": ["when"]}), records, y)
    assert model.state.term_names()[:3] == ["when", "when^2", "cos(when:week)"]
    np.testing.assert_allclose(scores(model, records)[:, 0], y, atol=1e-6)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"basis": []}, "at least 1 item"),
        ({"basis": [{"type": "auto"}, CURVE]}, "no other basis beside it"),
        ({"basis": {"type": "auto", "columns": ["a"]}}, "takes no `columns`"),
        ({"basis": CURVE | {"columns": ["a", "a"]}}, "each feature once"),
        ({"basis": CURVE | {"l2": 1.0}, "rule": "rls"}, "give one `l2` for the whole model"),
        ({"basis": CURVE | {"l2": 1.0}, "l1": 0.1}, "no `l1`"),
        ({"basis": CURVE | {"l2": 1.0}, "algorithm": "svm"}, "needs either regression"),
    ],
)
def test_what_does_not_compose_is_refused(spec, message):
    with pytest.raises(ValidationError, match=message):
        create(**spec)


@pytest.mark.parametrize("blank", [1, 100, 300])
def test_a_basis_with_options_by_input_waits_for_all_its_columns(blank):
    records, terms, y = table(2_000)
    records[:blank] = [record | {"b": None} for record in records[:blank]]
    model = learn(create(basis=[CURVE, BUMPS]), records, y)
    found = weights(model)["weights"]
    if blank < 256:
        best = ridge(terms[blank:], y[blank:], np.zeros(10))
        np.testing.assert_allclose([found[name] for name in NAMES], best[1:], atol=0.15)
    else:
        assert set(found) - {"missing(b)"} == {"a", "a^2", "a^3", "b", "c", "d", "town=1", "town=2"}


def test_an_empty_column_is_not_offered_in_its_own_place():
    records, _, y = table(50)
    with pytest.raises(InvalidInput, match=r"names 'a', but .* no value in it. The features are 'b', 'c', 'd', 'town'"):
        fit(create(basis=[CURVE, CURVE]), [record | {"a": None} for record in records], y)


@pytest.mark.parametrize("train", [fit, learn])
def test_a_refusal_says_which_basis_is_at_fault(train):
    records, _, y = table(50)
    with pytest.raises(InvalidInput, match=r"^Basis 3 of the list \(rbf\): The basis' `scale` has length 3"):
        train(create(basis=[CURVE, BUMPS, BUMPS | {"scale": [1, 2, 3]}]), records, y)


def test_columns_that_a_basis_cannot_take():
    records, _, y = table(50)
    misspelt, worded = (create(basis=[BUMPS, CURVE | {"columns": [name]}]) for name in ("e", "town"))
    with pytest.raises(InvalidInput, match="The basis names 'e', but"):
        fit(misspelt, records, y)
    assert [each.code for each in learning.learn(misspelt, rows_of(misspelt, records, y)).notices] == ["unmatched_name"]
    for train in fit, learn:
        with pytest.raises(InvalidInput, match="expands numbers only, and 'town' is read as category"):
            train(worded, records, y)
    with pytest.raises(LimitExceeded, match="more than 6 terms"):
        create(basis=[CURVE, BUMPS], limits=Limits(max_features=6))
