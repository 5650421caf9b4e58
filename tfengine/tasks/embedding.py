"""One vector for each text, from the encoder of any model that has one."""

import inspect
from collections.abc import Callable, Sequence
from typing import NamedTuple

import keras
import tensorflow as tf

from tfengine.graphs.layout import CALLS
from tfengine.models.editor import Editor
from tfengine.models.layers.stacks import Encoder
from tfengine.models.pretrained import encoders
from tfengine.models.recurrent.network import Recurrent
from tfengine.models.retrieval.retrieve_and_edit import RetrieveAndEdit
from tfengine.models.retrieval.retriever import Retriever
from tfengine.models.sentence_pair import SentencePair
from tfengine.models.tree_lstm import TreeLstm
from tfengine.tasks.task import Tensors


class Embedder(NamedTuple):
    fields: tuple[str, ...]  # those that it reads
    vectors: Callable[[Tensors], tf.Tensor]  # gives [batch, width]


def embedder_of(model: keras.Model, fields: Sequence[str]) -> Embedder | None:
    """An encoder reads the first of the task's input `fields`, and a user's `embed` reads all."""
    name = fields[0]
    if not isinstance(model, encoders.Retriever) and inspect.ismethod(getattr(model, "embed", 0)):
        return Embedder(tuple(fields), model.embed)
    vectors = _vectors_of(model, name)
    return Embedder((name,), vectors) if vectors else None


def _vectors_of(model: keras.Model, name: str) -> Callable[[Tensors], tf.Tensor] | None:
    match model:
        case encoders.Retriever():
            return lambda x: model.embed(x[name])
        case Retriever():
            return lambda x: model.towers[0].pool(tf.RaggedTensor.from_tensor(x[name]), False)
        case RetrieveAndEdit():
            return lambda x: model.retriever.vectors(x[name])
        case SentencePair():
            return lambda x: model.sentences(x[name], characters=x[f"{name}_characters"])
        case TreeLstm():
            return lambda x: _root_states(model, x[name])
        case Recurrent():
            return lambda x: _mean_annotation(model, x)
        case Editor():
            return lambda x: _final_reading(model, x[name])
    match encoder := getattr(model, "encoder", None):
        case Encoder():
            return lambda x: _mean(*encoder.encode(x, name, training=False))
        case encoders.PretrainedEncoder():
            return lambda x: _mean(encoder(x[name]), encoder.mask(x[name]))
    return None


def _mean(states: tf.Tensor, real: tf.Tensor) -> tf.Tensor:
    """The `states` are 0 on padding."""
    lengths = tf.reduce_sum(tf.cast(real, tf.float32), axis=1, keepdims=True)
    return tf.reduce_sum(tf.cast(states, tf.float32), axis=1) / tf.maximum(lengths, 1)


def _root_states(model: TreeLstm, trees: Tensors) -> tf.Tensor:
    states, examples, _ = model.batcher(trees, training=False)
    nodes = tf.RaggedTensor.from_value_rowids(states, examples, tf.size(trees[CALLS]))
    return tf.gather(nodes.values, nodes.row_starts())


def _mean_annotation(model: Recurrent, inputs: Tensors) -> tf.Tensor:
    source = model.start_decoding(inputs).source
    return source.context(source.weights(tf.zeros_like(source.bias)))


def _final_reading(model: Editor, ids: tf.Tensor) -> tf.Tensor:
    return model.reader(model.embedding(ids), real=model.embedding.mask(ids)).final
