"""The options of `recurrent`, `character` and `planning`."""

from typing import Annotated, Literal

from pydantic import Field

from tfengine.core.options import Dropout, Fixed, NonNegativeFloat, Options, PositiveInt, needing

Decoder = Literal["conditional", "two_layer", "bi_scale"]


class RecurrentOptions(Options):
    type: Literal["recurrent"] = "recurrent"
    decoder: Decoder = "conditional"
    query: Literal["first", "second", "both"] = "second"  # of two layers
    width: PositiveInt = 256
    # These three follow `width`.
    encoder_width: PositiveInt | None = None  # of each direction
    embedding: PositiveInt | None = None
    attention: PositiveInt | None = None
    tied_embeddings: bool = True
    layer_norm: bool = False
    dropout: Dropout = 0.1  # on embeddings, and before the last projection

    def unused(self) -> dict[str, str]:
        return needing("a decoder of two layers", self.decoder != "conditional", "query")


class CharacterOptions(RecurrentOptions):
    type: Literal["character"] = "character"  # type: ignore[assignment]
    decoder: Decoder = "bi_scale"


class PlanningOptions(RecurrentOptions):
    type: Literal["planning"] = "planning"  # type: ignore[assignment]
    decoder: Decoder = "two_layer"
    plan_steps: Annotated[PositiveInt, Field(ge=2)] = 10
    estimator: Literal["gumbel", "reinforce"] = "gumbel"
    learn_temperature: bool = False
    commitment_penalty: Annotated[NonNegativeFloat, Fixed.NEVER] = 3e-5
    repeat: bool = False
    planner_layer_norm: bool = False

    def unused(self) -> dict[str, str]:
        return super().unused() | needing(
            "estimator: gumbel", self.estimator == "gumbel", "learn_temperature"
        )
