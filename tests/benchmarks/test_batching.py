from benchmarks.batching import bucketed, dataset_of, timed_pass


def test_the_peer_keeps_the_budget_and_padding_counts_on_both_sides():
    sources, targets = [[1], [1, 1], [1, 1, 1]], [[1, 1], [1], [1, 1, 1, 1]]
    measured = timed_pass(bucketed(dataset_of([sources, targets]), 4, longest=4, step=2))
    assert (measured.batches, measured.real_share) == (2, 13 / 15)
