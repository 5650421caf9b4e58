"""Input for prediction, from a file or a pipe: a table, or an example on each line."""

import contextlib
import itertools
import json
import os
import stat
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from tfengine.core.errors import UsageError
from tfengine.data.files.arrivals import Arrivals
from tfengine.data.files.cells import Dialect, QuoteError, split_cells
from tfengine.data.files.head import is_spaced
from tfengine.data.files.headers import ENOUGH_ROWS
from tfengine.data.files.lines import read_lines, stream_lines
from tfengine.data.files.names import matching_positions
from tfengine.data.files.options import Column, Format, SplitOptions, format_from_name
from tfengine.data.files.prediction import read_table, split_like_training
from tfengine.data.files.rows import TableRow

InputFormat = Format | Literal["text"]

_STANDARD_INPUT = "standard input"
_OPENING_LINES = 200


class Inputs(NamedTuple):
    rows: Iterable[TableRow]
    origin: str
    columns: Sequence[Column] | None  # of every row, unless rows may differ
    is_table: bool
    is_live: bool  # Its writer may wait for an answer before it goes on.


def read_inputs(
    source: Path | None,
    training: SplitOptions | None,
    fields: Sequence[str],
    form: InputFormat | None = None,
    encoding: str | None = None,
    option: str | None = "--encoding",
) -> Inputs:
    """Reads the input `fields` of each example, from standard input if there is no `source`."""
    name, status = str(source or _STANDARD_INPUT), status_of(source)
    is_live = status is not None and not stat.S_ISREG(status.st_mode)
    if source is None:
        # A thread that still waits in the buffered stream would abort Python's exit.
        raw = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
        lines = stream_lines(raw, name, encoding, option)
    else:
        lines = read_lines(source, encoding, option)
    opening, later = _opening_of(lines, is_live)
    table = training if training and training.file else None
    if form is None:
        named = format_from_name(name)
        form = _format_of(named, opening, table, fields)
        if table and form == "text" and named == "tsv":
            _refuse_other_separators(opening, name)
    if form == "text":
        rows = _rows_of(itertools.chain(opening, later), fields, name)
        return Inputs(rows, name, fields, False, is_live)
    split = split_like_training(name, form, training)
    if is_live:
        while (
            not any(map(str.strip, opening[-_OPENING_LINES:]))
            and (line := next(later, None)) is not None
        ):
            opening.append(line)
        columns, rows = read_table(opening, split, table, fields, later)
    else:
        columns, rows = read_table(itertools.chain(opening, later), split, table, fields)
    return Inputs(rows, name, columns, True, is_live)


def status_of(source: Path | None) -> os.stat_result | None:
    """Looks up the file behind a name or behind standard input, if there is one."""
    with contextlib.suppress(OSError, ValueError):
        return source.stat() if source else os.fstat(sys.stdin.fileno())
    return None


def _opening_of(lines: Iterator[str], is_live: bool) -> tuple[list[str], Iterator[str]]:
    """Splits off the lines that show the format. Of a pipe, they are those before a pause."""
    if not is_live:
        return list(itertools.islice(lines, _OPENING_LINES)), lines
    arrivals = Arrivals(lines, _OPENING_LINES)
    return arrivals.burst(), arrivals


def _format_of(
    named: Format | None, opening: list[str], training: SplitOptions | None, fields: Sequence[str]
) -> InputFormat:
    """Tells lines of text from a table, which may have any name, or as a pipe none."""
    trained = training.fields if training else {}
    names = {field: each for field, each in trained.items() if isinstance(each, str)}
    if named and (named != "tsv" or names or "id" in trained or (training and training.header)):
        return named
    lines = [line for line in opening if line.strip() and not line.startswith("```")]
    like = training.table_format if training else None
    if not lines:
        return "text"

    def names_the_inputs(cells: Sequence[str]) -> bool:
        return all(matching_positions(names.get(f, f), cells) for f in fields) or all(
            matching_positions(f, cells) for f in fields
        )

    if like == "jsonl" and names_the_inputs(_keys_in(lines[0])):
        return like
    separators: dict[str, Format] = {"\t": "tsv"}
    if training and like and like != "jsonl":
        separators |= dict.fromkeys([training.separator or ("," if like == "csv" else "\t")], like)
    for separator, form in separators.items():
        is_split = named or all(separator in line for line in lines[: 1 if form == "tsv" else 2])
        if is_split and names_the_inputs([cell.strip('"') for cell in lines[0].split(separator)]):
            return form
    if named and any(names_the_inputs(lines[0].replace('"', "").split(mark)) for mark in ",;|"):
        return named
    # Read as text, the other columns would become part of the input, a label among them.
    is_wider = 2 * sum(line.count("\t") >= len(fields) for line in lines) > len(lines)
    return "tsv" if is_wider and "tsv" in (named, like) else "text"


def _refuse_other_separators(opening: list[str], name: str) -> None:
    """Refuses a TSV file that may have been saved as CSV, since its columns would become text."""
    if any("\t" in line for line in opening):
        return
    for mark in ",;":
        with contextlib.suppress(QuoteError):
            rows = list(split_cells(opening, Dialect(mark, quoted=True), 1))
            widths = {len(row.cells) for row in rows}
            is_even = len(rows) >= ENOUGH_ROWS and len(widths) == 1 and widths != {1}
            if is_even and not any(map(is_spaced, rows)):
                raise UsageError(
                    f"{name}:{rows[0].line}: {mark!r} splits every line alike, as if it separated "
                    "columns; name the file .csv if it does, and .txt if each line is one text"
                )


def _keys_in(line: str) -> list[str]:
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(record := json.loads(line), dict):
            return list(record)
    return []


def _rows_of(lines: Iterable[str], fields: Sequence[str], name: str) -> Iterator[TableRow]:
    for number, line in enumerate(lines, start=1):
        texts = line.split("\t") if len(fields) > 1 else [line]
        if not line.strip():
            texts = [""] * len(fields)
        if len(texts) != len(fields):
            raise UsageError(
                f"{name}:{number}: expected {' and '.join(fields)} with one tab between them, "
                f"and found {len(texts) - 1} tabs."
            )
        yield TableRow(number, tuple(texts), dict(zip(fields, texts, strict=True)))
