"""The reader of Excel workbooks. A sheet's titles, header and totals are found as in CSV."""

import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from tfengine.core.console import log
from tfengine.core.errors import UsageError
from tfengine.data.readers import delimited
from tfengine.data.readers.binary import library, opening_bytes, reporting_damage
from tfengine.data.readers.cells import Dialect, Record, Unusable
from tfengine.data.readers.head import TableHead
from tfengine.data.readers.layout import MAX_TITLE_ROWS
from tfengine.data.readers.limits import check_part
from tfengine.data.readers.names import excerpt, matching_positions, suggest
from tfengine.data.readers.options import Column, SplitOptions
from tfengine.data.readers.rows import Row, Table, TableRow

_AnyRow = TypeVar("_AnyRow", Row, TableRow)

_SAMPLE_ROWS = 200
_CELLS = Dialect("\t", quoted=False)  # The cells are apart already, so nothing is split.
_AWAITS_RESULTS = re.compile(rb'fullCalcOnLoad="(1|true)"')


def read_examples(
    lines: Iterator[str], split: SplitOptions, columns: Mapping[str, Column], key: str
) -> Table[Row]:
    def rows() -> Iterator[Row]:
        with _open(split, key) as file:
            head = _chosen_sheet(file, split, [columns], key)
            for field, column in columns.items():
                if isinstance(column, int) and 0 < head.width <= column:
                    raise UsageError(
                        f"{split.file}: {key}.{field} is column {column}, but the sheet "
                        f"{head.title!r} has only {head.width}; positions count from 0"
                    )
            yield from _usable(delimited.examples_in(head, columns).rows, head)

    return Table(rows())


def read_inputs(
    lines: Iterator[str],
    split: SplitOptions,
    columns: Mapping[str, Column],
    training: SplitOptions | None,
    later: Iterable[str],
) -> Table[TableRow]:
    def names_then_rows() -> Iterator[Any]:
        with _open(split, None) as file:
            choices = [columns, {field: field for field in columns}]
            head = _chosen_sheet(file, split, choices, None, training.sheet if training else None)
            table = delimited.inputs_in(head, columns, training)
            yield table.columns
            yield from _usable(table.rows, head)

    rows = names_then_rows()
    return Table(rows, next(rows))


class _SheetHead(TableHead):
    """Offers a sheet's rows in place of lines that are still to be split."""

    def __init__(
        self, title: str, records: Iterator[Record], split: SplitOptions, key: str | None
    ) -> None:
        # No text can move a row's cells, so a note beside the table does no harm.
        super().__init__(iter(()), split.model_copy(update={"ragged": True}), key)
        self.title = title
        opening = list(islice(records, _SAMPLE_ROWS))
        self.width = max((len(record.cells) for record in opening), default=0)
        self._opening = list(map(self._padded, opening))
        self._later = map(self._padded, records)

    def records(self, dialect: Dialect) -> Iterator[Record]:
        return chain(self._opening, self._later)

    def sampled(self, dialect: Dialect) -> list[Record]:
        return list(self._opening)

    def possible_dialects(self) -> list[Dialect]:
        return [_CELLS]

    def likeliest_dialect(self) -> Dialect:
        return _CELLS

    def has(self, columns: Iterable[Column]) -> bool:
        """Says whether the sheet is wide enough, and a row near its top has all the names."""
        names = [column for column in columns if isinstance(column, str)]
        return all(column < self.width for column in columns if isinstance(column, int)) and any(
            all(matching_positions(name, row.cells) for name in names)
            for row in self._opening[: MAX_TITLE_ROWS + 1]
        )

    def _padded(self, record: Record) -> Record:
        return Record(record.line, record.cells + [""] * (self.width - len(record.cells)))


def _open(split: SplitOptions, key: str | None) -> BinaryIO:
    opening_bytes(split, key, rb"PK\x03\x04", "an Excel workbook")
    return Path(str(split.file)).open("rb")


def _chosen_sheet(
    file: BinaryIO,
    split: SplitOptions,
    choices: Sequence[Mapping[str, Column]],
    key: str | None,
    usual: int | str | None = None,
) -> _SheetHead:
    """Opens the sheet that is named, or else the only one that has one of the `choices`."""
    name, option = str(split.file), f"set {key}.sheet" if key else "pass --sheet"
    sheets, awaits_results = _load(file, split)
    from tfengine.data.readers.sheets import sheet_records

    def head_of(sheet: Any) -> _SheetHead:
        return _SheetHead(sheet.title, sheet_records(sheet, name, awaits_results), split, key)

    titles = [sheet.title for sheet in sheets]
    if split.sheet is not None:
        if (position := _position_of(split.sheet, titles)) is None:
            raise UsageError(
                f"{name}: no sheet {split.sheet!r} {suggest(str(split.sheet), titles)}; {option} "
                "to a name or a position from 0"
            )
        return head_of(sheets[position])
    heads = [head_of(sheet) for sheet in sheets if sheet.sheet_state == "visible"]
    filled = [head for head in heads if head.width] or heads[:1]
    if len(filled) == 1:
        return filled[0]
    fitting = [head for head in filled if any(head.has(each.values()) for each in choices)]
    if usual is not None and (position := _position_of(usual, titles)) is not None:
        fitting = [head for head in fitting if head.title == titles[position]] or fitting
    if len(fitting) != 1:
        listed = ", ".join(excerpt(head.title) for head in (fitting or filled)[:12])
        cause = "each" if fitting else "none"
        raise UsageError(
            f"{name}: {cause} of the sheets {listed} has the wanted columns; {option} to the one "
            "to read"
        )
    log.info(f"{name}: reading the sheet {fitting[0].title!r}; for another, {option}")
    return fitting[0]


def _load(file: BinaryIO, split: SplitOptions) -> tuple[list[Any], bool]:
    """Lists the sheets, and says whether the workbook asks for its formulas to be computed."""
    name, openpyxl = str(split.file), library("openpyxl", "xlsx", split)
    with reporting_damage(name), warnings.catch_warnings(action="ignore"):
        archive = zipfile.ZipFile(file)
        # zipfile unpacks no more of a member than it declares.
        unpacked = sum(member.file_size for member in archive.infolist())
        check_part(name, "the workbook", unpacked, Path(name).stat().st_size, "save it as CSV")
        books = [each for each in archive.namelist() if re.fullmatch(r"xl/workbook\d*\.xml", each)]
        if not books:
            raise UsageError(f"{name} is a zip archive that holds no workbook; save it as .xlsx")
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        awaits_results = bool(_AWAITS_RESULTS.search(archive.read(books[0])))
    if not book.worksheets:
        raise UsageError(
            f"{name} has no sheet that can be read; save it as an Excel Workbook, not as Strict "
            "Open XML"
        )
    return book.worksheets, awaits_results


def _position_of(sheet: int | str, titles: Sequence[str]) -> int | None:
    """A sheet named 2024 goes before a position."""
    if positions := matching_positions(str(sheet), titles):
        return positions[0]
    return next((at for at in range(len(titles)) if str(at) == str(sheet)), None)


def _usable(rows: Iterable[_AnyRow], head: _SheetHead) -> Iterator[_AnyRow]:
    """Refuses a wanted cell that has no value. An error's text passes where doubtful rows do."""
    for row in rows:
        for text in row.texts:
            if isinstance(text, Unusable) and (head.is_checked or not text):
                raise UsageError(f"{head.place(row.line)}: in {head.title!r}, {text.cause}")
        yield row
