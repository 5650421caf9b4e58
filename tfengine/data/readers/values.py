"""Reads numbers as spreadsheets write them, with thousands marks or a decimal comma."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

from tfengine.core.errors import UsageError
from tfengine.data.readers.options import or_as_written
from tfengine.data.readers.rows import Row

_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n"}
_PLAIN = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,3})?")
# This could be a thousand or a decimal.
_MARK_AND_THREE = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,])[0-9]{3}")
_ROWS_TO_SETTLE_A_POINT = 10_000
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


def with_plain_numbers(
    rows: Iterable[Row], position: int, file: str, key: str, has_semicolons: bool, has_numbers: bool
) -> Iterator[Row]:
    """Respells the cell at `position`. One that is no number is left to be refused later.

    Rows from a cell such as `1,234` on are held until another cell shows the decimal mark. In a
    format that `has_numbers` of its own, as JSON does, `1.234` shows it too.
    """
    shown: dict[str, int] = {}  # the first line with each decimal mark
    doubtful: dict[str, Row] = {}  # the first row with each mark that could be either
    held: list[Row] = []

    def refusal(row: Row, cause: str) -> UsageError:
        way_out = "" if "," in doubtful else or_as_written(key, "if the point is a decimal one")
        return UsageError(
            f"{file}:{row.line}: {row.texts[position].strip()!r} may be thousands or a decimal, "
            f"{cause}; write every number as in 1234.5{way_out}"
        )

    def point_is_usual() -> bool:
        # Spreadsheets separate by semicolons where the comma is the decimal mark.
        return not has_semicolons and "," not in doubtful

    for row in rows:
        cell = _narrowed(row.texts[position])
        if match := _MARK_AND_THREE.fullmatch(cell):
            doubtful.setdefault(match[1], row)
            if has_numbers and match[1] == ".":
                shown.setdefault(".", row.line)
        elif mark := _spelt_plainly(cell)[1]:
            shown.setdefault(mark, row.line)
        held.append(row)
        if len(held) > _ROWS_TO_SETTLE_A_POINT and not shown and point_is_usual():
            shown["."] = held[0].line
        if doubtful and len(shown) > 1:
            cause = f"as line {shown['.']} has a decimal point and line {shown[',']} a comma"
            raise refusal(next(iter(doubtful.values())), cause)
        if shown or not doubtful:
            yield from (_respelt(each, position, next(iter(shown), ".")) for each in held)
            held.clear()
    if held and not point_is_usual():
        raise refusal(doubtful.get(",", held[0]), "and no other number in its column shows which")
    yield from (_respelt(each, position, ".") for each in held)


def _respelt(row: Row, position: int, decimal_mark: str) -> Row:
    cell = _narrowed(row.texts[position])
    plain = "" if is_missing(cell) else _spelt_plainly(cell)[0]
    if match := _MARK_AND_THREE.fullmatch(cell):
        plain = cell.replace(match[1], "." if match[1] == decimal_mark else "")
    if plain is None or plain == row.texts[position].strip():
        return row
    return Row(row.line, (*row.texts[:position], plain, *row.texts[position + 1 :]))


def _narrowed(cell: str) -> str:
    if cell.isascii():
        return cell.strip()
    return unicodedata.normalize("NFKC", cell).strip().replace("\u2212", "-").replace("\u2019", "'")


def _spelt_plainly(cell: str) -> tuple[str | None, str]:
    """Gives the number as Python writes it, if it is one, and the decimal mark that it implies."""
    if _PLAIN.fullmatch(cell):
        return cell, "." if "." in cell else ""
    if len(cell) > 40:
        return None, ""
    cell = _narrowed(cell)
    has_mark = "," in cell or "." in cell
    if _PLAIN.fullmatch(cell) or _WITH_POINT.fullmatch(cell):
        return re.sub("[,' ]", "", cell), "." if has_mark else ""
    if _WITH_COMMA.fullmatch(cell):
        return re.sub("[.' ]", "", cell).replace(",", "."), "," if has_mark else ""
    return None, ""
