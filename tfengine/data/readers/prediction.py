"""A table to predict from: the training columns, though perhaps without the targets."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, dropwhile
from pathlib import Path

from tfengine.core.console import log
from tfengine.core.errors import UsageError
from tfengine.data.readers.cells import filled_width
from tfengine.data.readers.delimited import column_names, read_records
from tfengine.data.readers.head import TableHead, usual_width
from tfengine.data.readers.headers import is_surely_header
from tfengine.data.readers.json_lines import read_json_rows
from tfengine.data.readers.layout import Layout, find_layout, layout_by_name, layout_by_position
from tfengine.data.readers.lines import read_lines
from tfengine.data.readers.names import excerpt
from tfengine.data.readers.options import Column, Format, SplitOptions
from tfengine.data.readers.rows import Table, TableRow
from tfengine.data.readers.shards import shards_of
from tfengine.data.readers.stray_rows import check_rows_above


def read_table(
    lines: Iterable[str],
    split: SplitOptions,
    training: SplitOptions | None,
    fields: Sequence[str],
    later: Iterable[str] = (),
) -> Table:
    """Reads the input `fields` from the columns that training used, or from their own names.

    The layout is told from `lines` alone, without waiting for the `later` ones of a pipe.
    """
    trained = training.fields if training else {}
    columns = {field: trained.get(field, field) for field in fields}
    if split.table_format == "jsonl":
        every, as_written = chain(lines, later), bool(split.as_written)
        return Table(None, read_json_rows(every, str(split.file), columns, None, as_written))

    head = TableHead(iter(lines), split, key=None, later=later)
    own_names = {field: field for field in fields}
    if any(isinstance(column, str) for column in columns.values()):
        layout = layout_by_name(head, columns) or layout_by_name(head, own_names)
        layout = layout or find_layout(head, columns)
    else:
        layout = layout_by_name(head, own_names, title_rows=0)
        if layout is None and training and (headed := _names_in_training(training, fields)):
            layout = layout_by_name(head, headed)
        layout = layout or _layout_by_trained_positions(head, fields, trained)
    if layout.header and not split.as_written:
        check_rows_above(head, layout, layout.header, label=None)
    names = column_names(layout.header) if layout.header else None
    return Table(names, _rows(head, layout, names))


def split_like_training(name: str, form: Format, training: SplitOptions | None) -> SplitOptions:
    """Describes the table with training's options, as far as they hold for its format."""
    if training and training.file and training.table_format == form:
        return training.model_copy(update={"file": name, "format": form})
    header, as_written = (training.header, training.as_written) if training else (None, None)
    return SplitOptions.model_construct(
        file=name, format=form, header=header, as_written=as_written
    )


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
    positions = _without_absent_targets(inputs, every, trained.get("id"), width)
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
                f"{', '.join(map(excerpt, header.cells[:6]))} may be an example; make the first "
                f"row a header that names the inputs {', '.join(fields)}"
            )
        taken = ", ".join(excerpt(cell) for n, cell in enumerate(header.cells) if n in positions)
        log.info(f"{head.place(header.line)}: reading {taken} by position, as in training")
    return layout


def _without_absent_targets(
    inputs: list[int], every: set[int], id_column: Column | None, width: int
) -> list[int] | None:
    """A table that is narrower than in training has lost columns, which may move the others."""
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
