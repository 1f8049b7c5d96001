import numpy as np
import pytest
from scipy.integrate import solve_ivp
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel


@pytest.mark.parametrize("inputs", [1, 3, 20])
@pytest.mark.parametrize("apart", [0, 1e7])
def test_terms_follow_the_formula_at_a_large_offset(build, rng, inputs, apart):
    x = 1.7e9 + rng.normal(size=(30, inputs)) + apart * (np.arange(30) % 2)[:, None]
    scale = rng.uniform(2, 5, inputs)
    terms = build("rbf", x, centers=x[:6].tolist(), scale=scale.tolist()).expand(x)
    np.testing.assert_allclose(terms, np.exp(-np.square((x[:, None] - x[:6]) / scale).sum(axis=2)), atol=1e-13)


def test_a_centre_at_each_row_gives_the_kernel_matrix(build, rng):
    x = rng.normal(size=(30, 2)) * [1, 100]
    terms = build("rbf", x, standardize=True, centers="data", scale=2).expand(x)
    np.testing.assert_allclose(terms, rbf_kernel(x / x.std(axis=0), gamma=1 / 4), atol=1e-13)


def test_a_grid_spans_the_ranges(build):
    basis = build("rbf", [[0, 0]], grid=[2, 3], ranges=[[0, 1], [10, 30]])
    assert basis.centers.tolist() == [[0, 10], [0, 20], [0, 30], [1, 10], [1, 20], [1, 30]]


def test_a_count_finds_the_clusters_and_never_repeats_a_centre(build, rng):
    means = np.array([[0, 0], [5, 9_000], [10, 0]])
    x = np.repeat(means, 100, axis=0) + rng.normal(size=(300, 2)) * [0.05, 50]
    np.testing.assert_allclose(build("rbf", x, centers=3).centers, x.reshape(3, 100, 2).mean(axis=1), atol=1e-9)
    assert build("rbf", np.repeat(means, 9, axis=0), centers=10).width == 3


@pytest.mark.parametrize("sample", [256, 4_000])
def test_bananas(build, data, sample):
    table = np.loadtxt(data / "streams/bananas.csv", delimiter=",", skiprows=1)
    x, y = table[:, :2] * [1, 1e4], table[:, 2]
    terms = build("rbf", x[:sample]).expand(x)
    model = LogisticRegression(C=1e8, solver="newton-cholesky").fit(terms[:4_000], y[:4_000])
    assert model.score(terms[4_000:], y[4_000:]) >= 0.88


@pytest.mark.parametrize("seed", range(5))
def test_the_pendulums_error_falls_tenfold(build, seed):
    def motion(_, state):
        return [state[1], -49 * np.sin(state[0]) - state[1] / 1.5]

    rng = np.random.default_rng(seed)
    x = rng.permutation(solve_ivp(motion, (0, 10), [2.5, 0], t_eval=np.arange(0, 10, 0.025), rtol=1e-6).y.T)
    y = motion(0, x.T)[1] + rng.normal(size=400)
    linear, curved = (
        np.mean((LinearRegression().fit(terms[:200], y[:200]).predict(terms[200:]) - y[200:]) ** 2)
        for terms in (x, build("rbf", x[:200], seed).expand(x))
    )
    assert curved < linear / 10
