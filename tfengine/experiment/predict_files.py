"""Prediction from a file or a pipe, to a file or a pipe."""

import contextlib
import gzip
import io
import itertools
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from tfengine.core.errors import UsageError
from tfengine.data.files.lines import read_lines, stream_lines
from tfengine.data.files.options import Column, format_from_name
from tfengine.data.files.splits import SplitOptions, TableRow, is_table, read_table_for_prediction
from tfengine.data.schema import ID
from tfengine.evaluation.predictor import EXAMPLES_AT_ONCE, Prediction
from tfengine.experiment.predict import Model
from tfengine.experiment.tables import id_of, write_csv
from tfengine.storage import atomic, records

_STANDARD_INPUT = "standard input"
_LINE_BREAKS = re.compile(r"[\r\n]")


class Inputs(NamedTuple):
    rows: Iterable[TableRow]
    origin: str
    is_table: bool = False
    is_typed_in: bool = False


def predict_file(
    model: Model, source: Path | None, output: Path | None, form: str | None, encoding: str | None
) -> None:
    """None stands for standard input or output. `form` defaults to what the output is named."""
    named = format_from_name(output) if output else None
    form = form or (named if named in ("csv", "jsonl") else "text")
    given = read_inputs(model, source, encoding, "--encoding")
    with writing(output) as file:
        write_answers(model, given, file, form, itertools.count())


def read_inputs(
    model: Model, source: Path | None, encoding: str | None, option: str | None
) -> Inputs:
    if source is None:
        lines = stream_lines(sys.stdin.buffer, _STANDARD_INPUT, encoding, option)
        rows = _rows_of(lines, model.fields, _STANDARD_INPUT)
        return Inputs(rows, _STANDARD_INPUT, is_typed_in=sys.stdin.isatty())
    split = model.training_split if isinstance(model.training_split, SplitOptions) else None
    if is_table(source, split, model.fields, encoding):
        table = read_table_for_prediction(source, split, model.fields, encoding, option)
        return Inputs(table.rows, str(source), is_table=True)
    return Inputs(
        _rows_of(read_lines(source, encoding, option), model.fields, str(source)), str(source)
    )


def write_answers(
    model: Model,
    given: Inputs,
    file: TextIO,
    form: str,
    numbers: Iterator[int],
    between_batches: Callable[[], None] = lambda: None,
) -> None:
    """`numbers` are for the rows of a submission that have no id."""
    for_model, for_output = itertools.tee(given.rows)
    predictions = model.answer(
        ((row.line, row.texts) for row in for_model),
        given.origin,
        1 if given.is_typed_in else EXAMPLES_AT_ONCE,
        between_batches,
    )
    answered = (
        (row.cells, prediction | ({} if any(map(str.strip, row.texts)) else {model.main: ""}))
        for prediction, row in zip(predictions, for_output, strict=True)
    )
    if form == "csv" and (header := model.recipe.submission_header):
        columns = [*_id_column(model, given), header[0], ID]
        rows = ((id_of(cells, columns, numbers), each[model.main]) for cells, each in answered)
        write_csv(file, (dict(zip(header, row, strict=True)) for row in rows), header)
    elif form == "csv":
        write_csv(file, itertools.starmap(_beside, answered))
    for cells, answer in answered:
        if form == "jsonl":
            line = records.to_json(_beside(cells if given.is_table else {}, answer))
        else:
            line = _as_line(answer, model.main)
        print(line, file=file, flush=given.is_typed_in)


def _id_column(model: Model, given: Inputs) -> list[Column]:
    split = model.training_split
    named = given.is_table and isinstance(split, SplitOptions) and split.file and ID in split.fields
    return [split.fields[ID]] if named and isinstance(split, SplitOptions) else []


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


@contextlib.contextmanager
def writing(path: Path | None) -> Iterator[TextIO]:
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
