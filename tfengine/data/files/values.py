"""Reads numbers as spreadsheets write them, with thousands marks or a decimal comma."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

from tfengine.core.errors import UsageError
from tfengine.data.files.rows import Row

_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n"}
_PLAIN = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,3})?")
# These could each be a thousand or a decimal.
_POINT_AND_THREE = re.compile(r"[+-]?[1-9][0-9]{0,2}\.[0-9]{3}")
_COMMA_AND_THREE = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")
_WITH_POINT = re.compile(r"[+-]?[1-9][0-9]{0,2}([,' ])[0-9]{3}(\1[0-9]{3})*(\.[0-9]+)?")
_WITH_COMMA = re.compile(
    r"[+-]?([0-9]+|[1-9][0-9]{0,2}([.' ])[0-9]{3}(\2[0-9]{3})*)(,[0-9]+)?([eE][+-]?[0-9]{1,3})?"
)


def is_missing(cell: str) -> bool:
    """Says whether the cell is blank, or is how R, pandas or a database writes a blank."""
    return cell.strip().lower() in _MISSING


def number_or_none(cell: str) -> float | None:
    """Gives the number in a cell, for telling rows apart. `1,234` counts as a thousand here."""
    plain, _ = _spelt_plainly(cell)
    return None if plain is None else float(plain)


def with_plain_numbers(rows: Iterable[Row], position: int, file: str) -> Iterator[Row]:
    """Respells the cell at `position`. One that is no sure number is left to be refused later."""
    doubtful: tuple[int, str] | None = None
    comma_line = 0
    for line, texts in rows:
        cell = texts[position].strip()
        plain, has_decimal_comma = _spelt_plainly(cell)
        if _POINT_AND_THREE.fullmatch(cell):
            doubtful = doubtful or (line, cell)
        elif _COMMA_AND_THREE.fullmatch(cell):
            plain = None
        comma_line = comma_line or (line if has_decimal_comma else 0)
        if doubtful and comma_line:
            raise UsageError(
                f"{file}:{doubtful[0]}: the point in {doubtful[1]!r} may mark thousands, as line "
                f"{comma_line} has a decimal comma; write every number as in 1234.5"
            )
        if plain != cell and (plain is not None or is_missing(cell)):
            texts = (*texts[:position], plain or "", *texts[position + 1 :])
        yield Row(line, texts)


def _spelt_plainly(cell: str) -> tuple[str | None, bool]:
    """Gives the number as Python writes it, if it is one, and whether a comma is its point."""
    if _PLAIN.fullmatch(cell):
        return cell, False
    if len(cell) > 40:
        return None, False
    cell = unicodedata.normalize("NFKC", cell).strip().replace("\u2212", "-").replace("\u2019", "'")
    if _PLAIN.fullmatch(cell):
        return cell, False
    if _WITH_POINT.fullmatch(cell):
        return re.sub("[,' ]", "", cell), False
    if _WITH_COMMA.fullmatch(cell):
        return re.sub("[.' ]", "", cell).replace(",", "."), "," in cell or "." in cell
    return None, False
