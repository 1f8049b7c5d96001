import numpy as np
import pytest
from pydantic import ValidationError

from algorithms.brain.conditioning import Conditioning, run
from algorithms.brain.experiment import Lab
from algorithms.numerics.errors import InvalidInput, LimitExceeded


def groups(**options):
    return run(Conditioning.model_validate(options), Lab())[0].groups


def design(*phases, **group):
    return [{"phases": list(phases), **group}]


def test_acquisition_and_extinction():
    (group,) = groups(preset="extinction", learning_rate=0.2, salience={"A": 0.5})
    rising = 1 - 0.9 ** np.arange(51)
    np.testing.assert_allclose(group.responses["A"], np.r_[rising, rising[-1] * 0.9 ** np.arange(1, 51)], atol=1e-14)
    assert [phase.trial for phase in group.phases] == [50, 100]
    np.testing.assert_allclose(groups(preset="acquisition")[0].responses["A"], rising, atol=1e-14)


@pytest.mark.parametrize("preset", ["blocking", "overshadowing", "overexpectation"])
def test_a_compound_shares_what_is_left_by_salience(preset):
    group = groups(preset=preset, salience={"A": 1.5, "B": 0.5})[0]
    strengths = np.array([group.responses["A"], group.responses["B"]])[:, -51:]
    start = strengths[:, :1]
    expected = start + np.array([[0.75], [0.25]]) * (1 - start.sum()) * (1 - 0.8 ** np.arange(51))
    np.testing.assert_allclose(strengths, expected, atol=1e-14)


@pytest.mark.parametrize(
    ("preset", "experimental", "control"),
    [("blocking", 0, 0.5), ("overshadowing", 0.5, 1), ("overexpectation", 0.5, 1)],
)
def test_groups_differ_from_their_controls(preset, experimental, control):
    found = [group.phases[-1].responses["B"] for group in groups(preset=preset)]
    assert found == pytest.approx([experimental, control], abs=0.01)


def test_conditioned_inhibition():
    responses = groups(preset="conditioned-inhibition")[0].phases[0].responses
    assert responses == pytest.approx({"A": 1, "X": -1, "AX": 0}, abs=1e-3)


def test_negative_patterning_needs_a_granule_layer():
    (slow,) = groups(groups=design({"trials": ["A+", "B+", "AB-"], "repeats": 10_000}), learning_rate=0.001)
    assert slow.phases[0].responses == pytest.approx({"A": 1 / 3, "B": 1 / 3, "AB": 2 / 3}, abs=1e-3)
    assert len(slow.trial) <= 501
    for seed in range(3):
        elemental, granule = (group.phases[0].responses for group in groups(preset="negative-patterning", seed=seed))
        assert elemental["AB"] > elemental["A"]
        assert granule == pytest.approx({"A": 1, "B": 1, "AB": 0}, abs=0.02)


def test_probes_teach_nothing_and_outcomes_have_sizes():
    (group,) = groups(groups=design({"trials": ["Tone?", "Tone+2.5", "ToneLight2?"], "repeats": 2}), learning_rate=0.5)
    trace = [0, 0, 1.25, 1.25, 1.25, 1.875, 1.875]
    assert group.responses == {"Tone": trace, "Light2": [0] * 7, "Light2Tone": trace}


def test_the_seed_fixes_a_shuffled_order():
    shuffled = design({"trials": ["A+", "A-"], "repeats": 20, "shuffle": True})
    first, again, other = (groups(groups=shuffled, seed=seed)[0].responses for seed in (1, 1, 2))
    assert first == again != other


def test_refusals():
    with pytest.raises(InvalidInput, match=r"`learning_rate` below 0\.5"):
        groups(learning_rate=0.6, salience={"A": 3})
    with pytest.raises(LimitExceeded, match="trials"):
        groups(groups=design({"trials": ["A+", "B+"], "repeats": 100_000}))
    with pytest.raises(LimitExceeded, match="cues"):
        groups(groups=design({"trials": [f"A{cue}+" for cue in range(40)]}))
    one = design({"trials": ["A+"]})
    for options in (
        {"groups": design({"trials": ["A"]})},
        {"groups": one, "preset": "blocking"},
        {"groups": one * 2},
        {"salience": {"Z": 1}},
        {"model_group": "absent"},
    ):
        with pytest.raises(ValidationError):
            groups(**options)
