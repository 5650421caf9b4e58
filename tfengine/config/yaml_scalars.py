"""Single YAML values, by the core schema of YAML 1.2, and the slips made in typing them."""

import json
import re
from collections.abc import Callable
from typing import Any

TAG_PREFIX = "tag:yaml.org,2002:"

_DIGITS = r"(?:[0-9]{1,3}(?:_[0-9]{3})+|[0-9]+)"
_KINDS: list[tuple[str, re.Pattern[str], Callable[[str], Any]]] = [
    ("null", re.compile("~|null|Null|NULL|"), lambda text: None),
    ("bool", re.compile("true|True|TRUE|false|False|FALSE"), lambda text: text[0] in "tT"),
    ("int", re.compile(f"[-+]?{_DIGITS}"), int),
    ("int", re.compile("0o[0-7]+|0x[0-9a-fA-F]+"), lambda text: int(text, 0)),
    ("float", re.compile(rf"[-+]?(\.[0-9]+|{_DIGITS}(\.[0-9]*)?)([eE][-+]?[0-9]+)?"), float),
    (
        "float",
        re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)"),
        lambda text: float(text.replace(".", "")),
    ),
]
_MAX_NUMBER_CHARACTERS = 400

_ODD_SPACE = "[\xa0\u2000-\u200b\u202f\u205f\u2060\u3000\ufeff]"
# Inside a name or a path such a space is just text.
_MISPLACED_SPACE = re.compile(rf"(?:^|[:\-, ]){_ODD_SPACE}|{_ODD_SPACE}(?:$|[#: ])")
_CURLY_QUOTE = "[\u2018\u2019\u201a\u201c\u201d\u201e\xab\xbb]"
_SPACE_ADVICE = "a no-break or invisible space stands for a plain one; retype the spaces"
_QUOTE_ADVICE = "curly quotes are not quotes in YAML; use straight ones, \" or '"


def read_scalar(text: str, tag: str | None, quoted: bool) -> Any:
    """Raises ValueError with a cause and its fix."""
    if tag in ("!", f"{TAG_PREFIX}str") or (quoted and tag is None):
        return _with_pairs_joined(text)
    for kind, pattern, convert in _KINDS:
        if tag in (None, TAG_PREFIX + kind) and pattern.fullmatch(text):
            if len(text) > _MAX_NUMBER_CHARACTERS:
                raise ValueError("this number has too many digits; put it in quotes if it is text")
            return convert(text)
    if tag is not None:
        raise ValueError(
            f"the tag {tag.replace(TAG_PREFIX, '!!')} is not supported here; "
            "remove it, or put the value in quotes if it is text"
        )
    if _MISPLACED_SPACE.search(text):
        raise ValueError(_SPACE_ADVICE)
    if re.match(_CURLY_QUOTE, text):
        raise ValueError(_QUOTE_ADVICE)
    return text


def write_scalar(value: bool | int | float | None) -> tuple[str, str]:
    """The value's tag and text."""
    if isinstance(value, float):
        text = repr(float(value)).replace("inf", ".inf").replace("nan", ".nan")
        # YAML 1.1 takes `1e-05` for text, and other tools may read what is written here.
        return f"{TAG_PREFIX}float", text if "." in text else text.replace("e", ".0e")
    kind = {type(None): "null", bool: "bool", int: "int"}[type(value)]
    return TAG_PREFIX + kind, json.dumps(value)


def is_safe_unquoted(text: str) -> bool:
    """Whether the text can be written bare, for this reader and for those of YAML 1.1."""
    if not text.isprintable() or re.search("[:=?]|^<<$", text):
        return False
    try:
        is_text = isinstance(read_scalar(text, None, quoted=False), str)
    except ValueError:
        return False
    return is_text and text.lower() not in ("yes", "no", "on", "off")


def typing_slip(line: str) -> str | None:
    """What is likely wrong with a line that the parser gave up on, and its fix."""
    line = line.partition(" #")[0]
    if line.lstrip().startswith("#"):
        return None
    if line.startswith("```"):
        return "this is a Markdown fence, not YAML; remove it"
    if re.match(r" *\t", line):
        return "YAML cannot be indented with tabs; use spaces"
    if _MISPLACED_SPACE.search(line):
        return _SPACE_ADVICE
    if re.search(_CURLY_QUOTE, line):
        return _QUOTE_ADVICE
    if match := re.match(r" *([A-Za-z_][\w.]{0,60})(:(?=[^\s/])| ?=)", line):
        return f"write `{match[1]}: value`, with a colon and a space"
    if "\t" in line:
        return "a tab stands where YAML expects a space; replace it"
    return None


def without_harmless_tabs(text: str) -> str:
    """YAML allows a tab after a key, before a comment and at a line's end. The parser does not."""
    lines = []
    for line in text.split("\n"):
        line = re.sub(r"^( *(?:- +)?[\w.]+:| *-)[ \t]*\t", r"\1 ", line.rstrip(" \t"))
        code, mark, comment = line.partition("#")
        if mark and code.endswith((" ", "\t")) and not code.count('"') % 2 + code.count("'") % 2:
            line = code.rstrip(" \t") + " #" + comment
        lines.append(line)
    return "\n".join(lines)


def _with_pairs_joined(text: str) -> str:
    """JSON writes an emoji as two escapes, which the parser leaves apart."""
    try:
        return text.encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeError:
        raise ValueError("a \\u escape gives half a character; type the character") from None
