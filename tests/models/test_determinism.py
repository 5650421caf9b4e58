"""A training step gives the same bits every time, which an exact resume rests on."""

from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf

from tfengine.core.batch import Batch
from tfengine.core.spec import ModelSpec
from tfengine.core.variables import seed_states
from tfengine.models.transformer import Transformer, TransformerOptions
from tfengine.objectives.likelihood import Likelihood, LikelihoodOptions


@pytest.mark.optimised
def test_gradients_are_identical_while_other_threads_compute():
    keras.utils.set_random_seed(1)
    spec = ModelSpec(("source", "target"), {"source": 50, "target": 50}, True)
    model = Transformer(spec, TransformerOptions(layers=3, width=32, feed_forward=32))

    @tf.function(input_signature=[tf.TensorSpec([None, None], tf.int32)] * 2, autograph=False)
    def gradient(source, target):
        batch = Batch({"source": source, "target": target}, target, tf.ones(tf.shape(target)), None)
        states = [(state, tf.constant([1, 2], state.dtype)) for state in seed_states(model)]
        with tf.GradientTape() as tape, keras.StatelessScope(states):
            loss = Likelihood(LikelihoodOptions())(model, batch, True).loss.sum
        parts = tape.gradient(loss, [weight.value for weight in model.weights])
        return tf.concat([tf.reshape(part, [-1]) for part in parts], axis=0)

    ids = np.random.default_rng(0).integers(4, 50, (2, 24, 9), "int32")
    expected = gradient(*ids)
    with ThreadPoolExecutor(3) as threads:
        for got in threads.map(lambda _: gradient(*ids), range(12)):
            np.testing.assert_array_equal(got, expected)

    # AddN starts from whichever buffer is free, so with three inputs a race picks the rounding.
    operations = gradient.get_concrete_function().graph.get_operations()
    assert all(len(op.inputs) <= 2 for op in operations if op.type == "AddN")
