"""The page that lists every config key."""

from scripts.config_schema import Schema, value_schemas
from scripts.config_tables import REQUIRED, TOP, Key, Manual, Table, literal

_OPENING = """\
<!-- Written by `make docs` from the option classes and scripts/config_keys.yaml. Do not edit. -->

# Reference of config keys

Use this page to look up a key's type, default and meaning. [Configuration](configuration.md)
explains how to write a config. `NAME` stands for a name that you choose. The column "On resume"
says whether you may change the key when you [resume a run](crashes.md#what-a-resume-may-change).
"""
_HEADER = "| Key | Type | Default | On resume | Meaning |\n|---|---|---|---|---|"
_TYPE_NAMES = {
    "boolean": "boolean",
    "integer": "integer",
    "number": "number",
    "string": "text",
    "array": "list",
    "object": "mapping",
}
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
_LARGEST_INTEGER = 2**31  # Every integer has this bound, so it is not shown.

_Rows = dict[str, str]  # by key


def reference_page(manual: Manual) -> str:
    values = value_schemas(manual)
    blocks = [_OPENING.strip()]
    for path, introduction in manual.introductions.items():
        tables = manual.at(path)
        rows = {table.name: _rows(table, values[table.name]) for table in tables}
        blocks += [f"## {path or TOP.capitalize()}", introduction]
        if tables[0].variant is None:
            blocks.append(_table(rows[tables[0].name]))
        else:
            blocks += _variants(tables, rows)
    return "\n\n".join(filter(None, blocks)) + "\n"


def _variants(tables: list[Table], rows: dict[str, _Rows]) -> list[str]:
    """A row that all the variants share, or that one inherits from another, is shown once."""
    shared = {}
    if len(tables) > 1:
        first, *others = rows.values()
        shared = {k: row for k, row in first.items() if all(row == o.get(k) for o in others)}
    blocks = ["Every type takes these keys.", _table(shared)] if shared else []
    for table in tables:
        bases = [t for t in tables if t is not table and issubclass(table.options, t.options)]
        inherited = rows[bases[-1].name] if bases else shared
        own = {key: row for key, row in rows[table.name].items() if row != inherited.get(key)}
        text = table.introduction
        if bases:
            text += f" It takes the keys of `{bases[-1].variant}`"
            text += ", with these changes and additions." if own else "."
        blocks += [f"### {table.path}: {table.variant}", text.strip(), _table(own)]
    return blocks


def _table(rows: _Rows) -> str:
    return "\n".join([_HEADER, *rows.values()]) if rows else ""


def _rows(table: Table, values: dict[str, Schema]) -> _Rows:
    rows = {}
    for name, key in table.keys.items():
        if name == "type" and table.variant == key.default:
            continue  # The heading gives it.
        kind = _link(key.section) if key.section else _type(values[name])
        cells = [f"`{name}`", kind, _default(key), _resume(key), key.text]
        rows[name] = "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
    return rows


def _link(section: str) -> str:
    return f"[section](#{section.replace('.', '').lower()})"


def _type(schema: Schema) -> str:
    if "anyOf" in schema:
        return " or ".join(_type(each) for each in schema["anyOf"] if each.get("type") != "null")
    if "enum" in schema or "const" in schema:
        return ", ".join(f"`{each}`" for each in schema.get("enum") or [schema["const"]])
    bounds = [
        f"{sign} {schema[keyword]:g}"
        for keyword, sign in _BOUNDS.items()
        if schema.get(keyword, _LARGEST_INTEGER) < _LARGEST_INTEGER
    ]
    if "minimum" in schema and "exclusiveMinimum" in schema:  # One narrows the other.
        del bounds[1 if schema["minimum"] > schema["exclusiveMinimum"] else 0]
    return f"{_TYPE_NAMES[schema['type']]} {', '.join(bounds)}".strip()


def _default(key: Key) -> str:
    if key.default_note:
        return key.default_note
    if key.default is REQUIRED:
        return "required"
    if key.section:
        return ""
    return "none" if key.default in (None, [], {}) else literal(key.default)


def _resume(key: Key) -> str:
    if key.resume_note:
        return key.resume_note
    if key.section:
        return "see its keys"
    return "fixed" if key.is_fixed else "may change"
