"""The `model` section of a run that starts from a published model."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from tfengine.core.options import Fixed, Options, PositiveFloat, PositiveInt, Share

Target = Literal["query", "key", "value", "output", "gate", "up", "down"]


class SourceOptions(Options):
    name: Annotated[str, Field(min_length=1), Fixed.NEVER]
    revision: Annotated[str | None, Fixed.NEVER] = None
    resolved: str | None = None  # the commit, or a digest of a folder's files

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, given: Any) -> Any:
        return {"name": given} if isinstance(given, str) else given


class LoraOptions(Options):
    rank: PositiveInt = 8
    alpha: PositiveFloat = 16.0
    targets: Annotated[tuple[Target, ...], Field(min_length=1)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, given: Any) -> Any:
        return {} if given is True else given


class FineTuningOptions(Options):
    """The keys that a built-in model and a user's own have in common."""

    pretrained: SourceOptions | None = None
    lora: LoraOptions | None = None
    head_rate_scale: Annotated[PositiveFloat | None, Fixed.NEVER] = None

    def unused(self) -> dict[str, str]:
        return {} if self.pretrained else dict.fromkeys(["lora", "head_rate_scale"], "pretrained")

    @model_validator(mode="before")
    @classmethod
    def _lora_may_be_false(cls, given: Any) -> Any:
        is_off = isinstance(given, dict) and given.get("lora") is False
        return given | {"lora": None} if is_off else given


class PretrainedOptions(FineTuningOptions):
    pretrained: SourceOptions
    type: Literal[
        "classifier", "tagger", "sentence_pair", "retriever", "transformer", "language_model"
    ]
    dropout: Annotated[Share | None, Fixed.NEVER] = None
    separator: str = "\n"
    # The published model decides these. They may only repeat what it says.
    layers: Annotated[PositiveInt | None, Fixed.NEVER] = None
    width: Annotated[PositiveInt | None, Fixed.NEVER] = None
    feed_forward: Annotated[PositiveInt | None, Fixed.NEVER] = None
    heads: Annotated[PositiveInt | None, Fixed.NEVER] = None

    def unused(self) -> dict[str, str]:
        return {} if self.type == "language_model" else {"separator": "type: language_model"}
