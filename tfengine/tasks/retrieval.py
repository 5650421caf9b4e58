"""Outputs that are found among the training examples, as they are or edited."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfengine.core.errors import UsageError
from tfengine.core.spec import FIRST_UNLISTED_ID
from tfengine.data.columns import Column
from tfengine.data.examples import Examples
from tfengine.data.fields import Field, Input, TextField
from tfengine.data.lengths import MaxLength
from tfengine.data.options import DataOptions
from tfengine.data.schema import Schema
from tfengine.data.tokenizers.tokens import WordTokenizer
from tfengine.decoding.ensemble import Ensemble, StepwiseEnsemble
from tfengine.decoding.loop import IMPOSSIBLE
from tfengine.decoding.search import DecodeOptions
from tfengine.evaluation.metrics import EvalPrediction, Metric
from tfengine.evaluation.options import EvalOptions
from tfengine.models.retrieval.retrieve_and_edit import FOUND
from tfengine.objectives.ranking import ANSWERS, QUERIES
from tfengine.storage.run_directory import RunDirectory
from tfengine.tasks.retrieval_index import RetrievalCorpus
from tfengine.tasks.sequences import Sequences, generate, ranked_outputs
from tfengine.tasks.task import (
    FieldVocabularies,
    MetricMakers,
    Task,
    TaskPredictStep,
    TaskSettings,
    Tensors,
)

_QUERIES_AT_ONCE = 256


class _Indexed(Sequences):
    """Its model looks the training examples up in an index."""

    remembers_examples = True

    def validate(self, settings: TaskSettings) -> None:
        if settings.key or settings.data.changes:
            raise UsageError(
                "A model that retrieves has one index, of data that stays the same. Remove "
                "`tasks`, data.regenerate and any stream."
            )
        if self.prelude and settings.objective.weight_penalty:
            raise UsageError(
                "objective.weight_penalty would move the retriever away from its index. Use "
                "optimizer.weight_decay, which spares the weights that a step does not reach."
            )
        by_distance = getattr(settings.model, "similarity", None) == "distance"
        if getattr(settings.objective, "loss", None) == "squared_distance" and not by_distance:
            raise UsageError("objective.loss: squared_distance needs model.similarity: distance.")

    def ensemble(self, members: Sequence[keras.Model]) -> Ensemble:
        raise UsageError(
            "Models that retrieve each have their own index, so they make no ensemble."
        )

    def assets(self, run: RunDirectory, examples: Examples | None) -> RetrievalCorpus:
        if examples is None:
            return RetrievalCorpus.load(run.index)
        return RetrievalCorpus(run.index, examples)


class Retrieval(_Indexed):
    default_metrics = ("recall_at_10", "mean_rank", "loss")
    objectives = ("ranking",)
    decode_methods = ("score",)
    defaults = MappingProxyType({"batching": {"size": 128}})

    @property
    def scored_fields(self) -> tuple[str, ...]:
        return ()

    def schema(self, vocabularies: FieldVocabularies, cut_at: MaxLength | None) -> Schema:
        return dataclasses.replace(super().schema(vocabularies, cut_at), teacher_forced=False)

    def main_output(self, model: keras.Model, decode: DecodeOptions) -> str:
        return "text"

    def predict(self, model: keras.Model, inputs: Tensors, step: TaskPredictStep) -> Tensors:
        """Finds the best training outputs, each once, by exact search."""
        index, n_best, blank = model.index, step.decode.n_best, step.is_blank(inputs)[:, None]
        scores = tf.matmul(model(inputs, training=False), index["vectors"], transpose_b=True)
        scores = tf.where(index["distinct"], scores, IMPOSSIBLE)
        filled = tf.pad(scores, [[0, 0], [0, n_best]], constant_values=IMPOSSIBLE)
        scores, entries = tf.math.top_k(filled, n_best)
        texts = tf.gather(index["target_texts"], tf.minimum(entries, index.size() - 1))
        texts = tf.where(blank | (scores == IMPOSSIBLE), "", texts)
        return ranked_outputs(texts, tf.where(blank, 0.0, scores))

    def metrics(self, vocabularies: FieldVocabularies, options: EvalOptions) -> MetricMakers:
        recalls = {f"recall_at_{n}": lambda n=n: recall_at(n) for n in (1, 5, 10, 100)}
        return {**super().metrics(vocabularies, options), **recalls}


def recall_at(rank: int) -> Metric:
    """Ranks the data set's outputs. Equal ones are one candidate, and a tie goes to the rival."""

    def compute(scored: EvalPrediction) -> float:
        texts = [" ".join(text.split()) for text in scored.references]
        _, firsts, own = np.unique(np.array(texts, object), return_index=True, return_inverse=True)
        candidates, found = scored.rows[ANSWERS][firsts], 0
        for start in range(0, len(texts), _QUERIES_AT_ONCE):
            chunk = slice(start, start + _QUERIES_AT_ONCE)
            scores = scored.rows[QUERIES][chunk] @ candidates.T
            beaten = (scores < np.take_along_axis(scores, own[chunk, None], axis=1)).sum(axis=1)
            found += int((len(candidates) - beaten <= rank).sum())
        return 100 * found / len(texts)

    return Metric(f"recall_at_{rank}", compute, True, False)


class Copying(Sequences):
    tokenizers = ("words",)
    needs_shared_vocabulary = True
    objectives = ("likelihood",)
    defaults = MappingProxyType({"objective": {"label_smoothing": 0}})

    @classmethod
    def from_options(cls, model: Any, data: DataOptions) -> Task:
        return (RetrievingAndEditing if model.retrieval else Copying)(cls.default_inputs)

    def input_field(self, name: str, vocabularies: FieldVocabularies, cut_at: int | None) -> Input:
        return CopiedField(vocabularies[name], True, cut_at)

    def target_field(self, vocabularies: FieldVocabularies, cut_at: int | None) -> Field:
        return CopiedField(vocabularies[self.target], True, cut_at)

    def predict(self, model: keras.Model, inputs: Tensors, step: TaskPredictStep) -> Tensors:
        words, given, beside = [inputs["source_words"]], {"source": inputs["source"]}, {}
        if self.remembers_examples:
            blank = step.is_blank(given)
            # No model has to cope with an empty batch.
            given[FOUND] = tf.cond(
                tf.size(blank) > 0,
                lambda: model.nearest(inputs["source"]),
                lambda: tf.zeros([0], tf.int32),
            )
            texts = [
                tf.gather(model.index[f"{f}_texts"], given[FOUND]) for f in ("source", "target")
            ]
            words += [step.target.split(each).to_tensor("") for each in texts]
            beside["retrieved"] = tf.where(blank, "", texts[1])
        padding = [[0, 0], [0, model.positions]]
        by_copy_token = [
            tf.pad(x, padding, constant_values="")[:, : model.positions] for x in words
        ]

        def spell(ids: tf.RaggedTensor) -> tf.Tensor:
            rows, size = ids.value_rowids(), step.target.size
            copies = tf.maximum(tf.cast(ids.values, tf.int64) - size, 0)
            places = tf.stack([rows // step.decode.n_best, copies], axis=1)
            copied = tf.gather_nd(tf.concat(by_copy_token, axis=1), places)
            listed = step.target.spell(tf.minimum(ids.values, size - 1))
            spelled = tf.where(ids.values < size, listed, copied)
            return tf.strings.unsorted_segment_join(spelled, rows, ids.nrows(), " ")

        return generate(model, given, step, spell) | beside

    def ensemble(self, members: Sequence[keras.Model]) -> Ensemble:
        if self.remembers_examples:
            return super().ensemble(members)  # It refuses.
        if len({each.positions for each in members}) > 1:
            raise UsageError("The runs of an ensemble must have the same model.copy_positions.")
        return _CopyingEnsemble(members)


class _CopyingEnsemble(StepwiseEnsemble):
    @property
    def positions(self) -> int:
        return self.members[0].positions


class RetrievingAndEditing(Copying, _Indexed):
    prelude = "retriever"

    def metrics(self, vocabularies: FieldVocabularies, options: EvalOptions) -> MetricMakers:
        offered = super().metrics(vocabularies, options)

        def retrieved_bleu() -> Metric:
            """Scores the retrieved outputs as they are, without editing."""
            bleu = offered["bleu"]()

            def compute(scored: EvalPrediction) -> float:
                copies = [prediction["retrieved"] for prediction in scored.predictions]
                return bleu.compute(scored._replace(outputs=copies))

            return dataclasses.replace(bleu, name="retrieved_bleu", compute=compute)

        return {**offered, "retrieved_bleu": retrieved_bleu}


@dataclass(frozen=True)
class CopiedField(TextField):
    """Gives each word that the vocabulary lacks an id of its own, so that a model can copy it.

    As an input it also gives `NAME_words`, which spells at least those words.
    """

    tokenizer: WordTokenizer

    @property
    def identity(self) -> Any:
        return None

    def column(self, examples: Examples, name: str) -> Column:
        with tf.device("/CPU:0"):
            words = self.tokenizer.split(tf.constant(list(examples.texts[name]), tf.string)).values
            words = tf.unique(
                tf.boolean_mask(
                    words, self.tokenizer.look_up(words) == self.tokenizer.special_ids.unknown
                )
            ).y
            spellings = dict(zip(_hashed(words).numpy().tolist(), words.numpy(), strict=True))
        return dataclasses.replace(super().column(examples, name), shared=spellings)

    def specs(self, name: str) -> dict[str, Any]:
        return {name: self.spec, f"{name}_words": tf.TensorSpec([None, None], tf.string)}

    def gather(self, name: str, column: Column, rows: np.ndarray, multiple: int) -> dict[str, Any]:
        ids, _ = column.padded(rows, multiple)
        spell = np.frompyfunc(lambda id_: column.shared.get(id_, b""), 1, 1)
        return {name: ids, f"{name}_words": spell(ids)}

    def serve(self, name: str, given: Mapping[str, tf.Tensor]) -> dict[str, Any]:
        words = self.tokenizer.split(given[name]).to_tensor("")
        return super().serve(name, given) | {f"{name}_words": words}

    def _encode(self, texts: tf.Tensor) -> tf.RaggedTensor:
        words = self.tokenizer.split(texts)
        ids = self.tokenizer.look_up(words.values)
        return words.with_values(
            tf.where(ids == self.tokenizer.special_ids.unknown, _hashed(words.values), ids)
        )


def _hashed(words: tf.Tensor) -> tf.Tensor:
    buckets = tf.strings.to_hash_bucket_fast(words, FIRST_UNLISTED_ID)
    return FIRST_UNLISTED_ID + tf.cast(buckets, tf.int32)
