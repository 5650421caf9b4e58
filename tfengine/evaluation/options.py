"""When to score, by what, and what counts as an improvement."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from tfengine.core.imports import ImportPath
from tfengine.core.options import (
    Fixed,
    Name,
    NonNegativeInt,
    Options,
    PositiveFloat,
    PositiveInt,
    displacing,
)

# The evaluation that chooses the best model. The others are named under `eval.samples`.
DEV = "dev"
SUBMISSIONS = "submissions"

MetricNames = Annotated[
    tuple[str, ...],
    Field(min_length=1),
    BeforeValidator(lambda names: [names] if isinstance(names, str) else names),
]


class SampleOptions(Options):
    every: PositiveInt
    examples: PositiveInt
    metrics: MetricNames | None = None


class SubmissionOptions(Options):
    every: PositiveInt
    files: Annotated[dict[Name, Path], Field(min_length=1)]


class CustomMetricOptions(Options):
    function: ImportPath
    higher_is_better: Annotated[bool, Fixed.ON_RESUME]


class EvalOptions(Options):
    every: PositiveInt | None = 500  # The first start derives the default.
    every_examples: PositiveInt | None = None
    every_epochs: PositiveInt | None = None
    at_start: bool | None = None  # by default, only when fine-tuning
    metrics: MetricNames | None = None
    custom_metrics: dict[Name, CustomMetricOptions] = Field(default_factory=dict)
    combine: Annotated[Annotated[str, Field(max_length=500)] | None, Fixed.ON_RESUME] = None
    bleu_tokenize: Annotated[str | None, Fixed.ON_RESUME] = (
        None  # by default, chosen from the references
    )
    multiple_references: Annotated[bool, Fixed.ON_RESUME] = False
    traces: NonNegativeInt = 3
    samples: dict[Name, SampleOptions] = Field(default_factory=dict)
    submissions: SubmissionOptions | None = None
    lag: NonNegativeInt | None = None
    ties_win: Annotated[bool, Fixed.ON_RESUME] = False
    loss_breaks_ties: Annotated[bool, Fixed.ON_RESUME] = True
    threshold: PositiveFloat = 1.0
    grace: NonNegativeInt = 0

    def fixed_traits(self) -> dict[str, tuple[Fixed, Any]]:
        """Only the first metric decides anything."""
        return {"metrics": (Fixed.ON_RESUME, self.metrics and self.metrics[0])}

    @model_validator(mode="before")
    @classmethod
    def _one_default_interval(cls, given: Any) -> Any:
        return displacing(given, "every", "every_examples", "every_epochs")

    @model_validator(mode="after")
    def _samples_have_their_own_names(self) -> "EvalOptions":
        for name in {DEV, SUBMISSIONS} & self.samples.keys():
            raise ValueError(f"the name {name!r} is taken; give that sample another")
        return self

    @property
    def intervals(self) -> dict[str, int]:
        """The steps between the evaluations that decide nothing, by name."""
        others = self.samples | ({SUBMISSIONS: self.submissions} if self.submissions else {})
        return {name: each.every for name, each in others.items()}
