import csv
import io
import os
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfengine.core.errors import UsageError
from tfengine.data.readers.inputs import read_inputs
from tfengine.data.readers.options import SplitOptions
from tfengine.data.readers.split import read_rows

PLACED = {"source": 0, "target": 1}
FILLER = [(f"row {number}.", "b") for number in range(300)]
TEXT = st.lists(st.sampled_from([*'"\t\n ,', "a", "b."]), max_size=6).map("".join)


def written(rows, quoting=csv.QUOTE_MINIMAL):
    """pandas writes through `csv` too."""
    text = io.StringIO()
    csv.writer(text, delimiter="\t", quoting=quoting).writerows(rows)
    return text.getvalue()


def plain(rows):
    return "".join("\t".join(row) + "\n" for row in rows)


@pytest.mark.parametrize("before", [1, 300])
@pytest.mark.parametrize("cell", ['he said "no"', '"no"', "two\nlines", "a\ttab"])
def test_a_quoted_cell_is_read_wherever_it_comes(tmp_path, before, cell):
    rows = [*FILLER[:before], (cell, "  indented"), ("the end.", "b")]
    (tmp_path / "a.tsv").write_text(written(rows), newline="")
    found = list(read_rows(SplitOptions(file=tmp_path / "a.tsv", **PLACED), list(PLACED), "key"))
    assert [row.texts for row in found] == rows
    assert found[-1].line == len(rows) + cell.count("\n")


@given(
    rows=st.lists(st.tuples(TEXT.map("x{}".format), TEXT), max_size=5),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_csv_writes_with_tabs_is_read_back(tmp_path_factory, rows, quoting):
    rows, path = [('say "a".', " b"), *rows], tmp_path_factory.getbasetemp() / "quoted.tsv"
    path.write_text(written(rows, quoting), newline="")
    split = SplitOptions(file=path, **PLACED)
    assert [row.texts for row in read_rows(split, list(PLACED), "key")] == rows


@pytest.mark.parametrize(
    "content",
    [
        '"Yes, well"\tgood\nno\tbad\n',
        '"text"\t"label"\n"Yes, well"\t"good"\n"no"\t"bad"\n',
        'text\tlabel\n"Yes, well"\tgood\n"no"\tbad\n',
    ],
    ids=["excel", "r", "texts only"],
)
def test_quotes_that_hold_no_quote_are_removed_too(read, content):
    assert read("a.tsv", content, text=0, label=1) == [("Yes, well", "good"), ("no", "bad")]


@pytest.mark.parametrize(
    "rows",
    [
        [('"Go!"', "a"), ("Come.", "b"), ("Stay.", "c")],
        [('"Go, now!"', "a"), ("Come, then.", "b"), ("Stay.", "c")],
        [('"It begins here.', "a"), ('It ends here."', "b")],
        [("a docstring.", '"""Hi."""'), ("print it.", 'print("a")'), ("set it.", 'x = ""')],
        [*FILLER, ('"Go!"', "a")],
    ],
)
def test_quotes_that_no_program_would_write_stay_in_the_text(read, rows):
    assert read("a.tsv", plain(rows), **PLACED) == rows


def test_a_quoted_cell_may_span_the_end_of_what_is_looked_at(read, monkeypatch):
    monkeypatch.setattr("tfengine.data.readers.head._CHARACTERS_TO_JUDGE_QUOTES", 20)
    rows = [*FILLER, ('a "b"', "c"), ("line\n" * 20, "d")]
    assert read("a.tsv", written(rows), **PLACED) == rows


@pytest.mark.parametrize("before", [0, 300])
def test_a_mixture_is_refused_until_the_config_decides(read, before):
    content = plain([*FILLER[:before], ('a 5" nail', "b"), ('"say ""no"""', "c")])
    with pytest.raises(UsageError, match=rf"a\.tsv:{before + 2}: .*data\.train\.quoted"):
        read("a.tsv", content, **PLACED)
    assert read("a.tsv", content, **PLACED, quoted=True)[-1] == ('say "no"', "c")
    assert read("a.tsv", content, **PLACED, quoted=False)[-1] == ('"say ""no"""', "c")


@pytest.mark.parametrize(("as_written", "text"), [(None, 'a "b"'), (True, '"a ""b"""')])
def test_prediction_reads_quotes_as_training_did(tmp_path, read, as_written, text):
    options = {"text": "text", "label": "label", "as_written": as_written}
    assert read("a.tsv", written([("text", "label"), ('a "b"', "c")]), **options) == [(text, "c")]
    for name in ("train.tsv", "train.csv"):
        training = SplitOptions(file=name, **options)
        (row,) = read_inputs(tmp_path / "a.tsv", training, ["text"]).rows
        assert row.texts == (text,)


@pytest.mark.parametrize("before", [0, 300])
def test_a_quoted_row_from_a_pipe_is_read_without_waiting_for_more(before):
    reading, writing = os.pipe()
    training = SplitOptions(file="train.tsv", source="source", target="target")
    os.write(writing, written([("source", "target"), *FILLER[:before], ('a "b"', "c")]).encode())
    with ThreadPoolExecutor() as pool:
        rows = pool.submit(lambda: read_inputs(Path(f"/dev/fd/{reading}"), training, ["source"]))
        last = pool.submit(lambda: next(islice(rows.result().rows, before, None)))
        try:
            assert last.result(timeout=10).texts == ('a "b"',)
        finally:
            os.close(writing)
            os.close(reading)


def test_a_cell_of_a_lone_column_may_span_lines(read):
    rows = [("line one\nline two",), ("hi",)]
    assert read("a.tsv", written([("text",), *rows]), text="text") == rows
    with pytest.raises(UsageError, match=r"a\.tsv:1: .*one cell or several.*data\.train\.quoted"):
        read("a.tsv", written(rows), text=0)
