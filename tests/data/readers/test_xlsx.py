"""Workbooks as people keep them."""

import datetime
import zipfile

import pytest

from tests.support.tables import LABELLED, inputs, read, workbook
from tfengine.core.errors import UsageError
from tfengine.data.readers import limits

HEADER = ["text", "label"]
ROWS = [("a fine day", "glad"), ("rain again", "sad"), ("more sun", "glad")]
SHEET = "xl/worksheets/sheet1.xml"


@pytest.fixture
def saved(tmp_path):
    def save(book, changes=()):
        """Saves a workbook or rows, with changes to its XML that openpyxl would not write."""
        path = tmp_path / "a.xlsx"
        (workbook(Data=book) if isinstance(book, list) else book).save(path)
        with zipfile.ZipFile(path) as archive:
            members = {name: archive.read(name).decode() for name in archive.namelist()}
        members[SHEET] = members[SHEET].replace("<v></v>", "<v/>").replace(" />", "/>")
        for old, new in dict(changes).items():
            assert old in members[SHEET]
            members[SHEET] = members[SHEET].replace(old, new)
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in members.items():
                archive.writestr(name, content)
        return path

    return save


def test_titles_gaps_notes_and_totals_are_no_examples(saved):
    noted = [*ROWS[1], None, "check this"]
    total = ["Total", "=COUNTA(B4:B7)"]
    book = workbook(Data=[["Survey of 2024"], [], HEADER, ROWS[0], [], noted, ROWS[2], total])
    book["Data"].merge_cells("A1:B1")
    book["Data"]["H900"].number_format = "0.00"
    assert read(saved(book), **LABELLED) == read(saved(book), text=0, label=1) == ROWS
    assert [row.line for row in inputs(saved(book))] == [4, 6, 7, 8]


def test_a_table_may_start_anywhere_and_misstate_its_size(saved):
    rows = [[], *([None, *row] for row in [HEADER, *ROWS])]
    path = saved(rows, {'<dimension ref="A2:C5"': '<dimension ref="A1:A1"'})
    assert read(path, **LABELLED) == read(path, text=1, label=2) == ROWS
    with pytest.raises(UsageError, match=r"data\.train\.label is column 3, .* has only 3"):
        read(path, text=1, label=3)


def test_a_cell_that_is_merged_down_belongs_to_each_of_its_rows(saved):
    book = workbook(Data=[HEADER, ["a", "glad"], ["b"], ["c"], ["d", "sad"]])
    for cells in ("B2:B3", "A5:A6", "B5:B6"):
        book["Data"].merge_cells(cells)
    assert read(saved(book), **LABELLED) == [("a", "glad"), ("b", "glad"), ("c", ""), ("d", "sad")]


def test_cells_are_read_as_a_csv_would_have_them(saved):
    cells = {
        datetime.datetime(2024, 1, 2): "2024-01-02",
        datetime.datetime(2024, 1, 2, 3, 4): "2024-01-02 03:04:00",
        datetime.time(3, 4): "03:04:00",
        2.0: "2",
        0.25: "0.25",
        True: "true",
        "007": "007",
        "a_x000D_\nb": "a\r\nb",
        "#N/A": "#N/A",
    }
    rows = [HEADER, *([cell, "glad"] for cell in cells)]
    assert read(saved(rows), **LABELLED) == [(text, "glad") for text in cells.values()]


def test_a_formula_gives_its_stored_result(saved):
    rows = [HEADER, ["a", "=1-1"], ["b", "=1+1"], ["c", "=T(1)"]]
    results = {"1-1</f><v/>": "1-1</f><v>0</v>", "1+1</f><v/>": "1+1</f><v>2</v>"}
    path = saved(rows, results | {'r="B4"': 'r="B4" t="str"'})
    assert read(path, **LABELLED) == [("a", "0"), ("b", "2"), ("c", "")]


@pytest.mark.parametrize("changes", [{}, {"<v/>": "<v>0</v>"}], ids=["none", "placeholder"])
def test_a_formula_without_a_result_is_refused_only_where_it_is_read(saved, changes):
    path = saved([[*HEADER, "length"], [*ROWS[0], "=LEN(A2)"]], changes)
    assert read(path, **LABELLED) == ROWS[:1]
    with pytest.raises(UsageError, match=r"a\.xlsx:2: in 'Data', the cell C2 holds a formula"):
        read(path, text="text", value="length")


def test_an_error_is_no_label(saved):
    path = saved([HEADER, *ROWS, ["lost", "#REF!"]])
    with pytest.raises(UsageError, match=r"a\.xlsx:5: .*B5 holds the error '#REF!'"):
        read(path, **LABELLED)
    assert read(path, **LABELLED, as_written=True)[-1] == ("lost", "#REF!")


def test_the_only_sheet_with_the_columns_is_read(saved, notices):
    book = workbook(Notes=[["About the data"]], Old=[HEADER, ROWS[0]], Data=[HEADER, *ROWS], New=[])
    book["Old"].sheet_state = "hidden"
    assert read(saved(book), **LABELLED) == read(saved(book), text=0, label=1) == ROWS
    assert "reading the sheet 'Data'" in notices.text
    with pytest.raises(UsageError, match="none of the sheets 'Notes', 'Data' has"):
        read(saved(book), text="body")


def test_sheets_that_are_alike_must_be_told_apart(saved):
    titles = ["Train", "Test", "2024"]
    path = saved(workbook(**{t: [HEADER, row] for t, row in zip(titles, ROWS, strict=True)}))
    with pytest.raises(UsageError, match=r"each of the sheets 'Train', 'Test'.*data\.train\.sheet"):
        read(path, **LABELLED)
    assert [read(path, **LABELLED, sheet=sheet)[0] for sheet in (0, "test", 2024)] == ROWS
    with pytest.raises(UsageError, match=r"no sheet 'Tests' .*did you mean 'Test'"):
        read(path, **LABELLED, sheet="Tests")

    training = {"file": "b.xlsx", "sheet": "Test", **LABELLED}
    assert inputs(path, training)[0].texts == ROWS[1][:1]
    assert inputs(path, training, sheet="0")[0].texts == ROWS[0][:1]
    with pytest.raises(UsageError, match="pass --sheet"):
        inputs(path, training | {"sheet": "Gone"})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"</sheetData>": ""}, "a.xlsx: the sheet 'Data' is damaged"),
        ({'<row r="3"': '<row r="2000000000"'}, "outside the bounds"),
        ({"</row>": "<c/>" * 20_000 + "</row>"}, "outside the bounds"),
        ({'r="B3"': 'r="XFD3"'}, "a.xlsx:3: more columns than the limit"),
        ({"<v>7</v>": "<v>seven</v>"}, "a.xlsx:3: .* is damaged"),
        ({"<v>7</v>": f"<v>{'x' * 5_000_001}</v>", '"B3" t="n"': '"B3" t="str"'}, ":3: .*limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_or_oversized_sheet_is_refused(saved, changes, message):
    with pytest.raises(UsageError, match=message):
        read(saved([HEADER, ROWS[0], ["b", 7]], changes), **LABELLED)


def test_a_zip_bomb_is_refused_by_its_declared_size(saved, monkeypatch):
    monkeypatch.setattr(limits, "FREELY_UNPACKED_PART", 1_000_000)
    with pytest.raises(UsageError, match=r"a\.xlsx: the workbook unpacks from"):
        read(saved([HEADER], {"</row>": "</row>" + " " * 4_000_000}), **LABELLED)


def test_a_text_that_fills_many_rows_counts_in_each(saved, monkeypatch):
    monkeypatch.setattr(limits, "FREELY_UNPACKED_FILE", 1_000_000)
    book = workbook(Data=[HEADER, ["x" * 30_000, "sad"], *[[None, "sad"]] * 100])
    book["Data"].merge_cells("A2:A102")
    with pytest.raises(UsageError, match=r"a\.xlsx:\d+: the file unpacks from"):
        read(saved(book), **LABELLED)


def test_other_office_files_are_told_from_a_workbook(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.xlsx", "w") as archive:
        archive.writestr("content.xml", "")
    with pytest.raises(UsageError, match="holds no workbook"):
        read(path, **LABELLED)
    path.write_bytes(b"\xd0\xcf\x11\xe0" + bytes(600))
    with pytest.raises(UsageError, match="without a password"):
        read(path, **LABELLED)
