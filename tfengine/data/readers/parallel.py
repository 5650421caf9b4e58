"""Reads one file for each field, and pairs them line by line."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

from tfengine.core.console import log
from tfengine.core.errors import UsageError
from tfengine.data.readers.lines import read_lines
from tfengine.data.readers.options import SplitOptions, or_as_written
from tfengine.data.readers.rows import Row


def read_parallel(
    paths: Sequence[Path], split: SplitOptions, key: str, is_last: bool = True
) -> Iterator[Row]:
    """Yields every row up to the last that holds text. Raises if the files differ in length.

    A shard that others follow keeps the blank rows at its end, as it would in one long file.
    """
    files = [_CountedFile(path, split.encoding, f"{key}.encoding") for path in paths]
    blank = ("",) * len(files)
    yielded = paired = 0
    lines = zip_longest(*files)
    for number, texts in enumerate(lines, 1):
        if None in texts:
            # One file has ended. The others may have only blank lines left, so count them out.
            for _ in lines:
                pass
            break
        paired = number
        if any(map(str.strip, texts)):
            for skipped in range(yielded + 1, number):
                yield Row(skipped, blank)
            yield Row(number, texts)
            yielded = number
    _check_lengths(files, key, bool(split.as_written))
    if not is_last:
        yield from (Row(number, blank) for number in range(yielded + 1, paired + 1))


class _CountedFile:
    def __init__(self, path: Path, encoding: str | None, option: str) -> None:
        self.path = path
        self.lines = 0
        self.last_with_text = 0
        self._source = read_lines(path, encoding, option)

    def __iter__(self) -> Iterator[str]:
        for line in self._source:
            self.lines += 1
            if line.strip():
                self.last_with_text = self.lines
            yield line


def _check_lengths(files: Sequence[_CountedFile], key: str, as_written: bool) -> None:
    if len({file.last_with_text for file in files}) <= 1:
        return
    if len({file.lines for file in files}) == 1:
        # Either the last pair has an empty side, or a stray blank line hides a missing one.
        short = min(files, key=lambda file: file.last_with_text)
        doubt = (
            f"{short.path} is blank from line {short.last_with_text + 1} on, where another file "
            f"of {key} still has text"
        )
        if as_written:
            log.warning(f"{doubt}. Check that the files line up.")
            return
        raise UsageError(
            f"{doubt}, so it may lack a line further up; put that back, or remove the last "
            f"examples from every file{or_as_written(key, 'if the files do line up')}"
        )
    counts = " and ".join(map(_describe_length, files))
    raise UsageError(
        f"{key}: {counts}; line n of each file must belong to example n, "
        "so look for a missing or an extra line"
    )


def _describe_length(file: _CountedFile) -> str:
    blank = file.lines - file.last_with_text
    unit = "line" if file.last_with_text == 1 else "lines"
    ending = f" (and {blank} blank at the end)" if blank else ""
    return f"{file.path} has {file.last_with_text} {unit}{ending}"
