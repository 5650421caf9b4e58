"""The Transformer's encoder, which with a causal view is also a language model."""

import keras
import tensorflow as tf

from tfengine.core.spec import PAD_ID
from tfengine.models.layers.attention import (
    KeysAndValues,
    SelfAttention,
    View,
    causal_bias,
    padding_bias,
)
from tfengine.models.layers.built import BuiltLayer
from tfengine.models.layers.dropout import Dropout, no_dropout, pooled_dropout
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
        x, _ = self.read(ids, causal=False, training=training)
        return x * tf.cast(tf.not_equal(ids, PAD_ID), x.dtype)[:, :, None]

    def read(
        self, ids: tf.Tensor, causal: bool, training: bool = False
    ) -> tuple[tf.Tensor, list[KeysAndValues]]:
        """Also returns each block's keys and values."""
        batch, time = tf.unstack(tf.shape(ids), 2)
        layers = len(self.attention)
        rate = self.dropout if training else 0
        drop = pooled_dropout(rate, self.seeds, 1 + 2 * layers, [batch, time, self.width])
        drop_hidden = pooled_dropout(rate, self.seeds, layers, [batch, time, self.hidden])
        drop_weights = pooled_dropout(rate, self.seeds, layers, [batch, self.heads, time, time])
        view = View(batch, causal_bias(time) if causal else padding_bias(ids), drop_weights)
        x, seen = self._run_blocks(self.embedding(ids), view, None, drop, drop_hidden, training)
        return tf.reshape(x, [batch, time, self.width]), seen

    def step(
        self, tokens: tf.Tensor, positions: tf.Tensor, bias: tf.Tensor, past: list[KeysAndValues]
    ) -> tuple[tf.Tensor, list[KeysAndValues]]:
        """One more token for each row of a causal `read`, each at a position of its own."""
        x = self.embedding.at(tokens, positions)
        return self._run_blocks(x, View(tf.size(tokens), bias, no_dropout), past)

    def _run_blocks(
        self,
        x: tf.Tensor,
        view: View,
        past: list[KeysAndValues] | None,
        drop: Dropout = no_dropout,
        drop_hidden: Dropout = no_dropout,
        training: bool = False,
    ) -> tuple[tf.Tensor, list[KeysAndValues]]:
        x, longer_past = drop(x), []
        for block, attention in enumerate(self.attention):
            update, seen = attention(x, view=view, past=past and past[block], training=training)
            longer_past.append(seen)
            x += drop(update)
            x += drop(self.feed_forward[block](x, dropout=drop_hidden, training=training))
        return self.norm(x, training=training), longer_past
