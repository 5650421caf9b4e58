"""One description of a Transformer that fits every supported architecture."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

ENCODER, DECODER = "encoder", "decoder"


class Sizes(NamedTuple):
    """The sizes of an encoder or a decoder."""

    layers: int
    feed_forward: int
    heads: int
    key_value_heads: int
    head_width: int


class Dropouts(NamedTuple):
    residual: float
    attention: float
    hidden: float = 0.0


class RelativePositions(NamedTuple):
    """T5's bias on attention scores, by the bucket of a distance."""

    buckets: int
    max_distance: int


@dataclass(frozen=True)
class Architecture:
    model_type: str  # as in config.json
    vocabulary: int
    width: int
    encoder: Sizes | None
    decoder: Sizes | None
    dropouts: Dropouts
    activation: str
    epsilon: float
    pre_norm: bool = False  # Such a stack ends with a norm, and any other begins with one.
    rms_norm: bool = False
    gated: bool = False
    attention_bias: bool = True
    feed_forward_bias: bool = True
    scales_scores: bool = True
    embedding_scale: float = 1.0
    output_scale: float = 1.0
    tied: bool = True
    token_types: int = 0
    positions: int | None = None  # the most tokens in a sequence
    position_offset: int = 0
    relative: RelativePositions | None = None
    rotary: tuple[float, ...] | None = None  # the angle for each position, by pair of channels
    pad_id: int | None = None
    start_id: int | None = None
    end_id: int | None = None
    head: Literal["classifier", "tagger"] | None = None  # that which it was published with
    labels: tuple[str, ...] = ()
    pooling: str = "mean"  # of a sentence embedding

    @property
    def has_position_table(self) -> bool:
        return not (self.relative or self.rotary)

    def sizes(self, side: str) -> Sizes:
        sizes = self.encoder if side == ENCODER else self.decoder
        assert sizes is not None
        return sizes
