"""A table to predict from: the training columns, though perhaps without the targets."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from tfengine.core.errors import UsageError
from tfengine.data.files.delimited import column_names, read_records
from tfengine.data.files.json_lines import read_json_rows
from tfengine.data.files.layout import Layout, TableHead
from tfengine.data.files.lines import read_lines
from tfengine.data.files.options import Column, SplitOptions, format_from_name
from tfengine.data.files.rows import Table, TableRow

_KEY = "data.train"


def is_table(path: Path, training_split: SplitOptions | None = None) -> bool:
    """Whether prediction input is a table, and not one example on each line."""
    if format_from_name(path) != "tsv":
        return format_from_name(path) is not None
    if training_split is None or training_split.file is None:
        return False
    return any(isinstance(column, str) for column in training_split.fields.values())


def read_table_for_prediction(
    path: Path,
    training_split: SplitOptions | None,
    fields: Sequence[str],
    encoding: str | None = None,
    option: str = "--encoding",
) -> Table:
    """Reads the input `fields` from the columns that training used, or from their own names."""
    trained = training_split.fields if training_split and training_split.file else {}
    columns = {field: trained.get(field, field) for field in fields}
    split = _split_like_training(path, training_split)
    lines = read_lines(path, encoding, option)
    if split.table_format == "jsonl":
        return Table(None, read_json_rows(lines, str(path), columns, _KEY, or_field_names=True))

    head = TableHead(lines, split, _KEY)
    by_position = all(isinstance(column, int) for column in columns.values())
    layout = None if by_position else head.layout_by_name(columns)
    layout = layout or head.layout_by_name({field: field for field in fields})
    if layout is None:
        layout = head.layout(columns)
        if by_position:
            layout = _allow_for_absent_targets(layout, trained, path)
    names = column_names(layout.header) if layout.header else None
    return Table(names, _rows(head, layout, names))


def _split_like_training(path: Path, training: SplitOptions | None) -> SplitOptions:
    """The file's name gives its format. Training's other options hold if that is the same."""
    table_format = format_from_name(path) or "tsv"
    if training and training.file and training.table_format == table_format:
        return training.model_copy(update={"file": str(path), "format": table_format})
    return SplitOptions.model_construct(file=str(path), format=table_format)


def _allow_for_absent_targets(layout: Layout, trained: dict[str, Column], path: Path) -> Layout:
    """A table that is narrower than in training has lost columns, which may move the others."""
    inputs = layout.positions
    every = {column for column in trained.values() if isinstance(column, int)}
    targets = every - set(inputs)
    if layout.width == 0 or layout.width > max(every):
        return layout
    if layout.width == len(set(inputs)):
        return layout._replace(positions=[sorted(set(inputs)).index(i) for i in inputs])
    moved = [position - sum(target < position for target in targets) for position in inputs]
    if moved == inputs or layout.width == max(every) + 1 - len(targets):
        return layout._replace(positions=moved)
    raise UsageError(
        f"{path}:1: {layout.width} columns, where training had at least {max(every) + 1}, so the "
        "inputs cannot be told by position; add a header that names them as the config's fields"
    )


def _rows(head: TableHead, layout: Layout, names: list[str] | None) -> Iterator[TableRow]:
    for line, cells in read_records(head, layout):
        keys = names or range(max(layout.width, len(cells)))
        padded = cells + [""] * (len(keys) - len(cells))
        texts = tuple(cells[position] for position in layout.positions)
        yield TableRow(line, texts, dict(zip(keys, padded, strict=False)))
