import numpy as np
import pytest
import tensorflow as tf

from tfengine.core.batch import Batch
from tfengine.objectives.contrastive import Contrastive, ContrastiveOptions

VECTORS = np.random.default_rng(0).normal(size=(9, 3)).astype(np.float32)


class Lookup:
    def __call__(self, inputs, training):
        return self.embed(inputs["source"], training)

    def embed(self, ids, training):
        return tf.gather(VECTORS, ids[:, 0])


def test_rivals_are_the_other_outputs_that_count_and_are_not_right_too():
    sources, targets = np.array([[0], [1], [1], [2], [3]]), np.array([[4], [5], [6], [4], [7]])
    mask = np.array([[1], [2], [1], [1], [0]], np.float32)
    rivals = {0: [5, 6], 1: [4, 4], 2: [4, 4], 3: [5, 6]}
    wanted = 0
    for row, others in rivals.items():
        logits = VECTORS[[targets[row, 0], *others]] @ VECTORS[sources[row, 0]] / 0.5
        wanted += mask[row, 0] * (np.logaddexp.reduce(logits) - logits[0])
    batch = Batch({"source": sources}, targets, mask, None)
    total, count = Contrastive(ContrastiveOptions(temperature=0.5))(Lookup(), batch, True).loss
    assert (float(total), float(count)) == pytest.approx((wanted, 5))
