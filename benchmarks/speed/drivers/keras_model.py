"""The yardstick's Transformer, from Keras's stock layers."""

from typing import Any

import keras
import numpy as np
from keras import layers, ops

from benchmarks.speed.yardstick import Yardstick


def build_transformer(given: Yardstick) -> keras.Model:
    """Maps padded ids of a source and of a shifted target to logits."""
    source, target = (keras.Input([None], dtype="int32") for _ in range(2))
    table = layers.ReversibleEmbedding(
        given.vocabulary_size,
        given.width,
        embeddings_initializer=keras.initializers.RandomNormal(stddev=given.width**-0.5),
    )
    positions = _sinusoids(given.max_length + 1, given.width)
    real_source = ops.expand_dims(ops.not_equal(source, 0), 1)

    def drop(x: Any) -> Any:
        return layers.Dropout(given.dropout)(x)

    def embed(ids: Any) -> Any:
        place = layers.Lambda(
            lambda x: x * given.width**0.5 + positions[: ops.shape(x)[1]], lambda shape: shape
        )
        return drop(place(table(ids)))

    def attend(x: Any, memory: Any = None, **masks: Any) -> Any:
        query = layers.LayerNormalization()(x)
        attention = layers.MultiHeadAttention(
            given.heads, given.width // given.heads, dropout=given.dropout
        )
        return x + drop(attention(query, query if memory is None else memory, **masks))

    def feed_forward(x: Any) -> Any:
        hidden = layers.Dense(given.feed_forward, "relu")(layers.LayerNormalization()(x))
        return x + drop(layers.Dense(given.width)(drop(hidden)))

    x, y = embed(source), embed(target)
    for _ in range(given.layers):
        x = feed_forward(attend(x, attention_mask=real_source))
    memory = layers.LayerNormalization()(x)
    for _ in range(given.layers):
        y = attend(y, use_causal_mask=True)
        y = feed_forward(attend(y, memory, attention_mask=real_source))
    return keras.Model((source, target), table(layers.LayerNormalization()(y), reverse=True))


def _sinusoids(length: int, width: int) -> Any:
    angles = np.arange(length)[:, None] / 10_000 ** (np.arange(0, width, 2) / width)
    return ops.convert_to_tensor(np.hstack([np.sin(angles), np.cos(angles)]), "float32")
