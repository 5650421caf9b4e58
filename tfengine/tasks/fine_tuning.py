"""The tasks and networks of a run that starts from a published model."""

import json
from collections.abc import Collection, Mapping, Sequence
from types import MappingProxyType
from typing import Any

import keras
import tensorflow as tf

from tfengine.core.errors import UsageError
from tfengine.core.spec import ModelSpec
from tfengine.data.fields import Field, Input
from tfengine.data.piece_fields import PieceTagField, WordPiecesField
from tfengine.data.readers.in_memory import FEATURES
from tfengine.decoding.search import DecodeOptions
from tfengine.decoding.viterbi import viterbi
from tfengine.models.pretrained.architecture import Architecture
from tfengine.models.pretrained.encoders import Classifier, PretrainedEncoder, Retriever, Tagger
from tfengine.models.pretrained.generators import CausalModel, EncoderDecoder
from tfengine.models.pretrained.options import PretrainedOptions
from tfengine.models.pretrained.weights import Weights
from tfengine.tasks.labelling import Tagging, labelling_of
from tfengine.tasks.language import LanguageModelling
from tfengine.tasks.retrieval import Retrieval
from tfengine.tasks.sequences import Sequences
from tfengine.tasks.tag_schemes import TagScheme, is_iob1
from tfengine.tasks.task import FieldVocabularies, Task, TaskPredictStep, Tensors

ENTITIES = "entities"
_ON_AN_ENCODER = ("classifier", "tagger", "sentence_pair", "retriever")


class PieceTagging(Tagging):
    """The model gives logits for each piece, and a word takes those of its first."""

    def decode_keys(self, decode: DecodeOptions) -> set[str]:
        return super().decode_keys(decode) | {"iob1"}

    def decode_defaults(self, references: Sequence[str]) -> dict[str, Any]:
        return {"iob1": is_iob1(references)}

    def input_field(self, name: str, vocabularies: FieldVocabularies, cut_at: int | None) -> Input:
        if name == self.inputs[0] != FEATURES:
            return WordPiecesField(vocabularies[name], cut_at)
        return super().input_field(name, vocabularies, cut_at)

    def target_field(self, vocabularies: FieldVocabularies, cut_at: int | None) -> Field:
        pieces = WordPiecesField(vocabularies[self.inputs[0]], cut_at)
        return PieceTagField(vocabularies[self.target], self.inputs[0], pieces=pieces)

    def predict(self, model: keras.Model, inputs: Tensors, step: TaskPredictStep) -> Tensors:
        logits = tf.cast(model(inputs, training=False), tf.float32)
        offsets, names = inputs[f"{self.inputs[0]}_offsets"], step.target.names
        is_first = offsets[:, :, 1] > 0
        words = tf.ragged.boolean_mask(tf.nn.log_softmax(logits), is_first)
        lengths = words.row_lengths()
        padded = tf.ensure_shape(
            words.to_tensor(shape=tf.unstack(tf.shape(logits), 3)), logits.shape
        )
        scheme = TagScheme(names, bool(step.decode.iob1))
        best = viterbi(padded, tf.cast(lengths, tf.int32), scheme.transitions())
        tags = tf.RaggedTensor.from_tensor(best, lengths)
        rows, count = tags.value_rowids(), tags.nrows()
        chosen = tf.gather(words.values, tags.values, batch_dims=1)
        outputs = {
            "tags": tf.strings.unsorted_segment_join(
                tf.gather(names, tags.values), rows, count, " "
            ),
            "score": tf.math.unsorted_segment_sum(chosen, rows, count),
        }
        if scheme.has_entities:
            outputs[ENTITIES] = scheme.entities(tags, tf.boolean_mask(offsets, is_first))
        return outputs

    def readable(self, outputs: dict[str, Any], texts: Mapping[str, str]) -> dict[str, Any]:
        return with_entities_parsed(outputs, texts[self.inputs[0]])


def with_entities_parsed(outputs: dict[str, Any], text: str) -> dict[str, Any]:
    """A graph gives a text's entities as JSON, with their offsets alone."""
    if ENTITIES not in outputs:
        return outputs
    found = json.loads(outputs[ENTITIES])
    return outputs | {ENTITIES: [{"text": text[e["start"] : e["end"]], **e} for e in found]}


class DenseRetrieval(Retrieval):
    objectives = ("contrastive",)
    default_metrics = ("recall_at_10", "recall_at_1", "loss")
    defaults = MappingProxyType({})

    def target_field(self, vocabularies: FieldVocabularies, cut_at: int | None) -> Field:
        return self.input_field(self.target, vocabularies, cut_at)  # type: ignore[return-value]


def pretrained_task(kind: str, fields: Collection[str], window: int | None) -> Task:
    """Chooses the task of a `model.type` from the fields that the training data has."""
    labelling = labelling_of(fields)
    tasks = {
        "classifier": labelling(("text",)),
        "sentence_pair": labelling(("text", "text_pair")),
        "tagger": PieceTagging(("text",)),
        "retriever": DenseRetrieval(("source",)),
    }
    if kind == "language_model" and "source" not in fields:
        return LanguageModelling(("text",), window)
    return tasks.get(kind) or Sequences(("source",))


def check_type_fits(kind: str, architecture: Architecture, name: str) -> None:
    fitting: Sequence[str] = [*_ON_AN_ENCODER, "custom"]
    if architecture.decoder:
        fitting = ["transformer", "custom"] if architecture.encoder else ["language_model"]
    if kind not in fitting:
        subject = "has no encoder for a factory" if kind == "custom" else f"cannot be a {kind}"
        raise UsageError(
            f"model.type: {name} is a {architecture.model_type} model, which {subject}. Set the "
            f"type to {' or '.join(each for each in fitting if each != 'custom')}, or choose "
            "another model."
        )
    if kind == "retriever" and architecture.pooling not in ("mean", "cls"):
        raise UsageError(
            f"model.pretrained: {name} makes its sentence embeddings with {architecture.pooling}, "
            "which is not supported. Choose a model with plain mean or CLS pooling."
        )


def build_pretrained(options: PretrainedOptions, spec: ModelSpec, weights: Weights) -> keras.Model:
    if options.type == "transformer":
        return EncoderDecoder(spec, weights, options.dropout)
    if options.type == "language_model":
        separator = spec.ids_of("source", options.separator) if "source" in spec.input_names else ()
        return CausalModel(spec, weights, options.dropout, separator)
    encoder = PretrainedEncoder(spec, weights, options.dropout)
    if options.type == "retriever":
        return Retriever(encoder)
    return build_head(options.type, spec, weights, encoder, weights.keeps_head)


def build_head(
    kind: str, spec: ModelSpec, weights: Weights, encoder: PretrainedEncoder, is_kept: bool = False
) -> keras.Model:
    if kind == "tagger":
        return Tagger(encoder, weights.with_head(kind, spec.vocabulary_sizes["tags"], is_kept))
    model = Classifier(encoder, weights.with_head("classifier", spec.output_size, is_kept))
    if model.readout.bias is not None and not is_kept:
        model.readout.bias.assign_add(tf.fill([spec.output_size], spec.initial_logit))
    return model
