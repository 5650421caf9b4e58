"""Text in, text out."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from types import MappingProxyType
from typing import ClassVar

import keras
import tensorflow as tf

from tfengine.core.protocols import BoundedModel, StepwiseModel
from tfengine.data.fields import Field, TextField
from tfengine.data.tokenizers.base import Tokenizer
from tfengine.data.tokenizers.cleaning import Cleaning
from tfengine.data.tokenizers.tokens import CharacterTokenizer
from tfengine.decoding.ensemble import Ensemble, StepwiseEnsemble
from tfengine.decoding.search import DecodeOptions, search
from tfengine.evaluation import edit_distance, metrics
from tfengine.evaluation.options import EvalOptions
from tfengine.evaluation.references import suit_bleu
from tfengine.tasks.task import (
    FieldVocabularies,
    MetricMakers,
    Task,
    TaskPredictStep,
    Tensors,
    input_lengths,
)

# An output may have this many tokens more than `decode.max_length_ratio` alone would allow.
SPARE_TOKENS = 10
_LONGEST_OUTPUT = 256


class Sequences(Task):
    default_inputs = ("source",)
    target = "target"
    gains_from_lanes = True
    target_kind = "text"
    default_metrics: ClassVar[tuple[str, ...]] = ("bleu", "loss")
    objectives: ClassVar[tuple[str, ...]] = ("likelihood", "policy_gradient", "custom")

    def metrics_for(self, references: Sequence[str], options: EvalOptions) -> tuple[str, ...]:
        """Corpus BLEU is 0 for short targets, even when every output is right."""
        if "bleu" not in self.default_metrics or suit_bleu(references, options.bleu_tokenize):
            return self.default_metrics
        return ("chrf", "exact_match", *self.default_metrics)

    def decode_keys(self, decode: DecodeOptions) -> set[str]:
        of_method = {
            "beam": {"length_penalty", "beam_size"},
            "sampling": {"length_penalty", "temperature", "top_k", "seed"},
        }
        return super().decode_keys(decode) | {"n_best"} | of_method.get(decode.method, set())

    def target_field(self, vocabularies: FieldVocabularies, cut_at: int | None) -> Field:
        return TextField(vocabularies[self.target], True, cut_at)

    def main_output(self, model: keras.Model, decode: DecodeOptions) -> str | None:
        return "text" if isinstance(model, StepwiseModel) else None

    def predict(self, model: keras.Model, inputs: Tensors, step: TaskPredictStep) -> Tensors:
        return generate(model, inputs, step, step.target.decode)

    def ensemble(self, members: Sequence[keras.Model]) -> Ensemble:
        can_search = all(isinstance(each, StepwiseModel) for each in members)
        return StepwiseEnsemble(members) if can_search else Ensemble(members)

    def metrics(self, vocabularies: FieldVocabularies, options: EvalOptions) -> MetricMakers:
        return text_metrics(vocabularies[self.target], options)


def text_metrics(tokenizer: Tokenizer, options: EvalOptions) -> MetricMakers:
    """Offers the metrics that compare a text with its references."""
    spacing_counts = isinstance(tokenizer, CharacterTokenizer)
    pooled = options.multiple_references
    makers: MetricMakers = {
        "bleu": lambda: metrics.bleu(options.bleu_tokenize, pooled),
        "sentence_bleu": lambda: metrics.sentence_bleu(options.bleu_tokenize, pooled),
        "chrf": lambda: metrics.chrf(pooled),
        "exact_match": lambda: metrics.exact_match(spacing_counts, pooled),
        "error_rate": lambda: metrics.error_rate(spacing_counts, pooled),
        "wer": lambda: edit_distance.wer(pooled),
        "cer": lambda: edit_distance.cer(pooled),
    }
    cleaning = tokenizer.cleaning
    return {name: functools.partial(_cleaned, make, cleaning) for name, make in makers.items()}


def _cleaned(make: Callable[[], metrics.Metric], cleaning: Cleaning) -> metrics.Metric:
    """Makes a metric that cleans the references too, since nothing restores case or spacing."""
    metric = make()

    def compute(scored: metrics.EvalPrediction) -> float:
        outputs, references = (list(cleaning.all(x)) for x in (scored.outputs, scored.references))
        return metric.compute(scored._replace(outputs=outputs, references=references))

    return dataclasses.replace(metric, compute=compute)


class Planning(Sequences):
    objectives = ("likelihood",)  # No other heeds the model's own terms.


class IntoCharacters(Sequences):
    defaults = MappingProxyType(
        {
            "data": {"max_length": 1000},
            "tokenizers": {"source": "sentencepiece", "target": "characters"},
        }
    )


def generate(
    model: keras.Model, inputs: Tensors, step: TaskPredictStep, spell: Callable[..., tf.Tensor]
) -> Tensors:
    """Searches for the outputs. `spell` turns their ragged ids into strings."""
    options, lengths = step.decode, input_lengths(inputs, step.special_ids)
    limits = output_limits(lengths, options)
    if isinstance(model, BoundedModel):
        limits = tf.minimum(limits, model.most_output_tokens(inputs))
    ids, scores = search(model, inputs, options, limits, step.special_ids)
    rows = tf.reshape(ids, [tf.size(scores), tf.shape(ids)[2]])
    texts = spell(tf.RaggedTensor.from_tensor(rows, padding=step.special_ids.pad))
    texts = tf.reshape(texts, [-1, options.n_best])
    return ranked_outputs(texts, tf.where(lengths[:, None] > 0, scores, 0.0))


def ranked_outputs(texts: tf.Tensor, scores: tf.Tensor) -> Tensors:
    """Gives the best of [batch, n_best] as `text` and `score`, and several also in the plural."""
    scores = tf.maximum(scores, tf.float32.min)  # JSON has no minus infinity.
    several = {"texts": texts, "scores": scores} if scores.shape[1] > 1 else {}
    return {"text": texts[:, 0], "score": scores[:, 0], **several}


def output_limits(lengths: tf.Tensor, options: DecodeOptions) -> tf.Tensor:
    """Returns the most tokens for each output. A blank input gets a blank output."""
    limits = tf.fill(tf.shape(lengths), float(options.max_length or _LONGEST_OUTPUT))
    if options.max_length_ratio is not None:
        in_proportion = options.max_length_ratio * tf.cast(lengths, tf.float32) + SPARE_TOKENS
        limits = tf.minimum(limits, in_proportion)
    return tf.where(lengths > 0, tf.cast(tf.minimum(limits, 2.0**30), tf.int32), 0)
