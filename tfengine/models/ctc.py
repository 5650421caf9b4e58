"""An encoder that labels each of its positions, for connectionist temporal classification."""

from typing import Literal

import keras
import tensorflow as tf
from pydantic import Field

from tfengine.core.options import NonNegativeInt, PositiveInt
from tfengine.core.spec import ModelSpec
from tfengine.models.family import Family
from tfengine.models.layers.dense import Linear
from tfengine.models.layers.front_end import (
    ConvolutionalEncoder,
    FrontEnd,
    RepeatedTokens,
    SubsampledFrames,
)
from tfengine.models.transformer import TransformerOptions


class CtcOptions(TransformerOptions):
    type: Literal["ctc"] = Field(  # type: ignore[assignment]
        "ctc", description="Transcribes speech, or any input that has the order of its target."
    )
    layers: PositiveInt = Field(2, description="The number of Transformer layers.")
    convolutions: NonNegativeInt = Field(
        4, description="The number of convolutional layers before those."
    )
    subsampling: PositiveInt = Field(
        4, description="How many frames of `features` make one position of the output."
    )
    upsampling: PositiveInt = Field(
        3, description="How many positions of the output each token of `source` gets."
    )


class Ctc(keras.Model):
    def __init__(self, spec: ModelSpec, options: CtcOptions) -> None:
        super().__init__()
        self.field = spec.input_names[0]
        vectors: SubsampledFrames | RepeatedTokens
        if spec.feature_count:
            vectors = SubsampledFrames(spec, options.width, options.subsampling)
        else:
            vectors = RepeatedTokens(spec, options.width, options.upsampling)
        front_end = FrontEnd(vectors, options.convolutions, options.dropout)
        self.encoder = ConvolutionalEncoder(front_end, options.blocks())
        self.readout = Linear(options.width, spec.vocabulary_sizes["target"] + 1)
        self.built = True

    def call(
        self, inputs: dict[str, tf.Tensor], training: bool = False
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns logits [batch, positions, vocabulary + 1] with the blank last, and their mask."""
        states, real = self.encoder.encode(inputs, self.field, training)
        return self.readout(states), real


CTC = Family(CtcOptions, Ctc, "transcription:Transcription", "muon", takes_features=True)
