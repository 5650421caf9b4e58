"""The Transformer's weights in CTranslate2's layout."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfengine.models.layers.attention import SelfAttention
from tfengine.models.layers.dense import Linear, NormalizedLinear
from tfengine.models.layers.embedding import sinusoids
from tfengine.models.layers.feed_forward import FeedForward
from tfengine.models.layers.normalization import EPSILON
from tfengine.models.layers.stacks import Decoder, Encoder
from tfengine.models.transformer import Transformer


def transformer_spec(model: Transformer, positions: int) -> Any:
    """Returns a `ctranslate2.specs.TransformerSpec` that lacks only its vocabularies."""
    # Late, since it is an extra, and imports PyTorch wherever that is installed.
    from ctranslate2 import specs

    encoder, decoder = model.encoder, model.decoder
    layers = len(decoder.attention)
    spec = specs.TransformerSpec(
        specs.TransformerEncoderSpec(len(encoder.attention), encoder.heads),
        # Its alignments are then those of `Transformer.attention`.
        specs.TransformerDecoderSpec(layers, decoder.heads, alignment_heads=decoder.heads),
    )
    spec.config.layer_norm_epsilon = EPSILON
    _set_stack(spec.encoder, spec.encoder.embeddings[0], encoder, positions)
    _set_stack(spec.decoder, spec.decoder.embeddings, decoder, positions)
    spec.decoder.projection.weight = model.output_table().numpy()

    kernels = np.split(decoder.source_key_value.kernel.numpy(), layers, axis=1)
    biases = np.split(decoder.source_key_value.bias.numpy(), layers)
    for block, ours in enumerate(decoder.cross_attention):
        attention = spec.decoder.layer[block].attention
        query, key_value, merge = attention.linear
        _set_normalized_linear(attention.layer_norm, query, ours.query)
        key_value.weight, key_value.bias = kernels[block].T.copy(), biases[block]
        _set_linear(merge, ours.merge)
    return spec


def _set_stack(spec: Any, embeddings: Any, stack: Encoder | Decoder, positions: int) -> None:
    embeddings.weight = stack.embedding.table().numpy()
    spec.scale_embeddings = float(stack.embedding.scale)
    # CTranslate2's own sinusoids have other wavelengths, and start at position 1.
    spec.position_encodings.encodings = sinusoids(tf.range(positions), stack.width).numpy()
    spec.layer_norm.gamma, spec.layer_norm.beta = stack.norm.gain.numpy(), stack.norm.bias.numpy()
    for block in zip(spec.layer, stack.attention, stack.feed_forward, strict=True):
        _set_block(*block)


def _set_block(spec: Any, attention: SelfAttention, feed_forward: FeedForward) -> None:
    query_key_value, merge = spec.self_attention.linear
    norm = spec.self_attention.layer_norm
    _set_normalized_linear(norm, query_key_value, attention.query_key_value)
    _set_linear(merge, attention.merge)
    _set_normalized_linear(spec.ffn.layer_norm, spec.ffn.linear_0, feed_forward.expand)
    _set_linear(spec.ffn.linear_1, feed_forward.contract)


def _set_normalized_linear(norm: Any, linear: Any, layer: NormalizedLinear) -> None:
    norm.gamma = layer.gain.numpy()[:, 0]
    norm.beta = np.zeros_like(norm.gamma)
    _set_linear(linear, layer)


def _set_linear(spec: Any, layer: Linear) -> None:
    spec.weight, spec.bias = layer.kernel.numpy().T.copy(), layer.bias.numpy()
