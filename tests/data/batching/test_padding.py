import numpy as np
import pytest

import tfengine

LENGTHS = np.random.default_rng(0).integers(0, 20, 50)


def test_each_pass_is_a_new_epoch_of_whole_examples():
    examples = [({"ids": [n + 1] * length}, n) for n, length in enumerate(LENGTHS)]
    dataset = tfengine.batches(examples, max_tokens=64)
    orders = []
    for _ in range(2):
        orders.append([])
        for inputs, numbers in dataset.as_numpy_iterator():
            assert inputs["ids"].size <= 64
            for row, number in zip(inputs["ids"], numbers, strict=True):
                assert row[row > 0].tolist() == examples[number][0]["ids"]
                orders[-1].append(number)
    assert orders[0] != orders[1] and sorted(orders[0]) == sorted(orders[1]) == list(range(50))


def test_no_epoch_repeats_another_though_a_budget_packs_each_differently():
    lengths = np.random.default_rng(0).integers(1, 13, 200)
    examples = [([1] * length, n) for n, length in enumerate(lengths)]
    dataset = tfengine.batches(examples, max_tokens=24, bucket=False)
    packings = set()
    for _ in range(6):
        batches = list(dataset.as_numpy_iterator())
        assert len(batches) == len(dataset) and max(ids.size for ids, _ in batches) <= 24
        assert sorted(np.concatenate([numbers for _, numbers in batches])) == list(range(200))
        packings.add(frozenset(tuple(numbers) for _, numbers in batches))
    assert len(packings) == 6


def test_floats_keep_their_fixed_axes():
    examples = [(np.ones((length, 3)), np.eye(4)[0]) for length in LENGTHS]
    dataset = tfengine.batches(examples, size=8, exact=True)
    assert [spec.shape.as_list() for spec in dataset.element_spec] == [[None, None, 3], [None, 4]]
    assert [len(features) for features, _ in dataset] == [8] * len(dataset) == [8] * 6


@pytest.mark.parametrize(
    ("examples", "cause"), [([], "no examples"), (["text"], "Map text to ids")]
)
def test_what_cannot_be_batched_is_refused(examples, cause):
    with pytest.raises(ValueError, match=cause):
        tfengine.batches(examples, size=2)


def test_the_source_is_the_first_key_as_written():
    examples = [{"text": [1] * n, "labels": [1] * (5 - n)} for n in (3, 1, 4, 2)]
    dataset = tfengine.batches(examples, size=1, shuffle=False, bucket=True, sort_by="source")
    assert [batch["text"].shape[1] for batch in dataset] == [1, 2, 3, 4]
