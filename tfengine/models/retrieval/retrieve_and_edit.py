"""Retrieve-and-edit (Hashimoto et al., 2018): an output from the nearest training pair's."""

from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

import keras
import tensorflow as tf
from pydantic import Field

from tfengine.core.batch import Batch
from tfengine.core.index import Index
from tfengine.core.options import NonNegativeFloat, PositiveInt
from tfengine.core.products import product
from tfengine.core.spec import DEFAULT_IDS, ModelSpec
from tfengine.core.text import listed, padded_alike
from tfengine.models.family import Family
from tfengine.models.layers.agenda import AgendaDecoder, Brief, EditorSizes, Progress
from tfengine.models.layers.dense import Linear
from tfengine.models.layers.dropout import PlainDropout
from tfengine.models.layers.embedding import Embedding, OutputTable
from tfengine.models.layers.lstm import Reader
from tfengine.models.retrieval.copying import NO_COPY, Copies, merged
from tfengine.models.retrieval.variational import VariationalRetriever

# The input that holds each example's entry in the index.
FOUND = "found"


class RetrieveAndEditOptions(EditorSizes):
    type: Literal["retrieve_and_edit"] = "retrieve_and_edit"
    retrieval: bool = True  # Without it, the editor reads and copies the input alone.
    vector: Annotated[PositiveInt, Field(ge=2)] = 64
    concentration: NonNegativeFloat = 500.0
    copy_positions: PositiveInt = 256  # in each sequence


class _Inputs(NamedTuple):
    brief: Brief
    copies: Copies
    copied_ids: tf.Tensor
    copy_keys: tf.Tensor


class CopyingEditor(keras.Model):
    """It is a `StepwiseModel` whose ids go on past the vocabulary, as `copying` describes."""

    sequences = 1

    def __init__(self, spec: ModelSpec, options: RetrieveAndEditOptions) -> None:
        super().__init__()
        self.vocabulary, self.positions = spec.vocabulary_sizes["source"], options.copy_positions
        self.embedding = Embedding(spec, "source", width := options.embedding or options.width)
        self.copy_tokens = self.add_weight(
            shape=(self.sequences * self.positions, width),
            initializer=keras.initializers.RandomNormal(stddev=0.05),
            name="table",
            autocast=False,
        )
        self.reader = Reader(width, options.width, options.layers)
        widths, agenda = [self.reader.width] * self.sequences, options.agenda or options.width
        self.agenda = Linear(sum(widths), agenda)
        self.copy_key = Linear(widths[0], width)
        self.decoder = AgendaDecoder(options, agenda, widths)
        self.projection = OutputTable(self.embedding, tied=True)
        self.dropout = PlainDropout(options.dropout)
        self.built = True

    def sequences_of(self, inputs: dict[str, tf.Tensor]) -> list[tf.Tensor]:
        return [inputs["source"]]

    def prepare(self, batch: Batch, training: bool) -> Batch:
        """Gives the targets the decoder's ids."""
        copies = Copies.of(self.sequences_of(batch.inputs), self.positions)
        shifted, targets = (
            copies.decoder_ids(each, self.vocabulary)
            for each in (batch.inputs["target"], batch.targets)
        )
        return batch._replace(inputs=batch.inputs | {"target": shifted}, targets=targets)

    def call(self, inputs: dict[str, tf.Tensor], training: bool = False) -> tf.Tensor:
        """Maps a prepared batch to log-probabilities, float32 [batch, time, decoder's ids]."""
        read, progress = self.start_decoding(inputs, training)
        embedded = self._embed_output(inputs["target"], read)
        return self._choices(self.decoder.unroll(embedded, read.brief, progress, training)[0], read)

    def start_decoding(
        self, inputs: dict[str, tf.Tensor], training: bool = False
    ) -> tuple[_Inputs, Progress]:
        sequences = self.sequences_of(inputs)
        copies = Copies.of(sequences, self.positions)
        # One reader takes all the sequences as one batch. Their copy tokens tell them apart.
        words = tf.concat(padded_alike(*sequences), axis=0)
        firsts = tf.concat(padded_alike(*map(copies.first, sequences)), axis=0)
        embedded = self.dropout(self._embed(listed(words), firsts), training=training)
        reading = self.reader(embedded, real=self.embedding.mask(words))
        pairs = zip(tf.split(reading.states, self.sequences), sequences, strict=True)
        sources = [(x[:, : tf.shape(ids)[1]], self.embedding.mask(ids)) for x, ids in pairs]
        agenda = self.agenda(tf.concat(tf.split(reading.final, self.sequences), axis=1))
        brief, progress = self.decoder.start(agenda, sources)
        # A copy token is also told by what stands around it, which is learnt from fewer examples.
        keys = self.copy_key(tf.concat([states for states, _ in sources], axis=1))
        keys += self._copy_vectors(copies.tokens)
        copied_ids = copies.decoder_ids(copies.words, self.vocabulary)
        return _Inputs(brief, copies, copied_ids, keys), progress

    def decode_step(
        self, tokens: tf.Tensor, state: tuple[_Inputs, Progress]
    ) -> tuple[tf.Tensor, tuple[_Inputs, Progress]]:
        read, progress = state
        embedded = self._embed_output(tokens[:, None], read)[:, 0]
        features, progress = self.decoder.step(embedded, read.brief, progress)
        return self._choices(features[:, None], read)[:, 0], (read, progress)

    def _embed(self, ids: tf.Tensor, first_copies: tf.Tensor) -> tf.Tensor:
        return self.embedding(ids) + self._copy_vectors(first_copies)

    def _embed_output(self, ids: tf.Tensor, read: _Inputs) -> tf.Tensor:
        is_copied = ids >= self.vocabulary
        first = tf.where(is_copied, ids - self.vocabulary, read.copies.first(ids))
        return self._embed(tf.where(is_copied, DEFAULT_IDS.unknown, ids), first)

    def _copy_vectors(self, tokens: tf.Tensor) -> tf.Tensor:
        return tf.gather(tf.pad(self.copy_tokens.value, [[1, 0], [0, 0]]), tokens - NO_COPY)

    def _choices(self, features: tf.Tensor, read: _Inputs) -> tf.Tensor:
        copy_logits = product(features, read.copy_keys, self.compute_dtype, transpose_b=True)
        copy_logits = tf.where(read.copies.tokens[:, None] == NO_COPY, -1e9, copy_logits)
        size = self.vocabulary + self.sequences * self.positions
        logits = product(features, self.projection.table(), self.compute_dtype, transpose_b=True)
        return merged(logits, copy_logits, read.copied_ids, size)


class RetrieveAndEdit(CopyingEditor):
    """Reads the input, and the input and the output of the nearest training example."""

    sequences = 3
    needs_neighbours = True

    def __init__(self, spec: ModelSpec, options: RetrieveAndEditOptions) -> None:
        super().__init__(spec, options)
        self.retriever = VariationalRetriever(spec, options, options.vector, options.concentration)
        self.index = Index()

    def index_vectors(self, entries: tf.Tensor) -> tf.Tensor:
        return self.retriever.vectors(self.index.ids("source", entries).to_tensor())

    def index_weights(self) -> Sequence[keras.Variable]:
        return self.retriever.weights

    def nearest(self, source: tf.Tensor) -> tf.Tensor:
        """Finds each input's nearest entry in the index, by exact search."""
        scores = tf.matmul(self.retriever.vectors(source), self.index["vectors"], transpose_b=True)
        return tf.math.top_k(scores).indices[:, 0]

    def prepare(self, batch: Batch, training: bool) -> Batch:
        """A training example would find itself, so it gets the neighbour that is stored for it."""
        if training:
            found = tf.gather(self.index["neighbours"], batch.indices)
        else:
            found = self.nearest(batch.inputs["source"])
        return super().prepare(batch._replace(inputs=batch.inputs | {FOUND: found}), training)

    def sequences_of(self, inputs: dict[str, tf.Tensor]) -> list[tf.Tensor]:
        found = inputs[FOUND] if FOUND in inputs else self.nearest(inputs["source"])
        retrieved = (self.index.ids(field, found).to_tensor() for field in ("source", "target"))
        return [inputs["source"], *retrieved]


def build_retrieve_and_edit(spec: ModelSpec, options: RetrieveAndEditOptions) -> keras.Model:
    return (RetrieveAndEdit if options.retrieval else CopyingEditor)(spec, options)


RETRIEVE_AND_EDIT = Family(RetrieveAndEditOptions, build_retrieve_and_edit, "retrieval:Copying")
