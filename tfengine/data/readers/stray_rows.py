"""Leaves out the rows of a table that are no examples: titles, units and totals.

A row that could be either is refused.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice, takewhile

from tfengine.core.console import log
from tfengine.core.errors import UsageError
from tfengine.data.readers import headers
from tfengine.data.readers.cells import Record, filled_width
from tfengine.data.readers.head import TableHead
from tfengine.data.readers.layout import Layout, below_titles
from tfengine.data.readers.names import excerpt
from tfengine.data.readers.options import has_label_sets, or_as_written
from tfengine.data.readers.records import read_records
from tfengine.data.readers.totals import without_totals

_OPENING_ROWS = 200
_UNIT = re.compile(
    r"[-\u2013\u2014:=]*|\[[^\[\]]{0,20}\]|\([^()]{0,20}\)|[%$€£¥]"
    r"|str|string|text|object|category|categorical|bool(ean)?|number|numeric|integer|double"
    r"|(int|float)(32|64)?",
    re.IGNORECASE,
)

Columns = Mapping[str, int]  # each field's position


def example_records(head: TableHead, layout: Layout, fields: Sequence[str]) -> Iterator[Record]:
    """Yields the table's examples. Some rows can be refused only once all have been read."""
    columns = dict(zip(fields, layout.positions, strict=False))
    if layout.header:
        _check_order(head, layout.header, columns)
        check_rows_above(head, layout, layout.header, columns.get("label"))
    records = read_records(head, layout, after=_last_title_line(head, layout))
    opening = list(islice(records, _OPENING_ROWS))
    while layout.header and opening and _holds_units(opening, columns):
        log.info(f"{head.place(opening.pop(0).line)}: skipping a row of units")
    if opening:
        examples = without_totals(head, chain(opening, records), opening, columns)
        is_settled = layout.header is None and head.split.header is False
        yield from examples if is_settled else _with_first_checked(head, layout, examples, columns)


def _check_order(head: TableHead, header: Record, columns: Columns) -> None:
    """Refuses a header that contradicts the positions."""
    named = {field: header.at(position).lower() for field, position in columns.items()}
    for field, other in named.items():
        if isinstance(head.split.fields[field], int) and other != field == named.get(other):
            raise UsageError(
                f"{head.place(header.line)}: {head.key}.{field} is the column named {other!r}, "
                f"and {head.key}.{other} is the one named {field!r}; swap the positions, or name "
                "the columns"
            )


def check_rows_above(head: TableHead, layout: Layout, header: Record, label: int | None) -> None:
    """Refuses to skip a row above the header that may be an example."""
    sampled = head.sampled(layout.dialect)
    above = [row for row in sampled if row.line < header.line]
    labels = {row.at(label) for row in sampled[len(above) + 1 :] if label is not None} - {""}
    for row in above:
        if filled_width(row.cells) < filled_width(header.cells):
            continue
        is_note = re.search(r"^#|:$", row.at(0)) or headers.are_names(row.cells)
        is_set_apart = above[-1].line + "".join(above[-1].cells).count("\n") + 1 < header.line
        if (label is not None and row.at(label) in labels) or not (is_note or is_set_apart):
            raise UsageError(
                f"{head.place(row.line)}: this row may be an example, but it stands above the "
                f"header on line {header.line}; move the header to the top, or leave an empty "
                f"row below a title{or_as_written(head.key, 'to skip the rows above it')}"
            )


def _last_title_line(head: TableHead, layout: Layout) -> int:
    """Finds the end of the titles above a table that has no header, or gives 0."""
    if layout.header or head.split.header is False:
        return 0
    sampled, last = head.sampled(layout.dialect), max(layout.positions, default=0)
    narrow = sampled[: len(sampled) - len(below_titles(sampled))]
    # Any other row that is too short may be an example that has lost its separator.
    titles = list(takewhile(lambda row: len(row.cells) > last or row.cells[0][:1] == "#", narrow))
    if not titles:
        return 0
    place, shown = head.place(titles[0].line), excerpt(titles[0].cells[0])
    if not last or has_label_sets(head.split.fields):  # An example may have no label.
        raise UsageError(
            f"{place}: {shown} may be a title, as the row's other cells are empty; remove the "
            f"row, or set {head.key}.header to false if it is an example"
        )
    log.info(f"{place}: skipping {shown} as a title, down to line {titles[-1].line}")
    return titles[-1].line


def _holds_units(rows: Sequence[Record], columns: Columns) -> bool:
    """Says whether the first row has only units and types, and could not be trained on."""
    first, *below = rows
    # Any short word may be the unit of a column of numbers.
    units = {
        position for position in headers.words_above_numbers(rows) if len(first.at(position)) <= 12
    }
    others = [cell for position, cell in enumerate(first.cells) if position not in units]
    if not _are_units(others) or 2 * sum(_are_units(row.cells) for row in below) >= len(below):
        return False
    return bool(units) or any(not first.at(at).strip("-:=") for at in columns.values())


def _are_units(cells: Sequence[str]) -> bool:
    return all(_UNIT.fullmatch(cell.strip()) for cell in cells)


def _with_first_checked(
    head: TableHead, layout: Layout, records: Iterator[Record], columns: Columns
) -> Iterator[Record]:
    """Refuses a first row that is like a header, unless its label is some other row's too."""
    opening = list(islice(records, _OPENING_ROWS))
    if not all(any(row.at(position) for row in opening) for position in columns.values()):
        # An empty column is the greater fault, and is reported when examples are filtered.
        yield from chain(opening, records)
        return
    first, label = opening[0], columns.get("label")
    are_short = headers.are_short(first.cells, words=3 if layout.header else 8)
    is_odd = are_short and bool(headers.words_above_numbers(opening))
    if layout.header:
        is_odd |= _are_units(first.cells) and not any(_are_units(r.cells) for r in opening[1:])
        is_odd |= label is not None and headers.hold_usual_names(first, columns)
        doubt = "may be units or more of the header; remove the row"
        doubt += or_as_written(head.key, "if it is an example")
    else:
        is_odd |= headers.might_be_header(opening) or headers.hold_usual_names(first, columns)
        doubt = f"may be a header; set {head.key}.header to true or false"
    error = UsageError(f"{head.place(first.line)}: {first.shown} {doubt}")
    if is_odd and label is None and len(opening) > 2:
        raise error
    name = "" if label is None else first.at(label).casefold()
    # A rare class is a sign of a header only while none has been found.
    may_be_header = not layout.header and are_short and headers.is_word(name)
    if label is None or not (is_odd or may_be_header):
        yield from chain(opening, records)
        return
    labels = Counter[str]()
    for record in chain(opening, records):
        if name not in labels and record.cells != first.cells:
            labels[record.at(label).casefold()] += 1
        yield record
    is_the_only_rarity = labels.total() >= headers.ENOUGH_ROWS and min(labels.values()) > 1
    if name not in labels and ((is_odd and len(opening) > 2) or is_the_only_rarity):
        raise error
