"""The `data` section of a config."""

from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from tfengine.core.options import Name, Options, PositiveInt, Share
from tfengine.data.datasets import DatasetOptions
from tfengine.data.files.options import SplitOptions
from tfengine.data.vocabulary.base import Tokenizer

UNNAMED_DEV = "dev"


class HeldOut(Options):
    """A seeded part of the training data."""

    fraction: Annotated[Share, Field(gt=0)] | None = None
    examples: PositiveInt | None = None

    @model_validator(mode="after")
    def _one_size(self) -> Self:
        if (self.fraction is None) == (self.examples is None):
            raise ValueError("set either fraction or examples")
        return self


def _kind_of_split(value: Any) -> str:
    if not isinstance(value, dict):
        kinds = {DatasetOptions: "<dataset>", HeldOut: "<held out>"}
        return kinds.get(type(value), "<files>")
    if value and all(isinstance(item, dict | SplitOptions) for item in value.values()):
        return "<named>"
    if "fraction" in value or "examples" in value:
        return "<held out>"
    return "<dataset>" if "dataset" in value else "<files>"


_Files = Annotated[SplitOptions, Tag("<files>")]

TrainSplit = Annotated[
    _Files | Annotated[DatasetOptions, Tag("<dataset>")],
    Discriminator(
        _kind_of_split,
        custom_error_type="split",
        custom_error_message="expected one file for each field, or a table under `file`",
    ),
]
DevSplits = Annotated[
    _Files
    | Annotated[HeldOut, Tag("<held out>")]
    | Annotated[dict[Name, SplitOptions], Tag("<named>")],
    Discriminator(
        _kind_of_split,
        custom_error_type="split",
        custom_error_message="expected files, a table, a fraction, or a name for each of several",
    ),
]


class DataOptions(Options):
    train: TrainSplit
    dev: DevSplits | None = None
    tokenizer: Tokenizer | None = None
    tokenizers: dict[str, Tokenizer] | None = None
    max_length: PositiveInt = 256
    too_long: Literal["drop", "truncate"] | None = None
    first: PositiveInt | None = None
    sample: PositiveInt | None = None

    @model_validator(mode="after")
    def _one_way_to_tokenise(self) -> Self:
        if self.tokenizer and self.tokenizers:
            raise ValueError(
                "set either tokenizer, for one shared vocabulary, or tokenizers, for one in each "
                "field"
            )
        return self

    def dev_files(self) -> dict[str | None, SplitOptions]:
        """By name, which is None for a dev set that has none."""
        if isinstance(self.dev, dict):
            return {name or None: split for name, split in self.dev.items()}
        return {None: self.dev} if isinstance(self.dev, SplitOptions) else {}
