"""Limits on the tokens in a field: one for all fields, or one for each by name."""

from collections.abc import Mapping

MaxLength = int | Mapping[str, int]


def limit_of(limits: MaxLength, field: str) -> int:
    """A field without a length of its own, such as `tags` or `label`, gets the highest limit."""
    return limits if isinstance(limits, int) else limits.get(field, highest(limits))


def highest(limits: MaxLength) -> int:
    return limits if isinstance(limits, int) else max(limits.values())


def key_of(limits: MaxLength, field: str) -> str:
    """Names the key under `data` that limits this field."""
    return "max_length" if isinstance(limits, int) or field not in limits else f"max_length.{field}"


def unit_of(field: str) -> str:
    return "frames" if field == "features" else "tokens"


def as_written(limits: MaxLength) -> str:
    if isinstance(limits, int):
        return str(limits)
    return "{" + ", ".join(f"{field}: {limit}" for field, limit in limits.items()) + "}"
