"""A published encoder, and the heads that label, tag or embed a text with it."""

from collections.abc import Sequence

import keras
import tensorflow as tf

from tfengine.core.index import Index
from tfengine.core.placement import on_device, positions_of, summed
from tfengine.core.spec import ModelSpec
from tfengine.models.layers.attention import padding_bias
from tfengine.models.layers.built import BuiltLayer
from tfengine.models.layers.dropout import PlainDropout
from tfengine.models.pretrained.activations import activated
from tfengine.models.pretrained.architecture import ENCODER
from tfengine.models.pretrained.layers import Projection, Table
from tfengine.models.pretrained.names import NAMES
from tfengine.models.pretrained.segments import Segment
from tfengine.models.pretrained.stack import Stack
from tfengine.models.pretrained.weights import Weights


class PretrainedEncoder(BuiltLayer):
    """Several heads may share one, and a user's factory receives one."""

    def __init__(
        self, spec: ModelSpec, weights: Weights, dropout: float | None = None, is_tied: bool = False
    ) -> None:
        super().__init__()
        self.width, self.pad_id, self.template = (
            weights.architecture.width,
            spec.pad_id,
            spec.template,
        )
        self.stack = Stack(weights, ENCODER, Table(weights, "table", is_tied), dropout)

    def mask(self, ids: tf.Tensor) -> tf.Tensor:
        return tf.not_equal(on_device(ids), self.pad_id)

    def call(self, ids: tf.Tensor, training: bool = False) -> tf.Tensor:
        """ids: int32 [batch, time]. Returns float32 [batch, time, width], 0 on padding."""
        states = tf.reshape(self.states(ids, training), [tf.shape(ids)[0], -1, self.width])
        return states * tf.cast(self.mask(ids), tf.float32)[:, :, None]

    def states(
        self,
        ids: tf.Tensor,
        training: bool,
        types: tf.Tensor | None = None,
        first_only: bool = False,
    ) -> tf.Tensor:
        """Returns float32 [batch * time, width], or each row's first state alone."""
        positions, bias = positions_of(ids)[None], padding_bias(self.mask(ids))
        return self.stack(ids, positions, bias, training, types=types, first_only=first_only)[0]

    def paired(self, first: tf.Tensor, second: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Joins two texts as the tokenizer joins a pair. Returns the ids and the token types."""
        template = self.template
        opening = Segment.of(first, self.pad_id)
        closing = Segment.of(second, self.pad_id).without_first(len(template.before))
        pair = opening.then(closing.between(template.pair_before, ()))
        is_second = tf.range(tf.shape(pair.ids)[1]) >= opening.lengths[:, None]
        types = template.pair_type * tf.cast(is_second, tf.int32)
        return tf.where(pair.mask, pair.ids, self.pad_id), types


class Classifier(keras.Model):
    """Gives logits, or one value, for a text or a pair of texts."""

    has_lean_graph = True
    takes_int64_ids = True
    use = "classifier"

    def __init__(self, encoder: PretrainedEncoder, weights: Weights) -> None:
        super().__init__()
        self.encoder = encoder
        self.pooler, self.readout = Projection(weights, "pooler"), Projection(weights, "readout")
        self.activation = NAMES[weights.architecture.model_type].pooler_activation
        self.dropout = PlainDropout(encoder.stack.rates.residual)
        self.built = True

    def call(self, inputs: dict[str, tf.Tensor], training: bool = False) -> tf.Tensor:
        ids, types = inputs["text"], None
        if "text_pair" in inputs:
            ids, types = self.encoder.paired(ids, inputs["text_pair"])
        x = self.pooler(self.encoder.states(ids, training, types, first_only=True))
        return self.readout(self.dropout(activated(x, self.activation, training), training))


class Tagger(keras.Model):
    """Gives logits for every piece, float32 [batch, time, tags]."""

    has_lean_graph = True
    takes_int64_ids = True
    use = "tagger"

    def __init__(self, encoder: PretrainedEncoder, weights: Weights) -> None:
        super().__init__()
        self.encoder = encoder
        self.readout = Projection(weights, "readout")
        self.dropout = PlainDropout(encoder.stack.rates.residual)
        self.built = True

    def call(self, inputs: dict[str, tf.Tensor], training: bool = False) -> tf.Tensor:
        ids = inputs["text"]
        logits = self.readout(self.dropout(self.encoder.states(ids, training), training))
        return tf.reshape(logits, [tf.shape(ids)[0], tf.shape(ids)[1], logits.shape[1]])


class Retriever(keras.Model):
    """Embeds inputs and outputs with one encoder, as unit vectors. A score is their cosine."""

    has_lean_graph = True
    needs_neighbours = False
    use = "retriever"

    def __init__(self, encoder: PretrainedEncoder) -> None:
        super().__init__()
        self.encoder = encoder
        self.index = Index()
        self.built = True

    def call(self, inputs: dict[str, tf.Tensor], training: bool = False) -> tf.Tensor:
        return self.embed(inputs["source"], training)

    def embed(self, ids: tf.Tensor, training: bool = False) -> tf.Tensor:
        if self.encoder.stack.architecture.pooling == "cls":
            x = self.encoder.states(ids, training, first_only=True)
        else:  # The sum points where the mean does.
            x = summed(self.encoder(ids, training=training), 1)
        return tf.math.l2_normalize(x, axis=1)

    def index_vectors(self, entries: tf.Tensor) -> tf.Tensor:
        return self.embed(self.index.ids("target", entries).to_tensor(self.encoder.pad_id))

    def index_weights(self) -> Sequence[keras.Variable]:
        return self.trainable_weights
