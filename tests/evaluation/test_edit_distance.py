import functools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfengine.evaluation.edit_distance import cer, wer
from tfengine.evaluation.metrics import EvalPrediction

TEXTS = st.text("ab猫 ", max_size=9)


@functools.cache
def distance(a, b):
    if not a or not b:
        return len(a) + len(b)
    replaced = distance(a[1:], b[1:]) + (a[0] != b[0])
    return min(replaced, 1 + distance(a[1:], b), 1 + distance(a, b[1:]))


@given(st.lists(st.tuples(TEXTS, TEXTS), min_size=1, max_size=4))
def test_error_rates_are_plain_edit_distances(pairs):
    scored = EvalPrediction({}, *zip(*pairs, strict=True))
    for metric, join in ((wer(), tuple), (cer(), " ".join)):
        split = [[join(text.split()) for text in pair] for pair in pairs]
        edits, length = sum(distance(*each) for each in split), sum(len(r) for _, r in split)
        assert metric.compute(scored) == pytest.approx(100 * edits / max(length, 1))


def test_the_nearest_of_several_references_counts():
    scored = EvalPrediction({}, ["a b c"] * 2, ["x", "a b c d"], inputs={"source": ["s", "s"]})
    assert wer(pooled=True).compute(scored) == 25
