"""Telling an input's own output from others that are drawn from the training data."""

from dataclasses import dataclass
from typing import Literal

import keras
import tensorflow as tf

from tfengine.core.batch import Batch, LossOutput, Total
from tfengine.core.options import PositiveInt
from tfengine.core.text import padded_alike
from tfengine.decoding.noise import fold_in, row_keys
from tfengine.objectives.penalties import CommonOptions

QUERIES, ANSWERS = "queries", "answers"


class RankingOptions(CommonOptions):
    type: Literal["ranking"] = "ranking"
    negatives: PositiveInt = 16  # for each example
    loss: Literal["softplus", "squared_distance"] = "softplus"


@dataclass(frozen=True)
class Ranking:
    """For a model that gives queries, and has `answers(ids)` and an `index` of the outputs."""

    options: RankingOptions
    pad_id: int

    def __call__(self, model: keras.Model, batch: Batch, training: bool) -> LossOutput:
        drawn, counted = self._negatives(model, batch, training)
        queries = model(batch.inputs, training=training)
        answers = model.answers(tf.RaggedTensor.from_tensor(batch.targets), training)
        others = tf.reshape(model.answers(drawn, training), [*tf.unstack(tf.shape(counted)), -1])
        own = tf.reduce_sum(queries * answers, axis=1)
        leads = tf.reduce_sum(queries[:, None] * others, axis=2) - own[:, None]
        losses = tf.math.divide_no_nan(
            tf.reduce_sum(counted * tf.nn.softplus(leads), axis=1), tf.reduce_sum(counted, axis=1)
        )
        if self.options.loss == "squared_distance":
            losses = -own
        ranks = 1 + tf.reduce_sum(counted * tf.cast(leads >= 0, tf.float32), axis=1)
        weights = tf.reduce_max(batch.mask, axis=1)
        loss, rank = (
            Total(tf.reduce_sum(weights * x), tf.reduce_sum(weights)) for x in (losses, ranks)
        )
        rows = {} if training else {QUERIES: queries, ANSWERS: answers}
        return LossOutput(loss, {"loss": loss, "mean_rank": rank}, rows)

    def _negatives(
        self, model: keras.Model, batch: Batch, training: bool
    ) -> tuple[tf.RaggedTensor, tf.Tensor]:
        """Returns their ids, and float32 [batch, negatives]: 0 where one is the example's own."""
        count, pad_id = self.options.negatives, self.pad_id
        keys = row_keys({**batch.inputs, "target": batch.targets}, 0, pad_id)
        if training:
            keys = fold_in(fold_in(keys, batch.seed[0]), batch.seed[1])
        entries = fold_in(keys[:, None], tf.range(count)) % tf.cast(model.index.size(), tf.int64)
        drawn = model.index.ids("target", tf.reshape(entries, [-1]))
        own = tf.repeat(batch.targets, count, axis=0)
        theirs, own = padded_alike(drawn.to_tensor(pad_id), own, pad_id=pad_id)
        differs = tf.reshape(tf.reduce_any(theirs != own, axis=1), [-1, count])
        return drawn, tf.cast(differs, tf.float32)
