"""Joins the option classes, which hold types and defaults, to the prose of `config_keys.yaml`."""

import json
import typing
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python
from ruamel.yaml import YAML

from tfengine.config.schema import Config
from tfengine.core.options import Fixed, Options, mark_of

DESCRIPTIONS = Path(__file__).with_name("config_keys.yaml")
TOP = "top level"
INTRODUCTION = "(introduction)"
REQUIRED = object()


class DescriptionError(Exception):
    """The descriptions and the option classes disagree."""


@dataclass(frozen=True)
class Key:
    name: str
    default: Any
    is_fixed: bool  # A resume may not change it.
    section: str | None  # the path of the table that lists the keys under it
    text: str
    default_note: str | None
    resume_note: str | None


@dataclass(frozen=True)
class Table:
    """The keys of one option class, at the first place where a config can use it."""

    path: str
    variant: str | None  # tells it from other classes at the same path
    options: type[Options]
    introduction: str
    keys: dict[str, Key]

    @property
    def name(self) -> str:
        return _name(self.path, self.variant)


@dataclass(frozen=True)
class Manual:
    tables: list[Table]
    introductions: dict[str, str]  # by path

    def at(self, path: str) -> list[Table]:
        return [table for table in self.tables if table.path == path]


@dataclass(frozen=True)
class _Place:
    path: str
    variant: str | None
    mark: Fixed


def load_descriptions() -> dict[str, dict[str, Any]]:
    return YAML(typ="safe").load(DESCRIPTIONS)


def describe(descriptions: Mapping[str, Mapping[str, Any]]) -> Manual:
    """Raises a DescriptionError for each key without a description, and each without a key."""
    places: dict[type[Options], _Place] = {}
    _find_places(Config, _Place("", None, Fixed.NEVER), places)
    unused = {(table, key) for table, entries in descriptions.items() for key in entries}
    problems = []

    def entry(key: str, *table_names: str) -> Mapping[str, str]:
        for name in table_names:
            if found := descriptions.get(name, {}).get(key):
                unused.discard((name, key))
                return {"text": found} if isinstance(found, str) else found
        return {}

    tables = []
    for options, place in places.items():
        own_name = _name(place.path, place.variant)
        bases = [places[base] for base in options.__mro__ if base in places]
        names = [*(_name(base.path, base.variant) for base in bases), _name(place.path, None)]
        keys = {}
        for name, field in options.model_fields.items():
            notes = {"text": field.description} if field.description else entry(name, *names)
            if "text" not in notes:
                problems.append(f"Describe the key `{name}` under `{own_name}`.")
            elif name in _partly_fixed(options) and "resume" not in notes:
                problems.append(f"Say under `resume` how `{name}` of `{own_name}` may change.")
            else:
                keys[name] = _key(options, name, notes, places)
        own_type = options.model_fields.get("type")
        introduction = entry(INTRODUCTION, own_name).get("text", "")
        introduction = introduction or (own_type and own_type.description) or ""
        tables.append(Table(place.path, place.variant, options, introduction, keys))

    paths = dict.fromkeys(table.path for table in tables)
    introductions = {path: entry(INTRODUCTION, _name(path, None)).get("text", "") for path in paths}
    problems += [
        f"Remove `{key}` under `{table}`: no key uses it." for table, key in sorted(unused)
    ]
    if problems:
        raise DescriptionError("\n  ".join([f"Edit scripts/{DESCRIPTIONS.name}.", *problems]))
    return Manual(tables, introductions)


def literal(value: Any) -> str:
    """A value as a config would have it, in Markdown."""
    if isinstance(value, float):
        return f"`{value:g}`".replace("e-0", "e-")
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def _name(path: str, variant: str | None) -> str:
    return f"{path} {variant}" if variant else path or TOP


def _key(
    options: type[Options], name: str, notes: Mapping[str, str], places: Mapping[Any, _Place]
) -> Key:
    field = options.model_fields[name]
    default, default_note = REQUIRED, notes.get("default")
    if not field.is_required():
        default = to_jsonable_python(field.get_default(call_default_factory=True))
        default_note = default_note and default_note.replace("DEFAULT", literal(default))
    # `data.dev` shares some classes with `data.train`, but has a table of its own too.
    sections = [places[child].path for child, _ in _classes_in(field.annotation, "")]
    return Key(
        name=name,
        default=default,
        is_fixed=bool(mark_of(options, name, places[options].mark)),
        section=max(sections, key=lambda path: path.endswith(name), default=None),
        text=notes["text"],
        default_note=default_note,
        resume_note=notes.get("resume"),
    )


def _partly_fixed(options: type[Options]) -> set[str]:
    """A trait's name starts with its key, as `momentum in use` does."""
    return {trait.split()[0] for trait in options.model_construct().fixed_traits()}


def _find_places(options: type[Options], place: _Place, places: dict[Any, _Place]) -> None:
    places[options] = place
    for name, field in options.model_fields.items():
        children = list(_classes_in(field.annotation, f"{place.path}.{name}".lstrip(".")))
        for child, path in children:
            if child not in places:
                variant = _variant(child) if len(children) > 1 else None
                mark = mark_of(options, name, place.mark)
                _find_places(child, _Place(path, variant, mark), places)


def _variant(options: type[Options]) -> str:
    """Its `type`. A class without one of its own, such as a split's, is known by its first key."""
    fields = options.model_fields
    has_own = "type" in fields and not fields["type"].is_required()
    return fields["type"].default if has_own else next(iter(fields))


def _classes_in(annotation: Any, path: str) -> Iterator[tuple[type[Options], str]]:
    if typing.get_origin(annotation) is dict:
        yield from _classes_in(typing.get_args(annotation)[1], f"{path}.NAME")
    elif typing.get_origin(annotation) is not None:
        for argument in typing.get_args(annotation):
            yield from _classes_in(argument, path)
    elif isinstance(annotation, type) and issubclass(annotation, Options):
        yield annotation, path
