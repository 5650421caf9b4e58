"""Plain `keras.Model.fit` on batches of like length. Keras has no decoder of its own."""

import itertools
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from benchmarks.speed.drivers.harness import Counts, Updated, drive
from benchmarks.speed.drivers.keras_model import build_transformer
from benchmarks.speed.job import Job, read_pieces

_UNKNOWN, _START, _END, _RESERVED = 1, 2, 3, 4

Pair = tuple[list[int], list[int]]


class KerasFit:
    def __init__(self, job: Job) -> None:
        keras.utils.set_random_seed(1)
        self._job = job
        self._model = build_transformer(job.yardstick)
        self.device = "gpu" if tf.config.list_physical_devices("GPU") else "cpu"

    def train(self, updated: Updated) -> None:
        given = self._job.yardstick
        plan = list(itertools.islice(itertools.cycle(_plan(self._job)), given.steps))

        def batches() -> Iterator[Any]:
            for pairs in plan:
                source, target = _padded(pairs)
                shifted = np.pad(target[:, :-1], [(0, 0), (1, 0)], constant_values=_START)
                yield (source, shifted), target

        def count(step: int, logs: dict[str, Any]) -> None:
            float(logs["loss"])  # Waits for the device.
            source, target = _padded(plan[step])
            real = int(np.count_nonzero(target))
            updated(Counts(real, real + int(np.count_nonzero(source)), source.size + target.size))

        ids = tf.TensorSpec([None, None], tf.int32)
        dataset = tf.data.Dataset.from_generator(batches, output_signature=((ids, ids), ids))
        self._model.compile(
            keras.optimizers.Adam(given.learning_rate, given.beta_1, given.beta_2, given.epsilon),
            self._loss,
            jit_compile=self._job.settings["jit_compile"],
        )
        self._model.optimizer.build(self._model.trainable_variables)  # It spares a tracing.
        callback = keras.callbacks.LambdaCallback(on_train_batch_end=count)
        self._model.fit(dataset.prefetch(2), callbacks=[callback], shuffle=False, verbose=0)

    def parameters(self) -> int:
        return int(self._model.count_params())

    def _loss(self, target: Any, logits: Any) -> Any:
        """Keras smooths only one-hot labels. This equals that, without their large matrix."""
        target = ops.cast(target, "int32")
        plain = keras.losses.sparse_categorical_crossentropy(target, logits, from_logits=True)
        right = tf.gather(logits, target, batch_dims=2)
        losses = plain + self._job.yardstick.label_smoothing * (right - ops.mean(logits, axis=-1))
        real = ops.cast(target > 0, "float32")
        return ops.sum(losses * real) / ops.sum(real)


def _plan(job: Job) -> list[list[Pair]]:
    """Sorts by the longer side, cuts at the budget of tokens, and shuffles the batches."""
    pieces = Path(job.files.pieces).read_text("utf-8").split()
    ids = {piece: i for i, piece in enumerate(pieces, start=_RESERVED)}
    sources, targets = (
        [[*(ids.get(piece, _UNKNOWN) for piece in line), _END] for line in read_pieces(side)]
        for side in (job.files.source, job.files.target)
    )

    def lengths(pair: Pair) -> tuple[int, int]:
        return max(map(len, pair)), len(pair[0]) - len(pair[1])

    budget = job.yardstick.max_tokens * job.settings["batch_scale"]
    batches: list[list[Pair]] = [[]]
    for pair in sorted(zip(sources, targets, strict=True), key=lengths):
        longest = lengths(pair)[0]
        if longest > job.yardstick.max_length + 1:
            break
        if (len(batches[-1]) + 1) * longest > budget:
            batches.append([])
        batches[-1].append(pair)
    # Keras traces anew until it has seen each dimension vary. In this order, two batches do that.
    random.Random(1).shuffle(batches)
    return batches


def _padded(pairs: list[Pair]) -> list[np.ndarray]:
    return [keras.utils.pad_sequences(side, padding="post") for side in zip(*pairs, strict=True)]


if __name__ == "__main__":
    drive(KerasFit)
