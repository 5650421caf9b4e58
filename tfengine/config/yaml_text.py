"""Reads and writes YAML through ruamel, with limits on size and errors that name the line."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.representer import SafeRepresenter
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.tag import Tag

from tfengine.core.errors import UsageError
from tfengine.data.readers.lines import read_lines

MAX_CHARACTERS = 200_000
MAX_VALUES = 20_000
MAX_DEPTH = 40
MAX_EXPANDED_CHARACTERS = 10 * MAX_CHARACTERS
_MAX_NUMBER_CHARACTERS = 400

_TAG = "tag:yaml.org,2002:"
_DIGITS = r"(?:[0-9]{1,3}(?:_[0-9]{3})+|[0-9]+)"
# This is the core schema of YAML 1.2, with underscores allowed between thousands.
_SCHEMA = {
    f"{_TAG}null": "~|null|Null|NULL|",
    f"{_TAG}bool": "true|True|TRUE|false|False|FALSE",
    f"{_TAG}int": f"[-+]?{_DIGITS}|0o[0-7]+|0x[0-9a-fA-F]+",
    f"{_TAG}float": (
        rf"[-+]?(\.[0-9]+|{_DIGITS}(\.[0-9]*)?)([eE][-+]?[0-9]+)?"
        r"|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)"
    ),
    f"{_TAG}merge": "<<",
    f"{_TAG}str": "(?s).*",
}

# YAML takes these slips for text. Inside a name or a path, an odd space is no slip.
_ODD_SPACE = "[\xa0\u2000-\u200b\u202f\u205f\u2060\u3000\ufeff]"
_MISPLACED_SPACE = re.compile(rf"(?:^|[:\-, ]){_ODD_SPACE}|{_ODD_SPACE}(?:$|[#: ])")
_CURLY_QUOTE = re.compile("[\u2018\u2019\u201a\u201c\u201d\u201e\xab\xbb]")
# What to do about the parser's usual complaints, by a part of each.
_ADVICE = {
    "escape": "put text with backslashes in single quotes",
    "undefined alias": "if it is text, put it in quotes",
    "'\\t'": "indent with spaces, not tabs",
    "'`'": "remove the Markdown fence",
    "mapping values": "on this line and the one above, write `key: value` and quote text with `: `",
}


@dataclass(frozen=True)
class Document:
    """The data of a YAML file, and the lines on which it was written."""

    data: dict[Any, Any]
    _root: Node = field(repr=False, compare=False)

    def line_of(self, keys: Sequence[str | int]) -> int | None:
        """Finds the line of the deepest of these nested keys that exists."""
        node, line = self._root, None
        for key in keys:
            children: dict[Any, tuple[Node, Node]] = {}
            if isinstance(node, MappingNode):
                children = {name.value: (name, value) for name, value in node.value}
                key = str(key)
            elif isinstance(node, SequenceNode):
                children = {index: (item, item) for index, item in enumerate(node.value)}
            if key not in children:
                break
            name, node = children[key]
            line = _line(name)
        return line


class _TextError(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


def load_yaml(path: Path) -> Document:
    """Reads a file that holds one mapping."""
    text = ""
    for line in read_lines(path, option=None):
        text += line + "\n"
        if len(text) > MAX_CHARACTERS:
            break
    try:
        data, root = _parse(text)
    except _TextError as error:
        raise UsageError(f"{path}:{error.line}: {error}") from None
    expected = "expected `key: value` lines, such as `seed: 1`"
    if root is None:
        raise UsageError(f"{path}:1: the file is empty; {expected}")
    if not isinstance(data, dict):
        found = "a list" if isinstance(data, list) else "plain text"
        raise UsageError(f"{path}:{_line(root)}: {expected}, not {found}")
    return Document(data, root)


def parse_value(text: str, name: str) -> Any:
    """Reads one value from the command line. Messages call it `name`."""
    try:
        return _parse(text)[0]
    except _TextError as error:
        raise UsageError(f"{name}: {error}") from None


def dump_yaml(data: Any) -> str:
    """Writes keys in their order, one on each line, and lists of plain values in brackets."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Representer = _Representer
    yaml.default_flow_style = False
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.width = MAX_CHARACTERS
    yaml.indent(mapping=2, sequence=4, offset=2)
    text = io.StringIO()
    yaml.dump(data, text)
    # A value that stands alone is followed by an end marker.
    return text.getvalue().removesuffix("\n...\n").removesuffix("\n") + "\n"


class _Resolver(VersionedResolver):
    """Keeps `2024-01-02` and `2024_01` as text, where ruamel would see a date and a number."""

    processing_version = (1, 2)

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        if kind is ScalarNode and implicit[0]:
            return Tag(suffix=_tag_of(value))
        return super().resolve(kind, value, implicit)


class _Representer(SafeRepresenter):
    """Writes values so that readers of YAML 1.1 understand them too."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_data(self, data: Any) -> Any:
        data = str(data) if isinstance(data, PurePath) else data
        node = super().represent_data(data)
        if isinstance(node, SequenceNode):
            node.flow_style = all(isinstance(item, ScalarNode) for item in node.value)
        elif isinstance(data, str) and _needs_quotes(data):
            node.style = '"'
        elif isinstance(data, float) and "." not in node.value:
            node.value = node.value.replace("e", ".0e")  # YAML 1.1 takes `1e-05` for text.
        return node


def _parse(text: str) -> tuple[Any, Node | None]:
    """Returns the data and its root node. The nodes are checked before any alias is expanded."""
    if len(text) > MAX_CHARACTERS:
        raise _past_limit(text.count("\n", 0, MAX_CHARACTERS) + 1, f"{MAX_CHARACTERS:,} characters")
    yaml = YAML(typ="safe", pure=True)
    yaml.Resolver = _Resolver
    yaml.composer.warn_double_anchors = False
    try:
        roots = [root for root in yaml.compose_all(text) if root.tag != f"{_TAG}null"]
        if not roots:
            return None, None
        if len(roots) > 1:
            raise _TextError(_line(roots[1]), "a second document starts here; remove the `---`")
        _check_nodes(roots[0])
        return _unshared(yaml.constructor.construct_document(roots[0])), roots[0]
    except MarkedYAMLError as error:
        if "'\\t'" in str(error.problem) and (spaced := _without_harmless_tabs(text)) != text:
            return _parse(spaced)
        # The parser's message cannot show an invisible slip, and often names the next line.
        for number, line in enumerate(text.split("\n")[: error.problem_mark.line + 1], 1):
            if number >= error.problem_mark.line and (slip := _typing_slip(line.partition("#")[0])):
                raise _TextError(number, slip) from None
        context = f"{error.context}, " if error.context else ""
        if error.context and error.context_mark:
            context = f"{error.context} on line {error.context_mark.line + 1}, "
        cause = f"not valid YAML: {context}{error.problem!s:.200}"
        cause += "".join(f"; {fix}" for part, fix in _ADVICE.items() if part in str(error.problem))
        last_line = text.rstrip("\n").count("\n")
        raise _TextError(min(error.problem_mark.line, last_line) + 1, cause) from None
    except ReaderError as error:
        cause = f"YAML does not allow the character U+{error.character:04X}; remove it"
        raise _TextError(text.count("\n", 0, error.position) + 1, cause) from None
    except RecursionError:
        raise _past_limit(1, f"{MAX_DEPTH} levels of nesting") from None
    except (YAMLError, AssertionError, ValueError, OverflowError):
        # The parser lets these out for an unknown %YAML version or an escape beyond Unicode.
        raise _TextError(1, "not valid YAML; check its % directives and \\U escapes") from None


def _check_nodes(root: Node) -> None:
    """Visits a node once for each alias of it, so that the limits count the expanded data."""
    values = characters = 0
    pending = [(root, 1)]
    while pending:
        node, depth = pending.pop()
        values += 1
        if isinstance(node, ScalarNode):
            characters += len(node.value)
            _check_scalar(node)
        elif depth > MAX_DEPTH:
            raise _past_limit(_line(node), f"{MAX_DEPTH} levels of nesting")
        elif isinstance(node, SequenceNode) and node.tag == f"{_TAG}seq":
            pending += [(item, depth + 1) for item in reversed(node.value)]
        elif isinstance(node, MappingNode) and node.tag == f"{_TAG}map":
            _check_keys(node)
            pending += [(item, depth + 1) for pair in reversed(node.value) for item in pair]
        else:
            raise _unsupported_tag(node)
        if values > MAX_VALUES or characters > MAX_EXPANDED_CHARACTERS:
            limit = f"{MAX_VALUES:,} values or {MAX_EXPANDED_CHARACTERS:,} characters"
            raise _past_limit(_line(node), f"{limit}, with aliases written out")


def _check_scalar(node: ScalarNode) -> None:
    if node.tag not in _SCHEMA or not re.fullmatch(_SCHEMA[node.tag], node.value):
        raise _unsupported_tag(node)
    if node.tag != f"{_TAG}str" and len(node.value) > _MAX_NUMBER_CHARACTERS:
        raise _TextError(_line(node), "this number has too many digits; quote it if it is text")
    if not node.style and (slip := _typing_slip(node.value)):
        raise _TextError(_line(node), slip)
    try:
        # JSON writes an emoji as two escapes, which the parser leaves apart.
        node.value = node.value.encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeError:
        cause = "a \\u escape gives half a character; type the character"
        raise _TextError(_line(node), cause) from None


def _check_keys(mapping: MappingNode) -> None:
    """Refuses keys that would be misread. ruamel allows duplicates beside a `<<` merge."""
    lines: dict[tuple[str, str], int] = {}
    for key, value in mapping.value:
        line, name = _line(key), (key.tag, key.value)
        if not isinstance(key, ScalarNode):
            raise _TextError(line, "a key must be a name; put text with braces in quotes")
        if not key.style and value.tag == f"{_TAG}null" and re.search("[:=]", key.value):
            raise _TextError(line, f"write {key.value!r} as `key: value`, with the space")
        if name in lines:
            fix = "merge several with `<<: [*a, *b]`" if key.value == "<<" else "keep one"
            raise _TextError(line, f"the key {key.value!r} is also on line {lines[name]}; {fix}")
        lines[name] = line


def _typing_slip(text: str) -> str | None:
    if _MISPLACED_SPACE.search(text):
        return "a no-break or invisible space stands for a plain one; retype the spaces"
    if _CURLY_QUOTE.match(text):
        return "curly quotes are not quotes in YAML; use straight ones, \" or '"
    return None


def _tag_of(text: str) -> str:
    return next(tag for tag, pattern in _SCHEMA.items() if re.fullmatch(pattern, text))


def _needs_quotes(text: str) -> bool:
    if _tag_of(text) != f"{_TAG}str" or text.lower() in ("yes", "no", "on", "off"):
        return True
    return not text.isprintable() or bool(re.search("[:=?]", text) or _typing_slip(text))


def _without_harmless_tabs(text: str) -> str:
    """Replaces the tabs that YAML allows but ruamel refuses, such as one after a key."""
    lines = []
    for line in text.split("\n"):
        line = re.sub(r"^( *(?:- +)?[\w.]+:| *-)[ \t]*\t", r"\1 ", line.rstrip(" \t"))
        code, mark, comment = line.partition("#")
        if mark and code.endswith((" ", "\t")) and not code.count('"') % 2 + code.count("'") % 2:
            line = code.rstrip(" \t") + " #" + comment
        lines.append(line)
    return "\n".join(lines)


def _unshared(value: Any) -> Any:
    """Copies what aliases share, so that changing one key never changes another."""
    if isinstance(value, dict):
        return {key: _unshared(item) for key, item in value.items()}
    return [_unshared(item) for item in value] if isinstance(value, list) else value


def _line(node: Node) -> int:
    return node.start_mark.line + 1


def _unsupported_tag(node: Node) -> _TextError:
    tag = str(node.tag).replace(_TAG, "!!")
    return _TextError(_line(node), f"the tag {tag} is not supported here; remove it, or quote it")


def _past_limit(line: int, limit: str) -> _TextError:
    fix = "a config holds options, so move data to a file"
    return _TextError(line, f"this passes the limit of {limit}; {fix}")
