import numpy as np

from algorithms.data.vocabulary import Vocabulary


def test_a_version_sees_only_its_own_names():
    first = Vocabulary(["a"])
    second = first.extended(["b", "c"])
    assert (first.names(), "b" in first, first.find(["c", "a"]).tolist()) == (["a"], False, [-1, 0])
    assert second.find(["c", "a"]).tolist() == [2, 0]


def test_abandoned_names_and_their_positions_are_forgotten():
    first, positions = Vocabulary(["x1"]), np.array([0, 1, 2], np.int32)
    assert first.extended(["x2", "x3"]).find_indexed(positions, None, remember=True).tolist() == [0, 1, 2]
    assert first.find_indexed(positions, None, remember=False).tolist() == [0, -1, -1]
    assert first.extended(["x3"]).find_indexed(positions, None, remember=True).tolist() == [0, -1, 1]


def test_remembered_names_never_stand_for_others():
    names = [f"w{number}" for number in range(6_000)]
    known, indices = Vocabulary(names[:5_500]), np.array([0, 4_999, 7], np.int32)
    for sent in names[:5_000], names, names[::-1], None, names[1:], names[:5_000]:
        for remember in False, True, True:
            expected = known.find([f"x{at + 1}" if sent is None else sent[at] for at in indices])
            assert known.find_indexed(indices, sent, remember).tolist() == expected.tolist()


def test_a_reader_takes_from_the_writer_only_the_names_that_they_share():
    common = [f"w{number}" for number in range(5_000)]
    known, last = Vocabulary([*common, "b", "c"]), np.array([5_000], np.int32)
    known.find_indexed(last - 1, common, remember=True)
    # As if the writer, whose next name is c, had filled this in since the reader looked.
    known._shared.remembered = common, np.append(known._shared.remembered[1], np.int32(5_001))
    assert known.find_indexed(last, [*common, "b"], remember=False).tolist() == [5_000]
