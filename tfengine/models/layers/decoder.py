"""The Transformer's decoder, over a whole target or one token at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import keras
import tensorflow as tf

from tfengine.models.layers.attention import (
    CrossAttention,
    KeysAndValues,
    SelfAttention,
    View,
    causal_bias,
    padding_bias,
    split_heads,
)
from tfengine.models.layers.built import BuiltLayer
from tfengine.models.layers.dense import Linear
from tfengine.models.layers.dropout import Dropout, no_dropout, pooled_dropout
from tfengine.models.layers.embedding import PositionalEmbedding
from tfengine.models.layers.feed_forward import FeedForward
from tfengine.models.layers.normalization import LayerNorm


class Memory(NamedTuple):
    """The encoded source, as each block attends to it."""

    blocks: tuple[KeysAndValues, ...]
    bias: tf.Tensor  # [batch, 1, 1, source time]


Past = tuple[KeysAndValues, ...]  # of the tokens so far, for each block


class _Pass(NamedTuple):
    """What all blocks share in one pass."""

    target_view: View
    source_view: View
    drop: Dropout = no_dropout
    drop_hidden: Dropout = no_dropout
    training: bool = False


class Decoder(BuiltLayer):
    def __init__(
        self,
        embedding: PositionalEmbedding,
        source_width: int,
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
        # One product gives every block its keys and values.
        self.source_key_value = Linear(source_width, width, parts=2 * layers)
        self.attention = [SelfAttention(width, heads) for _ in range(layers)]
        self.cross_attention = [CrossAttention(width, heads) for _ in range(layers)]
        self.feed_forward = [FeedForward(width, feed_forward) for _ in range(layers)]
        self.norm = LayerNorm(width)
        self.seeds = keras.random.SeedGenerator()

    def read(self, source: tf.Tensor, encoded: tf.Tensor) -> Memory:
        """source: int32 [batch, time]. encoded: float32 [batch, time, source width]."""
        projected = self.source_key_value(tf.reshape(encoded, [-1, encoded.shape[2]]))
        parts = split_heads(projected, tf.shape(source)[0], 2 * len(self.attention), self.heads)
        return Memory(tuple(map(KeysAndValues, parts[::2], parts[1::2])), padding_bias(source))

    def call(self, ids: tf.Tensor, *, memory: Memory, training: bool = False) -> tf.Tensor:
        """ids: int32 [batch, time]. Returns float32 [batch, time, width]."""
        batch, time = tf.unstack(tf.shape(ids), 2)
        source_time = tf.shape(memory.bias)[3]
        layers = len(self.attention)
        rate = self.dropout if training else 0

        def dropout(sites: int, *example_shape: tf.Tensor | int) -> Dropout:
            return pooled_dropout(rate, self.seeds, sites, [batch, *example_shape])

        shared = _Pass(
            View(batch, causal_bias(time), dropout(layers, self.heads, time, time)),
            View(batch, memory.bias, dropout(layers, self.heads, time, source_time)),
            drop=dropout(1 + 3 * layers, time, self.width),
            drop_hidden=dropout(layers, time, self.hidden),
            training=training,
        )
        x, _ = self._run_blocks(self.embedding(ids), memory, [None] * layers, shared)
        return tf.reshape(x, [batch, time, self.width])

    def source_attention(self, ids: tf.Tensor, memory: Memory) -> tf.Tensor:
        """float32 [batch, time, source time]: the last block's, averaged over its heads."""
        batch, time = tf.unstack(tf.shape(ids), 2)
        seen = []

        def noting(weights: tf.Tensor) -> tf.Tensor:
            seen.append(weights)
            return weights

        shared = _Pass(View(batch, causal_bias(time), no_dropout), View(batch, memory.bias, noting))
        self._run_blocks(self.embedding(ids), memory, [None] * len(self.attention), shared)
        return tf.reduce_mean(seen[-1], axis=1)

    def empty_past(self, batch: tf.Tensor) -> Past:
        nothing = tf.zeros([batch, self.heads, 0, self.width // self.heads])
        return tuple(KeysAndValues(nothing, nothing) for _ in self.attention)

    def step(self, tokens: tf.Tensor, memory: Memory, past: Past) -> tuple[tf.Tensor, Past]:
        """tokens: int32 [rows]. Returns float32 [rows, width] and the longer past.

        Equal groups of adjacent rows may share one row of the memory. They then attend to it
        together, as the positions of one target do.
        """
        shared = _Pass(
            View(tf.shape(tokens)[0], None, no_dropout),
            View(tf.shape(memory.bias)[0], memory.bias, no_dropout),
        )
        x = self.embedding(tokens[:, None], first_position=tf.shape(past[0].keys)[2])
        return self._run_blocks(x, memory, past, shared)

    def _run_blocks(
        self, x: tf.Tensor, memory: Memory, past: Sequence[KeysAndValues | None], shared: _Pass
    ) -> tuple[tf.Tensor, Past]:
        target_view, source_view, drop, drop_hidden, training = shared
        x = drop(x)
        longer_past = []
        for block, source in enumerate(memory.blocks):
            update, seen = self.attention[block](
                x, view=target_view, past=past[block], training=training
            )
            longer_past.append(seen)
            x += drop(update)
            x += drop(
                self.cross_attention[block](x, memory=source, view=source_view, training=training)
            )
            x += drop(self.feed_forward[block](x, dropout=drop_hidden, training=training))
        return self.norm(x, training=training), tuple(longer_past)
