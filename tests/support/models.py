"""Models that trace in a fraction of a second, as a user would write them."""

import os
import signal

import keras
import tensorflow as tf


def mean_over_tokens(vectors, ids):
    real = tf.cast(ids != 0, vectors.dtype)[:, :, None]
    return tf.reduce_sum(vectors * real, 1) / tf.maximum(tf.reduce_sum(real, 1), 1)


class Bigram(keras.Model):
    """Predicts a token from the one before and the mean of the source."""

    def __init__(self, spec, width=8, dropout=0.1, encoder=None):
        super().__init__()
        self.encoder = encoder or keras.layers.Embedding(spec.vocabulary_sizes["source"], width)
        self.embedding = keras.layers.Embedding(spec.vocabulary_sizes["target"], width)
        self.stack = [
            keras.layers.Dropout(dropout),
            keras.layers.Dense(spec.vocabulary_sizes["target"]),
        ]
        self.stack[1].build([width])

    def build(self, shapes):
        """Spares Keras a trace of `call`, which every test would pay for twice."""

    def call(self, inputs, training=False):
        context = self.start_decoding(inputs)[:, None]
        return self._logits(inputs["target"], context, training)

    def start_decoding(self, inputs):
        return mean_over_tokens(self.encoder(inputs["source"]), inputs["source"])

    def decode_step(self, tokens, state):
        return self._logits(tokens, state, False), state

    def _logits(self, tokens, context, training):
        dropout, dense = self.stack
        return dense(dropout(tf.tanh(self.embedding(tokens) + context), training=training))


class Poisoned(Bigram):
    """Gives NaN for any source of exactly `length` tokens."""

    def __init__(self, spec, length=9):
        super().__init__(spec)
        self.length = length

    def call(self, inputs, training=False):
        lengths = tf.reduce_sum(tf.cast(inputs["source"] != 0, tf.int32), 1) - 1
        poison = tf.where(lengths == self.length, float("nan"), 1.0)
        return super().call(inputs, training) * poison[:, None, None]


class Greedy(Bigram):
    """Runs out of memory, as TensorFlow sees it, given more than `rows` rows."""

    def __init__(self, spec, rows=3):
        super().__init__(spec, dropout=0.0)
        self.rows = rows

    def start_decoding(self, inputs):
        source = tf.numpy_function(self._allocate, [inputs["source"]], tf.int32)
        return super().start_decoding({"source": tf.ensure_shape(source, [None, None])})

    def _allocate(self, source):
        if len(source) > self.rows:
            raise MemoryError
        return source


class Mortal(Bigram):
    """Its process gets the signal `SIGNAL` in the training batch of the number `SIGNAL_AT`."""

    def __init__(self, spec):
        super().__init__(spec, dropout=0.0)
        self.batches = iter(range(1, 10**6))

    def call(self, inputs, training=False):
        if training:
            tf.numpy_function(self._count, [], [])
        return super().call(inputs, training)

    def _count(self):
        if str(next(self.batches)) == os.environ.get("SIGNAL_AT"):
            os.kill(os.getpid(), signal.Signals[os.environ["SIGNAL"]])


class Pooled(keras.Model):
    """A label or a number from the mean of the first input."""

    def __init__(self, spec, width=8, leaky=False, normalised=False, encoder=None):
        super().__init__()
        self.field, self.leaky = spec.input_names[0], leaky
        self.encoder = encoder or (
            keras.layers.Dense(width)
            if self.field == "features"
            else keras.layers.Embedding(spec.vocabulary_sizes[self.field], width)
        )
        self.norm = keras.layers.BatchNormalization() if normalised else keras.layers.Identity()
        self.readout = keras.layers.Dense(spec.output_size)

    def call(self, inputs, training=False):
        vectors = self.encoder(inputs[self.field])
        ids = tf.cast(inputs.get("features_mask", inputs[self.field]), tf.int32)
        mean = tf.reduce_mean(vectors, 1) if self.leaky else mean_over_tokens(vectors, ids)
        return self.readout(self.norm(mean, training=training))


class MeanClassifier(keras.Model):
    def __init__(self, spec, encoder):
        super().__init__()
        self.encoder = encoder
        self.readout = keras.layers.Dense(spec.vocabulary_sizes["label"])

    def call(self, inputs, training=False):
        ids = inputs["text"]
        count = tf.reduce_sum(tf.cast(self.encoder.mask(ids), tf.float32), 1, keepdims=True)
        states = self.encoder(ids, training=training)
        return self.readout(tf.reduce_sum(states, 1) / tf.maximum(count, 1))
