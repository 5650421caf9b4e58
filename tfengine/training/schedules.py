"""Learning rates, as a function of the step, which counts from 1."""

import math
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from tfengine.core.options import (
    Fixed,
    NonNegativeFloat,
    NonNegativeInt,
    Options,
    PositiveFloat,
    PositiveInt,
    displacing,
    needing,
    typed,
)

Factor = Annotated[PositiveFloat, Field(le=1)]


class Schedule(Options):
    type: Annotated[str, Fixed.ON_RESUME]
    warmup_steps: NonNegativeInt = 400  # The first start derives a default that is not 0.
    min_learning_rate: NonNegativeFloat = 0.0

    def rate(self, peak: float, step: int, scale: float = 1.0) -> float:
        """`scale` is the product of the decays that a plateau schedule has made."""
        floor = min(self.min_learning_rate, peak)
        if step <= self.warmup_steps:
            return max(floor, peak * scale) * step / self.warmup_steps
        return max(floor, self._after_warmup(peak * scale, floor, step))

    def _after_warmup(self, peak: float, floor: float, step: int) -> float:
        return peak


class Constant(Schedule):
    type: Literal["constant"] = "constant"
    warmup_steps: NonNegativeInt = 0

    def unused(self) -> dict[str, str]:
        return {"min_learning_rate": "a schedule that falls"}


class Descent(Schedule):
    """Reaches its floor at `decay_steps`, which by default is the end of the run."""

    decay_steps: PositiveInt | None = None

    def _share_done(self, step: int) -> float:
        length = (self.decay_steps or math.inf) - self.warmup_steps
        return min(1.0, (step - self.warmup_steps) / length) if length > 0 else 1.0


class Linear(Descent):
    type: Literal["linear"] = "linear"

    def _after_warmup(self, peak: float, floor: float, step: int) -> float:
        return floor + (peak - floor) * (1 - self._share_done(step))


class Cosine(Descent):
    type: Literal["cosine"] = "cosine"

    def _after_warmup(self, peak: float, floor: float, step: int) -> float:
        return floor + (peak - floor) * (1 + math.cos(math.pi * self._share_done(step))) / 2


class InverseSqrt(Schedule):
    type: Literal["inverse_sqrt"] = "inverse_sqrt"

    def _after_warmup(self, peak: float, floor: float, step: int) -> float:
        return peak * math.sqrt(max(1, self.warmup_steps) / step)


class Exponential(Schedule):
    type: Literal["exponential"] = "exponential"
    factor: Factor = 0.5
    every: PositiveInt = 1000
    staircase: bool = False

    def _after_warmup(self, peak: float, floor: float, step: int) -> float:
        decays = (step - self.warmup_steps) / self.every
        return peak * self.factor ** (math.floor(decays) if self.staircase else decays)


class Plateau(Schedule):
    """Lowers the rate when dev scores stop improving. `decisions.decide` holds the rule."""

    type: Literal["plateau"] = "plateau"
    warmup_steps: NonNegativeInt = 0
    factor: Factor = 0.5
    patience: PositiveInt | None = 2
    first_patience: PositiveInt | None = None
    max_decays: NonNegativeInt | None = None
    reload_best: bool = False
    optimizer_state: Literal["restore", "reset", "keep"] = "restore"
    every_epochs: PositiveInt | None = None
    first_epoch: NonNegativeInt = 0

    def unused(self) -> dict[str, str]:
        return needing(
            "patience",
            self.patience,
            "first_patience",
            "max_decays",
            "reload_best",
            "optimizer_state",
        )

    @model_validator(mode="before")
    @classmethod
    def _one_default_trigger(cls, given: Any) -> Any:
        return displacing(given, "patience", "every_epochs")

    def decays_after(self, epochs: int) -> bool:
        """Whether completing this many epochs lowers the rate, whatever the scores."""
        if not self.every_epochs or epochs < max(1, self.first_epoch):
            return False
        return epochs % self.every_epochs == 0


ScheduleOptions = Annotated[
    Constant | Linear | Cosine | InverseSqrt | Exponential | Plateau,
    Field(discriminator="type"),
    typed("linear"),
]
