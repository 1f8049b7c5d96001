import numpy as np


def test_gaussians_widen_with_their_centres(build):
    t = np.linspace(1, 2_000, 50)[:, None]
    centres = np.geomspace(100, 1_500, 40)
    basis = build("time", [[0]], count=40, start=100, stop=1_500, width=0.25)
    np.testing.assert_allclose(basis.expand(t), np.exp(-0.5 * ((t - centres) / (0.25 * centres)) ** 2), atol=1e-13)


def test_each_cue_has_its_own_set_which_is_silent_until_it_comes(build):
    basis = build("time", [[0, 0]], count=2, start=1, stop=2)
    assert basis.names(["tone", "light"]) == ["tone@1", "tone@2", "light@1", "light@2"]
    terms = basis.expand(np.array([[0.0, -1], [0, 2]]))
    assert (terms > 0).tolist() == [[False] * 4, [False, False, True, True]]
