"""The rows of a TSV or CSV table, each checked against the table's layout."""

import re
from collections.abc import Iterator

from tfengine.core.console import log
from tfengine.core.errors import UsageError
from tfengine.data.files.cells import Record, filled_width
from tfengine.data.files.layout import Layout, TableHead
from tfengine.data.files.names import excerpt

# What a spreadsheet makes of a cell that holds a quote, and what prose hardly ever looks like.
_SPREADSHEET_QUOTING = re.compile(r'"[^"]*+(?:""[^"]*+)++"')


def read_records(head: TableHead, layout: Layout) -> Iterator[Record]:
    """The rows below the header. Each has a cell at all of `layout.positions`."""
    dialect, header, width, positions = layout
    needed = max(positions, default=0) + 1
    watch_quotes = not dialect.quoted and head.split.quoted is None
    for record in head.records(dialect):
        line, cells = record
        if header and line <= header.line:
            continue
        if header and width > 1 and cells == header.cells:
            log.info(f"{head.split.file}:{line}: skipping a repeat of the header")
            continue
        if len(cells) < needed:
            raise _too_few_cells(head, layout, record)
        if len(cells) > width > 0 and not head.split.ragged:
            if header and width == 1 and dialect.separator == ",":
                # A table of one column has no use for a separator, so this is punctuation.
                record = Record(line, [",".join(cells[: filled_width(cells)])])
            elif filled_width(cells) > width:
                raise _too_many_cells(head, layout, record)
        if watch_quotes and _has_spreadsheet_quoting(cells):
            watch_quotes = False
            log.warning(
                f"{head.split.file}:{line}: keeping quotes as text, though they look like a "
                f"spreadsheet's; set {head.key}.quoted to true or false"
            )
        yield record


def column_names(header: Record) -> list[str]:
    """The header's names. One that is empty or taken gives way to its position."""
    names: dict[str, None] = {}
    for position, cell in enumerate(header.cells):
        name = cell.strip() or str(position)
        while name in names:
            name = f"{name}_{position}"
        names[name] = None
    return list(names)


def _has_spreadsheet_quoting(cells: list[str]) -> bool:
    return any(cell[:1] == '"' and _SPREADSHEET_QUOTING.fullmatch(cell) for cell in cells)


def _too_few_cells(head: TableHead, layout: Layout, record: Record) -> UsageError:
    last = max(layout.positions)
    if layout.width > last:
        fix = "complete the row or remove it"
        if not layout.dialect.quoted and any(cell.count('"') % 2 for cell in record.cells):
            fix += f", or set {head.key}.quoted to true if quoted cells span lines"
        elif layout.header is None:
            fix += f", or set {head.key}.header to true if it is a title above a header"
    elif layout.width > 1:
        fix = f"positions count from 0, so check the columns in {head.key}"
    else:
        fix = f"set {head.key}.separator or {head.key}.format to match the file"
    count = len(record.cells)
    return UsageError(
        f"{head.split.file}:{record.line}: too few columns: splitting at "
        f"{layout.dialect.separator!r} gives {count}, starting with {excerpt(record.cells[0])}, "
        f"where {last + 1} are needed; {fix}"
    )


def _too_many_cells(head: TableHead, layout: Layout, record: Record) -> UsageError:
    others = "the header has" if layout.header else "other rows have"
    mend = "put that cell in double quotes" if layout.dialect.quoted else "remove it"
    return UsageError(
        f"{head.split.file}:{record.line}: {filled_width(record.cells)} columns, but {others} "
        f"{layout.width}; if a {layout.dialect.separator!r} is part of the text, {mend}; "
        f"to ignore the extra columns, set {head.key}.ragged to true"
    )
