"""The cells of CSV output."""

import csv
import io
import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfengine.data.readers.rows import TableRow
from tfengine.inference.tables import SubmissionWriter, TableWriter, as_cell, names_beside

NUMBERS = ["-7", "-.5", "-1,5", " -3", "-3 ", "+4.", "-1,234.50", "-1.234,50", "-1 234", "-1'234"]
NUMBERS += ["-12,34,567", "-2E-3", "-5%", "-5 %", "-$5.20", "-5,20 €", "-inf", "-", "+", "--"]
FORMULAS = ["=1+1", "=5", "-1+2", "-2-3", "+49 30 1234", "-A1", "@SUM(1)", " =1", "\t-1", "-e5"]
FORMULAS += ["-1e", "- hello", "-5\n=1", "-1|'/C calc'!A0", "-$A$1", "+-1*2", "-1/2"]


def test_numbers_stay_as_written_and_formulas_become_text():
    assert list(map(as_cell, NUMBERS)) == NUMBERS
    assert list(map(as_cell, FORMULAS)) == [f"'{each}" for each in FORMULAS]


@given(
    number=st.floats(allow_nan=False, allow_infinity=False),
    spelling=st.sampled_from(["", "+", "e", "+.3E", ",.2f", ".1%", "12.1f", "<12.0f"]),
    decimal_comma=st.booleans(),
)
def test_any_number_stays_and_no_sum_does(number, spelling, decimal_comma):
    text = format(number, spelling)
    text = text.translate(str.maketrans(",.", ".,")) if decimal_comma else text
    assert as_cell(text) == text
    assert as_cell(f"-1+{text}") == f"'-1+{text}"


def test_what_is_not_finite_is_empty_or_null():
    file, cells = io.StringIO(), {"a": float("-inf"), "b": float("nan"), "c": [float("-inf"), -1]}
    TableWriter(file, "in", cells, ["value"], ())(TableRow(1, (), cells), {"value": -2.5})
    assert file.getvalue().splitlines() == ["a,b,c,value", ',,"[null, -1]",-2.5']


@given(st.sets(st.sampled_from(["label", "input_label", "input_input_label", "id", 0])))
def test_no_column_is_lost_to_an_output(columns):
    names = names_beside(columns, ["label"])
    assert len({*names, "label"}) == len(columns) + 1
    for column, name in zip(columns, names, strict=True):
        assert name == str(column) or (column == "label" and name.endswith("input_label"))


@pytest.mark.parametrize(("id_", "written"), [("-x7_Q", "-x7_Q"), ("-f(1)", "'-f(1)"), (-3, "-3")])
def test_a_submission_keeps_its_ids(id_, written):
    file = io.StringIO()
    write = SubmissionWriter(file, ["id", "label"], ["id"], itertools.count(), "label")
    write(TableRow(1, (), {"id": id_}), {"label": "a"})
    assert list(csv.reader(file.getvalue().splitlines()))[1] == [written, "a"]
