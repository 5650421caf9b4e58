"""A table to predict from: the training columns, though perhaps without the targets."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from tfengine.core.console import log
from tfengine.core.errors import UsageError
from tfengine.data.files.delimited import column_names, read_records
from tfengine.data.files.head import TableHead, usual_width
from tfengine.data.files.json_lines import read_json_rows
from tfengine.data.files.layout import Layout, find_layout, layout_by_name, layout_by_position
from tfengine.data.files.lines import read_lines
from tfengine.data.files.names import excerpt, matching_positions
from tfengine.data.files.options import Column, SplitOptions, format_from_name
from tfengine.data.files.rows import Table, TableRow


def is_table(
    path: Path,
    training_split: SplitOptions | None = None,
    fields: Sequence[str] = (),
    encoding: str | None = None,
) -> bool:
    """Whether prediction input is a table, and not one example on each line."""
    named = format_from_name(path)
    if named not in (None, "tsv"):
        return True
    if training_split is None or training_split.file is None:
        return False
    names = {f: each for f, each in training_split.fields.items() if isinstance(each, str)}
    if named or not names:
        return bool(names) or (named is not None and "id" in training_split.fields)
    # A pipe's first line could not be read twice.
    first = next(read_lines(path, encoding, "--encoding"), "") if path.is_file() else ""
    cells = [cell.strip('"') for cell in first.split(training_split.separator or "\t")]
    return len(cells) > 1 and all(matching_positions(names.get(f, f), cells) for f in fields)


def read_table_for_prediction(
    path: Path,
    training_split: SplitOptions | None,
    fields: Sequence[str],
    encoding: str | None = None,
    option: str | None = "--encoding",
) -> Table:
    """Reads the input `fields` from the columns that training used, or from their own names."""
    trained = training_split.fields if training_split and training_split.file else {}
    columns = {field: trained.get(field, field) for field in fields}
    split = _split_like_training(path, training_split)
    lines = read_lines(path, encoding, option)
    if split.table_format == "jsonl":
        return Table(None, read_json_rows(lines, str(path), columns, key=None))

    head = TableHead(lines, split, key=None)
    own_names = {field: field for field in fields}
    if any(isinstance(column, str) for column in columns.values()):
        layout = layout_by_name(head, columns) or layout_by_name(head, own_names)
        layout = layout or find_layout(head, columns)
    else:
        layout = layout_by_name(head, own_names, title_rows=0)
        layout = layout or _layout_by_trained_positions(head, fields, trained)
    names = column_names(layout.header) if layout.header else None
    return Table(names, _rows(head, layout, names))


def _split_like_training(path: Path, training: SplitOptions | None) -> SplitOptions:
    """The file's name gives its format. Training's other options hold if that is the same."""
    table_format = format_from_name(path) or "tsv"
    if training and training.file and training.table_format == table_format:
        return training.model_copy(update={"file": str(path), "format": table_format})
    header = training.header if training else None
    return SplitOptions.model_construct(file=str(path), format=table_format, header=header)


def _layout_by_trained_positions(
    head: TableHead, fields: Sequence[str], trained: dict[str, Column]
) -> Layout:
    width = usual_width(head.sampled(head.likeliest_dialect()))
    inputs = [int(trained[field]) for field in fields]
    every = {column for column in trained.values() if isinstance(column, int)}
    positions = _without_absent_targets(inputs, every, width)
    if positions is None:
        raise UsageError(
            f"{head.place(1)}: the rows have fewer columns than in training, so the inputs cannot "
            f"be told by position; add a header that names them {', '.join(fields)}"
        )
    layout = layout_by_position(head, positions)
    if layout.header and max(positions) < layout.width:
        # Nothing ties these names to training's, and the row may not be a header at all.
        taken = ", ".join(excerpt(layout.header.cells[position]) for position in positions)
        log.warning(
            f"{head.place(layout.header.line)}: reading {', '.join(fields)} by position, as in "
            f"training, below the header {taken}; name the columns as the fields to be sure"
        )
    return layout


def _without_absent_targets(inputs: list[int], every: set[int], width: int) -> list[int] | None:
    """A table that is narrower than in training has lost columns, which may move the others."""
    if width == 0 or width > max(every):
        return inputs
    if width == len(set(inputs)):
        return [sorted(set(inputs)).index(position) for position in inputs]
    targets = every - set(inputs)
    moved = [position - sum(target < position for target in targets) for position in inputs]
    only_targets_are_gone = width == max(every) + 1 - len(targets)
    return moved if only_targets_are_gone or (moved == inputs and width > max(inputs)) else None


def _rows(head: TableHead, layout: Layout, names: list[str] | None) -> Iterator[TableRow]:
    for line, cells in read_records(head, layout):
        keys = names or range(max(layout.width, len(cells)))
        padded = cells + [""] * (len(keys) - len(cells))
        texts = tuple(cells[position] for position in layout.positions)
        yield TableRow(line, texts, dict(zip(keys, padded, strict=False)))
