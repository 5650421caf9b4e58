"""Word and character error rates."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from tfengine.evaluation.metrics import EvalPrediction, Metric

Tokens = Sequence[str]


def wer(pooled: bool = False) -> Metric:
    return _error_rate("wer", str.split, pooled)


def cer(pooled: bool = False) -> Metric:
    """The space between two words counts as one character."""
    return _error_rate("cer", lambda text: " ".join(text.split()), pooled)


def _error_rate(name: str, split: Callable[[str], Tokens], pooled: bool) -> Metric:
    """All edits as a percentage of all reference tokens. Of several references, the nearest."""

    def compute(scored: EvalPrediction) -> float:
        groups = [(split(o), list(map(split, each))) for o, each in scored.accepted(pooled)]
        pairs = [(output, reference) for output, each in groups for reference in each]
        distances = iter(_edit_distances(*zip(*pairs, strict=True)))
        nearest = [min((next(distances), len(r)) for r in each) for _, each in groups]
        edits, tokens = np.sum(nearest, axis=0)
        return 100 * edits / max(tokens, 1)

    return Metric(name, compute, False, True)


def _edit_distances(outputs: Sequence[Tokens], references: Sequence[Tokens]) -> list[float]:
    with tf.device("/CPU:0"):
        distances = tf.edit_distance(_sparse(outputs), _sparse(references), normalize=False)
    return distances.numpy().tolist()


def _sparse(texts: Sequence[Tokens]) -> tf.SparseTensor:
    """Opens each text with the same token, which changes no distance and leaves no row empty."""
    tokens = list(itertools.chain.from_iterable(["", *text] for text in texts))
    return tf.RaggedTensor.from_row_lengths(tokens, [1 + len(text) for text in texts]).to_sparse()
