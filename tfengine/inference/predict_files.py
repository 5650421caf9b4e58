"""Predicts from a file or a pipe, and writes to a file or a pipe."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TextIO

from tfengine.core.errors import UsageError
from tfengine.data.batching.grouping import group_by_batches
from tfengine.data.readers.arrivals import Arrivals
from tfengine.data.readers.formats import BINARY_FORMATS, format_from_name
from tfengine.data.readers.inputs import Inputs, read_inputs
from tfengine.data.readers.options import Column
from tfengine.data.readers.rows import TableRow
from tfengine.data.schema import ID
from tfengine.evaluation.predictor import EXAMPLES_AT_ONCE, Prediction
from tfengine.inference.output_files import check_output, writing
from tfengine.inference.predict import ERROR, InferenceModel
from tfengine.inference.tables import SubmissionWriter, TableWriter, names_beside
from tfengine.storage import records

_LINE_BREAKS = re.compile(r"[\r\n]")

_Writer = Callable[[TableRow, Prediction], None]


def predict_file(
    model: InferenceModel,
    source: Path | None,
    output: Path | None,
    form: str | None = None,
    encoding: str | None = None,
    input_form: str | None = None,
    sheet: str | None = None,
) -> int:
    """Writes an output for each input, and returns how many of them hold no answer.

    None stands for standard input or output. A format defaults to what its file is named.
    """
    for config in model.configs:
        check_output(output, source, config)
    named = format_from_name(output) if output else None
    if output and (named in BINARY_FORMATS or output.suffix.lower() in (".npy", ".npz", ".xls")):
        raise UsageError(
            f"--output {output} names a binary format, and this command writes only text. End the "
            "name in .csv, .jsonl or .txt."
        )
    form = form or {"csv": "csv", "jsonl": "jsonl", "json": "jsonl"}.get(named or "", "text")

    def read() -> Inputs:
        return read_inputs(
            source,
            model.training_split,
            model.fields,
            input_form,
            encoding,
            sheet=sheet,
            label_sets=model.reads_label_sets,
        )

    given = read()
    if form == "csv" and given.columns is None and source and not given.is_live:
        # The header needs every row's keys, and reading twice spares holding the rows.
        given = read()._replace(columns=columns_in(given.rows))
    with writing(output) as file:
        return write_answers(model, given, file, form, itertools.count())


def write_answers(
    model: InferenceModel,
    given: Inputs,
    file: TextIO,
    form: str,
    numbers: Iterator[int],
    between_batches: Callable[[], None] = lambda: None,
) -> int:
    """Writes the outputs, and returns how many hold no answer. `numbers` stand in for ids."""
    groups = group_by_batches(given.rows, EXAMPLES_AT_ONCE)
    if given.is_live:
        groups = iter(Arrivals(given.rows, EXAMPLES_AT_ONCE).burst, [])
    rows, unanswered = next(groups, []), 0
    given = given._replace(columns=given.columns or columns_in(rows))
    write = _writer(model, given, file, form, numbers)
    while rows:
        texts = ((row.line, row.texts) for row in rows)
        for row, answer in zip(
            rows, model.answer(texts, given.origin, between_batches), strict=True
        ):
            unanswered += ERROR in answer
            write(row, answer if any(map(str.strip, row.texts)) else model.for_blank(answer))
        file.flush()
        rows = next(groups, [])
    return unanswered


def columns_in(rows: Iterable[TableRow]) -> list[Column]:
    """Lists the columns that any of the rows has, as they first appear."""
    return list(dict.fromkeys(column for row in rows for column in row.cells))


def _writer(
    model: InferenceModel, given: Inputs, file: TextIO, form: str, numbers: Iterator[int]
) -> _Writer:
    if form == "csv" and (header := model.submission_header):
        columns: list[Column] = [header[0], ID]
        split = model.training_split
        if given.is_table and split and split.file and ID in split.fields:
            columns.insert(0, split.fields[ID])
        return SubmissionWriter(file, header, columns, numbers, model.main)
    if form == "csv":
        return TableWriter(file, given.origin, given.columns or (), model.outputs, model.classes)
    if form == "jsonl":
        return lambda row, answer: print(_as_json(row, answer, given.is_table), file=file)
    return lambda _, answer: print(_as_line(answer, model), file=file)


def _as_json(row: TableRow, answer: Prediction, with_cells: bool) -> str:
    cells = row.cells if with_cells else {}
    own = dict(zip(names_beside(cells, answer), cells.values(), strict=True))
    return records.to_json(own | answer)


def _as_line(answer: Prediction, model: InferenceModel) -> str:
    return "" if ERROR in answer else _LINE_BREAKS.sub(" ", model.as_line(answer))
