"""The Transformer's encoder."""

import keras
import tensorflow as tf

from tfengine.core.spec import PAD_ID
from tfengine.models.layers.attention import SelfAttention, View, padding_bias
from tfengine.models.layers.built import BuiltLayer
from tfengine.models.layers.dropout import pooled_dropout
from tfengine.models.layers.embedding import PositionalEmbedding
from tfengine.models.layers.feed_forward import FeedForward
from tfengine.models.layers.normalization import LayerNorm


class Encoder(BuiltLayer):
    """Embeds ids and runs them through pre-norm blocks. Several models may share one."""

    def __init__(
        self,
        embedding: PositionalEmbedding,
        layers: int,
        feed_forward: int,
        heads: int,
        dropout: float,
    ) -> None:
        super().__init__()
        self.width = width = embedding.width
        self.hidden = feed_forward
        self.heads = heads
        self.dropout = dropout
        self.embedding = embedding
        self.attention = [SelfAttention(width, heads) for _ in range(layers)]
        self.feed_forward = [FeedForward(width, feed_forward) for _ in range(layers)]
        self.norm = LayerNorm(width)
        self.seeds = keras.random.SeedGenerator()

    def call(self, ids: tf.Tensor, training: bool = False) -> tf.Tensor:
        """ids: int32 [batch, time]. Returns float32 [batch, time, width], 0 on padding."""
        batch, time = tf.unstack(tf.shape(ids), 2)
        layers = len(self.attention)
        rate = self.dropout if training else 0
        drop = pooled_dropout(rate, self.seeds, 1 + 2 * layers, [batch, time, self.width])
        drop_hidden = pooled_dropout(rate, self.seeds, layers, [batch, time, self.hidden])
        drop_weights = pooled_dropout(rate, self.seeds, layers, [batch, self.heads, time, time])
        view = View(batch, padding_bias(ids), drop_weights)

        x = drop(self.embedding(ids))
        for attention, feed_forward in zip(self.attention, self.feed_forward, strict=True):
            x += drop(attention(x, view=view, training=training)[0])
            x += drop(feed_forward(x, dropout=drop_hidden, training=training))
        x = tf.reshape(self.norm(x, training=training), [batch, time, self.width])
        return x * tf.cast(tf.not_equal(ids, PAD_ID), x.dtype)[:, :, None]
