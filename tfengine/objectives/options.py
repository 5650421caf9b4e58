"""The options that every objective has."""

from typing import Literal

from tfengine.core.options import NonNegativeFloat, Options


class CommonOptions(Options):
    type: str
    mean_over: Literal["tokens", "examples", "nothing"] = "tokens"
    weight_penalty: NonNegativeFloat = 0.0
    attention_penalty: NonNegativeFloat = 0.0
