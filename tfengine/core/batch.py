"""What flows through a training step."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf


class Batch(NamedTuple):
    """Padded examples.

    For a sequence model, `inputs["source"]` and `targets` close with the end marker, and
    `inputs["target"]` is the target shifted right behind the start marker.
    """

    inputs: dict[str, Any]  # tensors, or for a graph the dict of its schedule
    targets: tf.Tensor
    mask: tf.Tensor  # float32, shaped like targets: each one's weight, and 0 on padding
    indices: tf.Tensor  # int64 [batch]: positions in the corpus
    seed: tf.Tensor = np.zeros(2, np.int32)  # for an objective's own draws; the step sets it
    carry: tf.Tensor = np.zeros([0, 0], np.float32)  # [batch, n] from the batch before, or empty


class Total(NamedTuple):
    """A mean in the making: float32 scalars that are added freely and divided last."""

    sum: tf.Tensor
    count: tf.Tensor


class LossOutput(NamedTuple):
    """What an objective computes for one batch."""

    loss: Total  # what training differentiates
    logged: dict[str, Total]  # named losses and rates
    rows: Mapping[str, tf.Tensor] = {}  # batch first: state to carry, or what a metric compares
