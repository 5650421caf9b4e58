"""A pre-norm Transformer with sinusoidal positions and tied embeddings."""

from typing import Annotated, Literal, NamedTuple, Self

import tensorflow as tf
from pydantic import model_validator

from tfengine.core.options import Dropout, Fixed, Options, PositiveInt, Share
from tfengine.core.spec import ModelSpec
from tfengine.models.family import Family
from tfengine.models.layers.embedding import PositionalEmbedding, TextModel
from tfengine.models.layers.front_end import ConvolutionalEncoder, FrontEnd, SubsampledFrames
from tfengine.models.layers.stacks import Blocks, Decoder, Encoder, Memory, Past

_SUBSAMPLING, _CONVOLUTIONS = 4, 2  # in front of an encoder of features


class TransformerOptions(Options):
    type: Literal["transformer"] = "transformer"
    layers: PositiveInt = 4  # in the encoder and in the decoder
    width: PositiveInt = 128
    feed_forward: PositiveInt = 256
    heads: PositiveInt = 4
    dropout: Dropout = 0.1  # on embeddings and residual branches
    # It applies to attention weights and hidden units, and by default equals `dropout`.
    inner_dropout: Annotated[Share | None, Fixed.NEVER] = None

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        self.check_heads()
        return self

    def blocks(self) -> Blocks:
        inner = self.dropout if self.inner_dropout is None else self.inner_dropout
        return Blocks(self.layers, self.feed_forward, self.heads, self.dropout, inner)

    def check_heads(self) -> None:
        if self.width % self.heads:
            raise ValueError(
                f"heads ({self.heads}) must divide width ({self.width}); change one of them"
            )


class DecodingState(NamedTuple):
    memory: Memory
    past: Past


def build_encoder(spec: ModelSpec, field: str, options: TransformerOptions) -> Encoder:
    """Builds an encoder of the text `field`, or of features if the model has those instead."""
    if spec.feature_count:
        frames = SubsampledFrames(spec, options.width, _SUBSAMPLING)
        front_end = FrontEnd(frames, _CONVOLUTIONS, options.dropout)
        return ConvolutionalEncoder(front_end, options.blocks())
    return Encoder(PositionalEmbedding(spec, field, options.width), options.blocks())


class Transformer(TextModel):
    """Maps `inputs["source"]` or features, and the shifted `inputs["target"]`, to logits.

    It is a `StepwiseModel` and a `ProjectingModel`. Given an `encoder`, it shares that one's
    weights, and with a shared vocabulary its embeddings too.
    """

    # The hypotheses of a beam read one copy of their source's memory.
    shares_constant_state = True
    # With its gradients written out, most of TensorFlow's graph optimiser gains it nothing.
    has_lean_graph = True
    takes_int64_ids = True

    def __init__(
        self, spec: ModelSpec, options: TransformerOptions, encoder: Encoder | None = None
    ) -> None:
        super().__init__()
        if encoder is None:
            encoder = build_encoder(spec, "source", options)
        shape = (spec.vocabulary_sizes["target"], options.width)
        embedding = encoder.embedding
        if spec.feature_count or not spec.shared_vocabulary:
            embedding = PositionalEmbedding(spec, "target", options.width)
        embedding.tie()
        if tuple(embedding.embeddings.shape) != shape:
            raise ValueError(
                f"A shared vocabulary ties the target's embeddings, {shape}, to the encoder's, "
                f"but those are {tuple(embedding.embeddings.shape)}."
            )
        self.encoder = encoder
        self.decoder = Decoder(embedding, options.blocks(), encoder.width)
        self.built = True

    def output_features(self, inputs: dict[str, tf.Tensor], training: bool) -> tf.Tensor:
        memory = self._read(inputs, training)
        return self.decoder(inputs["target"], memory=memory, training=training)

    def output_table(self) -> tf.Tensor:
        return self.decoder.embedding.table()

    def attention(self, inputs: dict[str, tf.Tensor]) -> tf.Tensor:
        memory = self._read(inputs, training=False)
        return self.decoder.source_attention(inputs["target"], memory)

    def start_decoding(self, inputs: dict[str, tf.Tensor]) -> DecodingState:
        memory = self._read(inputs, training=False)
        return DecodingState(memory, self.decoder.empty_past(tf.shape(memory.bias)[0]))

    def decode_step(
        self, tokens: tf.Tensor, state: DecodingState
    ) -> tuple[tf.Tensor, DecodingState]:
        features, past = self.decoder.step(tokens, state.memory, state.past)
        return self.logits(features), DecodingState(state.memory, past)

    def _read(self, inputs: dict[str, tf.Tensor], training: bool) -> Memory:
        states, mask = self.encoder.encode(inputs, "source", training)
        return self.decoder.read(mask, states)


TRANSFORMER = Family(
    TransformerOptions,
    Transformer,
    "sequences:Sequences",
    "muon",
    can_be_head=True,
    takes_features=True,
    bfloat16_from=128,
)
