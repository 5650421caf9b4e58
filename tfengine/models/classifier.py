"""A classifier and a tagger on the Transformer's encoder."""

from typing import ClassVar, Literal

import keras
import tensorflow as tf

from tfengine.core.options import Dropout, PositiveInt
from tfengine.core.placement import summed
from tfengine.core.spec import ModelSpec
from tfengine.models.family import Family
from tfengine.models.layers.dense import Linear
from tfengine.models.layers.dropout import KerasDropout
from tfengine.models.layers.stacks import Encoder
from tfengine.models.transformer import TransformerOptions, build_encoder


class _OnEncoderOptions(TransformerOptions):
    layers: PositiveInt = 2
    # On a shared encoder, it is one linear layer.
    unused_as_head: ClassVar = ("layers", "width", "feed_forward", "heads", "inner_dropout")


class ClassifierOptions(_OnEncoderOptions):
    type: Literal["classifier"] = "classifier"  # type: ignore[assignment]
    dropout: Dropout = 0.25


class TaggerOptions(_OnEncoderOptions):
    type: Literal["tagger"] = "tagger"  # type: ignore[assignment]


class _OnEncoder(keras.Model):
    target: str
    takes_int64_ids = True

    def __init__(
        self, spec: ModelSpec, options: TransformerOptions, encoder: Encoder | None = None
    ) -> None:
        super().__init__()
        self.encoder = encoder or build_encoder(spec, "text", options)
        self.classes = spec.vocabulary_sizes.get(self.target, spec.output_size)
        self.dropout = KerasDropout(options.dropout, dtype="float32")
        self.readout = Linear(self.encoder.width, self.classes)
        self.readout.bias.assign_add(tf.fill([self.classes], spec.initial_logit))
        self.built = True


class Classifier(_OnEncoder):
    target = "label"

    def call(self, inputs: dict[str, tf.Tensor], training: bool = False) -> tf.Tensor:
        """Returns logits [batch, classes] or values [batch, 1], from the real tokens' mean."""
        states, real = self.encoder.encode(inputs, "text", training)
        lengths = tf.reduce_sum(tf.cast(real, tf.float32), 1, keepdims=True)
        mean = summed(states, 1) / tf.maximum(lengths, 1)
        return self.readout(self.dropout(mean, training=training))


class Tagger(_OnEncoder):
    target = "tags"

    def call(self, inputs: dict[str, tf.Tensor], training: bool = False) -> tf.Tensor:
        """Returns logits, float32 [batch, time, tags]."""
        ids = inputs["text"]
        states = tf.reshape(self.encoder(ids, training=training), [-1, self.encoder.width])
        logits = self.readout(self.dropout(states, training=training))
        return tf.reshape(logits, [tf.shape(ids)[0], tf.shape(ids)[1], self.classes])


CLASSIFIER = Family(
    ClassifierOptions,
    Classifier,
    "labelling:Classification",
    "muon",
    can_be_head=True,
    takes_features=True,
)
TAGGER = Family(TaggerOptions, Tagger, "labelling:Tagging", can_be_head=True)
