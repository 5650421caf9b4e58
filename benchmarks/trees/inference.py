"""TensorFlow Fold's benchmark (Looks et al., 2017): a Tree-LSTM on random trees."""

import random
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from benchmarks.trees.timing import Job, Ratio, rates, ratio
from tfengine.core.spec import ModelSpec
from tfengine.graphs.trees import BinaryTrees, Tree
from tfengine.models.tree_lstm import TreeLstm, TreeLstmOptions

Shape = Any  # None for a leaf, or a pair of shapes

_WORDS = 1000
_SINGLE_TREES = 2


def measure(leaves: int, width: int, batch: int, rounds: int) -> Iterator[Ratio]:
    draw = random.Random(0)
    spec = ModelSpec(("tree",), {"tree": _WORDS, "label": 5}, True)
    batcher = TreeLstm(spec, TreeLstmOptions(width=width)).batcher
    shapes = [_random_shape(leaves, draw) for _ in range(batch)]
    words = np.random.default_rng(0).integers(_WORDS, size=(batch, leaves), dtype=np.int32)
    language = BinaryTrees(width)

    def schedule(shape: Shape, row: np.ndarray) -> Any:
        return language.schedule(Tree(_text(shape), False, iter(row.tolist()).__next__))

    different = list(map(schedule, shapes, words))
    alike = [schedule(shapes[0], row) for row in words]
    by_hand = _by_hand(batcher.operations, shapes[0], leaves)
    dynamic = tf.function(lambda given: batcher(given).values, input_signature=[language.spec])
    np.testing.assert_allclose(dynamic(language.merge(alike[:2])), by_hand(words[:2]), atol=1e-4)

    def job(*calls: Callable[[], tf.Tensor]) -> Job:
        return lambda: sum(len(call().numpy()) for call in calls)

    speeds = rates(
        {
            "different": job(lambda: dynamic(language.merge(different))),
            "by hand": job(lambda: by_hand(words)),
            "alike": job(lambda: dynamic(language.merge(alike))),
            "single by hand": job(*[lambda: by_hand(words[:1])] * _SINGLE_TREES),
            "single": job(*[lambda: dynamic(language.merge(different[:1]))] * _SINGLE_TREES),
        },
        rounds,
    )
    ours = speeds["different"]
    yield Ratio("trees a second, each of its own shape", ours)
    yield ratio("their cost against hand-batched trees of one shape", speeds["by hand"], ours)
    yield ratio("their cost against trees of one shape in the batcher", speeds["alike"], ours)
    yield ratio(
        "their speed against one tree at a time, node by node", ours, speeds["single by hand"]
    )
    yield ratio("their speed against one tree at a time in the batcher", ours, speeds["single"])


def _random_shape(leaves: int, draw: random.Random) -> Shape:
    if leaves == 1:
        return None
    left = draw.randint(1, leaves - 1)
    return _random_shape(left, draw), _random_shape(leaves - left, draw)


def _text(shape: Shape) -> str:
    return "w" if shape is None else f"( {_text(shape[0])} {_text(shape[1])} )"


def _by_hand(layers: dict[str, Any], shape: Shape, leaves: int) -> Callable[..., tf.Tensor]:
    """A graph for that shape alone, with one call for each node."""

    def root(words: tf.Tensor) -> tf.Tensor:
        columns = iter(tf.unstack(words, axis=1))

        def state(shape: Shape) -> list[tf.Tensor]:
            if shape is None:
                return layers["leaf"](next(columns))
            return layers["branch"]([*state(shape[0]), *state(shape[1])])

        return state(shape)[0]

    signature = [tf.TensorSpec([None, leaves], tf.int32)]
    return tf.function(root, input_signature=signature, autograph=False)
