"""Published models that write text. Each is a `ProjectingModel` and a `StepwiseModel`.

Search begins every output with the start marker. Here that stands for the last token that is given,
and `start_decoding` reads all that comes before it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from tfengine.core.spec import ModelSpec
from tfengine.models.layers.attention import causal_bias, padding_bias
from tfengine.models.layers.embedding import TextModel
from tfengine.models.layers.stacks import Memory, Past
from tfengine.models.pretrained.architecture import DECODER
from tfengine.models.pretrained.encoders import PretrainedEncoder
from tfengine.models.pretrained.layers import Table
from tfengine.models.pretrained.segments import Segment
from tfengine.models.pretrained.stack import Stack
from tfengine.models.pretrained.weights import Weights

_UNLIMITED = 2**30


class _Generator(TextModel):
    has_lean_graph = True
    use = "generator"

    def __init__(
        self, spec: ModelSpec, weights: Weights, table: Table, dropout: float | None
    ) -> None:
        super().__init__()
        architecture = weights.architecture
        self.special_ids, self.opening = spec.special_ids, spec.template.before
        self.most_positions = architecture.positions or _UNLIMITED
        self.decoder = Stack(weights, DECODER, table, dropout)
        self.projection = table if architecture.tied else Table(weights, "output_table", True)
        self.built = True

    def _features(self, states: tf.Tensor, batch: tf.Tensor) -> tf.Tensor:
        """Returns float32 [batch, time, width], ready for the output table."""
        scale = self.decoder.architecture.output_scale
        return tf.reshape(states if scale == 1 else states * scale, [batch, -1, self.decoder.width])

    def _next_logits(self, states: tf.Tensor) -> tf.Tensor:
        return self.logits(self._features(states, tf.shape(states)[0])[:, 0])


class _Translating(NamedTuple):
    memory: Memory
    past: Past


class EncoderDecoder(_Generator):
    """T5 and BART. BART's outputs open with a second marker, which is given and not learnt."""

    shares_constant_state = True

    def __init__(self, spec: ModelSpec, weights: Weights, dropout: float | None) -> None:
        encoder = PretrainedEncoder(spec, weights, dropout, weights.architecture.tied)
        super().__init__(spec, weights, encoder.stack.embedding, dropout)
        self.encoder = encoder

    def output_features(self, inputs: dict[str, tf.Tensor], training: bool) -> tf.Tensor:
        target = inputs["target"]
        batch, given = tf.shape(target)[0], self._given(target)
        ids = tf.concat([given, target[:, 1:]], axis=1)
        states, _ = self._decoded(ids, self._memory(inputs["source"], training), training)
        features = self._features(states, batch)
        return features[:, len(self.opening) :] if self.opening else features

    def start_decoding(self, inputs: dict[str, tf.Tensor]) -> _Translating:
        source = inputs["source"]
        memory = self._memory(source, training=False)
        if not self.opening:
            return _Translating(memory, self.decoder.empty_past(tf.shape(source)[0]))
        return _Translating(memory, self._decoded(self._given(source)[:, :-1], memory, False)[1])

    def decode_step(self, tokens: tf.Tensor, state: _Translating) -> tuple[tf.Tensor, _Translating]:
        if self.opening:
            tokens = tf.where(tokens == self.special_ids.start, self.opening[-1], tokens)
        memory, past = state
        position = tf.shape(past[0].keys)[2][None, None]
        states, past = self.decoder(
            tokens[:, None], position, tf.zeros([]), False, memory=memory, past=past
        )
        return self._next_logits(states), _Translating(memory, past)

    def most_output_tokens(self, inputs: dict[str, tf.Tensor]) -> tf.Tensor:
        return tf.constant(self.most_positions - len(self.opening) - 1)

    def _given(self, rows: tf.Tensor) -> tf.Tensor:
        return tf.tile([[self.special_ids.start, *self.opening]], [tf.shape(rows)[0], 1])

    def _memory(self, source: tf.Tensor, training: bool) -> Memory:
        return self.decoder.read(self.encoder.states(source, training), self.encoder.mask(source))

    def _decoded(self, ids: tf.Tensor, memory: Memory, training: bool) -> tuple[tf.Tensor, Past]:
        time = tf.shape(ids)[1]
        return self.decoder(ids, tf.range(time)[None], causal_bias(ids), training, memory=memory)


class _Continuing(NamedTuple):
    last: tf.Tensor
    positions: tf.Tensor
    bias: tf.Tensor  # [batch, 1, 1, time]: hides the padding between the prompt and what follows
    past: Past


class CausalModel(_Generator):
    """GPT-2 and Llama, on `text`, or on a `target` that follows its `source` and a separator."""

    def __init__(
        self, spec: ModelSpec, weights: Weights, dropout: float | None, separator: Sequence[int]
    ) -> None:
        super().__init__(spec, weights, Table(weights, "table", weights.architecture.tied), dropout)
        self.prompt_field = "source" if "source" in spec.input_names else "text"
        self.separator = tuple(separator) if self.prompt_field == "source" else ()

    def output_features(self, inputs: dict[str, tf.Tensor], training: bool) -> tf.Tensor:
        if self.prompt_field == "text":
            return self._text_features(inputs["text"], training)
        prompt, target = self._prompt(inputs), inputs["target"]
        ids = prompt.then(Segment.of(target, self.special_ids.pad).without_first(1)).ids
        features = self._features(self._decoded(ids, training)[0], tf.shape(ids)[0])
        places = tf.maximum(prompt.lengths[:, None] - 1, 0) + tf.range(tf.shape(target)[1])
        return tf.gather(features, places, batch_dims=1)

    def start_decoding(self, inputs: dict[str, tf.Tensor]) -> _Continuing:
        prompt = self._prompt(inputs)
        earlier = prompt._replace(lengths=tf.maximum(prompt.lengths - 1, 0))
        last = tf.gather(prompt.ids, earlier.lengths, batch_dims=1)
        past = self._decoded(prompt.ids, training=False)[1]
        return _Continuing(last, earlier.lengths, padding_bias(earlier.mask), past)

    def decode_step(self, tokens: tf.Tensor, state: _Continuing) -> tuple[tf.Tensor, _Continuing]:
        last, positions, bias, past = state
        tokens = tf.where(tokens == self.special_ids.start, last, tokens)
        bias = tf.concat([bias, tf.zeros_like(bias[..., :1])], axis=3)
        states, past = self.decoder(tokens[:, None], positions[:, None], bias, False, past=past)
        return self._next_logits(states), _Continuing(last, positions + 1, bias, past)

    def most_output_tokens(self, inputs: dict[str, tf.Tensor]) -> tf.Tensor:
        return tf.maximum(self.most_positions - self._prompt(inputs).lengths, 0)

    def _prompt(self, inputs: dict[str, tf.Tensor]) -> Segment:
        ids, lengths = Segment.of(inputs[self.prompt_field], self.special_ids.pad)
        without_end = Segment(ids, tf.maximum(lengths - 1, 0))
        return without_end.between(self.opening, self.separator)

    def _decoded(self, ids: tf.Tensor, training: bool) -> tuple[tf.Tensor, Past]:
        time = tf.shape(ids)[1]
        return self.decoder(ids, tf.range(time)[None], causal_bias(ids), training)

    def _text_features(self, ids: tf.Tensor, training: bool) -> tf.Tensor:
        """GPT-2's texts open with no marker. Ours then predicts the first token, and no other."""
        batch, time = tf.unstack(tf.shape(ids), 2)
        if self.opening:
            return self._features(self._decoded(ids, training)[0], batch)
        places, is_marked = tf.range(time), ids[:, :1] == self.special_ids.start
        hides_marker = padding_bias(~(is_marked & (places == 0))) * tf.cast(
            places[:, None] > 0, tf.float32
        )
        positions = tf.maximum(places - tf.cast(is_marked, tf.int32), 0)
        states, _ = self.decoder(ids, positions, causal_bias(ids) + hides_marker, training)
        return self._features(states, batch)
