"""Pretrained word vectors: which weights they go into, and how those then learn."""

from collections.abc import Iterator
from typing import NamedTuple

import tensorflow as tf

from tfengine.builders.vocabularies import Vocabularies
from tfengine.core.console import log
from tfengine.core.errors import UsageError
from tfengine.core.spec import RESERVED_IDS
from tfengine.core.variables import Network
from tfengine.data.tokenizers.base import VectorOptions
from tfengine.data.tokenizers.tokens import ListTokenizer
from tfengine.data.tokenizers.vectors import read_vectors


class _Tables(NamedTuple):
    key: str
    options: VectorOptions
    tokenizer: ListTokenizer
    weights: dict[str, tf.Variable]


def gradient_scales(vocabularies: Vocabularies, network: Network) -> dict[str, float]:
    """Returns the gradient's scale for each pretrained table, by name. A frozen one has 0."""
    return {
        name: 0.0 if each.options.frozen else each.options.gradient_scale
        for each in _tables(vocabularies, network)
        for name in each.weights
    }


def load_vectors(vocabularies: Vocabularies, network: Network) -> None:
    """Copies the vectors into their tables. A word without a vector keeps its random one."""
    for key, options, tokenizer, weights in _tables(vocabularies, network):
        words = tokenizer.tokens()
        positions, values = read_vectors(options, key, words)
        for name, weight in weights.items():
            if weight.shape[1] != values.shape[1]:
                raise UsageError(
                    f"{options.file} has vectors of {values.shape[1]} numbers, and {name} of "
                    f"{weight.shape[1]}. Set model.embedding, or for a model without that key its "
                    f"width, to {values.shape[1]}."
                )
            table = weight.numpy()
            table[RESERVED_IDS + positions] = values
            weight.assign(table)
        log.info(f"{key}: {len(positions):,} of {len(words):,} words are in {options.file}.")


def _tables(vocabularies: Vocabularies, network: Network) -> Iterator[_Tables]:
    """A table is known by its number of rows, and where that is not enough, by its name."""
    names = {id(weight): name for name, weight in network.weights().items()}
    layers = network.embedding_layers()
    sizes = [vocabulary.size for vocabulary in vocabularies.by_name.values()]
    for name, use in vocabularies.uses.items():
        options, tokenizer = use.source.tokenizer.vectors, vocabularies.by_name[name]
        if options is None or not isinstance(tokenizer, ListTokenizer):
            continue
        fields, key = [field for _, field in use.fields], f"{use.source.key}.vectors"
        fitting = [layer for layer in layers if layer.embeddings.shape[0] == tokenizer.size]
        if sizes.count(tokenizer.size) > 1 and len(fitting) > 1:
            fitting = [layer for layer in fitting if layer.name in fields]
        if not fitting:
            raise UsageError(
                f"{key}: the model has no embedding table for {' or '.join(fields)}. Give it a "
                f"keras.layers.Embedding(spec.vocabulary_sizes[{fields[0]!r}], ..., "
                f"name={fields[0]!r})."
            )
        weights = {names[id(each.embeddings.value)]: each.embeddings.value for each in fitting}
        yield _Tables(key, options, tokenizer, weights)
