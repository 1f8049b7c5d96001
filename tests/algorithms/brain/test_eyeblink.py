import numpy as np
import pytest

from algorithms.brain.experiment import Lab
from algorithms.brain.eyeblink import Eyeblink, run


def report(**options):
    return run(Eyeblink(**options), Lab())[0]


@pytest.mark.parametrize("interval", [150, 187, 250, 333, 500, 750, 1_000])
def test_the_blink_is_timed_to_the_puff_and_extinguishes(interval):
    found = report(interval=interval)
    learned, extinguished = found.phases
    eyelid, time = np.array(learned.probe.eyelid), np.array(found.time)
    assert learned.peak_time == time[eyelid.argmax()] == time[np.argmin(learned.probe.purkinje)]
    assert abs(learned.peak_time - interval) <= max(20, 0.1 * interval)
    assert 0 < learned.onset_time < interval - 20
    assert not eyelid[time <= 0].any()
    assert learned.amplitudes[0] == 0 < 0.1 < learned.amplitude
    assert extinguished.amplitude < 0.1 * learned.amplitude


def test_a_block_spares_the_reflex_and_prevents_learning():
    blocked, intact = report(block="acquisition").phases[0], report().phases[0]
    assert blocked.last_trial.eyelid == intact.first_trial.eyelid
    assert max(blocked.last_trial.eyelid) == pytest.approx(1, abs=0.01)
    assert not any(blocked.probe.eyelid)
    assert blocked.peak_time is blocked.onset_time is None


def test_a_later_block_hides_the_blink_and_keeps_the_memory():
    learned, blocked = report(block="extinction").phases
    assert not any(blocked.last_trial.eyelid)
    assert blocked.probe == learned.probe


def test_an_uncertain_interval_lowers_the_blink():
    assert report(jitter=50).phases[0].amplitude < 0.8 * report().phases[0].amplitude
