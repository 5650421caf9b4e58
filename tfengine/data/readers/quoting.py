"""Tells whether the quotes in a TSV table enclose its cells, as in CSV, or are plain text."""

import re
from collections import Counter
from collections.abc import Sequence

_ENCLOSED = r'"[^"]*+(?:""[^"]*+)*+"'
_OPEN_AT_THE_END = r'"[^"]*+(?:""[^"]*+)*+\Z'
_SHARE_OF_ROWS = 0.9


class MixedQuotesError(Exception):
    def __init__(self, index: int, cause: str) -> None:
        super().__init__(cause)
        self.index = index  # among the lines


def are_cells_quoted(lines: Sequence[str], separator: str, is_whole: bool) -> bool:
    """Says whether pandas, R or a spreadsheet would have put the quotes just where they are."""
    text, end = "\n".join(lines) + "\n", f"[{re.escape(separator)}\n]"
    cut_off = "" if is_whole else f"{_OPEN_AT_THE_END}|"
    cells = re.finditer(rf"{cut_off}(?:({_ENCLOSED})|([^{end[1:]}*))({end})", text)
    enclosed: list[str] = []
    plain: list[str] = []
    doubled: list[int] = []
    rows = Counter[bool]()  # by whether they have an enclosed cell
    has_enclosed = False
    for cell in cells:
        if cell[1] is not None:
            enclosed.append(inner := cell[1][1:-1])
            has_enclosed = True
            doubled += [cell.start()] * ('"' in inner)
        elif cell[2] is not None:
            plain.append(cell[2])
        if cell[3] == "\n" and (has_enclosed or cell[2] or text[cell.start() - 1] != "\n"):
            rows[has_enclosed] += 1
            has_enclosed = False

    bare = sum('"' in cell for cell in plain)
    # Every text is in quotes, though the header may not be.
    if rows[True] > max(1, bare) and rows[True] >= _SHARE_OF_ROWS * (rows.total() - 1):
        return True
    if enclosed and not any(plain):
        return True
    if 0 < bare <= len(doubled):
        cause = "this row's quotes are doubled like a spreadsheet's, but others are bare"
        raise MixedQuotesError(text.count("\n", 0, doubled[0]), cause)
    if bare or not enclosed:
        return False
    if doubled:
        return True
    if separator not in text and (tall := [cell for cell in enclosed if "\n" in cell]):
        # With one column, only a header shows that a program wrote the table.
        if re.fullmatch(r"\w+", lines[0].strip()):
            return True
        cause = "this quote closes on a later line, so the lines may be one cell or several rows"
        raise MixedQuotesError(text.count("\n", 0, text.index(f'"{tall[0]}"')), cause)
    if any(separator in cell or "\n" in cell for cell in enclosed):
        # A quotation may open in one row and close in another, but it leaves the rows whole.
        return len({line.count(separator) for line in lines if line.strip()}) > 1
    # Excel also quotes each cell that holds its list separator.
    return any(
        all(mark in cell for cell in enclosed) and not any(mark in cell for cell in plain)
        for mark in ",;\r"
    )
