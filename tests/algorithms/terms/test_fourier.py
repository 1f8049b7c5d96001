import numpy as np


def test_terms_are_the_harmonics_of_each_period(build, rng):
    x = rng.normal(size=(20, 2)) * 9
    basis = build("fourier", x, order=2, period=[2 * np.pi, np.pi])
    expected = [wave(k * angle) for angle in (x[:, 0], 2 * x[:, 1]) for k in (1, 2) for wave in (np.cos, np.sin)]
    np.testing.assert_allclose(basis.expand(x), np.column_stack(expected), atol=1e-13)
    assert basis.names(["a", "b"])[:5] == ["cos(a)", "sin(a)", "cos(2*a)", "sin(2*a)", "cos(b)"]


def test_a_timestamp_keeps_its_phase(build):
    x = np.array([[86_400 * 1e9 + 21_600]])
    np.testing.assert_allclose(build("fourier", x, order=1, period=86_400).expand(x), [[0, 1]], atol=1e-15)


def test_a_standardised_period(build, rng):
    x = 50 * rng.normal(size=(20, 1)) + 7
    terms = build("fourier", x, standardize=True, order=1, period=2 * np.pi).expand(x)
    np.testing.assert_allclose(terms[:, 1:], np.sin((x - x.mean()) / x.std()), atol=1e-13)
