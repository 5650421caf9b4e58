"""Text that follows the order of its input, learnt by connectionist temporal classification."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfengine.core.batch import Batch
from tfengine.core.errors import UsageError
from tfengine.data.columns import Column
from tfengine.data.corpus import Corpus
from tfengine.data.fields import Field, Input, TextField
from tfengine.data.lengths import MaxLength
from tfengine.data.options import DataOptions
from tfengine.data.readers.in_memory import FEATURES
from tfengine.data.schema import Schema
from tfengine.decoding.best_path import best_path
from tfengine.decoding.ensemble import Ensemble
from tfengine.decoding.search import DecodeOptions
from tfengine.evaluation.options import EvalOptions
from tfengine.objectives.ctc import ctc_losses
from tfengine.tasks.sequences import text_metrics
from tfengine.tasks.task import (
    FieldVocabularies,
    MetricMakers,
    Task,
    TaskPredictStep,
    TaskSettings,
    Tensors,
)

_EXAMPLES_AT_ONCE = 10_000


@dataclass(frozen=True)
class Transcription(Task):
    subsampling: int = 1
    upsampling: int = 1

    default_inputs = ("source",)
    target = "target"
    target_kind = "text"
    default_metrics = ("cer", "wer", "loss")
    default_epochs = 5
    gains_from_lanes = True
    can_truncate = False
    tokenizers = ("characters", "sentencepiece", "words")
    objectives = ("ctc",)
    decode_methods = ("score",)

    @classmethod
    def from_options(cls, model: Any, data: DataOptions) -> Task:
        if FEATURES in data.train.fields:
            return cls((FEATURES,), subsampling=model.subsampling)
        return cls(cls.default_inputs, upsampling=model.upsampling)

    def validate(self, settings: TaskSettings) -> None:
        key, field = ("upsampling", "source") if self.reads_frames else ("subsampling", FEATURES)
        model = settings.model
        if model.type == "ctc" and getattr(model, key) != type(model).model_fields[key].default:
            raise UsageError(f"model.{key} has no effect without the field {field}. Remove it.")
        if settings.train.xla:
            raise UsageError("train.xla cannot compile the CTC loss. Turn it off.")

    def schema(self, vocabularies: FieldVocabularies, cut_at: MaxLength | None) -> Schema:
        return replace(super().schema(vocabularies, cut_at), teacher_forced=False)

    def input_field(self, name: str, vocabularies: FieldVocabularies, cut_at: int | None) -> Input:
        if name == FEATURES:
            return super().input_field(name, vocabularies, cut_at)
        return TextField(vocabularies[name], False, cut_at)

    def target_field(self, vocabularies: FieldVocabularies, cut_at: int | None) -> Field:
        return TextField(vocabularies[self.target], False, cut_at)

    def impossible(self, corpus: Corpus) -> dict[int, str]:
        (name,) = self.inputs
        lengths = corpus.columns[name].lengths.astype(np.int64)
        positions = -(-lengths * self.upsampling // self.subsampling)
        needed = _positions_needed(corpus.columns[self.target])
        fix = "lower model.subsampling" if self.reads_frames else "raise model.upsampling"
        return {
            index: f"its target needs {needed[index]:,} positions, and its input gives "
            f"{positions[index]:,}. Check the example, use larger tokens, or {fix}."
            for index in np.flatnonzero((needed > positions) & (lengths > 0)).tolist()
        }

    def main_output(self, model: keras.Model, decode: DecodeOptions) -> str | None:
        return "text"

    def predict(self, model: keras.Model, inputs: Tensors, step: TaskPredictStep) -> Tensors:
        ids, scores = best_path(*model(inputs, training=False))
        return {"text": step.target.decode(ids), "score": scores}

    def score(self, model: keras.Model, batch: Batch) -> Tensors:
        logits, real = model(batch.inputs, training=False)
        is_token = batch.mask > 0
        losses, _ = ctc_losses(logits, real, batch.targets, is_token)
        tokens = tf.reduce_sum(tf.cast(is_token, tf.int32), axis=1)
        return {"log_probability": 0 - losses, "tokens": tokens}

    def ensemble(self, members: Sequence[keras.Model]) -> Ensemble:
        raise UsageError(
            "CTC models make no ensemble, since each puts its tokens at positions of its own. "
            "Give one run, perhaps with --average."
        )

    def metrics(self, vocabularies: FieldVocabularies, options: EvalOptions) -> MetricMakers:
        return text_metrics(vocabularies[self.target], options)


def _positions_needed(targets: Column) -> np.ndarray:
    """Counts each target's tokens, and the blanks that must part its repeats."""
    needed = targets.lengths.astype(np.int64)
    for start in range(0, len(needed), _EXAMPLES_AT_ONCE):
        indices = np.arange(start, min(start + _EXAMPLES_AT_ONCE, len(needed)))
        part = targets.select(indices)
        rows = np.repeat(np.arange(len(indices)), part.lengths)
        is_repeat = (np.diff(part.values) == 0) & (np.diff(rows) == 0)
        needed[indices] += np.bincount(rows[1:][is_repeat], minlength=len(indices))
    return needed
