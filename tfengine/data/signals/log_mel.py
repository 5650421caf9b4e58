"""Samples to log-mel frames, in graph ops, so that training and an export cannot differ."""

import functools
import math

import numpy as np
import tensorflow as tf

from tfengine.core.audio import MEL_BANDS, SAMPLE_RATE, SAMPLES_IN_A_FRAME, frames_in

_WINDOW, _FFT_SIZE = 400, 512
_LOWEST_HZ, _HIGHEST_HZ = 20.0, 7600.0  # Resamplers differ above this.
_DECADES = 8  # What is more than 80 dB below a recording's peak counts as silence.


def log_mel(samples: tf.Tensor, real: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """samples: float32 [batch, time], with the bool mask `real`.

    Returns float32 [batch, frames, MEL_BANDS] and its mask. Each recording runs from -2 for silence
    to 2 at its own peak, so its volume does not matter. Padding is 0.
    """
    time = tf.shape(samples)[1]
    frames = tf.maximum(frames_in(time), 1)
    margins = [[0, 0], [0, frames * SAMPLES_IN_A_FRAME - time]]
    real_frames = tf.pad(real, margins)[:, ::SAMPLES_IN_A_FRAME]
    samples = tf.pad(tf.where(real, samples, 0.0), margins)
    samples = _over_peak(samples, [1])  # Their squares could otherwise overflow.
    samples = tf.pad(samples, [[0, 0], [0, _WINDOW - SAMPLES_IN_A_FRAME]])

    spectra = tf.signal.stft(samples, _WINDOW, SAMPLES_IN_A_FRAME, _FFT_SIZE)
    power = tf.square(tf.math.real(spectra)) + tf.square(tf.math.imag(spectra))
    bands = _over_peak(tf.matmul(power, _mel_filters()), [1, 2])
    decades = tf.math.log(tf.maximum(bands, 10.0**-_DECADES)) / math.log(10)
    return tf.where(real_frames[:, :, None], decades / 2 + 2, 0.0), real_frames


def _over_peak(x: tf.Tensor, axes: list[int]) -> tf.Tensor:
    return x / tf.maximum(tf.reduce_max(tf.abs(x), axes, keepdims=True), 1e-30)


@functools.cache
def _mel_filters() -> np.ndarray:
    with tf.init_scope():
        return tf.signal.linear_to_mel_weight_matrix(
            MEL_BANDS, _FFT_SIZE // 2 + 1, SAMPLE_RATE, _LOWEST_HZ, _HIGHEST_HZ
        ).numpy()
