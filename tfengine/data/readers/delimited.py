"""The reader of TSV and CSV tables. One to predict from may lack the target columns."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import dropwhile
from pathlib import Path

from tfengine.core.console import log
from tfengine.core.errors import UsageError
from tfengine.data.readers.cells import Record, filled_width
from tfengine.data.readers.head import TableHead, usual_width
from tfengine.data.readers.headers import is_surely_header
from tfengine.data.readers.layout import Layout, find_layout, layout_by_name, layout_by_position
from tfengine.data.readers.lines import read_lines
from tfengine.data.readers.names import excerpt
from tfengine.data.readers.options import Column, SplitOptions
from tfengine.data.readers.records import read_records
from tfengine.data.readers.rows import Row, Table, TableRow
from tfengine.data.readers.shards import shards_of
from tfengine.data.readers.stray_rows import check_rows_above, example_records


def read_examples(
    lines: Iterator[str], split: SplitOptions, columns: Mapping[str, Column], key: str
) -> Table[Row]:
    return examples_in(TableHead(lines, split, key), columns)


def examples_in(head: TableHead, columns: Mapping[str, Column]) -> Table[Row]:
    layout = find_layout(head, columns)
    if head.is_checked:
        records = example_records(head, layout, list(columns))
    else:
        records = read_records(head, layout)
    rows = (Row(line, tuple([cells[at] for at in layout.positions])) for line, cells in records)
    return Table(rows, separator=layout.dialect.separator)


def read_inputs(
    lines: Iterator[str],
    split: SplitOptions,
    columns: Mapping[str, Column],
    training: SplitOptions | None,
    later: Iterable[str],
) -> Table[TableRow]:
    return inputs_in(TableHead(lines, split, key=None, later=later), columns, training)


def inputs_in(
    head: TableHead, columns: Mapping[str, Column], training: SplitOptions | None
) -> Table[TableRow]:
    """Reads the inputs from the columns that training used, or from those of their own names."""
    fields = list(columns)
    own_names = {field: field for field in fields}
    if training is None or any(isinstance(column, str) for column in columns.values()):
        layout = layout_by_name(head, columns) or layout_by_name(head, own_names)
        layout = layout or find_layout(head, columns)
    else:
        layout = layout_by_name(head, own_names, title_rows=0)
        if layout is None and (headed := _names_in_training(training, fields)):
            layout = layout_by_name(head, headed)
        layout = layout or _layout_by_trained_positions(head, fields, training.fields)
    if layout.header and not head.split.as_written:
        check_rows_above(head, layout, layout.header, label=None)
    names = _column_names(layout.header) if layout.header else None
    return Table(_rows(head, layout, names), names)


def _names_in_training(training: SplitOptions, fields: Sequence[str]) -> dict[str, str] | None:
    """Reads the names above the fields' positions, if the training table is still there."""
    with contextlib.suppress(UsageError, IndexError):
        first = shards_of(training, fields, "data.train")[0]
        if training.header is not False and (path := Path(str(first.file))).is_file():
            head = TableHead(read_lines(path, first.encoding), first, "data.train")
            rows = head.sampled(head.likeliest_dialect())
            rows = list(dropwhile(lambda row: filled_width(row.cells) < 2, rows)) or rows
            positions = [int(first.fields[field]) for field in fields]
            names = [rows[0].cells[position].strip() for position in positions]
            if all(names) and (training.header or is_surely_header(rows, positions)):
                return dict(zip(fields, names, strict=True))
    return None


def _layout_by_trained_positions(
    head: TableHead, fields: Sequence[str], trained: dict[str, Column]
) -> Layout:
    width = usual_width(head.sampled(head.likeliest_dialect()))
    inputs = [int(trained[field]) for field in fields]
    every = {column for column in trained.values() if isinstance(column, int)}
    positions = without_absent_targets(inputs, every, trained.get("id"), width)
    if positions is None:
        raise UsageError(
            f"{head.place(1)}: the rows have fewer columns than in training, so the inputs cannot "
            f"be told by position; add a header that names them {', '.join(fields)}"
        )
    layout = layout_by_position(head, positions)
    if header := layout.header:
        table = [row for row in head.sampled(layout.dialect) if row.line >= header.line]
        # That training had a header does not show that this row is one, and no example.
        if head.split.header and not is_surely_header(table or [header], positions):
            raise UsageError(
                f"{head.place(header.line)}: training had a header, but "
                f"{header.shown} may be an example; make the first "
                f"row a header that names the inputs {', '.join(fields)}"
            )
        taken = ", ".join(excerpt(cell) for n, cell in enumerate(header.cells) if n in positions)
        log.info(f"{head.place(header.line)}: reading {taken} by position, as in training")
    return layout


def without_absent_targets(
    inputs: list[int], every: set[int], id_column: Column | None, width: int
) -> list[int] | None:
    """Finds the inputs in a table that has fewer columns than in training, or returns None."""
    if width == 0 or width > max(every):
        return inputs
    if width == len(set(inputs)):
        return [sorted(set(inputs)).index(position) for position in inputs]
    targets = every - {*inputs, id_column}
    moved = [position - sum(target < position for target in targets) for position in inputs]
    only_targets_are_gone = width == max(every) + 1 - len(targets)
    return moved if only_targets_are_gone or (moved == inputs and width > max(inputs)) else None


def _rows(head: TableHead, layout: Layout, names: list[str] | None) -> Iterator[TableRow]:
    for line, cells in read_records(head, layout):
        keys = names or range(max(layout.width, len(cells)))
        padded = cells + [""] * (len(keys) - len(cells))
        texts = tuple(cells[position] for position in layout.positions)
        yield TableRow(line, texts, dict(zip(keys, padded, strict=False)))


def _column_names(header: Record) -> list[str]:
    """Lists the header's names. One that is empty or taken gives way to its position."""
    names: dict[str, None] = {}
    for position, cell in enumerate(header.cells):
        name = cell.strip() or str(position)
        while name in names:
            name = f"{name}_{position}"
        names[name] = None
    return list(names)
