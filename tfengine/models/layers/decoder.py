"""The Transformer's decoder, over a whole target or one token at a time."""

import functools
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
from tfengine.models.layers.dropout import PooledDropout
from tfengine.models.layers.embedding import PositionalEmbedding
from tfengine.models.layers.encoder import Blocks
from tfengine.models.layers.feed_forward import FeedForward
from tfengine.models.layers.normalization import LayerNorm


class Memory(NamedTuple):
    """The encoded source, as each block attends to it."""

    blocks: tuple[KeysAndValues, ...]
    bias: tf.Tensor  # [batch, 1, 1, source time]


Past = tuple[KeysAndValues, ...]  # of the tokens so far, for each block


class Decoder(BuiltLayer):
    def __init__(self, embedding: PositionalEmbedding, source_width: int, blocks: Blocks) -> None:
        super().__init__()
        self.width = width = embedding.width
        layers, self.hidden, self.heads, self.dropout, self.inner_dropout = blocks
        self.embedding = embedding
        # One product gives every block its keys and values.
        self.source_key_value = Linear(source_width, width, parts=2 * layers)
        self.attention = [SelfAttention(width, self.heads) for _ in range(layers)]
        self.cross_attention = [CrossAttention(width, self.heads) for _ in range(layers)]
        self.feed_forward = [FeedForward(width, self.hidden) for _ in range(layers)]
        self.norm = LayerNorm(width)
        self.seeds = keras.random.SeedGenerator()

    def read(self, mask: tf.Tensor, encoded: tf.Tensor) -> Memory:
        """mask: bool [batch, time]. encoded: float32 [batch, time, source width]."""
        projected = self.source_key_value(tf.reshape(encoded, [-1, encoded.shape[2]]))
        parts = split_heads(projected, tf.shape(mask)[0], 2 * len(self.attention), self.heads)
        return Memory(tuple(map(KeysAndValues, parts[::2], parts[1::2])), padding_bias(mask))

    def call(self, ids: tf.Tensor, *, memory: Memory, training: bool = False) -> tf.Tensor:
        """ids: int32 [batch, time]. Returns float32 [batch, time, width]."""
        batch, time = tf.unstack(tf.shape(ids), 2)
        x, views = self.embedding(ids), (View(batch, causal_bias(time)), View(batch, memory.bias))
        if training:
            x = self._train_blocks(x, memory, time, *views)
        else:
            x, _ = self._run_blocks(x, memory, [None] * len(self.attention), *views)
        return tf.reshape(x, [batch, time, self.width])

    def source_attention(self, ids: tf.Tensor, memory: Memory) -> tf.Tensor:
        """float32 [batch, time, source time]: the last block's, averaged over its heads."""
        batch, time = tf.unstack(tf.shape(ids), 2)
        seen: list[tf.Tensor] = []
        views = View(batch, causal_bias(time)), View(batch, memory.bias, seen)
        self._run_blocks(self.embedding(ids), memory, [None] * len(self.attention), *views)
        return tf.reduce_mean(seen[-1], axis=1)

    def empty_past(self, batch: tf.Tensor) -> Past:
        nothing = tf.zeros([batch, self.heads, 0, self.width // self.heads])
        return tuple(KeysAndValues(nothing, nothing) for _ in self.attention)

    def step(self, tokens: tf.Tensor, memory: Memory, past: Past) -> tuple[tf.Tensor, Past]:
        """tokens: int32 [rows]. Returns float32 [rows, width] and the longer past.

        Equal groups of adjacent rows may share one row of the memory. They then attend to it
        together, as the positions of one target do.
        """
        views = View(tf.shape(tokens)[0], None), View(tf.shape(memory.bias)[0], memory.bias)
        x = self.embedding(tokens[:, None], first_position=tf.shape(past[0].keys)[2])
        return self._run_blocks(x, memory, past, *views)

    def _run_blocks(
        self,
        x: tf.Tensor,
        memory: Memory,
        past: Sequence[KeysAndValues | None],
        target_view: View,
        source_view: View,
    ) -> tuple[tf.Tensor, Past]:
        longer_past = []
        for block, source in enumerate(memory.blocks):
            update, seen = self.attention[block](x, view=target_view, past=past[block])
            longer_past.append(seen)
            x += update
            x += self.cross_attention[block](x, memory=source, view=source_view)
            x += self.feed_forward[block](x)
        return self.norm(x), tuple(longer_past)

    def _train_blocks(
        self, x: tf.Tensor, memory: Memory, time: tf.Tensor, target_view: View, source_view: View
    ) -> tf.Tensor:
        batch, layers = target_view.batch, len(self.attention)
        inner = functools.partial(PooledDropout, self.inner_dropout, self.seeds, layers)
        drop_target = inner([batch, self.heads, time, time])
        drop_source = inner([batch, self.heads, time, tf.shape(memory.bias)[3]])
        drop = PooledDropout(self.dropout, self.seeds, 1 + 3 * layers, [batch, time, self.width])
        drop_hidden = inner([batch, time, self.hidden])
        x = drop(x)
        for block, source in enumerate(memory.blocks):
            x = self.attention[block].train(x, target_view, drop_target, drop)
            x = self.cross_attention[block].train(x, source, source_view, drop_source, drop)
            x = self.feed_forward[block].train(x, drop_hidden, drop)
        return self.norm(x, training=True)
