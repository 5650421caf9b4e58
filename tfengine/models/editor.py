"""The neural editor (Guu et al., 2018): a sentence from a prototype and an edit vector."""

from typing import Annotated, Literal

import keras
import tensorflow as tf
from pydantic import Field

from tfengine.core.options import Fixed, NonNegativeFloat, PositiveFloat, PositiveInt, Share
from tfengine.core.spec import ModelSpec
from tfengine.core.text import padded_alike
from tfengine.decoding.noise import KEYS, fold_in, row_keys, uniform
from tfengine.models.family import Family
from tfengine.models.layers.agenda import AgendaDecoder, Brief, EditorSizes, Progress
from tfengine.models.layers.built import BuiltLayer
from tfengine.models.layers.dense import Linear
from tfengine.models.layers.dropout import PlainDropout
from tfengine.models.layers.embedding import Embedding, OutputTable, TextModel
from tfengine.models.layers.lstm import Reader
from tfengine.models.layers.sphere import von_mises_fisher

# The inputs that show an edit to apply.
EDIT_FIELDS = ("edit_source", "edit_target")


class EditorOptions(EditorSizes):
    type: Literal["editor"] = "editor"
    edit: Annotated[PositiveInt, Field(multiple_of=2)] = 128
    concentration: NonNegativeFloat = 100.0
    norm_noise: NonNegativeFloat = 0.1
    max_norm: PositiveFloat = 14.0
    identity_share: Annotated[Share, Fixed.NEVER] = 0.1
    free_words: tuple[str, ...] = ()
    attend_to_edit: bool = False
    prototype: bool = True  # Without one, the decoder is a plain language model.


class EditVectors(BuiltLayer):
    def __init__(self, embedding: int, options: EditorOptions) -> None:
        super().__init__()
        self.options = options
        self.projection = Linear(embedding, options.edit // 2, bias=False)
        self.seeds = keras.random.SeedGenerator()

    def of(self, inserted: tf.Tensor, deleted: tf.Tensor, noisy: bool) -> tf.Tensor:
        """Makes the edit vector from the summed vectors of the inserted and the deleted words."""
        options = self.options
        edit = tf.concat([self.projection(inserted), self.projection(deleted)], axis=1)
        # Floored, since the root has no gradient at the empty edit.
        norm = tf.sqrt(tf.maximum(tf.reduce_sum(tf.square(edit), 1, keepdims=True), 1e-20))
        direction = edit / norm
        norm = tf.minimum(norm, max(0, options.max_norm - options.norm_noise))
        if not noisy:
            return norm * direction
        norm += options.norm_noise * tf.random.stateless_uniform(tf.shape(norm), self.seeds.next())
        return norm * von_mises_fisher(direction, options.concentration, self.seeds)

    def from_prior(self, keys: tf.Tensor) -> tf.Tensor:
        draws = uniform(fold_in(keys[:, None], tf.range(1 + self.options.edit)))
        direction = tf.math.l2_normalize(tf.math.ndtri(draws[:, 1:]), axis=1)
        edit = tf.cast(self.options.max_norm * draws[:, :1] * direction, tf.float32)
        return tf.ensure_shape(edit, [None, self.options.edit])


class Editor(TextModel):
    """Only training reads the edit from the target. A score that did would measure copying."""

    def __init__(self, spec: ModelSpec, options: EditorOptions) -> None:
        super().__init__()
        self.options = options
        self.embedding = Embedding(spec, "source", options.embedding or options.width)
        self.special_ids = spec.special_ids
        free = spec.ids_of("source", " ".join(options.free_words))
        self._free_ids = (spec.start_id, *(each for each in free if each != spec.unknown_id))
        self.reader = Reader(self.embedding.width, options.width, options.layers)
        self.edits = EditVectors(self.embedding.width, options)
        self.agenda = Linear(self.reader.width + options.edit, options.agenda or options.width)
        edit_widths = [self.embedding.width] * 2 if options.attend_to_edit else []
        sources = [self.reader.width, *edit_widths]
        self.decoder = AgendaDecoder(options, options.agenda or options.width, sources)
        self.projection = OutputTable(self.embedding, tied=True)
        self.dropout = PlainDropout(options.dropout)
        self.seeds = keras.random.SeedGenerator()
        self.built = True

    def output_features(self, inputs: dict[str, tf.Tensor], training: bool) -> tf.Tensor:
        return self._unroll(inputs, training)[0]

    def attention(self, inputs: dict[str, tf.Tensor]) -> tf.Tensor:
        return self._unroll(inputs, training=False)[1][0]

    def start_decoding(
        self, inputs: dict[str, tf.Tensor], training: bool = False
    ) -> tuple[Brief, Progress]:
        source = inputs["source"]
        if not self.options.prototype:
            source = tf.fill([tf.shape(source)[0], 1], self.special_ids.end)
        elif training:
            source = self._sometimes_the_target(source, inputs["target"])
        edit, changes = self._edit(source, inputs, training)
        real = self.embedding.mask(source)
        reading = self.reader(self.dropout(self.embedding(source), training=training), real=real)
        agenda = self.agenda(tf.concat([reading.final, edit], axis=1))
        attended = changes if self.options.attend_to_edit else []
        return self.decoder.start(agenda, [(reading.states, real), *attended])

    def decode_step(
        self, tokens: tf.Tensor, state: tuple[Brief, Progress]
    ) -> tuple[tf.Tensor, tuple[Brief, Progress]]:
        features, progress = self.decoder.step(self.embedding(tokens), *state)
        return self.logits(features), (state[0], progress)

    def _unroll(
        self, inputs: dict[str, tf.Tensor], training: bool
    ) -> tuple[tf.Tensor, list[tf.Tensor]]:
        brief, progress = self.start_decoding(inputs, training)
        return self.decoder.unroll(self.embedding(inputs["target"]), brief, progress, training)

    def _sometimes_the_target(self, source: tf.Tensor, shifted: tf.Tensor) -> tf.Tensor:
        pad, end = self.special_ids.pad, self.special_ids.end
        tokens = tf.pad(shifted[:, 1:], [[0, 0], [0, 1]], constant_values=pad)
        target = tf.where((tokens == pad) & (shifted != pad), end, tokens)
        draws = tf.random.stateless_uniform([tf.shape(source)[0], 1], self.seeds.next())
        target, source = padded_alike(target, source, pad_id=pad)
        return tf.where(draws < self.options.identity_share, target, source)

    def _edit(
        self, source: tf.Tensor, inputs: dict[str, tf.Tensor], training: bool
    ) -> tuple[tf.Tensor, list[tuple[tf.Tensor, tf.Tensor]]]:
        """Returns the edit vector, and the inserted and deleted words' vectors and masks."""
        is_shown = self.options.prototype and (training or EDIT_FIELDS[0] in inputs)
        before = after = source
        if is_shown:
            before, after = (source, inputs["target"]) if training else map(inputs.get, EDIT_FIELDS)
        changes = []
        for ids, others in ((after, before), (before, after)):
            changed = self._only_in(ids, others)
            vectors = self.embedding(ids) * tf.cast(changed, tf.float32)[:, :, None]
            changes.append((vectors, changed))
        if is_shown:
            sums = (tf.reduce_sum(vectors, axis=1) for vectors, _ in changes)
            return self.edits.of(*sums, noisy=training), changes  # type: ignore[misc]
        keys = inputs.get(KEYS)
        if keys is None:
            keys = row_keys({"source": source}, 0, self.special_ids.pad)
        return self.edits.from_prior(keys) * float(self.options.prototype), changes

    def _only_in(self, ids: tf.Tensor, others: tf.Tensor) -> tf.Tensor:
        """Marks the first place of each word that the others lack, unless it is a free word."""
        free = list(self._free_ids)
        places = tf.range(tf.shape(ids)[1])
        repeated = (ids[:, :, None] == ids[:, None]) & (places[:, None] > places)
        excused = tf.concat(
            [repeated, ids[:, :, None] == others[:, None], ids[:, :, None] == free], 2
        )
        return self.special_ids.is_token(ids) & ~tf.reduce_any(excused, axis=2)


EDITOR = Family(EditorOptions, Editor, "editing:Editing")
