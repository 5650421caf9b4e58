"""What a task keeps beside its weights. Most keep nothing, so these methods do nothing."""

from collections.abc import Callable

import keras
import tensorflow as tf

from tfengine.data.corpus import Corpus
from tfengine.data.examples import Examples


class ModelHooks:
    """Keeps whatever depends on one model's weights up to date."""

    exported: tf.Module | None = None  # what an export needs beside the weights

    def on_weights_loaded(self) -> None:
        """Runs before the model is scored, predicts or is exported."""

    def on_phase_begin(self, may_write: bool) -> None:
        """Runs before the model is trained. Only the chief may write to the run directory."""


class Assets:
    def store(self) -> None:
        """Writes them to the run directory."""

    def attach(self, model: keras.Model, encode: Callable[[Examples], Corpus]) -> ModelHooks:
        return ModelHooks()
