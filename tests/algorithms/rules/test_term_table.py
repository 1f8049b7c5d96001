import numpy as np
import pytest
from numpy.testing import assert_array_equal

from algorithms.rules.term_table import TermTable


@pytest.mark.parametrize("seed", range(20))
def test_every_kept_version_reads_as_a_copy_would(seed):
    rng = np.random.default_rng(seed)
    line = [(TermTable(np.zeros((200, 2))), np.zeros((200, 2)))]
    for _ in range(60):
        # As after a failed commit, the writer sometimes goes back a few versions.
        del line[max(1, len(line) - rng.choice([0, 0, 0, 1, 3])) :]
        table, copy = line[-1]
        length = table.length + int(rng.choice([0, 0, 1, 7]))
        touched = None if rng.random() < 0.1 else rng.integers(length, size=rng.integers(5), dtype=np.int32)
        edited, array = table.edit(length, touched)
        copy = np.pad(copy, ((0, length - len(copy)), (0, 0)))
        for target in array, copy:
            target[slice(None) if touched is None else touched] += seed + len(line)
        line.append((edited, copy))
        for table, copy in line:
            assert_array_equal(table.take(), copy)
            assert_array_equal(table.take(np.array([1, 5, 19], np.int32)), copy[[1, 5, 19]])


def test_a_small_edit_copies_nothing():
    array = np.zeros((1_000, 1))
    assert np.shares_memory(TermTable(array).edit(1_000, np.array([3], np.int32))[1], array)


def test_an_old_version_holds_a_bounded_number_of_notes():
    first = table = TermTable(np.zeros((1_000, 1)))
    for row in range(5_000):
        table, array = table.edit(1_000, np.array([row % 1_000], np.int32))
        array[row % 1_000] += 1
    assert len(first._node.undos()) < 200
    assert (first.take().max(), table.take().min()) == (0, 5)
