import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfengine.data.batching.sampler import BatchingOptions, BatchSampler

WIDTHS = st.lists(st.tuples(st.integers(1, 30), st.integers(1, 30)), min_size=1, max_size=80).map(
    np.array
)
ORDERS = ["longest", "source", "target", "source_target", "target_source"]
OPTIONS = st.builds(
    lambda limit, **rest: BatchingOptions(**limit, **rest),
    st.dictionaries(
        st.sampled_from(["max_tokens", "size", "average_size"]), st.integers(1, 90), max_size=1
    ),
    token_count=st.sampled_from(["longest", "sum"]),
    shuffle=st.booleans(),
    bucket=st.sampled_from([None, True, False]),
    sort_by=st.sampled_from(ORDERS),
    sort_window=st.none() | st.integers(1, 4),
    descending=st.booleans(),
    repack=st.booleans(),
)
MIXED = np.random.default_rng(0).integers(1, 30, (200, 2))


def sampler(widths=MIXED, seed=1, sample=None, **options):
    return BatchSampler(BatchingOptions(**options), widths, seed, sample)


def as_lists(batches):
    return [batch.tolist() for batch in batches]


@given(WIDTHS, OPTIONS, st.integers(1, 5))
def test_an_epoch_holds_each_example_once(widths, options, epoch):
    batched = BatchSampler(options, widths)
    for batches in (batched.batches(epoch), batched.evaluation_batches()):
        assert sorted(np.concatenate(batches)) == list(range(len(widths)))


@given(WIDTHS, st.integers(1, 200), st.sampled_from([("longest", max), ("sum", sum)]))
def test_a_budget_is_filled_and_never_passed(widths, budget, counting):
    name, cost = counting
    batches = sampler(widths, max_tokens=budget, token_count=name, shuffle=False).batches(1)
    for batch in batches:
        assert len(batch) == 1 or len(batch) * cost(widths[batch].max(axis=0)) <= budget
    for batch, following in itertools.pairwise(batches):
        assert (len(batch) + 1) * cost(widths[[*batch, following[0]]].max(axis=0)) > budget


def test_the_order_is_a_function_of_seed_and_epoch():
    assert as_lists(sampler(size=8).batches(2)) == as_lists(sampler(size=8).batches(2))
    assert as_lists(sampler(size=8).batches(2)) != as_lists(sampler(size=8).batches(3))
    assert as_lists(sampler(size=8).batches(2)) != as_lists(sampler(seed=2, size=8).batches(2))


def test_without_shuffling_the_file_order_stays():
    assert as_lists(sampler(MIXED[:5], size=2, shuffle=False).batches(3)) == [[0, 1], [2, 3], [4]]


def test_exact_batches_drop_other_examples_each_epoch_and_none_in_evaluation():
    exact = sampler(size=32, exact=True)
    assert {len(batch) for batch in exact.batches(1)} == {32} and len(exact.batches(1)) == 6
    assert len({i for epoch in (1, 2, 3) for i in np.concatenate(exact.batches(epoch))}) == 200
    assert len(np.concatenate(exact.evaluation_batches())) == 200


@pytest.mark.parametrize(
    ("order", "key"),
    [
        ("source", lambda s, t: s),
        ("target", lambda s, t: t),
        ("source_target", lambda s, t: (s, t)),
        ("target_source", lambda s, t: (t, s)),
        ("longest", max),
    ],
)
def test_sort_orders(order, key):
    batches = sampler(size=7, shuffle=False, bucket=True, sort_by=order).batches(1)
    keys = [key(*MIXED[index]) for index in np.concatenate(batches)]
    assert keys == sorted(keys)


def test_a_window_is_sorted_on_its_own():
    options = {"shuffle": False, "bucket": True, "sort_by": "target", "descending": True}
    order = np.concatenate(sampler(size=10, sort_window=5, **options).batches(1))
    for start in range(0, 200, 50):
        expected = sorted(range(start, start + 50), key=lambda index: -MIXED[index, 1])
        assert order[start : start + 50].tolist() == expected


def test_batches_cut_once_only_change_their_order():
    first, second = (as_lists(sampler(size=8, repack=False).batches(epoch)) for epoch in (1, 2))
    assert first != second and sorted(first) == sorted(second)


def test_an_average_size_sets_the_budget():
    assert 15 <= 200 / len(sampler(average_size=20).batches(1)) <= 20


def test_each_epoch_draws_a_new_sample_without_repeats():
    first, second = (set(np.concatenate(sampler(sample=50, size=8).batches(e))) for e in (1, 2))
    assert len(first) == len(second) == 50 and first != second


def test_sorting_leaves_little_padding_on_either_side():
    draw = np.random.default_rng(0)
    source = draw.integers(5, 30, 30_000)
    widths = np.stack([source, source + draw.integers(-3, 4, len(source))], axis=1)
    batches = sampler(widths, max_tokens=2048).batches(1)
    assert widths.sum() / sum(len(b) * widths[b].max(axis=0).sum() for b in batches) > 0.97


def test_a_batch_keeps_to_both_a_size_and_a_token_budget():
    widths = np.random.default_rng(0).integers(1, 20, (200, 1))
    batches = BatchSampler(BatchingOptions(size=6, max_tokens=40), widths).batches(1)
    assert sorted(np.concatenate(batches)) == list(range(200))
    assert max(map(len, batches)) == 6
    assert max(len(each) * widths[each].max() for each in batches) == 40
