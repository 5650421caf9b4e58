"""The options that every objective has."""

from typing import Annotated, Literal

from tfengine.core.options import Fixed, NonNegativeFloat, Options


class CommonOptions(Options):
    type: Annotated[str, Fixed.ON_RESUME]
    mean_over: Literal["tokens", "examples", "nothing"] = "tokens"
    weight_penalty: NonNegativeFloat = 0.0
    attention_penalty: NonNegativeFloat = 0.0
