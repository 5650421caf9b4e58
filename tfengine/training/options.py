"""How long to train, and how often to log and save."""

from typing import Annotated, Any, Literal, Self

from pydantic import model_validator

from tfengine.core.options import (
    Fixed,
    NonNegativeInt,
    Options,
    PositiveFloat,
    PositiveInt,
    displacing,
    needing,
)


class TrainOptions(Options):
    max_steps: NonNegativeInt | None = 4000  # The first start derives the default.
    max_epochs: NonNegativeInt | None = None
    prelude_steps: Annotated[NonNegativeInt | None, Fixed.ON_RESUME] = (
        None  # of those, for a part that is trained first
    )
    max_minutes: PositiveFloat | None = None
    stop_after_misses: PositiveInt | None = None
    update_every: PositiveInt = 1
    log_every: PositiveInt = 50
    save_every: PositiveInt | None = 500
    save_every_minutes: PositiveFloat | None = None
    keep: PositiveInt = 5
    keep_every: PositiveInt | None = None
    allow_padding_leak: bool = False
    max_nonfinite: NonNegativeInt = 5
    max_dumps: NonNegativeInt = 3
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    xla: bool = False
    xla_shapes: PositiveInt = 8
    lanes: PositiveInt | None = None  # threads that share a batch on a CPU
    read_every: PositiveInt | None = None  # 1 on a CPU, and `log_every` on a GPU
    profile_steps: tuple[PositiveInt, PositiveInt] | None = None  # the first and the last

    def unused(self) -> dict[str, str]:
        return needing("train.xla", self.xla, "xla_shapes")

    @model_validator(mode="before")
    @classmethod
    def _one_default_limit(cls, given: Any) -> Any:
        return displacing(given, "max_steps", "max_epochs")

    @model_validator(mode="after")
    def _profile_runs_forwards(self) -> Self:
        if self.profile_steps and self.profile_steps[0] > self.profile_steps[1]:
            raise ValueError("profile_steps are the first and the last step, as in [10, 12]")
        return self
