"""The binary Tree-LSTM of Tai, Socher and Manning (2015), with dropout on its candidate."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

import keras
import tensorflow as tf

from tfengine.core.options import Dropout, Fixed, Options, PositiveInt
from tfengine.core.products import product
from tfengine.core.spec import ModelSpec
from tfengine.graphs.batcher import DynamicBatcher
from tfengine.graphs.layout import CALLS
from tfengine.graphs.trees import BinaryTrees
from tfengine.models.family import Family
from tfengine.models.layers.built import LeafLayer
from tfengine.models.layers.dense import Linear
from tfengine.models.layers.dropout import PlainDropout, WordDropout
from tfengine.models.layers.embedding import Embedding

_OPEN_FORGET_GATES = [[0.0], [0.0], [1.0], [1.0], [0.0]]


class TreeLstmOptions(Options):
    type: Literal["tree_lstm"] = "tree_lstm"
    width: PositiveInt = 128
    embedding: PositiveInt | None = None  # as `width`
    dropout: Dropout = 0.25
    word_dropout: Dropout = 0.0
    train_on: Annotated[Literal["nodes", "root"], Fixed.ON_RESUME] = "nodes"


class Leaf(LeafLayer):
    """The cell with a word and no children, which needs no forget gates."""

    def __init__(self, spec: ModelSpec, options: TreeLstmOptions) -> None:
        super().__init__()
        self.embedding = Embedding(spec, "tree", options.embedding or options.width)
        self.gates = Linear(self.embedding.width, options.width, parts=3)
        self.dropout = PlainDropout(options.dropout)
        self.word_dropout = WordDropout(options.word_dropout)

    def call(self, ids: tf.Tensor, training: bool = False) -> list[tf.Tensor]:
        vectors = self.embedding(self.word_dropout(ids, training=training))
        admit, candidate, show = tf.split(
            self.gates(self.dropout(vectors, training=training)), 3, 1
        )
        memory = tf.sigmoid(admit) * self.dropout(tf.tanh(candidate), training=training)
        return [tf.sigmoid(show) * tf.tanh(memory), memory]


class Branch(LeafLayer):
    """The cell with two children and no word."""

    def __init__(self, options: TreeLstmOptions) -> None:
        super().__init__()
        self.gates = Linear(2 * options.width, options.width, parts=5)
        self.dropout = PlainDropout(options.dropout)

    @property
    def shared_kernel(self) -> keras.Variable:
        return self.gates.kernel

    def call(
        self, children: list[tf.Tensor], training: bool = False, multiply: Callable | None = None
    ) -> list[tf.Tensor]:
        left, left_memory, right, right_memory = children
        both = tf.concat([left, right], axis=1)
        kernel, dtype = self.shared_kernel, self.compute_dtype
        gates = multiply(both) if multiply else product(both, kernel.value, dtype)
        # Added gate by gate, since oneDNN's product with a bias is slower on few rows.
        biases = tf.unstack(tf.reshape(self.gates.bias.value, [5, -1]) + _OPEN_FORGET_GATES)
        admit, candidate, keep_left, keep_right, show = map(
            tf.nn.bias_add, tf.split(gates, 5, 1), biases
        )
        # The gradient of a plain sum needs both shapes, for which a GPU's host would wait.
        kept = tf.add_n(
            [tf.sigmoid(keep_left) * left_memory, tf.sigmoid(keep_right) * right_memory]
        )
        admitted = tf.sigmoid(admit) * self.dropout(tf.tanh(candidate), training=training)
        memory = tf.add_n([kept, admitted])
        return [tf.sigmoid(show) * tf.tanh(memory), memory]


class TreeLstm(keras.Model):
    def __init__(self, spec: ModelSpec, options: TreeLstmOptions) -> None:
        super().__init__(autocast=False)
        leaf, branch = Leaf(spec, options), Branch(options)
        self.batcher = DynamicBatcher(BinaryTrees(options.width), leaf=leaf, branch=branch)
        self.dropout = PlainDropout(options.dropout)
        self.readout = Linear(options.width, spec.vocabulary_sizes["label"])
        self.trained_nodes = 1 if options.train_on == "root" else None
        self.built = True

    def call(self, inputs: dict[str, Any], training: bool = False) -> tf.Tensor:
        """Returns logits, float32 [batch, nodes, classes], of the nodes that are trained on."""
        return self.node_logits(inputs, training).to_tensor()[:, : self.trained_nodes]

    def node_logits(self, inputs: dict[str, Any], training: bool = False) -> tf.RaggedTensor:
        """Returns logits [batch, (nodes), classes], the root's first."""
        states, examples, _ = self.batcher(inputs["tree"], training=training)
        logits = self.readout(self.dropout(states, training=training))
        trees = tf.size(inputs["tree"][CALLS])
        return tf.RaggedTensor.from_value_rowids(logits, examples, trees, validate=False)


TREE_LSTM = Family(TreeLstmOptions, TreeLstm, "trees:Trees", bfloat16_from=256)
