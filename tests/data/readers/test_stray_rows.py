import pytest

from tfengine.core.errors import UsageError
from tfengine.data.readers.inputs import read_inputs
from tfengine.data.readers.options import SplitOptions

LABELLED = [(f"this is ticket {n} of many", ["spam", "ham"][n % 2]) for n in range(16)]
NUMBERED = [(text, str(n % 3)) for n, (text, _) in enumerate(LABELLED)]
PRICED = [(text, f"{n}.5") for n, (text, _) in enumerate(LABELLED)]
PAIRS = [(text, text.upper()) for text, _ in LABELLED]
LABEL, VALUE = {"text": 0, "label": 1}, {"text": 0, "value": 1}
PLACED, HEADER = {"source": 0, "target": 1}, "text\tlabel\n"


def tsv(rows):
    return "".join("\t".join(row) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("above", "rows", "below", "columns"),
    [
        ("", LABELLED, "Total\t16\n", LABEL),
        ("", LABELLED, "Gesamt:\t\n", LABEL),
        ("", NUMBERED, "Grand Total\t15\nMean\t0.9375\n", LABEL),
        ("", NUMBERED, "Count\t16\n", LABEL),
        ("", PRICED, "Total\t128\n", VALUE),
        ("", PAIRS, "TOTAL\t16\n", PLACED),
        (HEADER + "\t-\n", LABELLED, "", LABEL),
        (HEADER + "---\t:---:\n", LABELLED, "", LABEL),
        (HEADER + "string\tint64\n", NUMBERED, "", LABEL),
        ("text\tvalue\n(free text)\tEUR/m²\n", PRICED, "", VALUE),
        ("0\t1\n", LABELLED, "", LABEL),
        ("Details\tValues\n" + HEADER, LABELLED, "", LABEL),
        ("Tickets of May\t\n\t\n", LABELLED, "", LABEL),
        ("# Exported: 2024-01-17\n", PAIRS, "", PLACED),
    ],
)
def test_rows_that_are_no_examples_are_left_out(read, notices, above, rows, below, columns):
    assert read("a.tsv", above + tsv(rows) + below, **columns) == rows
    assert "a.tsv:" in notices.text


@pytest.mark.parametrize(
    ("rows", "totals", "columns"),
    [(LABELLED, (8, 8, 16), LABEL), (PRICED, (32, 96, 128), VALUE)],
)
def test_subtotals_among_the_examples_are_refused(read, rows, totals, columns):
    content = "{}Subtotal\t{}\n{}Subtotal\t{}\nTotal\t{}\n"
    content = content.format(tsv(rows[:8]), totals[0], tsv(rows[8:]), *totals[1:])
    with pytest.raises(UsageError, match=r"a\.tsv:9: .*may be a row of totals"):
        read("a.tsv", content, **columns)


@pytest.mark.parametrize(
    ("above", "rows", "columns"),
    [
        ("Kundenanfrage\tRubrik\n", LABELLED, LABEL),
        ("What did the customer write?\tKind (by hand)\n", LABELLED, LABEL),
        ("Customer's remark\tStars, 0-2\n", NUMBERED, LABEL),
        ("Customer's remark\tPrice in €\n", PRICED, VALUE),
        ("Welsh\tManx\n", PAIRS, PLACED),
        ("text.en\ttext.cy\n", PAIRS, PLACED),
    ],
)
def test_a_header_of_unusual_names_is_refused_until_the_config_decides(read, above, rows, columns):
    with pytest.raises(UsageError, match=r"a\.tsv:1: .* may be a header; set data\.train\.header"):
        read("a.tsv", above + tsv(rows), **columns)
    assert read("a.tsv", above + tsv(rows), **columns, header=True) == rows
    assert read("a.tsv", above + tsv(rows), **columns, header=False)[1:] == rows


@pytest.mark.parametrize(
    ("content", "columns", "message", "count"),
    [
        (HEADER + "Text\tClass\n" + tsv(LABELLED), LABEL, ":2: .*units", 17),
        ("source\ttarget\n(en)\t(de)\n" + tsv(PAIRS), PLACED, ":2: .*units", 17),
        (tsv(PAIRS) + "total\t0\n", PLACED, ":17: .*totals", 17),
        (tsv(PRICED[:4]) + "Total\t4\n", VALUE, ":5: .*totals", 5),
        (tsv(LABELLED) + "1.50\ttotal\n", LABEL, ":17: .*totals", 17),
        (tsv(PRICED) + "Total\t7\n", VALUE, ":17: .*totals", 17),
        (tsv([*NUMBERED, ("Total", "99"), *NUMBERED]), LABEL, ":17: .*totals", 33),
        (tsv(LABELLED[:3]) + HEADER + tsv(LABELLED), {"text": "text"}, ":1: .*on line 4", 16),
    ],
)
def test_a_doubtful_row_is_refused_unless_read_as_written(read, content, columns, message, count):
    with pytest.raises(UsageError, match=rf"a\.tsv{message}.*data\.train\.as_written"):
        read("a.tsv", content, **columns)
    assert len(read("a.tsv", content, **columns, as_written=True)) == count


@pytest.mark.parametrize(
    ("name", "content", "columns", "message"),
    [
        ("a.tsv", "label\ttext\nham\thello\n", LABEL, ":1: .*swap the positions"),
        ("a.csv", "Report,\na,b\n", {"text": 0}, ":1: 'Report' may be a title"),
        ("a.csv", "Yes, well\nNo, never\n", {"text": 0}, ":1: .*punctuation.*separator"),
    ],
)
def test_other_doubts_name_their_fix(read, name, content, columns, message):
    with pytest.raises(UsageError, match=message):
        read(name, content, **columns)


@pytest.mark.parametrize(
    ("rows", "columns"),
    [
        ([*NUMBERED, ("total", "1")], LABEL),
        ([("average", "2"), *NUMBERED], LABEL),
        ([*PRICED, ("mean", "-0.7"), ("total", "0.1"), *PRICED], VALUE),
        ([*PAIRS, ("Total", "Gesamt")], PLACED),
        ([*PAIRS, ("total", "0"), *PAIRS], PLACED),
        ([*PRICED[:4], ("Total", "4"), PRICED[4]], VALUE),
        ([("It is good.", "3"), ("bad", "-2"), ("total", "2"), ("fig", "2")], VALUE),
        ([row for n in "123" for row in [*LABELLED[:2], (f"{n}.00", "total")]], LABEL),
        ([*LABELLED, ("16", "total"), ("1.50", "total"), ("2.50", "total")], LABEL),
        ([("Hello", "rare"), *LABELLED * 20, ("Hi there", "rare")], LABEL),
        ([("Is this the only one of its kind.", "rare"), *LABELLED], LABEL),
        ([("(2 a)", "(2 b)")] * 4, PLACED),
        ([("", "spam"), *LABELLED], LABEL),
    ],
)
@pytest.mark.parametrize("header", [None, True])
def test_examples_that_resemble_such_rows_are_kept(read, rows, columns, header):
    assert read("a.tsv", "x\ty\n" * bool(header) + tsv(rows), **columns, header=header) == rows


def test_indentation_in_the_first_row_is_no_part_of_the_separator(read):
    rows = [("set x.", "  x = 1"), ("set y.", "y = 2")]
    assert read("a.csv", tsv(rows).replace("\t", ","), **PLACED) == rows


def test_as_written_keeps_every_row(read):
    rows = [("Kundenanfrage", "Rubrik"), ("", "-"), *LABELLED, ("Total", "16")]
    assert read("a.tsv", tsv(rows), **LABEL, as_written=True) == rows


FRENCH = [("I ran, and fell.", "Je suis tombé."), ("Go on.", "Continue.")]


def predicted(path, **columns):
    training = SplitOptions(file=f"train{path.suffix}", **columns)
    return [row.texts[0] for row in read_inputs(path, training, ["source"]).rows]


@pytest.mark.parametrize(
    "content",
    [
        'source,target\n"I ran, and fell.",Je suis tombé.\nGo on.,Continue.\n',
        "source;target\nI ran, and fell.;Je suis tombé.\nGo on.;Continue.\n",
        "```tsv\nsource\ttarget\nI ran, and fell.\tJe suis tombé.\nGo on.\tContinue.\n```\n",
        "```\nI ran, and fell.\tJe suis tombé.\nGo on.\tContinue.\n```\n",
    ],
)
def test_another_separator_or_a_fence_gives_the_clean_rows(tmp_path, read, content):
    assert read("a.tsv", content, source=0, target=1) == FRENCH
    assert predicted(tmp_path / "a.tsv", source=0, target=1) == [source for source, _ in FRENCH]


def test_positions_against_the_header_are_refused_and_names_are_not(read):
    content = "target\tsource\nGo on.\tContinue.\n"
    with pytest.raises(UsageError, match=r"a\.tsv:1: data\.train\.source is the column named 'tar"):
        read("a.tsv", content, source=0, target=1)
    assert read("a.tsv", content, source="target", target="source") == FRENCH[1:]
    assert read("a.tsv", content, source=0, target=1, as_written=True) == FRENCH[1:]


def test_an_empty_column_is_not_taken_for_units(read):
    rows = [("", label) for label in "abc" for _ in range(6)]
    content = "text,label\n" + "".join(f",{label}\n" for _, label in rows)
    assert read("a.csv", content, text="text", label="label") == rows


@pytest.mark.parametrize(
    ("content", "column", "message"),
    [
        ("Well, no.\nYes, I do.\n", 0, ":1: a space follows each ','.*add a header"),
        (
            "Go on.,Continue.\nsource,target\nRun.,Cours.\n",
            "source",
            ":1: this row may be an example",
        ),
    ],
)
def test_prediction_refuses_to_cut_or_lose_an_input(tmp_path, content, column, message):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(UsageError, match=message):
        predicted(tmp_path / "a.csv", source=column, target=1)


@pytest.mark.parametrize("mark", ",;")
def test_prediction_refuses_a_tsv_that_was_saved_as_csv_but_not_prose(tmp_path, mark):
    path = tmp_path / "a.tsv"
    path.write_text(tsv(LABELLED).replace("\t", mark))
    with pytest.raises(UsageError, match=rf"a\.tsv:1: '{mark}' splits every line alike"):
        predicted(path, **PLACED)
    path.write_text(prose := tsv(LABELLED).replace("\t", f"{mark} "))
    assert predicted(path, **PLACED) == prose.splitlines()


def test_a_rare_class_may_come_first_below_a_header(read):
    rows = [("hello", "greeting"), *LABELLED * 2]
    assert read("a.tsv", HEADER + tsv(rows), text="text", label="label") == rows
