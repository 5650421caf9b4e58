"""Reads the input for prediction from a file or a pipe, as a table or as lines of text."""

import contextlib
import functools
import itertools
import json
import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TextIO

from tfengine.core.console import log
from tfengine.core.errors import UsageError
from tfengine.data.readers.arrivals import Arrivals
from tfengine.data.readers.binary import needs_a_file
from tfengine.data.readers.cells import Dialect, QuoteError, split_cells
from tfengine.data.readers.formats import (
    BINARY_FORMATS,
    CONLL_COLUMNS,
    format_from_name,
    longest_line,
    reader_for,
)
from tfengine.data.readers.head import is_spaced
from tfengine.data.readers.headers import ENOUGH_ROWS
from tfengine.data.readers.label_sets import LABELS, with_label_sets
from tfengine.data.readers.lines import read_lines, stream_lines
from tfengine.data.readers.names import matching_positions
from tfengine.data.readers.options import Column, SplitOptions
from tfengine.data.readers.rows import TableRow
from tfengine.data.readers.tagged import sentence_in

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
    form: str | None = None,
    encoding: str | None = None,
    option: str | None = "--encoding",
    sheet: str | None = None,
    label_sets: bool = False,
) -> Inputs:
    """Reads the `fields` of each example, from standard input if there is no `source`.

    With `label_sets`, the field `labels` is the target, which is to be scored.
    """
    name, status = str(source or _STANDARD_INPUT), status_of(source)
    is_live = status is not None and not stat.S_ISREG(status.st_mode)
    named = format_from_name(name)
    if form is None and named != "tsv":  # A file of plain lines is often named .tsv.
        form = named
    if form in BINARY_FORMATS and source is None:
        raise needs_a_file(name, form)
    if sheet is not None and form != "xlsx":
        raise UsageError(f"--sheet is for a workbook, and {name} is not named .xlsx. Remove it.")
    is_live &= form not in BINARY_FORMATS  # Its reader says what is wrong with the path.
    if source is None:
        # A thread that still waits in the buffered stream would abort Python's exit.
        raw = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
        lines = stream_lines(raw, name, encoding, option, longest=longest_line(form))
    else:
        lines = read_lines(source, encoding, option, longest=longest_line(form))
    table = training if training and training.file else None
    if table and _is_apart(table, form):
        table = None
    as_written = bool(training and training.as_written)
    opening: list[str] = []
    if is_live:
        lines = Arrivals(lines, _OPENING_LINES)
        opening = lines.burst()
    elif form is None:
        opening = list(itertools.islice(lines, _OPENING_LINES))
    if form is None:
        form = _format_of(named, opening, table, fields)
        if form == "text" and not as_written:
            form = _format_unlike_training(opening, table, fields, name)
        if table and form == "text" and named:
            _refuse_other_separators(opening, name)

    if form == "text":
        rows, columns = _rows_of(itertools.chain(opening, lines), fields, name), fields
    else:
        if is_live and not any(map(str.strip, opening)):
            for line in lines:
                opening.append(line)
                if line.strip():
                    break
        # A table's layout is told without waiting for the later lines of a pipe.
        at_hand, later = (
            (iter(opening), lines) if is_live else (itertools.chain(opening, lines), ())
        )
        split = _split_like_training(name, form, training).model_copy(update={"sheet": sheet})
        wanted = {field: table.fields.get(field, field) if table else field for field in fields}
        if form in CONLL_COLUMNS and not table:
            if len(set(fields) - {"tags"}) > 1:
                raise UsageError(f"{name} has one text, and this model reads {', '.join(fields)}.")
            usual = CONLL_COLUMNS[form]
            wanted = {field: usual.get(field, usual["text"]) for field in fields}
        if label_sets:
            split = split.model_copy(update={LABELS: wanted[LABELS]})
        rows, columns, _ = reader_for(form).read_inputs(at_hand, split, wanted, table, later)
    if training and "tags" in training.fields and not as_written and form not in CONLL_COLUMNS:
        rows = (row._replace(texts=tuple(map(sentence_in, row.texts))) for row in rows)
    if label_sets:
        rows = with_label_sets(rows, fields.index(LABELS), name, training, key=None)
    return Inputs(rows, name, columns, form != "text", is_live)


def status_of(path: Path | None, stream: TextIO | None = None) -> os.stat_result | None:
    """Looks up the file behind a path, or else behind a standard stream, if there is one."""
    with contextlib.suppress(OSError, ValueError):
        return path.stat() if path else os.fstat((stream or sys.stdin).fileno())
    return None


def _is_apart(training: SplitOptions, form: str | None) -> bool:
    """The columns of a CoNLL file say nothing about those of another format, nor the other way."""
    formats = {training.table_format, form}
    return len(formats) > 1 and not formats.isdisjoint(CONLL_COLUMNS)


def _split_like_training(name: str, form: str, training: SplitOptions | None) -> SplitOptions:
    """Describes the table with training's options, as far as they hold for its format."""
    if training and training.file and training.table_format == form:
        return training.model_copy(update={"file": name, "format": form})
    header, as_written = (training.header, training.as_written) if training else (None, None)
    if training and training.file and _is_apart(training, form):
        header = None
    return SplitOptions.model_construct(
        file=name, format=form, header=header, as_written=as_written
    )


def _format_of(
    named: str | None,
    opening: list[str],
    training: SplitOptions | None,
    fields: Sequence[str],
) -> str:
    """Tells lines of text from a table, which may have any name, or as a pipe none."""
    trained = training.fields if training else {}
    has_names = any(isinstance(column, str) for column in trained.values())
    if named and (has_names or "id" in trained or (training and training.header)):
        return named
    lines = [line for line in opening if line.strip() and not line.startswith("```")]
    like = training.table_format if training else None
    if not lines:
        return "text"
    names_the_inputs = functools.partial(_name_the_inputs, training, fields)
    if like in ("jsonl", "json") and names_the_inputs(_keys_in(lines[0])):
        return "jsonl"
    separators: dict[str, str] = {"\t": "tsv"}
    if training and like in ("csv", "tsv"):
        separators |= dict.fromkeys([training.separator or ("," if like == "csv" else "\t")], like)
    for separator, form in separators.items():
        is_split = named or all(separator in line for line in lines[: 1 if form == "tsv" else 2])
        if is_split and names_the_inputs([cell.strip('"') for cell in lines[0].split(separator)]):
            return form
    if named and any(names_the_inputs(lines[0].replace('"', "").split(mark)) for mark in ",;|"):
        return named
    # Read as text, the other columns would become part of the input, a label among them.
    is_wider = 2 * sum(line.count("\t") >= len(fields) for line in lines) > len(lines)
    is_like_tsv = like == "tsv" and not (training and training.as_written)
    return "tsv" if is_wider and (named or is_like_tsv) else "text"


def _format_unlike_training(
    opening: list[str], training: SplitOptions | None, fields: Sequence[str], name: str
) -> str:
    """Finds a table in any other format, by keys or a header that name the inputs."""
    lines = [line.strip() for line in opening if line.strip() and not line.startswith("```")]
    if not lines:
        return "text"
    if re.match(r'(\[\s*)?\{\s*"', text := "\n".join(lines)):
        keys = re.findall(r'"([^"\\\n]{1,100})"\s*:', text)
        return "jsonl" if _name_the_inputs(training, fields, keys, nested=True) else "text"
    header = lines[0].replace('"', "")
    for mark in ",;|":
        # In prose, a space follows the mark.
        is_split = all(mark in line for line in lines[:2]) and f"{mark} " not in header
        if is_split and _name_the_inputs(training, fields, header.split(mark)):
            return "csv"
    if not name.lower().endswith(".txt") and _name_the_inputs(training, fields, [header]):
        log.info(
            f"{name}: reading {header!r} as a header; if it is an input, pass --input_format text"
        )
        return "tsv"
    return "text"


def _name_the_inputs(
    training: SplitOptions | None, fields: Sequence[str], cells: Sequence[str], nested: bool = False
) -> bool:
    trained = [training.fields.get(field) if training else None for field in fields]
    names = [each if isinstance(each, str) else f for each, f in zip(trained, fields, strict=True)]
    innermost = [name.rpartition(".")[2] for name in names] if nested else names
    return any(
        all(matching_positions(name, cells) for name in each) for each in (names, innermost, fields)
    )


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
