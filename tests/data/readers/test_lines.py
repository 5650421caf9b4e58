import bz2
import gzip
import io
import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfengine.core.errors import UsageError
from tfengine.data.readers.lines import MAX_LINE_CHARACTERS, read_lines, stream_lines

LINES = ["A café.", "", "  上 and 😀\tend ", "last"]
TEXT = "\n".join(LINES) + "\n"


class Pipe:
    """Hands over the given pieces one at a time, and can neither seek nor peek."""

    def __init__(self, pieces):
        self._pieces = iter(pieces)

    def read(self, size):
        return next(self._pieces, b"")


def lines_of(data, **options):
    return list(stream_lines(io.BytesIO(data), "in.txt", **options))


def in_pieces(data, size):
    return Pipe(data[start : start + size] for start in range(0, len(data), size))


SAVED = {
    "clean": TEXT.encode(),
    "no final newline": TEXT[:-1].encode(),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "doubled cr": TEXT.replace("\n", "\r\r\n").encode(),
    "cr": TEXT.replace("\n", "\r").encode(),
    "ctrl-z": TEXT.encode() + b"\x1a",
    "joined marks": "".join(f"\ufeff{line}\n" for line in LINES).encode(),
}
for name in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"):
    SAVED[f"marked {name}"] = f"\ufeff{TEXT}".encode(name)


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize("piece_size", [1, 3, 4096])
def test_every_way_of_saving_gives_the_same_lines(form, piece_size):
    assert list(stream_lines(in_pieces(SAVED[form], piece_size), "pipe")) == LINES


GZIP = gzip.compress(TEXT.encode())


@pytest.mark.parametrize(
    "data",
    [
        GZIP,
        gzip.compress(TEXT.encode()[:6]) + gzip.compress(TEXT.encode()[6:]),
        gzip.compress(TEXT.encode("utf-16")),
    ],
    ids=["one member", "two members", "utf-16"],
)
def test_a_file_named_gz_is_unpacked(tmp_path, data):
    (tmp_path / "in.gz").write_bytes(data)
    assert list(read_lines(tmp_path / "in.gz")) == LINES


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (GZIP[:-6], "cut off"),
        (GZIP[:-8] + bytes(8), "damaged"),
        (gzip.compress(GZIP), "twice"),
        (TEXT.encode(), "if it is plain text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_gzip_is_refused(tmp_path, data, message):
    (tmp_path / "in.gz").write_bytes(data)
    with pytest.raises(UsageError, match=rf"in\.gz:\d: .*{message}"):
        list(read_lines(tmp_path / "in.gz"))


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_wide_encoding_without_a_mark_must_be_named_in_full(encoding):
    data = TEXT.encode(encoding)
    assert lines_of(data, encoding=encoding) == LINES
    for stated in (None, encoding[:6]):
        with pytest.raises(UsageError, match=r"in\.txt:1: .*(utf-16-le|BOM)"):
            lines_of(data, encoding=stated)


def test_only_a_line_feed_ends_a_line():
    line = "a\rb\x0bc\x0cd\x1ce\x85f\u2028g"
    assert lines_of(f"{line}\r\nnext".encode()) == [line, "next"]


@pytest.mark.parametrize(("data", "lines"), [(b"", []), (b"\n", [""]), (b"\xef\xbb\xbf", [])])
def test_files_without_text(data, lines):
    assert lines_of(data) == lines


def test_a_line_is_yielded_before_the_next_arrives():
    def typed():
        yield b"a\n"
        pytest.fail("waited for more")

    assert next(stream_lines(Pipe(typed()), "pipe")) == "a"


def test_a_wrong_encoding_names_the_line_and_the_option():
    data = b"fine\n" * 30_000 + "café\n".encode("cp1252")
    with pytest.raises(UsageError, match=r"in.txt:30001: .*UTF-8.*data\.dev\.encoding"):
        lines_of(data, option="data.dev.encoding")
    assert lines_of(data, encoding="cp1252")[-1] == "café"


def test_a_mark_overrules_the_option_and_unmarked_utf8_gets_a_warning(notices):
    assert lines_of("café".encode("utf-8-sig"), encoding="latin-1") == ["café"]
    assert not notices.text
    lines_of("café".encode(), encoding="latin-1")
    assert "looks like UTF-8" in notices.text


@pytest.mark.parametrize(
    ("data", "encoding", "message"),
    [
        (GZIP, None, "not named .gz"),
        (bz2.compress(b"a"), None, "not by gzip"),
        (b"PK\x03\x04\x14\x00", None, "xlsx"),
        (b"first line\nsecond\x00line\n", None, ":2: .*a zero byte"),
        (b"a\rb\r\xff", None, ":3: .*UTF-8"),
        (b"a\ncaf\xc3", None, ":2: .*UTF-8"),
        (b"+2AA-\n", "utf-7", "not valid UTF-7"),
        (b"a", "klingon", "unknown encoding"),
        (b"a", "hex", "unknown encoding"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_their_cause(data, encoding, message):
    with pytest.raises(UsageError, match=message):
        lines_of(data, encoding=encoding)


@pytest.mark.parametrize(("start", "line"), [(b"x", 1), (b"a\nb\n", 3)])
def test_an_endless_line_is_refused(start, line):
    endless = Pipe(itertools.chain([start], itertools.repeat(b"x" * 60_000)))
    with pytest.raises(UsageError, match=f"pipe:{line}: .*limit"):
        list(stream_lines(endless, "pipe"))


def test_a_line_at_the_limit_is_read():
    assert len(lines_of(b"x" * MAX_LINE_CHARACTERS + b"\ny")) == 2


def test_a_large_file_of_carriage_returns_is_read_but_may_not_change_its_mind():
    data = (b"x" * 999 + b"\r") * 6000
    assert len(lines_of(data)) == 6000
    with pytest.raises(UsageError, match="one kind of line ending"):
        lines_of(data + b"\n")


def test_paths_that_are_no_file(tmp_path):
    (tmp_path / "train.en.gz").touch()
    with pytest.raises(UsageError, match=r"no such file; did you mean train\.en\.gz"):
        list(read_lines(tmp_path / "train.en"))
    with pytest.raises(UsageError, match="no folder"):
        list(read_lines(tmp_path / "gone" / "a"))
    with pytest.raises(UsageError, match="is a folder"):
        list(read_lines(tmp_path))


@given(
    st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\n\r\0\ufeff"))),
    st.sampled_from(["utf-8-sig", "utf-16", "utf-32"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.integers(1, 9),
)
def test_written_lines_are_read_back(lines, encoding, ending, piece_size):
    data = "".join(line + ending for line in lines).encode(encoding)
    assert list(stream_lines(in_pieces(data, piece_size), "pipe")) == lines


@given(
    st.sampled_from([b"", b"\xff\xfe", b"\xfe\xff", b"\xff\xfe\0\0", gzip.compress(b"a")[:10]]),
    st.binary(),
    st.sampled_from([None, "cp1252", "utf-16", "utf-7", "shift_jis", "iso2022_jp"]),
)
def test_any_bytes_give_lines_or_a_usage_error(start, data, encoding):
    try:
        lines = lines_of(start + data, encoding=encoding)
    except UsageError as error:
        assert str(error).startswith("in.txt:")
    else:
        assert b"\n" not in "".join(lines).encode()
