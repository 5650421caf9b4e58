import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tfengine.data.batching.sampler import BatchingOptions, BatchSampler
from tfengine.data.batching.shapes import Buckets

WIDTHS = st.lists(st.tuples(st.integers(1, 8), st.integers(1, 8)), min_size=1, max_size=40)


def positions(rows, bounds, budget):
    """Of an epoch, where each bucket ends at one of these longest sides."""
    total = 0
    for low, high in itertools.pairwise([0, *bounds]):
        members = [row for row in rows if low < max(row) <= high]
        shape = np.max(members, axis=0)
        size = min(len(members), max(1, budget // max(shape)))
        total += len(range(0, len(members), size)) * size * sum(shape)
    return total


@given(WIDTHS, st.integers(1, 4), st.integers(8, 40))
def test_no_other_buckets_waste_less(rows, most, budget):
    widths = np.array(rows)
    sampler = BatchSampler(BatchingOptions(max_tokens=budget), widths)
    buckets = Buckets.least_wasteful(widths, most, sampler.rows_for)
    *inner, last = sorted(set(map(max, rows)))
    others = (cuts for n in range(most) for cuts in itertools.combinations(inner, n))
    least = min(positions(rows, [*cuts, last], budget) for cuts in others)
    chosen = buckets.of(widths.max(axis=1))
    batches = -(-np.bincount(chosen) // buckets.rows)
    assert len(buckets.rows) <= most and (widths <= buckets.widths[chosen]).all()
    assert (batches * buckets.rows * buckets.widths.sum(axis=1)).sum() == least
