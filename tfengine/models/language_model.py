"""Language models. Each is a `ProjectingModel`, and a `StepwiseModel` that continues a prompt.

Search begins every output with the start marker. Here that stands for the prompt's last token, and
`start_decoding` reads all that comes before it.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple, Self

import keras
import tensorflow as tf
from pydantic import model_validator

from tfengine.core.carry import CARRY
from tfengine.core.options import PositiveInt, needing
from tfengine.core.placement import on_device
from tfengine.core.projection import Terms
from tfengine.core.spec import ModelSpec, SpecialIds
from tfengine.models.family import Family
from tfengine.models.layers.attention import padding_bias
from tfengine.models.layers.dense import Linear
from tfengine.models.layers.dropout import PlainDropout
from tfengine.models.layers.embedding import Embedding, OutputTable, TextModel
from tfengine.models.layers.lstm import Lstm, LstmState
from tfengine.models.layers.scan import real_lengths
from tfengine.models.layers.stacks import Past
from tfengine.models.transformer import TransformerOptions, build_encoder

TEXT = "text"


class LanguageModelOptions(TransformerOptions):
    type: Literal["language_model"] = "language_model"  # type: ignore[assignment]
    network: Literal["lstm", "transformer"] = "lstm"
    layers: PositiveInt = 2
    embedding: PositiveInt | None = None  # of an LSTM; as `width`
    tied_embeddings: bool = True

    def unused(self) -> dict[str, str]:
        return needing(
            "network: transformer", self.network == "transformer", "heads", "feed_forward"
        )

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.network == "transformer":
            self.check_heads()
            if self.embedding not in (None, self.width):
                raise ValueError("a transformer's embeddings have its width; remove embedding")
        elif self.inner_dropout is not None:
            raise ValueError("only a transformer has inner_dropout; remove it")
        return self


def build_language_model(spec: ModelSpec, options: LanguageModelOptions) -> keras.Model:
    return (LstmModel if options.network == "lstm" else TransformerModel)(spec, options)


class _Prompt(NamedTuple):
    earlier: tf.Tensor  # [batch, time]: from the start marker up to the last token, padded
    lengths: tf.Tensor  # of those
    last: tf.Tensor

    @classmethod
    def of(cls, ids: tf.Tensor, special: SpecialIds) -> "_Prompt":
        lengths = real_lengths(special.is_token(ids))
        shifted = tf.pad(ids, [[0, 0], [1, 0]], constant_values=special.start)
        earlier = tf.where(special.is_token(ids), shifted[:, :-1], special.pad)
        return cls(earlier, lengths, tf.gather(shifted, lengths, batch_dims=1))


class LstmModel(TextModel):
    def __init__(self, spec: ModelSpec, options: LanguageModelOptions) -> None:
        super().__init__(autocast=False)  # Carried state stays float32.
        self.width = width = options.width
        self.embedding = Embedding(spec, TEXT, options.embedding or width)
        self.lstms = [
            Lstm(width if n else self.embedding.width, width) for n in range(options.layers)
        ]
        self.dropout = PlainDropout(options.dropout)
        # The output layer costs the most, and with this it may be narrower than the LSTM.
        self.readout = Linear(width, self.embedding.width)
        self.projection = OutputTable(self.embedding, options.tied_embeddings)
        self.special_ids = spec.special_ids
        self.built = True

    def output_features(self, inputs: dict[str, tf.Tensor], training: bool) -> tf.Tensor:
        return self.features_and_terms(inputs, training)[0]

    def features_and_terms(
        self, inputs: dict[str, tf.Tensor], training: bool
    ) -> tuple[tf.Tensor, Callable[[tf.Tensor], Terms]]:
        """Only a stream's last window has padding, and nothing is carried on from there."""
        ids = on_device(inputs[TEXT])
        carry = inputs.get(CARRY, tf.zeros([0, 0]))
        missing = [tf.shape(ids)[0], 2 * len(self.lstms) * self.width] - tf.shape(carry)
        parts = tf.split(tf.pad(carry, tf.stack([[0, 0], missing], 1)), 2 * len(self.lstms), 1)
        parts = [tf.ensure_shape(part, [None, self.width]) for part in parts]
        x, last = self.dropout(self.embedding(tf.transpose(ids)), training=training), []
        for lstm, state in zip(self.lstms, map(LstmState, parts[::2], parts[1::2]), strict=True):
            x, state = lstm(x, state=state)
            x = self.dropout(x, training=training)
            last += state
        features = tf.transpose(self.readout(x), [1, 0, 2])
        return features, lambda costs: Terms({}, {}, {CARRY: tf.concat(last, axis=1)})

    def start_decoding(self, inputs: dict[str, tf.Tensor]) -> tuple[tf.Tensor, list[LstmState]]:
        prompt, states = _Prompt.of(inputs[TEXT], self.special_ids), []
        x = self.embedding(tf.transpose(prompt.earlier))
        for lstm in self.lstms:
            x, state = lstm(x, state=lstm.zero_state(tf.size(prompt.last)), lengths=prompt.lengths)
            states.append(state)
        return prompt.last, states

    def decode_step(
        self, tokens: tf.Tensor, state: tuple[tf.Tensor, list[LstmState]]
    ) -> tuple[tf.Tensor, tuple[tf.Tensor, list[LstmState]]]:
        last, states = state[0], []
        x = self.embedding(tf.where(tokens == self.special_ids.start, last, tokens))
        for lstm, before in zip(self.lstms, state[1], strict=True):
            states.append(lstm.step(lstm.from_input(x), before)[0])
            x = states[-1].hidden
        return self.logits(self.readout(x)), (last, states)


class _Past(NamedTuple):
    last: tf.Tensor
    positions: tf.Tensor
    bias: tf.Tensor  # [batch, 1, 1, time]: hides the padding between the prompt and what follows
    blocks: Past


class TransformerModel(TextModel):
    def __init__(self, spec: ModelSpec, options: LanguageModelOptions) -> None:
        super().__init__()
        self.stack = build_encoder(spec, TEXT, options)
        self.projection = OutputTable(self.stack.embedding, options.tied_embeddings)
        self.special_ids = spec.special_ids
        self.built = True

    def output_features(self, inputs: dict[str, tf.Tensor], training: bool) -> tf.Tensor:
        return self.stack.read(inputs[TEXT], causal=True, training=training)[0]

    def start_decoding(self, inputs: dict[str, tf.Tensor]) -> _Past:
        earlier, lengths, last = _Prompt.of(inputs[TEXT], self.special_ids)
        bias = padding_bias(self.special_ids.is_token(inputs[TEXT]))
        return _Past(last, lengths, bias, self.stack.read(earlier, causal=True, training=False)[1])

    def decode_step(self, tokens: tf.Tensor, state: _Past) -> tuple[tf.Tensor, _Past]:
        tokens = tf.where(tokens == self.special_ids.start, state.last, tokens)
        bias = tf.concat([state.bias, tf.zeros_like(state.bias[..., :1])], axis=3)
        features, blocks = self.stack.step(tokens, state.positions, bias, state.blocks)
        return self.logits(features), _Past(state.last, state.positions + 1, bias, blocks)


LANGUAGE_MODEL = Family(LanguageModelOptions, build_language_model, "language:LanguageModelling")
