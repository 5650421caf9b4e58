import itertools

import pytest

import tfengine


def test_a_short_last_batch_stays_unless_truncated():
    assert list(tfengine.group_by_batches([1, 2, 3], 2)) == [[1, 2], [3]]
    assert list(tfengine.group_by_batches([1, 2, 3], 2, truncate=True)) == [[1, 2]]
    assert list(tfengine.group_by_batches([], 2)) == []


def test_grouping_is_lazy():
    assert next(tfengine.group_by_batches(itertools.count(), 3)) == [0, 1, 2]


@pytest.mark.parametrize("size", [0, -1])
def test_a_size_below_one_is_refused_at_once(size):
    with pytest.raises(ValueError, match="batch_size"):
        tfengine.group_by_batches([1], size)


def test_the_first_epoch_keeps_its_order_and_the_rest_are_reshuffled():
    first, second, third = map(list, tfengine.epochs(iter(range(20)), 3))
    assert first == sorted(second) == sorted(third) == list(range(20))
    assert first != second != third


def test_a_first_epoch_left_unread_loses_nothing():
    passes = tfengine.epochs(iter(range(5)), 2, shuffle=False)
    next(next(passes))
    assert list(next(passes)) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("count", [None, 0])
def test_epochs_are_endless_without_a_count(count):
    assert len(list(itertools.islice(tfengine.epochs([1], count), 50))) == 50


def test_a_negative_count_of_epochs_is_refused():
    with pytest.raises(ValueError, match="negative"):
        tfengine.epochs([1], -1)
