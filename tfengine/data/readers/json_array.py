"""Cuts one JSON array of records into its records, as if they were JSON Lines."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from tfengine.core.errors import UsageError

_SPACE = re.compile(r"[ \t\r\n]*")
_DECODER = json.JSONDecoder(strict=False, parse_int=str)


def numbered_records(lines: Iterable[str], name: str, by_key: bool) -> Iterator[tuple[int, str]]:
    """Yields each record's first line and its text, from JSON Lines or from one array.

    Unless fields are found `by_key`, a line such as `[{...}, {...}]` is a row of its own.
    """
    lines = iter(lines)
    for number, line in enumerate(lines, 1):
        if line.strip() == "[" or (by_key and re.match(r"\s*\[\s*\{", line)):
            yield from _elements("\n".join(chain([line], lines)), number, name)
        elif line.strip():
            yield from enumerate(chain([line], lines), number)


def _elements(text: str, first_line: int, name: str) -> Iterator[tuple[int, str]]:
    line, counted = first_line, 0
    position = _after_space(text, text.index("[") + 1)
    try:
        while not text.startswith("]", position):
            _, end = _DECODER.raw_decode(text, position)
            line, counted = line + text.count("\n", counted, position), position
            yield line, text[position:end]
            position = _after_space(text, end)
            if text.startswith(",", position):
                position = _after_space(text, position + 1)
            elif not text.startswith("]", position):
                raise json.JSONDecodeError("Expecting ',' or ']'", text, position)
        if (position := _after_space(text, position + 1)) < len(text):
            raise json.JSONDecodeError("Text follows the array", text, position)
    except json.JSONDecodeError as error:
        raise UsageError(
            f"{name}:{first_line + error.lineno - 1}: not valid JSON ({error.msg}: column "
            f"{error.colno}); mend the array, or put one whole object on each line"
        ) from None
    except RecursionError:
        raise UsageError(f"{name}:{line}: nested too deeply; flatten the records") from None


def _after_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position
