"""YAML text to plain data and back, with line numbers, limits and errors that say what to do."""

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from ruamel.yaml import YAML, events, nodes
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.reader import ReaderError

from tfengine.config.yaml_scalars import (
    TAG_PREFIX,
    is_safe_unquoted,
    read_scalar,
    typing_slip,
    without_harmless_tabs,
    write_scalar,
)
from tfengine.core.errors import UsageError
from tfengine.data.readers.lines import read_lines

MAX_CHARACTERS = 200_000
MAX_VALUES = 20_000
MAX_DEPTH = 40
MAX_EXPANDED_CHARACTERS = 10 * MAX_CHARACTERS


class _Node(NamedTuple):
    """A value, where its parts were written, and its size with every alias written out."""

    value: Any
    line: int
    children: Mapping[Any, "_Node"]
    values: int = 1
    characters: int = 0
    depth: int = 0


@dataclass(frozen=True)
class Document:
    data: dict[Any, Any]
    _root: _Node = field(repr=False, compare=False)

    def line_of(self, keys: Sequence[str | int]) -> int | None:
        """The line of the deepest of these nested keys that exists."""
        node, line = self._root, None
        for key in keys:
            if key not in node.children:
                break
            node = node.children[key]
            line = node.line
        return line


class _TextError(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


def load_yaml(path: Path) -> Document:
    """Reads a file that holds one mapping."""
    lines: list[str] = []
    characters = 0
    try:
        for line in read_lines(path, option=None):
            lines.append(line)
            characters += len(line) + 1
            if characters > MAX_CHARACTERS:
                raise _TextError(len(lines), _past_limit(f"{MAX_CHARACTERS:,} characters"))
        root = _parse("\n".join(lines) + "\n")
        if not isinstance(root.value, dict):
            raise _TextError(root.line, _explain_top_level(root, lines))
    except _TextError as error:
        raise UsageError(f"{path}:{error.line}: {error}") from None
    return Document(_unshared(root.value), root)


def parse_value(text: str, name: str) -> Any:
    """Reads one value from the command line. `name` says which, in messages."""
    try:
        if len(text) > MAX_CHARACTERS:
            raise _TextError(1, _past_limit(f"{MAX_CHARACTERS:,} characters"))
        return _unshared(_parse(text).value)
    except _TextError as error:
        raise UsageError(f"{name}: {error}") from None


def dump_yaml(data: Any) -> str:
    """Keys in their order, one on each line, and lists of plain values in brackets."""
    yaml = YAML(typ="safe", pure=True)
    yaml.width = MAX_CHARACTERS
    yaml.indent(mapping=2, sequence=4, offset=2)
    text = io.StringIO()
    yaml.serialize(_to_node(data), text)
    # A value that stands alone is followed by an end marker.
    return text.getvalue().removesuffix("\n...\n").removesuffix("\n") + "\n"


def _to_node(value: Any) -> nodes.Node:
    if isinstance(value, Mapping):
        pairs = [(_to_node(key), _to_node(item)) for key, item in value.items()]
        return nodes.MappingNode(f"{TAG_PREFIX}map", pairs, flow_style=not pairs)
    if isinstance(value, list | tuple):
        items = [_to_node(item) for item in value]
        flat = all(isinstance(item, nodes.ScalarNode) for item in items)
        return nodes.SequenceNode(f"{TAG_PREFIX}seq", items, flow_style=flat)
    if isinstance(value, str | PurePath):
        style = None if is_safe_unquoted(str(value)) else '"'
        return nodes.ScalarNode(f"{TAG_PREFIX}str", str(value), style=style)
    return nodes.ScalarNode(*write_scalar(value))


def _unshared(value: Any) -> Any:
    """Copies what aliases share, so that changing one key never changes another."""
    if isinstance(value, dict):
        return {key: _unshared(item) for key, item in value.items()}
    return [_unshared(item) for item in value] if isinstance(value, list) else value


def _past_limit(limit: str) -> str:
    return f"this passes the limit of {limit}; a config holds options, so move data to a file"


def _parse(text: str) -> _Node:
    yaml = YAML(typ="safe", pure=True)
    try:
        return _Builder(yaml.parse(text)).only_document()
    except MarkedYAMLError as error:
        if "'\\t'" in str(error.problem) and (spaced := without_harmless_tabs(text)) != text:
            return _parse(spaced)
        raise _explain_syntax(error, text.split("\n")) from None
    except ReaderError as error:
        raise _TextError(
            text.count("\n", 0, error.position) + 1,
            f"YAML does not allow the character U+{error.character:04X}; remove it",
        ) from None
    except (YAMLError, AssertionError, ValueError, OverflowError):
        # The parser lets these out for an unknown %YAML version or an escape beyond Unicode.
        raise _TextError(1, "not valid YAML; check its % directives and \\U escapes") from None


def _explain_top_level(root: _Node, lines: list[str]) -> str:
    expected = "expected `key: value` lines, such as `seed: 1`"
    if root.value is None:
        return f"the file is empty; {expected}"
    if isinstance(root.value, list):
        return f"{expected}, not a list; remove the dashes or brackets"
    return typing_slip(lines[min(root.line, len(lines)) - 1]) or f"{expected}, not plain text"


def _explain_syntax(error: MarkedYAMLError, lines: list[str]) -> _TextError:
    problem = f"{error.context or ''}, {error.problem or ''}".strip(", ")[:200]
    marks = [mark for mark in (error.problem_mark, error.context_mark) if mark]
    numbers = [min(mark.line + 1, len(lines)) for mark in marks] or [1]
    # A slip often shows only on the next line.
    for number in (*numbers, max(1, numbers[0] - 1)):
        if slip := typing_slip(lines[number - 1]):
            return _TextError(number, slip)
    if "escape" in problem:
        return _TextError(numbers[0], f"{problem}; put text with backslashes in single quotes")
    if "quoted scalar" in problem:
        return _TextError(numbers[-1], "a quote opens here and is never closed; close it")
    if re.search("flow (mapping|sequence)", problem):
        return _TextError(
            numbers[-1], f"{problem}; close the bracket and put commas between its items"
        )
    return _TextError(
        numbers[-1] if "simple key" in problem else numbers[0],
        f"not valid YAML ({problem}); write `key: value` here and above, indent a section's keys "
        "alike, and put quotes around text that holds `: ` or starts with punctuation",
    )


class _Builder:
    """Builds values from the parser's events, so limits hold before anything large exists."""

    def __init__(self, stream: Iterator[events.Event]) -> None:
        self._events = stream
        self._anchors: dict[str, _Node] = {}
        self._values = 0
        self._characters = 0

    def only_document(self) -> _Node:
        root = _Node(None, 1, {})
        for event in self._events:
            if isinstance(event, events.DocumentStartEvent):
                node = self._node(next(self._events), 0)
                if node.value is not None and root.value is not None:
                    raise _TextError(
                        event.start_mark.line + 1, "a second document starts here; remove the `---`"
                    )
                root = root if node.value is None else node
        return root

    def _node(self, event: Any, depth: int) -> _Node:
        line = event.start_mark.line + 1
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self._anchors:
                raise _TextError(
                    line,
                    f"*{event.anchor} must come after the whole value marked &{event.anchor}; "
                    "if it is text, put it in quotes",
                )
            node = self._anchors[event.anchor]._replace(line=line)
            self._count(line, node.values, node.characters, depth + node.depth)
            return node

        values, characters = self._values, self._characters
        self._anchors.pop(event.anchor, None)
        if isinstance(event, events.ScalarEvent):
            self._count(line, 1, len(event.value), depth)
            try:
                node = _Node(read_scalar(event.value, event.tag, bool(event.style)), line, {})
            except ValueError as error:
                raise _TextError(line, str(error)) from None
        else:
            self._count(line, 1, 0, depth + 1)
            node = self._collection(event, line, depth + 1)
        node = node._replace(values=self._values - values, characters=self._characters - characters)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _collection(self, start: Any, line: int, depth: int) -> _Node:
        is_list = isinstance(start, events.SequenceStartEvent)
        if start.tag not in (None, "!", TAG_PREFIX + ("seq" if is_list else "map")):
            tag = start.tag.replace(TAG_PREFIX, "!!")
            raise _TextError(line, f"the tag {tag} is not supported; remove it")
        value: Any
        if is_list:
            children = dict(enumerate(self._node(event, depth) for event in self._until_end()))
            value = [child.value for child in children.values()]
        else:
            children = self._entries(depth)
            value = {key: child.value for key, child in children.items()}
        deepest = max((child.depth for child in children.values()), default=0)
        return _Node(value, line, children, depth=deepest + 1)

    def _entries(self, depth: int) -> dict[Any, _Node]:
        own: dict[Any, _Node] = {}
        merged: dict[Any, _Node] = {}
        for event in self._until_end():
            key = self._node(event, depth)
            child = self._node(next(self._events), depth)._replace(line=key.line)
            is_plain = isinstance(event, events.ScalarEvent) and not event.style
            if isinstance(key.value, dict | list):
                raise _TextError(key.line, "a key must be a name; put text with braces in quotes")
            if is_plain and child.value is None and re.search("[:=]", str(key.value)):
                raise _TextError(key.line, f"write {key.value!r} as `key: value`, with the space")
            if is_plain and key.value == "<<":
                for source in child.children.values() if isinstance(child.value, list) else [child]:
                    if not isinstance(source.value, dict):
                        raise _TextError(key.line, "`<<` merges mappings; write `<<: *name`")
                    merged = {**source.children, **merged}
            elif key.value in own:
                raise _TextError(
                    key.line,
                    f"the key {key.value!r} is also on line {own[key.value].line}; keep one",
                )
            else:
                own[key.value] = child
        return merged | own

    def _until_end(self) -> Iterator[events.Event]:
        while not isinstance(event := next(self._events), events.CollectionEndEvent):
            yield event

    def _count(self, line: int, values: int, characters: int, depth: int) -> None:
        self._values += values
        self._characters += characters
        if depth > MAX_DEPTH:
            raise _TextError(line, _past_limit(f"{MAX_DEPTH} levels of nesting"))
        if self._values > MAX_VALUES:
            raise _TextError(line, _past_limit(f"{MAX_VALUES:,} values, with aliases written out"))
        if self._characters > MAX_EXPANDED_CHARACTERS:
            limit = f"{MAX_EXPANDED_CHARACTERS:,} characters, with aliases written out"
            raise _TextError(line, _past_limit(limit))
