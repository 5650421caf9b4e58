"""The base of every config section, and the kinds of number that options take."""

import enum
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


class Fixed(enum.IntEnum):
    """Marks a field that may not change. The keys under it inherit the mark."""

    NEVER = 0
    ON_RESUME = 1  # A run that goes on must keep it.
    WITH_WEIGHTS = 2  # Whatever loads the weights must keep it too.


class Options(BaseModel):
    """Immutable, and refuses keys that it does not know."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def unused(self) -> dict[str, str]:
        """The options that the others leave without effect, each with what it would need."""
        return {}

    def fixed_traits(self) -> dict[str, tuple[Fixed, Any]]:
        """What may not change about keys whose exact values may."""
        return {}


def fixed_values(
    section: Any, key: str = "", mark: Fixed = Fixed.NEVER
) -> Iterator[tuple[str, Fixed, Any]]:
    """Yields each dotted key under a section that may not change, with its mark and value."""
    prefix = f"{key}." if key else ""
    if isinstance(section, Options):
        for name, value in section:
            yield from fixed_values(value, prefix + name, mark_of(type(section), name, mark))
        yield from ((prefix + name, *trait) for name, trait in section.fixed_traits().items())
    elif isinstance(section, dict):
        for name, value in section.items():
            yield from fixed_values(value, prefix + name, mark)
    elif mark:
        yield key, mark, section


def mark_of(section: type[BaseModel], name: str, inherited: Fixed) -> Fixed:
    """A subclass that narrows a field, as each does `type`, keeps its base's mark."""
    fields = (getattr(each, "model_fields", {}).get(name) for each in section.__mro__)
    marks = (m for field in fields if field for m in field.metadata if isinstance(m, Fixed))
    return next(marks, inherited)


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
Dropout = Annotated[Share, Fixed.NEVER]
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
