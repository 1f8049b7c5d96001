import numpy as np

from algorithms.features.vocabulary import Vocabulary


def test_a_version_sees_only_its_own_names():
    first = Vocabulary(["a"])
    second = first.extended(["b", "c"])
    assert (first.names(), "b" in first, first.find(["c", "a"]).tolist()) == (["a"], False, [-1, 0])
    assert second.find(["c", "a"]).tolist() == [2, 0]


def test_abandoned_names_and_their_positions_are_forgotten():
    first, positions = Vocabulary(["x1"]), np.array([0, 1, 2], np.int32)
    assert first.extended(["x2", "x3"]).find_positions(positions, remember=True).tolist() == [0, 1, 2]
    assert first.find_positions(positions, remember=False).tolist() == [0, -1, -1]
    assert first.extended(["x3"]).find_positions(positions, remember=True).tolist() == [0, -1, 1]
