"""Rewards for each token of a sample.

A reward is called with the samples, the references, and the samples' log-probabilities if it asks
for them. The ids are `[batch, time]`, end marker included, and padded with `NO_ID`. It returns
float32, shaped like the samples.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from tfengine.core.text import padded_alike

Reward = Callable[..., tf.Tensor]
NO_ID = -1  # A tokenizer's own padding may look like its end marker.


def exact_match(samples: tf.Tensor, references: tf.Tensor, *_: tf.Tensor) -> tf.Tensor:
    """Gives 1 to every token of a sample that equals its reference."""
    equal = tf.reduce_all(tf.equal(*padded_alike(samples, references, pad_id=NO_ID)), axis=1)
    return _real(samples) * tf.cast(equal, tf.float32)[:, None]


def partial_match(samples: tf.Tensor, references: tf.Tensor, *_: tf.Tensor) -> tf.Tensor:
    """Gives one over the reference's length to each position that matches it."""
    equal = tf.equal(*padded_alike(samples, references, pad_id=NO_ID))
    matches = tf.cast(equal[:, : tf.shape(samples)[1]], tf.float32)
    return _real(samples) * matches / tf.reduce_sum(_real(references), axis=1, keepdims=True)


@dataclass(frozen=True)
class TextReward:
    """Calls `function(output, reference)`, which returns one reward, or one for each token."""

    function: Callable[..., Any]
    decode: Callable[[tf.RaggedTensor], tf.Tensor]
    end_id: int

    def __call__(self, samples: tf.Tensor, references: tf.Tensor, *scores: tf.Tensor) -> tf.Tensor:
        texts = [self._text_of(ids) for ids in (samples, references)]
        rewards = tf.numpy_function(self._on_host, [samples, *texts, *scores], tf.float32)
        return tf.reshape(rewards, tf.shape(samples))

    def _text_of(self, ids: tf.Tensor) -> tf.Tensor:
        return self.decode(tf.ragged.boolean_mask(ids, (ids != NO_ID) & (ids != self.end_id)))

    def _on_host(
        self, samples: np.ndarray, outputs: np.ndarray, references: np.ndarray, *scores: np.ndarray
    ) -> np.ndarray:
        rewards = np.zeros(samples.shape, np.float32)
        for row, length in enumerate((samples != NO_ID).sum(axis=1)):
            texts = (text[row].decode(errors="replace") for text in (outputs, references))
            rewards[row, :length] = self.function(*texts, *(each[row, :length] for each in scores))
        return rewards


def _real(ids: tf.Tensor) -> tf.Tensor:
    return tf.cast(ids != NO_ID, tf.float32)
