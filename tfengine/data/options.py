"""The `data` section of a config."""

from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, field_validator, model_validator

from tfengine.core.options import (
    Fixed,
    Name,
    NonNegativeFloat,
    Options,
    PositiveFloat,
    PositiveInt,
    Share,
)
from tfengine.data.readers.datasets import DatasetOptions
from tfengine.data.readers.in_memory import GivenOptions, StreamOptions
from tfengine.data.readers.options import SplitOptions
from tfengine.data.readers.regeneration import RegenerateOptions
from tfengine.data.tokenizers.base import TokenizerOptions

UNNAMED_DEV = "dev"
DEFAULT_MAX_LENGTH = 256


class HeldOut(Options):
    """A seeded part of the training data."""

    fraction: Annotated[Annotated[Share, Field(gt=0)] | None, Fixed.ON_RESUME] = None
    examples: Annotated[PositiveInt | None, Fixed.ON_RESUME] = None
    grouped: Annotated[bool, Fixed.ON_RESUME] = (
        True  # examples with equal inputs go to the same side
    )

    @model_validator(mode="after")
    def _one_size(self) -> Self:
        if (self.fraction is None) == (self.examples is None):
            raise ValueError("set either fraction or examples")
        return self


# The tags only tell the kinds apart, and their form keeps them from being taken for keys.
_TAGS: dict[type, str] = {
    DatasetOptions: "<dataset>",
    HeldOut: "<held out>",
    GivenOptions: "<given>",
    StreamOptions: "<stream>",
}
_TELLING_KEYS = {
    "dataset": "<dataset>",
    "fraction": "<held out>",
    "examples": "<held out>",
    "given": "<given>",
    "stream": "<stream>",
}


def _kind_of_split(value: Any) -> str:
    if not isinstance(value, dict):
        return _TAGS.get(type(value), "<files>")
    if value and all(isinstance(item, dict | Options) for item in value.values()):
        return "<named>"
    return next((tag for key, tag in _TELLING_KEYS.items() if key in value), "<files>")


_Files = Annotated[SplitOptions, Tag("<files>")]
_Given = Annotated[GivenOptions, Tag("<given>")]
_NamedSplit = Annotated[
    _Files | _Given,
    Discriminator(_kind_of_split, custom_error_type="split", custom_error_message="expected files"),
]

TrainSplit = Annotated[
    _Files
    | _Given
    | Annotated[DatasetOptions, Tag("<dataset>")]
    | Annotated[StreamOptions, Tag("<stream>")],
    Discriminator(
        _kind_of_split,
        custom_error_type="split",
        custom_error_message="expected one file for each field, or a table under `file`",
    ),
]
DevSplits = Annotated[
    _Files
    | _Given
    | Annotated[HeldOut, Tag("<held out>")]
    | Annotated[dict[Name, _NamedSplit], Tag("<named>")],
    Discriminator(
        _kind_of_split,
        custom_error_type="split",
        custom_error_message="expected files, a table, a fraction, or a name for each of several",
    ),
]


MaxLengthOption = Annotated[
    Annotated[PositiveInt, Tag("<every field>")]
    | Annotated[dict[str, PositiveInt], Field(min_length=1), Tag("<by field>")],
    Discriminator(lambda value: "<by field>" if isinstance(value, dict) else "<every field>"),
]


class PrototypeOptions(Options):
    max_distance: Annotated[PositiveFloat, Field(le=1)] = 0.5
    per_text: PositiveInt = 1


class DataOptions(Options):
    train: TrainSplit
    dev: DevSplits | None = None
    tokenizer: TokenizerOptions | None = None
    tokenizers: dict[str, TokenizerOptions] | None = None
    max_length: MaxLengthOption = DEFAULT_MAX_LENGTH
    too_long: Literal["drop", "truncate"] | None = None
    first: Annotated[PositiveInt | None, Fixed.ON_RESUME] = None
    sample: PositiveInt | None = None
    regenerate: RegenerateOptions | None = None
    class_weights: Literal["balanced"] | dict[str, NonNegativeFloat] | None = None
    prototypes: PrototypeOptions | None = None
    window: PositiveInt | None = None
    skip_labels: tuple[str, ...] | None = None
    node_labels: Annotated[bool, Fixed.ON_RESUME] = True

    @field_validator("skip_labels", mode="before")
    @classmethod
    def _skipped_labels_are_text(cls, given: Any) -> Any:
        listed = [given] if isinstance(given, str | int) else given
        return [str(each) for each in listed] if isinstance(listed, list) else listed

    @field_validator("class_weights", mode="before")
    @classmethod
    def _labels_are_text(cls, given: Any) -> Any:
        return {str(k): v for k, v in given.items()} if isinstance(given, dict) else given

    def fixed_traits(self) -> dict[str, tuple[Fixed, Any]]:
        """Scores by sentence and by stream cannot be compared."""
        return {"window in use": (Fixed.ON_RESUME, bool(self.window))}

    @property
    def changes(self) -> bool:
        """Whether each epoch may have other training data."""
        return self.regenerate is not None or isinstance(self.train, StreamOptions)

    @property
    def comes_in_batches(self) -> bool:
        return isinstance(self.train, StreamOptions) and not self.train.examples_per_epoch

    @model_validator(mode="after")
    def _changing_data_stands_alone(self) -> Self:
        if self.changes and isinstance(self.dev, HeldOut):
            raise ValueError("dev cannot be held out of data that changes; give it its own files")
        if isinstance(self.train, StreamOptions) and (self.first or self.sample or self.regenerate):
            raise ValueError("a stream chooses its own examples; remove first, sample, regenerate")
        return self

    @model_validator(mode="after")
    def _one_way_to_tokenise(self) -> Self:
        if self.tokenizer and self.tokenizers:
            raise ValueError(
                "set either tokenizer, for one shared vocabulary, or tokenizers, for one in each "
                "field"
            )
        return self

    def dev_splits(self) -> dict[str | None, SplitOptions | GivenOptions]:
        """By name, which is None for a dev set that has none."""
        if isinstance(self.dev, dict):
            return {name or None: split for name, split in self.dev.items()}
        return {None: self.dev} if isinstance(self.dev, SplitOptions | GivenOptions) else {}
