"""Prediction from a file or a pipe, to a file or a pipe."""

import contextlib
import csv
import gzip
import io
import itertools
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

from tfengine.core.errors import UsageError
from tfengine.data.files.lines import read_lines, stream_lines
from tfengine.data.files.options import format_from_name
from tfengine.data.files.splits import SplitOptions, TableRow, is_table, read_table_for_prediction
from tfengine.evaluation.predictor import EXAMPLES_AT_ONCE, Prediction
from tfengine.experiment.predict import Model
from tfengine.storage import atomic, records

_STANDARD_INPUT = "standard input"
_LINE_BREAKS = re.compile(r"[\r\n]")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d*)?([eE][+-]?\d+)?")


def predict_file(
    model: Model, source: Path | None, output: Path | None, form: str | None, encoding: str | None
) -> None:
    """None stands for standard input or output. `form` defaults to what the output is named."""
    named = format_from_name(output) if output else None
    form = form or (named if named in ("csv", "jsonl") else "text")
    rows, is_tabular = _read(model, source, encoding)
    for_model, for_output = itertools.tee(rows)
    typed_in = source is None and sys.stdin.isatty()
    predictions = model.answer(
        ((row.line, row.texts) for row in for_model),
        str(source or _STANDARD_INPUT),
        at_once=1 if typed_in else EXAMPLES_AT_ONCE,
    )
    keeps_cells = is_tabular or form == "csv"
    answers = (
        _beside(row.cells if keeps_cells and form != "text" else {}, prediction)
        | ({} if any(map(str.strip, row.texts)) else {model.main: ""})
        for prediction, row in zip(predictions, for_output, strict=True)
    )
    with _writing(output) as file:
        if form == "csv":
            _write_csv(file, answers)
        for answer in answers:
            line = records.to_json(answer) if form == "jsonl" else _as_line(answer, model.main)
            print(line, file=file, flush=typed_in)


def _read(
    model: Model, source: Path | None, encoding: str | None
) -> tuple[Iterator[TableRow], bool]:
    split = model.training_split if isinstance(model.training_split, SplitOptions) else None
    if source is not None and is_table(source, split):
        return read_table_for_prediction(source, split, model.fields, encoding).rows, True
    if source is None:
        lines = stream_lines(sys.stdin.buffer, _STANDARD_INPUT, encoding, "--encoding")
    else:
        lines = read_lines(source, encoding, "--encoding")
    return _rows_of(lines, model.fields, str(source or _STANDARD_INPUT)), False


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


def _beside(cells: dict[str | int, Any], prediction: Prediction) -> dict[str, Any]:
    """The row's own columns, then the outputs. A column gives way to an output of its name."""
    kept = {f"input_{name}" if name in prediction else str(name): v for name, v in cells.items()}
    return kept | prediction


def _as_line(answer: dict[str, Any], main: str) -> str:
    several = [text.replace("\t", " ") for text in answer.get("texts", ())]
    return _LINE_BREAKS.sub(" ", "\t".join(several) if any(several) else str(answer[main]))


def _write_csv(file: TextIO, answers: Iterator[dict[str, Any]]) -> None:
    """Rows of JSON Lines may differ in their keys, so all are seen before the header is written."""
    rows = [_with_class_columns(answer) for answer in answers]
    columns = list({name: None for row in rows for name in row})
    if rows:
        writer = csv.writer(file)
        writer.writerow(map(_as_cell, columns))
        writer.writerows([_as_cell(row.get(name)) for name in columns] for row in rows)


def _with_class_columns(answer: dict[str, Any]) -> dict[str, Any]:
    if "probabilities" not in answer or "classes" not in answer:
        return answer
    pairs = zip(answer.pop("classes"), answer.pop("probabilities"), strict=True)
    return answer | {f"probability_{name}": probability for name, probability in pairs}


def _as_cell(value: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(value, list | dict):
        return records.to_json(value)
    is_formula = isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value)
    return f"'{value}" if is_formula else value


@contextlib.contextmanager
def _writing(path: Path | None) -> Iterator[TextIO]:
    """A file appears whole, so a failure spares the one before, even if that is the input."""
    if path is None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", newline="")
        yield sys.stdout
        sys.stdout.flush()
        return
    if path.is_dir():
        raise UsageError(f"--output {path} is a folder. Name a file.")
    in_place = path.exists() and (not path.is_file() or path.is_relative_to("/dev"))
    with (
        contextlib.nullcontext(path) if in_place else atomic.staged(path.resolve()) as target,
        atomic.explaining_failure(path),
        (gzip.open if path.suffix == ".gz" else open)(
            target, "wt", encoding="utf-8", newline=""
        ) as file,
    ):
        yield file
