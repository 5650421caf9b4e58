import keras
import numpy as np
import pytest
import tensorflow as tf

from tfengine.core.batch import Batch
from tfengine.objectives.cross_entropy import token_losses
from tfengine.objectives.likelihood import Likelihood, LikelihoodOptions

SIZE = 7
IDS = np.array([[1, 4, 4, 0], [2, 6, 5, 3], [5, 0, 0, 0]], "int32")
TARGETS = np.array([[4, 4, 3, 0], [6, 5, 4, 3], [3, 0, 0, 0]], "int32")
MASK = np.array([[1, 0.5, 2, 0], [1, 1, 0, 3], [1, 0, 0, 0]], "float32")


class Bigrams(keras.Model):
    def __init__(self, spread=1.0):
        super().__init__()
        self.vectors, self.table = (
            self.add_weight((SIZE, 5), keras.initializers.RandomNormal(0, spread, seed))
            for seed in (1, 2)
        )

    def call(self, inputs, training=False):
        return tf.gather(self.vectors.value, inputs["ids"]) @ tf.transpose(self.table)


class ProjectingBigrams(Bigrams):
    def output_features(self, inputs, training):
        return tf.gather(self.vectors.value, inputs["ids"])

    def output_table(self):
        return tf.convert_to_tensor(self.table)


both_paths = pytest.mark.parametrize("kind", [Bigrams, ProjectingBigrams])


def plain_loss(model, ids, targets, weights, smoothing):
    labels = (1 - smoothing) * tf.one_hot(targets, SIZE) + smoothing / SIZE
    logits = model({"ids": ids})
    log_probabilities = logits - tf.reduce_logsumexp(logits, axis=-1, keepdims=True)
    return -tf.reduce_sum(weights * tf.reduce_sum(labels * log_probabilities, axis=-1))


def loss_and_gradients(model, compute, *arguments):
    with tf.GradientTape() as tape:
        loss = compute(*arguments)
    gradients = tape.gradient(loss, [weight.value for weight in model.weights])
    return [loss, *map(tf.convert_to_tensor, gradients)]


def assert_all_close(got, expected):
    for value, wanted in zip(got, expected, strict=True):
        np.testing.assert_allclose(value, wanted, rtol=1e-4, atol=1e-4)


def output(model, ids=IDS, targets=TARGETS, mask=MASK, smoothing=0.1, training=True):
    objective = Likelihood(LikelihoodOptions(label_smoothing=smoothing))
    return objective(model, Batch({"ids": ids}, targets, mask, None), training)


def traced_step(model, smoothing=0.1):
    def loss(*batch):
        return output(model, *batch, smoothing).loss.sum

    return tf.function(
        lambda *batch: loss_and_gradients(model, loss, *batch),
        input_signature=[tf.TensorSpec([None, None], x.dtype) for x in (IDS, TARGETS, MASK)],
        autograph=False,
    )


@both_paths
@pytest.mark.parametrize("smoothing", [0, 0.2])
@pytest.mark.parametrize("spread", [1, 8], ids=["mild", "underflowing"])
def test_loss_and_gradients_equal_the_plain_formula(kind, smoothing, spread):
    model = kind(spread)
    expected = loss_and_gradients(model, plain_loss, model, IDS, TARGETS, MASK, smoothing)
    assert_all_close(traced_step(model, smoothing)(IDS, TARGETS, MASK), expected)


@both_paths
def test_token_losses_take_negative_weights(kind):
    model, advantages = kind(), MASK * np.array([[1], [-2], [-1]], "float32")

    def loss():
        tokens = token_losses(model, {"ids": IDS}, TARGETS, advantages, True, smoothing=0.3)
        return tokens.total(tokens.negative_log_likelihood)

    expected = loss_and_gradients(model, plain_loss, model, IDS, TARGETS, advantages, 0)
    assert_all_close(loss_and_gradients(model, loss), expected)


@both_paths
def test_only_the_training_loss_is_smoothed(kind):
    model = kind()
    trained, scored = output(model), output(model, training=False)
    expected = (plain_loss(model, IDS, TARGETS, MASK, 0), MASK.sum())
    for total in (trained.logged["loss"], scored.logged["loss"], scored.loss):
        assert_all_close(total, expected)
    assert trained.loss.count == MASK.sum()
    assert set(trained.logged) == {"loss"}


@both_paths
def test_accuracy_is_a_weighted_percentage(kind):
    model = kind()
    targets = np.argmax(model({"ids": IDS}), axis=-1).astype("int32")
    targets[0] = (targets[0] + 1) % SIZE
    accuracy = output(model, targets=targets, training=False).logged["accuracy"]
    assert_all_close(accuracy, (100 * MASK[1:].sum(), MASK.sum()))


@both_paths
def test_an_all_zero_mask_contributes_nothing(kind):
    model = kind()
    for value in traced_step(model)(IDS, TARGETS, 0 * MASK):
        np.testing.assert_array_equal(value, 0)
    scored = output(model, mask=0 * MASK, training=False)
    assert_all_close([*scored.loss, *scored.logged["accuracy"]], [0] * 4)


def test_logits_of_the_wrong_shape_are_an_error():
    with pytest.raises(tf.errors.InvalidArgumentError):
        output(Bigrams(), IDS, TARGETS[:, 0], MASK[:, 0])
