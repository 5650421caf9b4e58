"""The JSON Schema of a config as users write it.

pydantic describes a config after its validators have expanded the short forms. This module adds
those forms back, with the descriptions that an editor shows.
"""

import re
from typing import Any

from scripts.config_tables import Key, Manual, Table
from tfengine.config.schema import Config

Schema = dict[str, Any]

_TEXT: Schema = {"type": "string"}
_NULL: Schema = {"type": "null"}
_SCALAR: Schema = {"type": ["string", "number", "boolean"]}
_SCALARS: Schema = {"type": "array", "items": _SCALAR}

# What else may stand for a whole section, and for a single key.
_SHORT_SECTIONS = {
    "model.pretrained": [_TEXT],
    "model.lora": [{"type": "boolean"}],
    "data.tokenizer.vectors": [_TEXT],
    "data.regenerate": [{"const": True}, _TEXT, _SCALARS],
}
_SHORT_KEYS = {
    "metrics": [_TEXT],
    "command": [_TEXT, _SCALARS],
    "skip_labels": [{"type": ["string", "integer"]}, _SCALARS],
}
# A section without `type` is one of these. A `custom` one is known by the function that it names.
_IMPLIED_TYPES = {
    "model": {"transformer", "custom"},
    "objective": {"likelihood", "custom"},
    "optimizer": {"adam", "muon"},
    "schedule": {"linear"},
}
# pydantic leaves a constraint under its own name when a validator stands before it.
_KEYWORDS = {
    "ge": "minimum",
    "gt": "exclusiveMinimum",
    "le": "maximum",
    "lt": "exclusiveMaximum",
    "multiple_of": "multipleOf",
    "oneOf": "anyOf",
}
_DROPPED = {"title", "description", "default", "format"}


def value_schemas(manual: Manual) -> dict[str, dict[str, Schema]]:
    """The schema of each key's value in its long form, by table and key."""
    generated = Config.model_json_schema()
    classes = generated["$defs"] | {Config.__name__: generated}
    tables = {f"#/$defs/{table.options.__name__}": table for table in manual.tables}
    return {
        table.name: {
            name: _converted(value, tables)
            for name, value in classes[table.options.__name__]["properties"].items()
        }
        for table in manual.tables
    }


def json_schema(manual: Manual) -> Schema:
    values = value_schemas(manual)
    top, *others = manual.tables
    root = _section(top, values[top.name], manual)

    # An empty section takes its defaults.
    for name, value in root["properties"].items():
        if _NULL not in value.get("anyOf", []):
            root["properties"][name] = _or(value, [_NULL])

    # `init_from` brings the model along, so any family's keys may then stand without a `type`.
    root["properties"]["model"]["anyOf"] += [_reference(table) for table in manual.at("model")]
    del root["required"]
    root["if"] = {"required": ["init_from"], "properties": {"init_from": _TEXT}}
    root["else"] = {"required": ["model"], "properties": {"model": values[top.name]["model"]}}
    root["anyOf"] = [{"required": ["data"]}, {"required": ["tasks"]}]

    return root | {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "$comment": "Written by `make docs`. Do not edit.",
        "title": "tfengine config",
        "definitions": {_id(each): _section(each, values[each.name], manual) for each in others},
    }


def _id(table: Table) -> str:
    return table.name.replace(" ", "-")


def _reference(table: Table) -> Schema:
    return {"$ref": f"#/definitions/{_id(table)}"}


def _converted(schema: Schema, tables: dict[str, Table]) -> Schema:
    """One of pydantic's schemas, in draft 7, which most editors read."""
    if "$ref" in schema:
        # What has no table is free JSON, such as a factory's options.
        return {"allOf": [_reference(tables[schema["$ref"]])]} if schema["$ref"] in tables else {}
    if "discriminator" in schema:
        return _typed([tables[each["$ref"]] for each in schema["oneOf"]])
    result: Schema = {}
    for keyword, value in schema.items():
        if keyword in ("anyOf", "oneOf"):
            value = [_converted(each, tables) for each in value]
        elif keyword == "prefixItems":
            keyword, value = "items", [_converted(each, tables) for each in value]
        elif keyword == "patternProperties":
            value = {pattern: _converted(each, tables) for pattern, each in value.items()}
            result["additionalProperties"] = False
        elif isinstance(value, dict) and keyword in ("items", "additionalProperties"):
            value = _converted(value, tables)
        if keyword not in _DROPPED:
            result[_KEYWORDS.get(keyword, keyword)] = value
    return result


def _typed(tables: list[Table]) -> Schema:
    """A section that is a type's name alone, or has the keys of one type."""
    forms: list[Schema] = [{"enum": [each.variant for each in tables if each.variant != "custom"]}]
    for table in tables:
        form: Schema = {"allOf": [_reference(table)]}
        if table.variant not in _IMPLIED_TYPES[table.path]:
            form["required"] = ["type"]
        forms.append(form)
    return {"anyOf": forms}


def _section(table: Table, values: dict[str, Schema], manual: Manual) -> Schema:
    fields = table.options.model_fields
    schema: Schema = {
        "type": "object",
        "properties": {name: _property(key, values[name]) for name, key in table.keys.items()},
        "additionalProperties": False,
    }
    if required := [name for name, field in fields.items() if field.is_required()]:
        schema["required"] = required
    if table.options.model_config.get("extra") == "allow":
        schema |= _free_fields(table, manual)
    short_forms = _SHORT_SECTIONS.get(table.name, [])
    if "type" in fields and table.variant is None:
        short_forms = [values["type"]]
    return _or(schema, short_forms)


def _free_fields(table: Table, manual: Manual) -> Schema:
    """A split names its own fields. Each is a column if there is a `file`, and otherwise paths."""
    kinds = [*manual.at("data.train"), *manual.at("data.dev")]
    other_kinds = [each.variant for each in kinds if each is not table]
    known = dict.fromkeys(table.keys, True)
    paths = {"type": ["string", "array"], "items": _TEXT}
    return {
        "additionalProperties": True,
        "propertyNames": {"not": {"enum": other_kinds}},
        "if": {"required": ["file"], "properties": {"file": paths}},
        "then": {
            "properties": known,
            "additionalProperties": {"type": ["string", "integer"], "minimum": 0},
        },
        "else": {"properties": known, "additionalProperties": paths},
    }


def _property(key: Key, value: Schema) -> Schema:
    schema = _or(value, _SHORT_KEYS.get(key.name, []))
    text = key.text
    if key.default_note:
        text += f" Default: {key.default_note}."
    elif isinstance(key.default, str | int | float | list):
        schema["default"] = key.default
    return schema | {"description": re.sub(r"\[([^\]]+)\]\([^)]+\)", r"\1", text)}


def _or(schema: Schema, forms: list[Schema]) -> Schema:
    if not forms:
        return dict(schema)
    if "anyOf" in schema:
        return schema | {"anyOf": [*schema["anyOf"], *forms]}
    notes = {key: schema[key] for key in ("description", "default") if key in schema}
    return notes | {"anyOf": [{k: v for k, v in schema.items() if k not in notes}, *forms]}
