"""Rewards for each token of a sample. Ids are `[batch, time]`, with the end marker and padding."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import tensorflow as tf

from tfengine.core.spec import PAD_ID
from tfengine.core.text import is_token


class Reward(Protocol):
    def __call__(
        self, samples: tf.Tensor, references: tf.Tensor, log_probabilities: tf.Tensor | None
    ) -> tf.Tensor:
        """float32, shaped like `samples`."""


def exact_match(
    samples: tf.Tensor, references: tf.Tensor, log_probabilities: tf.Tensor | None = None
) -> tf.Tensor:
    """1 for every token of a sample that equals its reference."""
    time = tf.maximum(tf.shape(samples)[1], tf.shape(references)[1])
    equal = tf.reduce_all(tf.equal(_fitted(samples, time), _fitted(references, time)), axis=1)
    return _real(samples) * tf.cast(equal, tf.float32)[:, None]


def partial_match(
    samples: tf.Tensor, references: tf.Tensor, log_probabilities: tf.Tensor | None = None
) -> tf.Tensor:
    """One over the reference's length for each position that matches it."""
    matches = tf.cast(tf.equal(samples, _fitted(references, tf.shape(samples)[1])), tf.float32)
    return _real(samples) * matches / tf.reduce_sum(_real(references), axis=1, keepdims=True)


@dataclass(frozen=True)
class TextReward:
    """Calls `function(output, reference)`, which returns one reward, or one for each token."""

    function: Callable[..., Any]
    decode: Callable[[tf.RaggedTensor], tf.Tensor]

    def __call__(
        self, samples: tf.Tensor, references: tf.Tensor, log_probabilities: tf.Tensor | None
    ) -> tf.Tensor:
        texts = [self._text_of(ids) for ids in (samples, references)]
        extra = [] if log_probabilities is None else [log_probabilities]
        rewards = tf.numpy_function(self._on_host, [samples, *texts, *extra], tf.float32)
        return tf.reshape(rewards, tf.shape(samples))

    def _text_of(self, ids: tf.Tensor) -> tf.Tensor:
        return self.decode(tf.ragged.boolean_mask(ids, is_token(ids)))

    def _on_host(
        self, samples: np.ndarray, outputs: np.ndarray, references: np.ndarray, *scores: np.ndarray
    ) -> np.ndarray:
        rewards = np.zeros(samples.shape, np.float32)
        for row, length in enumerate((samples != PAD_ID).sum(axis=1)):
            texts = (text[row].decode(errors="replace") for text in (outputs, references))
            rewards[row, :length] = self.function(*texts, *(each[row, :length] for each in scores))
        return rewards


def _real(ids: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.not_equal(ids, PAD_ID), tf.float32)


def _fitted(ids: tf.Tensor, time: tf.Tensor) -> tf.Tensor:
    return tf.pad(ids, [[0, 0], [0, time]])[:, :time]
