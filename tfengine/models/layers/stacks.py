"""The Transformer's stacks of blocks, which run over a whole sequence or one token at a time."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tfengine.core.products import RowPadding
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
from tfengine.models.layers.dropout import BlockDropouts, PooledDropout
from tfengine.models.layers.embedding import PositionalEmbedding
from tfengine.models.layers.feed_forward import FeedForward
from tfengine.models.layers.normalization import LayerNorm

Past = list[Any]  # each block's `KeysAndValues` of the tokens so far


class Blocks(NamedTuple):
    layers: int
    hidden: int
    heads: int
    dropout: float
    inner_dropout: float


class Memory(NamedTuple):
    """The encoded source, as each block of a decoder attends to it."""

    blocks: tuple[KeysAndValues, ...]
    bias: tf.Tensor  # [batch, 1, 1, source time]


class _Stack(BuiltLayer):
    """Embeds ids and runs them through pre-norm blocks, which may also attend to a source."""

    def __init__(
        self, embedding: PositionalEmbedding, blocks: Blocks, source_width: int | None = None
    ) -> None:
        super().__init__()
        self.width = width = embedding.width
        layers, self.hidden, self.heads, self.dropout, self.inner_dropout = blocks
        self.embedding = embedding
        if source_width:  # One product gives every block its keys and values.
            self.source_key_value = Linear(source_width, width, parts=2 * layers)
        self.attention = [SelfAttention(width, self.heads) for _ in range(layers)]
        if source_width:
            self.cross_attention = [CrossAttention(width, self.heads) for _ in range(layers)]
        self.feed_forward = [FeedForward(width, self.hidden) for _ in range(layers)]
        self.norm = LayerNorm(width)
        self.seeds = keras.random.SeedGenerator()

    def _train_blocks(
        self, x: tf.Tensor, time: tf.Tensor, view: View, memory: Memory | None = None
    ) -> tf.Tensor:
        """Runs the blocks with dropout, and with their gradients written out."""
        padding = RowPadding(x, self.compute_dtype)
        x, view = padding.pad(x), dataclasses.replace(view, padding=padding)
        source = (dataclasses.replace(view, bias=memory.bias), memory) if memory else None
        dropouts = self._dropouts(view.batch, time, tf.shape(x)[0], memory)
        return padding.crop(self._run_blocks(x, view, source, dropouts=dropouts)[0])

    def _dropouts(
        self, batch: tf.Tensor, time: tf.Tensor, rows: tf.Tensor, memory: Memory | None
    ) -> BlockDropouts:
        layers = len(self.attention)

        def of_rows(rate: float, sites: int, width: int) -> PooledDropout:
            return PooledDropout(rate, self.seeds, sites, [rows, width], time, self.compute_dtype)

        def of_weights(keys: tf.Tensor) -> PooledDropout:
            shape = [batch, self.heads, time, keys]
            return PooledDropout(self.inner_dropout, self.seeds, layers, shape)

        # Each takes the next seed, so their order is part of a stored run.
        if memory is None:
            return BlockDropouts(
                of_rows(self.dropout, 1 + 2 * layers, self.width),
                of_rows(self.inner_dropout, layers, self.hidden),
                of_weights(time),
            )
        return BlockDropouts(
            self_attention=of_weights(time),
            cross_attention=of_weights(tf.shape(memory.bias)[3]),
            residual=of_rows(self.dropout, 1 + 3 * layers, self.width),
            hidden=of_rows(self.inner_dropout, layers, self.hidden),
        )

    def _run_blocks(
        self,
        x: tf.Tensor,
        view: View,
        source: tuple[View, Memory] | None = None,
        past: Past | None = None,
        dropouts: BlockDropouts | None = None,
    ) -> tuple[tf.Tensor, Past]:
        """Returns the states and the longer past. Training is when there are `dropouts`."""
        x, longer_past = dropouts.residual(x) if dropouts else x, []
        for block, attention in enumerate(self.attention):
            x, seen = attention(x, view, past[block] if past else None, dropouts)
            longer_past.append(seen)
            if source:
                x = self.cross_attention[block](x, source[0], source[1].blocks[block], dropouts)
            x = self.feed_forward[block](x, dropouts)
        return self.norm(x, training=dropouts is not None), longer_past


class Encoder(_Stack):
    """Several models may share one. With causal attention it is also a language model."""

    def call(self, ids: tf.Tensor, training: bool = False) -> tf.Tensor:
        """ids: int32 [batch, time]. Returns float32 [batch, time, width], 0 on padding."""
        x, _ = self.read(ids, causal=False, training=training)
        return x * tf.cast(self.embedding.mask(ids), x.dtype)[:, :, None]

    def encode(
        self, inputs: Mapping[str, tf.Tensor], field: str, training: bool
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the states of one of a model's inputs, and their mask."""
        return self(inputs[field], training=training), self.embedding.mask(inputs[field])

    def read(self, ids: tf.Tensor, causal: bool, training: bool) -> tuple[tf.Tensor, Past]:
        """Returns the states, which are meaningless on padding, and outside training the past."""
        batch, time = tf.unstack(tf.shape(ids), 2)
        view = View(batch, causal_bias(ids) if causal else padding_bias(self.embedding.mask(ids)))
        x = self.embedding(ids)
        x, past = (self._train_blocks(x, time, view), []) if training else self._run_blocks(x, view)
        return tf.reshape(x, [batch, time, self.width]), past

    def step(
        self, tokens: tf.Tensor, positions: tf.Tensor, bias: tf.Tensor, past: Past
    ) -> tuple[tf.Tensor, Past]:
        """Adds one token to each row of a causal `read`, each at a position of its own."""
        x = self.embedding.at(tokens, positions)
        return self._run_blocks(x, View(tf.size(tokens), bias), past=past)


class Decoder(_Stack):
    def read(self, mask: tf.Tensor, encoded: tf.Tensor) -> Memory:
        """mask: bool [batch, time]. encoded: float32 [batch, time, source width]."""
        projected = self.source_key_value.narrow(tf.reshape(encoded, [-1, encoded.shape[2]]))
        parts = split_heads(projected, tf.shape(mask)[0], 2 * len(self.attention), self.heads)
        return Memory(tuple(map(KeysAndValues, parts[::2], parts[1::2])), padding_bias(mask))

    def call(self, ids: tf.Tensor, *, memory: Memory, training: bool = False) -> tf.Tensor:
        """ids: int32 [batch, time]. Returns float32 [batch, time, width]."""
        batch, time = tf.unstack(tf.shape(ids), 2)
        x, view = self.embedding(ids), View(batch, causal_bias(ids))
        if training:
            x = self._train_blocks(x, time, view, memory)
        else:
            x, _ = self._run_blocks(x, view, (View(batch, memory.bias), memory))
        return tf.reshape(x, [batch, time, self.width])

    def source_attention(self, ids: tf.Tensor, memory: Memory) -> tf.Tensor:
        """Returns the last block's mean over its heads, float32 [batch, time, source time]."""
        batch = tf.shape(ids)[0]
        seen: list[tf.Tensor] = []
        source = View(batch, memory.bias, seen), memory
        self._run_blocks(self.embedding(ids), View(batch, causal_bias(ids)), source)
        return tf.reduce_mean(seen[-1], axis=1)

    def empty_past(self, batch: tf.Tensor) -> Past:
        nothing = tf.zeros([batch, self.heads, 0, self.width // self.heads])
        return [KeysAndValues(nothing, nothing) for _ in self.attention]

    def step(self, tokens: tf.Tensor, memory: Memory, past: Past) -> tuple[tf.Tensor, Past]:
        """tokens: int32 [rows]. Returns float32 [rows, width] and the longer past.

        Equal groups of adjacent rows may share one row of the memory. They then attend to it
        together, as the positions of one target do.
        """
        source = View(tf.shape(memory.bias)[0], memory.bias), memory
        x = self.embedding(tokens[:, None], first_position=tf.shape(past[0].keys)[2])
        return self._run_blocks(x, View(tf.shape(tokens)[0], None), source, past)
