import pytest

from tfengine.core.errors import UsageError
from tfengine.data.readers.options import SplitOptions
from tfengine.data.readers.split import read_rows


@pytest.fixture
def read(tmp_path):
    def read(source, target, fields=("source", "target"), **options):
        (tmp_path / "a.en").write_bytes(source.encode())
        (tmp_path / "a.de").write_bytes(target.encode())
        split = SplitOptions(source=tmp_path / "a.en", target=tmp_path / "a.de", **options)
        return list(read_rows(split, fields, "data.dev"))

    return read


def test_lines_are_paired_in_the_order_of_the_fields(read):
    rows = read("a\rb\r\n\r\n\r\nd\r\n", "A\nB\n\nD", fields=("target", "source"))
    assert rows == [(1, ("A", "a\rb")), (2, ("B", "")), (3, ("", "")), (4, ("D", "d"))]


@pytest.mark.parametrize("ending", ["", "\n", "\n\n", "\n \n\n"])
def test_blank_lines_at_the_end_do_not_matter(read, ending):
    assert read("a\nb" + ending, "A\nB\n\n") == [(1, ("a", "A")), (2, ("b", "B"))]


@pytest.mark.parametrize("ending", ["", "\n\n\n"])
def test_different_counts_name_both_files(read, ending):
    with pytest.raises(UsageError, match=r"data.dev: .*a.en has 100 lines.*a.de has 99 lines"):
        read("a\n" * 100, "A\n" * 99 + ending)


def test_a_last_pair_with_an_empty_side_may_hide_a_missing_line(read):
    with pytest.raises(UsageError, match=r"a\.de is blank from line 2.*data\.dev\.as_written"):
        read("a\nb\n", "B\n\n")
    assert read("a\nb\n", "A\n\n", as_written=True)[-1] == (2, ("b", ""))


def test_a_missing_field_names_its_key(read):
    with pytest.raises(UsageError, match=r"data\.dev\.label is missing"):
        read("a", "A", fields=["label"])
