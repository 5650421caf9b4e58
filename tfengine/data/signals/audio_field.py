"""Audio, which an export takes as samples and a model receives as log-mel frames."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from tfengine.core.audio import MEL_BANDS, SAMPLES_IN_A_FRAME
from tfengine.data.columns import Column
from tfengine.data.examples import Examples
from tfengine.data.fields import FeatureField
from tfengine.data.signals.cells import samples_of
from tfengine.data.signals.column import SignalColumn
from tfengine.data.signals.log_mel import log_mel


@dataclass(frozen=True)
class AudioField(FeatureField):
    count: int = MEL_BANDS

    @property
    def identity(self) -> Any:
        return None

    def column(self, examples: Examples, name: str) -> Column:
        signals = [samples_of(examples, name, index) for index in range(len(examples))]
        return SignalColumn.holding(signals, 1, self.cut_at, SAMPLES_IN_A_FRAME)

    def gather(self, name: str, column: Column, rows: np.ndarray, multiple: int) -> dict[str, Any]:
        with tf.device("/CPU:0"):
            given = self.request(name, column, rows, multiple)
            tensors = log_mel(*map(tf.constant, given.values()))
        return dict(zip(self.specs(name), map(np.asarray, tensors), strict=True))

    def request(self, name: str, column: Column, rows: np.ndarray, multiple: int) -> dict[str, Any]:
        samples, real = column.padded(rows, multiple)
        return {name: samples[:, :, 0], f"{name}_mask": real}

    def serving_specs(self, name: str) -> dict[str, tf.TensorSpec]:
        mask = tf.TensorSpec([None, None], tf.bool)
        return {name: tf.TensorSpec([None, None]), f"{name}_mask": mask}

    def serve(self, name: str, given: Mapping[str, tf.Tensor]) -> dict[str, Any]:
        most = None if self.cut_at is None else self.cut_at * SAMPLES_IN_A_FRAME
        tensors = log_mel(*(given[each][:, :most] for each in self.specs(name)))
        return dict(zip(self.specs(name), tensors, strict=True))
