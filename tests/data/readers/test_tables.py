import json

import pytest

from tfengine.core.errors import UsageError
from tfengine.data.readers.options import SplitOptions
from tfengine.data.readers.split import read_rows

NAMED = {"text": "sentence", "label": "gold_label"}
PLACED = {"source": 0, "target": 1}
ROWS = [("Yes, well", "good"), ("no", "bad")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'sentence,gold_label\n"Yes, well",good\nno,bad\n'),
        ("a.CSV", "sentence;gold_label\r\nYes, well;good\r\nno;bad"),
        ("a.csv", "sep=:\nsentence:gold_label\nYes, well:good\nno:bad\n"),
        ("a.csv", ' Gold Label ,id,SENTENCE\ngood,1,"Yes, well"\nbad,2,no\n'),
        ("a.csv", 'Reviews, 2024,\n,,\nsentence,gold_label,\n"Yes, well",good,\n\nno,bad,\n,,\n'),
        ("a.csv", 'gold_label, "sentence"\ngood, "Yes, well"\nbad, no\n'),
        ("a.csv", 'sentence,gold_label\n"Yes, well",good\nsentence,gold_label\nno,bad\n'),
        ("a.csv", 'sentence,gold_label,note\n"Yes, well",good\nno,bad,why\n'),
        ("a.txt", "Title\n\nsentence\tgold_label\nYes, well\tgood\n\t\nno\tbad\t\n"),
        ("a.tsv", '"sentence"\t"gold_label"\n"Yes, well"\t"good"\n"no"\t"bad"\n'),
        ("a.jsonl", "\n\n".join(json.dumps({"Sentence": a, "goldLabel": b}) for a, b in ROWS)),
    ],
)
def test_named_columns_are_found_however_the_table_was_saved(read, name, content):
    assert read(name, content, **NAMED) == ROWS


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.tsv", "Yes, well\tgood\nno\tbad\n", {}),
        ("a.csv", "Yes, well;good\nno;bad\n", {}),
        ("a.csv", "Yes, well\tgood\nno\tbad\n", {}),
        ("a.csv", 'Title\nSource,Target\n"Yes, well",good\nno,bad\n', {}),
        ("a.tsv", "en\tde\nYes, well\tgood\nno\tbad\n", {}),
        ("a.tsv", "Title\t\nthis\tthat\nYes, well\tgood\nno\tbad\n", {"header": True}),
        ("a.txt", "Yes, well ||| good\nno ||| bad\n", {"separator": " ||| "}),
        ("a.csv", "Yes, well\tgood\nno\tbad\n", {"separator": "\\t"}),
        ("a.tsv", "Yes, well\tgood\nno\tbad\tnote\n", {"ragged": True}),
        ("a.dat", '["Yes, well", "good"]\n["no", "bad"]\n', {"format": "jsonl"}),
    ],
)
def test_columns_by_position(read, name, content, options):
    assert read(name, content, **PLACED, **options) == ROWS


def test_a_position_in_quotes_is_a_name_first(read):
    assert read("a.tsv", "a\tb\n", text="1") == [("b",)]
    assert read("a.tsv", "1\t0\na\tb\n", text="1") == [("a",)]


def test_a_skipped_header_is_announced_and_can_be_kept(read, notices):
    assert read("a.tsv", "source\ttarget\na\tb\n", **PLACED) == [("a", "b")]
    assert "data.train.header" in notices.text
    assert len(read("a.tsv", "source\ttarget\na\tb\n", **PLACED, header=False)) == 2


def test_a_name_above_many_numbers_is_a_header(read):
    assert read("a.tsv", "remark\tstars\n" + "fine\t4\n" * 10, **PLACED) == [("fine", "4")] * 10


def test_ordinary_first_rows_get_no_remark(read, notices):
    read("a.tsv", "a\ta\n" + "a b c\tc b a\n" * 20, **PLACED)
    read("a.tsv", 'great\tpos\n"Dull" film\tneg\n' + "a fine film\tpos\n" * 5, **PLACED)
    assert not notices.text


def test_quotes_are_text_in_tsv_and_syntax_in_csv(read):
    assert read("a.tsv", '"a\tb\nc"\t"d" e\n', **PLACED) == [('"a', "b"), ('c"', '"d" e')]
    assert read("a.csv", '"a\r\n\r\n""b""",c\rd\r\n', **PLACED) == [('a\n\n"b"', "c\rd")]


def test_commas_are_text_below_a_header_of_one_column(read):
    assert read("a.csv", 'text\na, b\n"c, d"\ne; f', text="text") == [
        ("a, b",),
        ("c, d",),
        ("e; f",),
    ]


def test_rows_know_their_first_line(tmp_path):
    (tmp_path / "a.csv").write_text('sep=,\n\ntext,label\n"a\nb",\n\nc,d\n')
    split = SplitOptions(file=tmp_path / "a.csv", text="text", label="label")
    assert list(read_rows(split, ["label", "text"], "key")) == [(4, ("", "a\nb")), (7, ("d", "c"))]


def test_a_long_cell_is_read(read):
    assert read("a.csv", f'"{"x" * 600_000}",b\n', **PLACED) == [("x" * 600_000, "b")]


@pytest.mark.parametrize("name", ["a.tsv", "a.csv", "a.jsonl"])
def test_an_empty_table_has_no_rows(read, name):
    assert read(name, "\n", **NAMED) == read(name, "", **PLACED) == []


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("3", "3"),
        ("2.5", "2.5"),
        ("true", "true"),
        ("null", ""),
        ("NaN", ""),
        ('["a", "b"]', "a b"),
        ("[[1,2],[3,4]]", "[[1, 2], [3, 4]]"),
        (r'"\ud83d\ude00 \ud83d"', "😀 \ufffd"),
    ],
)
def test_json_values_become_text(read, value, text):
    assert read("a.jsonl", f'{{"x": {value}}}', text="x") == [(text,)]


def test_a_dotted_key_reaches_into_an_object(read):
    assert read("a.jsonl", '{"pair": {"en": "a"}}', text="pair.en") == [("a",)]


@pytest.mark.parametrize(
    ("name", "content", "columns", "message"),
    [
        ("a.tsv", "a\tb\nc\td\ne\n", PLACED, ":3: too few columns"),
        ("a.tsv", "a,b\n", PLACED, ":1: too few columns.*data.train.separator"),
        ("a.tsv", "a\tb\n", {"text": 2}, "count from 0"),
        ("a.tsv", "Title\na\tb\nc\td\n", PLACED, ":1: .*data.train.header"),
        ("a.tsv", "a\tb\tc\nd\te\nf\tg\n", PLACED, ":1: 3 columns.*data.train.ragged"),
        ("a.tsv", 'a"\tb\n"c\td"\te\n', PLACED, ":2: 3 columns.*data.train.quoted"),
        ("a.csv", "a,b\nc,d\ne\n", {"text": 0}, ":3: 1 column, but most rows have 2"),
        ("a.csv", "sentence,gold_label\nYes, well,good\n", NAMED, ":2: 3 columns.*double quotes"),
        ("a.csv", 'a,b\nc,"d\ne,f\n', PLACED, ":2: .*never closed.*data.train.quoted"),
        ("a.csv", '"sentence,gold_label\n', NAMED, ":1: .*never closed"),
        ("a.csv", 'a,b\n"c" d,e\n', PLACED, ":2: .*data.train.quoted"),
        ("a.csv", "a;1,5\nb;2,5\n", PLACED, "both ',' and ';'.*data.train.separator"),
        ("a.tsv", "remark\tstars\nfine\t4\nbad\t1\n", PLACED, ":1: .*data.train.header"),
        ("a.tsv", "body\tmy_label\n" + "a\tx\nb\ty\n" * 5, PLACED, ":1: .*data.train.header"),
        ("a.csv", "T\nsentense;gold_label\na;b\n", NAMED, ":2: .*mean 'sentense'.*train.text"),
        ("a.csv", "sentence,sentence,gold_label\n", NAMED, "columns 0 and 1"),
        ("a.jsonl", '{"x": 1}\n{"x": ', {"text": "x"}, ":2: not valid JSON"),
        ("a.jsonl", '{"txt": 1}', {"text": "text"}, ":1: .*did you mean 'txt'"),
        ("a.jsonl", '{"x": 1, "x": 2}', {"text": "x"}, "appears twice"),
        ("a.jsonl", '{"x": {"en": "a"}}', {"text": "x"}, "such as 'x.en'"),
        ("a.jsonl", "3", {"text": "x"}, "expected an object"),
    ],
)
def test_broken_or_ambiguous_tables_name_line_and_fix(read, name, content, columns, message):
    with pytest.raises(UsageError, match=message):
        read(name, content, **columns)


@pytest.mark.parametrize("depth", [101, 100_000])
def test_deep_json_is_refused(read, depth):
    with pytest.raises(UsageError, match="100 levels"):
        read("a.jsonl", "[" * depth + "]" * depth, text=0)


def test_an_open_quote_does_not_swallow_a_large_file(read):
    with pytest.raises(UsageError, match=":2: a quote is still open"):
        read("a.csv", 'a,b\nc,"d\n' + ("x" * 999 + "\n") * 6000, **PLACED)


@pytest.mark.parametrize("columns", [NAMED, PLACED])
def test_a_table_on_one_line_is_refused(read, columns):
    with pytest.raises(UsageError, match=":1: more columns than the limit"):
        read("a.csv", "a,b," * 6000, **columns)
