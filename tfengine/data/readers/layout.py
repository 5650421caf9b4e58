"""Finds the header of a TSV or CSV table, and the cell of a row that holds each field."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from tfengine.core.console import log
from tfengine.core.errors import UsageError
from tfengine.data.readers import headers
from tfengine.data.readers.cells import Dialect, Record, filled_width
from tfengine.data.readers.head import TableHead, is_spaced, usual_width
from tfengine.data.readers.names import excerpt, matching_positions, suggest
from tfengine.data.readers.options import Column, or_set

MAX_TITLE_ROWS = 20


class Layout(NamedTuple):
    dialect: Dialect
    header: Record | None
    width: int  # of the header, or else of most rows
    positions: list[int]  # of the fields


def find_layout(head: TableHead, columns: Mapping[str, Column]) -> Layout:
    names = [column for column in columns.values() if isinstance(column, str)]
    if names and (layout := layout_by_name(head, columns)):
        return layout
    # A position is still a position when the config puts it in quotes.
    if all(name.isdecimal() and len(name) < 10 for name in names):
        return layout_by_position(head, [int(column) for column in columns.values()])
    dialect = head.likeliest_dialect()
    # With no sampled row, the file is empty or reading it reports what is wrong.
    records = head.sampled(dialect) or list(islice(head.records(dialect), 1))
    if not records:
        return Layout(dialect, None, 0, [])
    raise _missing_name(head, columns, below_titles(records))


def layout_by_name(
    head: TableHead, columns: Mapping[str, Column], title_rows: int = MAX_TITLE_ROWS
) -> Layout | None:
    """Finds the first row that holds all the names, under any possible separator."""
    names = [column for column in columns.values() if isinstance(column, str)]
    found = [
        (record, dialect)
        for dialect in head.possible_dialects()
        for record in head.sampled(dialect)[: title_rows + 1]
        if all(matching_positions(name, record.cells) for name in names)
    ]
    if not found:
        return None
    header, dialect = min(found, key=lambda candidate: candidate[0].line)
    positions = [_position(head, field, column, header) for field, column in columns.items()]
    return _with_header(head, dialect, header, positions)


def layout_by_position(head: TableHead, positions: list[int]) -> Layout:
    dialect = _shown_by_header(head, head.likeliest_dialect(), positions)
    records = head.sampled(dialect)
    if records and head.split.header is not False:
        table = below_titles(records)
        if not head.split.as_written and _has_group_names(table, positions):
            table = table[1:]
        if head.split.header or _detect_header(head, table, positions):
            return _with_header(head, dialect, table[0], positions)
        is_title = table[0] != records[0] and len(records[0].cells) > max(positions, default=0)
        if is_title and not head.is_checked:
            log.warning(
                f"{head.place(records[0].line)}: reading {excerpt(records[0].cells[0])} as an "
                "example, though its other cells are empty; remove the row if it is a title"
            )
    if records and _is_spaced(head, dialect, records[: 1 if head.split.as_written else None]):
        dialect = dialect._replace(spaced=True)
        if head.split.separator is None:
            _doubt_separator(head, dialect, records[0], positions)
    return Layout(dialect, None, usual_width(head.sampled(dialect)), positions)


def below_titles(records: Sequence[Record]) -> Sequence[Record]:
    """Leaves out opening rows that fill only their first cell, above a wider table."""
    opening = enumerate(records[: MAX_TITLE_ROWS + 1])
    return records[next((index for index, row in opening if filled_width(row.cells) > 1), 0) :]


def _shown_by_header(head: TableHead, usual: Dialect, positions: list[int]) -> Dialect:
    """Finds the separator in a header like `source;target`, if the usual one splits nothing."""
    if len(set(positions)) < 2 or head.split.as_written or head.split.header is False:
        return usual
    if any(len(row.cells) > 1 for row in head.sampled(usual)):
        return usual
    for dialect in head.possible_dialects():
        first = head.sampled(dialect)[:1]
        is_wide = bool(first) and len(first[0].cells) > max(positions)
        if is_wide and headers.is_surely_header(first, positions):
            return dialect
    return usual


def _is_spaced(head: TableHead, dialect: Dialect, rows: Sequence[Record]) -> bool:
    """Says whether a space belongs to the separator. After a tab, it is a text's indentation."""
    if not dialect.quoted or (dialect.separator == "\t" and not head.split.as_written):
        return False
    return is_spaced(rows[0]) and all(is_spaced(row) for row in rows if any(row.cells[1:]))


def _has_group_names(records: Sequence[Record], positions: list[int]) -> bool:
    """Says whether a row of names, each for some columns, stands above the header."""
    return (
        len(records) > 2
        and headers.are_names(records[0].cells)
        and headers.are_names(records[1].cells)
        and not headers.is_surely_header(records, positions)
        and len(set(positions)) > 1
        and headers.is_surely_header(records[1:2], positions)
    )


def _doubt_separator(head: TableHead, dialect: Dialect, row: Record, positions: list[int]) -> None:
    """Warns of, or refuses, a separator that may be punctuation because a space follows it."""
    place, separator = head.place(row.line), dialect.separator
    if head.split.as_written:
        log.warning(
            f"{place}: splitting at {separator!r}, though a space follows it; if it is "
            "punctuation, put the cell in double quotes"
        )
    elif set(positions) == {0}:
        fix = or_set(head.key, "separator", f"to {separator!r} if it is not") or ", or add a header"
        raise UsageError(
            f"{place}: a space follows each {separator!r}, which may be punctuation; put the cell "
            f"in double quotes{fix}"
        )


def _detect_header(head: TableHead, records: Sequence[Record], positions: list[int]) -> bool:
    place, shown = head.place(records[0].line), records[0].shown
    is_numbering = not head.split.as_written and headers.is_numbering(records)
    if is_numbering or headers.is_surely_header(records, positions):
        undo = f"; if it is an example, set {head.key}.header to false" if head.key else ""
        log.info(f"{place}: taking {shown} as the header{undo}")
        return True
    fix = "make the first row a header that names the input fields as the config does"
    if head.key:
        fix = f"set {head.key}.header to true or false"
    if sign := headers.sign_of_header(records):
        raise UsageError(f"{place}: this row may be a header, as {sign}; {fix}")
    if not head.is_checked and headers.might_be_header(records):
        log.warning(f"{place}: reading {shown} as an example, though it may be a header; {fix}")
    return False


def _with_header(head: TableHead, dialect: Dialect, header: Record, positions: list[int]) -> Layout:
    above = [record for record in head.sampled(dialect) if record.line < header.line]
    if above:
        may_be_data = any(filled_width(row.cells) >= filled_width(header.cells) for row in above)
        report = log.warning if may_be_data and head.split.as_written else log.info
        report(f"{head.place(header.line)}: this is the header; skipping the lines above it")
    if _is_spaced(head, dialect, [header]):
        dialect = dialect._replace(spaced=True)
        header = next((row for row in head.sampled(dialect) if row.line == header.line), header)
    return Layout(dialect, header, len(header.cells), positions)


def _position(head: TableHead, field: str, column: Column, header: Record) -> int:
    if isinstance(column, int):
        return column
    positions = matching_positions(column, header.cells)
    if len(positions) > 1:
        raise UsageError(
            f"{head.place(header.line)}: columns {positions[0]} and {positions[1]} are both named "
            f"{column!r}; rename one{or_set(head.key, field, 'to a position')}"
        )
    return positions[0]


def _missing_name(
    head: TableHead, columns: Mapping[str, Column], records: Sequence[Record]
) -> UsageError:
    names = {field: column for field, column in columns.items() if isinstance(column, str)}

    def missing(record: Record) -> list[str]:
        return [field for field in names if not matching_positions(names[field], record.cells)]

    header = min(records[: MAX_TITLE_ROWS + 1], key=lambda record: len(missing(record)))
    field = (missing(header) or list(names))[0]
    fix = f"name it in a header{or_set(head.key, field, 'to another name or a position from 0')}"
    if len(header.cells) == 1 and head.split.table_format != "xlsx":
        fix += or_set(head.key, "separator", "if the row has more columns")
    return UsageError(
        f"{head.place(header.line)}: no column {names[field]!r} "
        f"{suggest(names[field], header.cells)}; {fix}"
    )
