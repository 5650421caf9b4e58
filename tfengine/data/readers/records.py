"""Reads the rows of a TSV or CSV table, and checks each against the table's layout."""

import re
from collections.abc import Iterator

from tfengine.core.console import log
from tfengine.core.errors import UsageError
from tfengine.data.readers.cells import QUOTED_CELL, Record, filled_width
from tfengine.data.readers.head import TableHead
from tfengine.data.readers.layout import Layout
from tfengine.data.readers.names import excerpt
from tfengine.data.readers.options import or_set


def read_records(head: TableHead, layout: Layout, after: int = 0) -> Iterator[Record]:
    """Yields the rows below the header and the line `after`, each with all the wanted cells."""
    dialect, header, width, positions = layout
    last = max(positions, default=0)
    records = head.records(dialect)
    if head.split.as_written and not dialect.quoted and head.split.quoted is None:
        records = _warn_of_quoting(head, records)
    for record in records:
        line, cells = record
        if line <= after or (header and line <= header.line):
            continue
        if header and width > 1 and cells == header.cells:
            log.info(f"{head.place(line)}: skipping a repeat of the header")
            continue
        if len(cells) <= last:
            raise _too_few_cells(head, layout, record)
        if len(cells) != width and width and not head.split.ragged:
            record = _fit_to_width(head, layout, record)
        yield record


def _warn_of_quoting(head: TableHead, records: Iterator[Record]) -> Iterator[Record]:
    """Warns if quotes that are read as plain text seem to come from a spreadsheet, R or pandas."""
    for index, record in enumerate(records):
        yield record
        with_quotes = [cell for cell in record.cells if '"' in cell]
        if not with_quotes:
            continue
        if not all(re.fullmatch(QUOTED_CELL, cell) for cell in with_quotes):
            break  # No such program leaves a bare quote.
        all_quoted = index == 0 and len(with_quotes) == len(record.cells)
        if all_quoted or any('""' in cell[1:-1] for cell in with_quotes):
            fix = f"; set {head.key}.quoted to true or false" if head.key else ""
            log.warning(
                f"{head.place(record.line)}: keeping the quotes as text, though they look like "
                f"a spreadsheet's{fix}"
            )
            break
    yield from records


def _fit_to_width(head: TableHead, layout: Layout, record: Record) -> Record:
    """Refuses a row of another width if a separator in its text may have moved or cut its cells."""
    filled = filled_width(record.cells)
    if filled <= layout.width and (layout.header or len(record.cells) > layout.width):
        return record
    separator = layout.dialect.separator
    if layout.header and layout.width == 1 and separator == ",":
        # A table of one column has no use for a separator, so this is punctuation.
        return Record(record.line, [",".join(record.cells[:filled])])
    columns = "1 column" if len(record.cells) == 1 else f"{len(record.cells)} columns"
    others = "the header has" if layout.header else "most rows have"
    mend = "put its cell in double quotes" if layout.dialect.quoted else "remove it"
    if _has_open_quote(layout, record):
        mend += or_set(head.key, "quoted", "to true if its cell is quoted")
    raise UsageError(
        f"{head.place(record.line)}: {columns}, but {others} {layout.width}; "
        f"if a {separator!r} is part of a text, {mend}"
        f"{or_set(head.key, 'ragged', 'to true if rows may differ in width')}"
    )


def _too_few_cells(head: TableHead, layout: Layout, record: Record) -> UsageError:
    needed = max(layout.positions) + 1
    if layout.width >= needed:
        fix = "complete the row or remove it"
        if _has_open_quote(layout, record):
            fix += or_set(head.key, "quoted", "to true if quoted cells span lines")
        elif layout.header is None and record.line == head.sampled(layout.dialect)[0].line:
            fix += or_set(head.key, "header", "to true if it is a title above a header")
    elif layout.width > 1:
        fix = "positions count from 0, so check the ones in the config"
    else:
        fix = f"check the file's format{or_set(head.key, 'separator')}"
    return UsageError(
        f"{head.place(record.line)}: too few columns: {layout.dialect.separator!r} splits "
        f"{excerpt(layout.dialect.separator.join(record.cells))} into {len(record.cells)}, "
        f"where {needed} are needed; {fix}"
    )


def _has_open_quote(layout: Layout, record: Record) -> bool:
    return not layout.dialect.quoted and any(cell.count('"') % 2 for cell in record.cells)
