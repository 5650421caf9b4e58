"""Gradients that are written out, against those that autodiff finds."""

import numpy as np
import tensorflow as tf

from tests.support.networks import disturbed, spec
from tfengine.models.recurrent.network import Recurrent
from tfengine.models.recurrent.options import RecurrentOptions
from tfengine.models.transformer import Transformer, TransformerOptions

INPUTS = {
    "source": np.array([[5, 4, 6, 3], [4, 3, 0, 0], [0, 0, 0, 0]], "int32"),
    "target": np.array([[2, 4, 0, 0, 0], [2, 6, 5, 4, 5], [2, 0, 0, 0, 0]], "int32"),
}


def logits_and_gradients(model, training):
    with tf.GradientTape() as tape:
        logits = model(INPUTS, training=training)
    weights = [weight.value for weight in model.trainable_weights]
    gradients = tape.gradient(logits, weights, tf.random.stateless_normal(logits.shape, [1, 2]))
    return [logits, *map(tf.convert_to_tensor, gradients)]


def assert_all_close(written, found, atol=1e-4):
    for got, expected in zip(written, found, strict=True):
        np.testing.assert_allclose(got, expected, atol=atol, rtol=1e-4)


def test_the_recurrent_models_gradient_through_time():
    options = RecurrentOptions(width=4, encoder_width=3, embedding=2, attention=5, dropout=0)
    model = disturbed(Recurrent, spec(source=7, target=7), options)
    assert_all_close(logits_and_gradients(model, True), logits_and_gradients(model, False), 1e-5)


def test_the_transformers_fused_branches_equal_its_plain_layers():
    options = TransformerOptions(layers=2, width=6, feed_forward=8, heads=2, dropout=0)
    model = disturbed(Transformer, spec(source=7, target=7), options)
    assert_all_close(logits_and_gradients(model, True), logits_and_gradients(model, False))


def test_the_transformers_gradient_under_dropout(monkeypatch):
    def trained():
        options = TransformerOptions(layers=1, width=6, feed_forward=8, heads=2, dropout=0.3)
        return logits_and_gradients(disturbed(Transformer, spec(source=7, target=7), options), True)

    written = trained()
    monkeypatch.setattr(tf, "custom_gradient", lambda both: lambda *given: both(*given)[0])
    assert_all_close(written, trained())
