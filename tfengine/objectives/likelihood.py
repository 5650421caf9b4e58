"""Maximum likelihood, with label smoothing."""

from typing import Literal

import keras
import tensorflow as tf

from tfengine.core.batch import Batch, LossOutput, Total
from tfengine.core.carry import CARRY
from tfengine.core.options import Share
from tfengine.core.projection import ModelWithTerms
from tfengine.core.protocols import PreparingModel
from tfengine.objectives.cross_entropy import token_losses
from tfengine.objectives.penalties import CommonOptions


class LikelihoodOptions(CommonOptions):
    type: Literal["likelihood"] = "likelihood"
    label_smoothing: Share = 0.1  # the share of each label that is spread over all classes


class Likelihood:
    """Trains on the smoothed loss, and always logs the plain negative log-likelihood."""

    def __init__(self, options: LikelihoodOptions) -> None:
        self.options = options

    def __call__(self, model: keras.Model, batch: Batch, training: bool) -> LossOutput:
        if isinstance(model, PreparingModel):
            batch = model.prepare(batch, training)
        smoothing = self.options.label_smoothing if training else 0.0
        inputs = batch.inputs | ({CARRY: batch.carry} if isinstance(model, ModelWithTerms) else {})
        tokens = token_losses(model, inputs, batch.targets, batch.mask, training, smoothing)
        count = tf.reduce_sum(tokens.weights)
        loss = tokens.total(tokens.smoothed)
        logged = {"loss": Total(tokens.total(tokens.negative_log_likelihood), count)}
        if not training:
            logged["accuracy"] = Total(100 * tokens.total(tokens.correct), count)
        for name, (sums, counts) in tokens.terms.figures.items():
            logged[name] = Total(_over_examples(sums, batch), _over_examples(counts, batch))
        if training:
            for name, penalties in tokens.terms.penalties.items():
                logged[name] = Total(_over_examples(penalties, batch), _over_examples(1.0, batch))
                loss += logged[name].sum
        return LossOutput(Total(loss, count), logged, tokens.terms.rows)


def _over_examples(values: tf.Tensor, batch: Batch) -> tf.Tensor:
    return tf.reduce_sum(values * tf.reduce_max(batch.mask, axis=1))
