"""The base of every config section, and the kinds of number that options take."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


class Options(BaseModel):
    """Immutable, and refuses keys that it does not know."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def unused(self) -> dict[str, str]:
        """The options that the others leave without effect, each with what it would need."""
        return {}


def needing(what: str, is_present: object, *names: str) -> dict[str, str]:
    """For `Options.unused`: these options need `what`."""
    return {} if is_present else dict.fromkeys(names, what)


def _refuse_truth_values(value: Any) -> Any:
    # Python counts True as 1, so `layers: true` would quietly build one layer.
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


_Number = BeforeValidator(_refuse_truth_values)

PositiveInt = Annotated[int, Field(gt=0, lt=2**31), _Number]
NonNegativeInt = Annotated[int, Field(ge=0, lt=2**31), _Number]
PositiveFloat = Annotated[float, Field(gt=0), _Number]
NonNegativeFloat = Annotated[float, Field(ge=0), _Number]
Share = Annotated[float, Field(ge=0, lt=1), _Number]
# Names become folders and TensorBoard tags.
NAME_PATTERN = r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}$"
Name = Annotated[str, Field(pattern=NAME_PATTERN)]


def displacing(given: Any, default: str, *keys: str) -> Any:
    """For a validator: setting any of these keys removes the default of another."""
    is_displaced = isinstance(given, dict) and any(given.get(key) is not None for key in keys)
    return {default: None, **given} if is_displaced else given


def typed(default: str, custom_if: str | None = None) -> BeforeValidator:
    """Lets a section leave its `type` out, or be nothing but the type's name."""

    def with_type(value: Any) -> Any:
        if isinstance(value, str):
            return {"type": value}
        if isinstance(value, dict):
            return {"type": "custom" if custom_if and custom_if in value else default, **value}
        return value

    return BeforeValidator(with_type)
