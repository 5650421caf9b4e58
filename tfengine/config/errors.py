"""A validation error in the user's terms: the key, where it was written, and what was meant."""

import difflib
import functools
import typing
from collections.abc import Callable, Collection, Iterator
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from tfengine.config.overrides import Keys
from tfengine.config.schema import TASK_SECTIONS, Config
from tfengine.core.errors import UsageError

_MOST_SHOWN = 8
_ANY_NAME = "NAME"
_EXPECTED = {
    "int_parsing": "a whole number",
    "int_type": "a whole number",
    "int_from_float": "a whole number",
    "float_parsing": "a number (float)",
    "float_type": "a number (float)",
    "finite_number": "a finite number",
    "bool_parsing": "true or false",
    "bool_type": "true or false",
    "string_type": "text",
    "path_type": "a path",
    "tuple_type": "a list",
    "dict_type": "a mapping of keys to values",
    "model_type": "a mapping of keys to values",
    "model_attributes_type": "a mapping of keys to values",
    "string_pattern_mismatch": "a name of letters, digits, '_', '-' and '.'",
}


def explain(error: ValidationError, data: Any, place_of: Callable[[Keys], str]) -> UsageError:
    lines: dict[Keys, str] = {}
    # A misspelt key also leaves the right one missing, and the first says more.
    for details in sorted(error.errors(), key=lambda each: each["type"] != "extra_forbidden"):
        keys, section = _locate(details, data)
        cause = _cause(details, keys, section)
        lines.setdefault(keys, ": ".join(filter(None, [place_of(keys), ".".join(keys), cause])))
    return UsageError("\n".join(list(lines.values())[:_MOST_SHOWN]))


def nearest(name: str, known: Collection[str]) -> str:
    """The end of a message about an unknown name."""
    if close := difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.55):
        return f"did you mean {close[0]}?"
    return f"expected one of {', '.join(known)}."


def _locate(details: ErrorDetails, data: Any) -> tuple[Keys, Any]:
    """The keys as written, without the tags of unions, and the mapping that holds the last."""
    keys, section = [], data
    for position, part in enumerate(details["loc"], start=1):
        held = isinstance(data, dict) and part in data
        if held or (details["type"] == "missing" and position == len(details["loc"])):
            keys.append(str(part))
            section, data = data, data[part] if held else None
    return tuple(keys), section


def _cause(details: ErrorDetails, keys: Keys, section: Any) -> str:
    kind, context, given = details["type"], details.get("ctx", {}), details["input"]
    shown = f"{given!r:.60}"
    if kind == "extra_forbidden":
        return f"unknown key; {_meant_key(keys, section)}"
    if kind == "missing":
        return "this is required; add it."
    if kind == "union_tag_invalid":
        known = context["expected_tags"].replace("'", "").split(", ")
        return f"unknown type {context['tag']!r}; {nearest(str(context['tag']), known)}"
    if kind == "literal_error":
        known = context["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        return f"{shown} is not offered; {nearest(str(given), known)}"
    if kind in _EXPECTED:
        return f"expected {_EXPECTED[kind]}, not {shown}."
    message = details["msg"].removeprefix("Value error, ").replace("Input should", "must")
    return f"{message}." if isinstance(given, dict) else f"{message}, not {shown}."


def _meant_key(keys: Keys, section: Any) -> str:
    *parents, name = keys
    known = _known_keys()
    beside = {k[-1]: types for k, types in known.items() if _matches(k[:-1], parents)}
    chosen = section.get("type") if isinstance(section, dict) else None
    if name in beside:
        return f"it is an option when the type is {' or '.join(sorted(beside[name]))}."
    if name in {part for key in known for part in key} - {_ANY_NAME}:
        homes = [key for key in known if key[-1] == name]
        if parents[:1] != ["tasks"]:
            homes = [key for key in homes if key[0] != "tasks"] or homes
        return f"it belongs at {' or '.join('.'.join(key) for key in homes[:3])}."
    valid = [key for key, types in beside.items() if not types or not chosen or chosen in types]
    if difflib.get_close_matches(name.lower(), valid, cutoff=0.7):
        return nearest(name, valid)
    anywhere = {".".join(k[-n:]): ".".join(k) for k in reversed(known) for n in (1, len(k))}
    anywhere |= {key[-1]: ".".join(key) for key in known if key[0] in TASK_SECTIONS}
    if close := difflib.get_close_matches(name.lower(), anywhere, n=1, cutoff=0.8):
        return f"did you mean {anywhere[close[0]]}?"
    return nearest(name, valid)


def _matches(pattern: Keys, keys: list[str]) -> bool:
    if len(pattern) != len(keys):
        return False
    return all(part in (key, _ANY_NAME) for part, key in zip(pattern, keys, strict=True))


@functools.cache
def _known_keys() -> dict[Keys, set[str]]:
    """Every key, with the types of its section that have it, if the section has several."""
    known: dict[Keys, set[str]] = {}
    for keys, owner in keys_under(Config):
        kinds = owner.model_fields.get("type")
        single = kinds is not None and len(typing.get_args(kinds.annotation)) == 1
        known.setdefault(keys, set()).update([kinds.default] if kinds and single else [])
    return known


def keys_under(annotation: Any, keys: Keys = ()) -> Iterator[tuple[Keys, type[BaseModel]]]:
    """Each key below a section, with the class that declares it."""
    if typing.get_origin(annotation) is dict:
        yield from keys_under(typing.get_args(annotation)[1], (*keys, _ANY_NAME))
    elif typing.get_origin(annotation) is not None:
        for argument in typing.get_args(annotation):
            yield from keys_under(argument, keys)
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield (*keys, name), annotation
            yield from keys_under(field.annotation, (*keys, name))
