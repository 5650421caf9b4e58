"""The Transformer's encoder, which with a causal view is also a language model."""

import functools
from typing import NamedTuple

import keras
import tensorflow as tf

from tfengine.models.layers.attention import (
    KeysAndValues,
    SelfAttention,
    View,
    causal_bias,
    padding_bias,
)
from tfengine.models.layers.built import BuiltLayer
from tfengine.models.layers.dropout import PooledDropout
from tfengine.models.layers.embedding import PositionalEmbedding
from tfengine.models.layers.feed_forward import FeedForward
from tfengine.models.layers.normalization import LayerNorm


class Blocks(NamedTuple):
    layers: int
    hidden: int
    heads: int
    dropout: float
    inner_dropout: float


class Encoder(BuiltLayer):
    """Embeds ids and runs them through pre-norm blocks. Several models may share one."""

    def __init__(self, embedding: PositionalEmbedding, blocks: Blocks) -> None:
        super().__init__()
        self.width = width = embedding.width
        layers, self.hidden, self.heads, self.dropout, self.inner_dropout = blocks
        self.embedding = embedding
        self.attention = [SelfAttention(width, self.heads) for _ in range(layers)]
        self.feed_forward = [FeedForward(width, self.hidden) for _ in range(layers)]
        self.norm = LayerNorm(width)
        self.seeds = keras.random.SeedGenerator()

    def call(self, ids: tf.Tensor, training: bool = False) -> tf.Tensor:
        """ids: int32 [batch, time]. Returns float32 [batch, time, width], 0 on padding."""
        x = self.states(ids, causal=False, training=training)
        return x * tf.cast(self.embedding.mask(ids), x.dtype)[:, :, None]

    def states(self, ids: tf.Tensor, causal: bool, training: bool) -> tf.Tensor:
        """float32 [batch, time, width], meaningless on padding."""
        if not training:
            return self.read(ids, causal)[0]
        batch, time = tf.unstack(tf.shape(ids), 2)
        layers = len(self.attention)
        drop = PooledDropout(self.dropout, self.seeds, 1 + 2 * layers, [batch, time, self.width])
        inner = functools.partial(PooledDropout, self.inner_dropout, self.seeds, layers)
        drop_hidden = inner([batch, time, self.hidden])
        drop_weights = inner([batch, self.heads, time, time])
        x, view = drop(self.embedding(ids)), self._view(ids, causal)
        for attention, feed_forward in zip(self.attention, self.feed_forward, strict=True):
            x = feed_forward.train(attention.train(x, view, drop_weights, drop), drop_hidden, drop)
        return tf.reshape(self.norm(x, training=True), [batch, time, self.width])

    def read(self, ids: tf.Tensor, causal: bool) -> tuple[tf.Tensor, list[KeysAndValues]]:
        """The states outside training, and each block's keys and values."""
        x, seen = self._run_blocks(self.embedding(ids), self._view(ids, causal), None)
        return tf.reshape(x, [*tf.unstack(tf.shape(ids), 2), self.width]), seen

    def step(
        self, tokens: tf.Tensor, positions: tf.Tensor, bias: tf.Tensor, past: list[KeysAndValues]
    ) -> tuple[tf.Tensor, list[KeysAndValues]]:
        """One more token for each row of a causal `read`, each at a position of its own."""
        x = self.embedding.at(tokens, positions)
        return self._run_blocks(x, View(tf.size(tokens), bias), past)

    def _run_blocks(
        self, x: tf.Tensor, view: View, past: list[KeysAndValues] | None
    ) -> tuple[tf.Tensor, list[KeysAndValues]]:
        longer_past = []
        for block, attention in enumerate(self.attention):
            update, seen = attention(x, view=view, past=past and past[block])
            longer_past.append(seen)
            x += update
            x += self.feed_forward[block](x)
        return self.norm(x), longer_past

    def _view(self, ids: tf.Tensor, causal: bool) -> View:
        batch, time = tf.unstack(tf.shape(ids), 2)
        return View(batch, causal_bias(time) if causal else padding_bias(self.embedding.mask(ids)))
