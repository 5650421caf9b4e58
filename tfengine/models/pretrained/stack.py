"""A published encoder or decoder, from ids to states."""

import functools

import keras
import tensorflow as tf

from tfengine.models.layers.attention import KeysAndValues, padding_bias
from tfengine.models.layers.built import LeafLayer
from tfengine.models.layers.dropout import BlockDropouts, PooledDropout
from tfengine.models.layers.stacks import Memory, Past
from tfengine.models.pretrained.architecture import DECODER, Dropouts
from tfengine.models.pretrained.blocks import CrossAttention, FeedForward, SelfAttention, View
from tfengine.models.pretrained.layers import Norm, Table, forked
from tfengine.models.pretrained.positions import Rotation, relative_buckets
from tfengine.models.pretrained.weights import Weights


class Stack(LeafLayer):
    def __init__(
        self, weights: Weights, side: str, embedding: Table, dropout: float | None
    ) -> None:
        """`dropout` replaces each of the published rates."""
        super().__init__()
        self.architecture = architecture = weights.architecture
        self.side, self.width = side, architecture.width
        self.rates = architecture.dropouts
        if dropout is not None:
            self.rates = Dropouts(dropout, dropout, dropout if self.rates.hidden else 0.0)
        self.embedding = embedding
        self.positions, self.token_types, self.relative = (
            Table(weights, f"{side}.{key}") if f"{side}.{key}" in weights else None
            for key in ("positions", "token_types", "relative")
        )
        self.norm = Norm(weights, f"{side}.norm")
        sizes = architecture.sizes(side)
        blocks = [f"{side}.{layer}" for layer in range(sizes.layers)]
        self.attention = [SelfAttention(weights, f"{each}.attention", sizes) for each in blocks]
        self.cross_attention = [
            CrossAttention(weights, f"{each}.cross_attention", sizes)
            for each in blocks
            if side == DECODER and architecture.encoder
        ]
        self.feed_forward = [FeedForward(weights, f"{each}.feed_forward") for each in blocks]
        self.seeds = keras.random.SeedGenerator()

    def call(
        self,
        ids: tf.Tensor,
        positions: tf.Tensor,
        bias: tf.Tensor,
        training: bool,
        *,
        types: tf.Tensor | None = None,
        memory: Memory | None = None,
        past: Past | None = None,
        first_only: bool = False,
    ) -> tuple[tf.Tensor, Past]:
        """Returns the states, float32 [batch * time, width], and the longer past.

        ids: int32 [batch, time]. positions: int32 [batch or 1, time]. With `first_only`, the last
        block computes just each row's first state, which is all that a classifier reads.
        """
        architecture, layers = self.architecture, len(self.attention)
        batch, time = tf.unstack(tf.shape(ids), 2)
        rotation = Rotation.at(positions, architecture.rotary) if architecture.rotary else None
        bias = self._with_relative_bias(bias, positions, past)
        dropouts = self._dropouts(layers, batch, time, time, memory) if training else None
        x = self._embedded(ids, positions, types)
        x = x if architecture.pre_norm else self.norm(x, training)
        x, longer_past = dropouts.residual(x) if dropouts else x, []
        for block, attention in enumerate(self.attention):
            is_narrow = first_only and block == layers - 1
            if is_narrow and training:
                dropouts = self._dropouts(1, batch, 1, time, None)
            view = View(batch, bias := forked(bias), rotation)
            x, seen = attention(x, view, past[block] if past else None, dropouts, is_narrow)
            longer_past.append(seen)
            if memory is not None:
                # The hypotheses of a beam share one row of the memory, and attend to it together.
                source = View(tf.shape(memory.bias)[0], memory.bias)
                x = self.cross_attention[block](x, source, memory.blocks[block], dropouts)
            x = self.feed_forward[block](x, dropouts)
        x = self.norm(x, training) if architecture.pre_norm else x
        # T5 alone drops its last states.
        return dropouts.residual(x) if dropouts and architecture.relative else x, longer_past

    def read(self, encoded: tf.Tensor, mask: tf.Tensor) -> Memory:
        """encoded: float32 [batch * time, width]. mask: bool [batch, time]."""
        batch = tf.shape(mask)[0]
        blocks = [each.read(encoded := forked(encoded), batch) for each in self.cross_attention]
        return Memory(tuple(blocks), padding_bias(mask))

    def empty_past(self, batch: tf.Tensor) -> Past:
        sizes = self.architecture.sizes(self.side)
        nothing = tf.zeros([batch, sizes.key_value_heads, 0, sizes.head_width])
        return [KeysAndValues(nothing, nothing) for _ in self.attention]

    def _embedded(self, ids: tf.Tensor, positions: tf.Tensor, types: tf.Tensor | None) -> tf.Tensor:
        x, scale = self.embedding(ids), self.architecture.embedding_scale
        x = x if scale == 1 else x * scale
        if self.positions is not None:
            x += self.positions(positions + self.architecture.position_offset)
        if self.token_types is not None:
            x += self.token_types(tf.zeros([1, 1], positions.dtype) if types is None else types)
        return tf.reshape(x, [-1, self.width])

    def _with_relative_bias(
        self, bias: tf.Tensor, positions: tf.Tensor, past: Past | None
    ) -> tf.Tensor:
        if self.relative is None or self.architecture.relative is None:
            return bias
        keys = tf.range(tf.shape(positions)[1] + (tf.shape(past[0].keys)[2] if past else 0))
        buckets = relative_buckets(
            tf.cast(positions[0], tf.int32), keys, self.architecture.relative, self.side == DECODER
        )
        return bias + tf.transpose(self.relative(buckets), [2, 0, 1])

    def _dropouts(
        self,
        layers: int,
        batch: tf.Tensor,
        time: tf.Tensor | int,
        keys: tf.Tensor,
        memory: Memory | None,
    ) -> BlockDropouts:
        sizes, rates, cross = self.architecture.sizes(self.side), self.rates, None
        attention = functools.partial(PooledDropout, rates.attention, self.seeds, layers)
        if memory is not None:
            cross = attention([batch, sizes.heads, time, tf.shape(memory.bias)[3]])
        sites = 2 + layers * (2 if memory is None else 3)
        return BlockDropouts(
            PooledDropout(rates.residual, self.seeds, sites, [batch, time, self.width]),
            PooledDropout(rates.hidden, self.seeds, layers, [batch, time, sizes.feed_forward]),
            attention([batch, sizes.heads, time, keys]),
            cross,
        )
