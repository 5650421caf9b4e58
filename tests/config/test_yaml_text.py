import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tfengine.config.yaml_text import MAX_DEPTH, dump_yaml, load_yaml, parse_value
from tfengine.core.errors import UsageError

CONFIG = """\
# A comment
model:
  name: "café"
  sizes:
    - 1
    - {width: 2}
rate: 1e-3
"""
DATA = {"model": {"name": "café", "sizes": [1, {"width": 2}]}, "rate": 0.001}


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("configs") / "run.yaml"

    def load(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_yaml(path)

    return load


@pytest.mark.parametrize(
    "content",
    [
        CONFIG,
        CONFIG.encode("utf-8-sig"),
        CONFIG.replace("\n", "\r\n").encode("utf-16"),
        CONFIG.replace("\n", "\t\n"),
        CONFIG.replace("rate: ", "rate:\t").replace("- 1", "- 1\t# one"),
        f"---\n{CONFIG}---\n",
    ],
    ids=["clean", "marked", "windows", "trailing tabs", "inner tabs", "markers"],
)
def test_every_way_of_saving_gives_the_same_data(load, content):
    assert load(content).data == DATA


def test_line_of_finds_the_deepest_key_that_exists(load):
    document = load(CONFIG)
    assert document.line_of(["model"]) == 2
    assert document.line_of(["model", "sizes", 1, "width"]) == 6
    assert document.line_of(["model", "sizes", 7, "width"]) == 4
    assert document.line_of(["rate", "x"]) == 7
    assert load("a:\n  0: n\n  1: p").line_of(["a", 1]) == 3
    assert document.line_of(["seed"]) is document.line_of([]) is None


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e-3", 0.001),
        ("010", 10),
        ("10_000", 10000),
        ("2024_01", "2024_01"),
        ("-.inf", -math.inf),
        ("no", "no"),
        ("%YAML 1.1\n--- [no, 010]", ["no", 10]),
        ("False", False),
        ("2024-01-02", "2024-01-02"),
        ("12:30", "12:30"),
        ("'1'", "1"),
        ("!!str 1", "1"),
        ("", None),
        ("[bleu, loss]", ["bleu", "loss"]),
        ("{factory: a.b:c}", {"factory": "a.b:c"}),
        (r'"\ud83d\ude00"', "😀"),
        ("10.00\u202fAM.csv", "10.00\u202fAM.csv"),
    ],
)
def test_values_follow_yaml_1_2(text, value):
    parsed = parse_value(text, "--set x")
    assert parsed == value and type(parsed) is type(value)


def test_a_bad_value_names_its_flag():
    with pytest.raises(UsageError, match=r"^--set x: not valid YAML.*flow sequence"):
        parse_value("[bleu, loss", "--set x")


def test_aliases_are_copies_and_merges_can_be_overridden(load):
    data = load("a: &a {x: [1], y: 2}\nb: *a\nc: {y: 3, <<: *a}\n").data
    data["a"]["x"].append(2)
    assert (data["b"], data["c"]) == ({"x": [1], "y": 2}, {"x": [1], "y": 3})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a: 1\nb: 2\na: 3", ":3: the key 'a' is also on line 1"),
        ("a:\n\tb: 1", ":2: .*not tabs"),
        ("a: 1\nb: !!python/object/apply:print []", ":2: the tag !!python"),
        ("a: !include b.yaml", ":1: the tag !include"),
        ("a: 1\nb: \u201cx\u201d", ":2: curly quotes"),
        ("a:\n\xa0\xa0b: 1", ":2: a no-break"),
        ("a:\xa01\nb: 2", ":1: a no-break"),
        ("a: 1\nb:\xa02", ":2: a no-break"),
        ("a: 1\nseed:2\nc: 3", ":3: .*key on line 2"),
        ("seed = 2", ":1: expected `key: value`"),
        ("a: {b:1}", ":1: write 'b:1' as"),
        ("a: [1, 2\nb: 3", ":2: .*flow sequence on line 1"),
        ('a: "x\nb: 3', ":2: .*quoted scalar on line 1"),
        ('a: "C:\\data"', ":1: .*unknown escape.*single quotes"),
        ("a:\n  b: 1\n c: 2", ":3: not valid YAML"),
        ("a: 1\n---\nb: 2", ":3: a second document"),
        ("a: 1\nb: \x1b", r":2: .*U\+001B"),
        ('a: "\\ud800"', ":1: .*half a character"),
        ("- a", ":1: .*not a list"),
        ("# nothing", ":1: the file is empty"),
        (b"a: 1\nb: caf\xe9\n", ":2: .*save the file as UTF-8$"),
        ("a: &a [*a]", ":1: .*levels of nesting"),
        ("a: &a 1\nb: &a [*a]", ":2: .*levels of nesting"),
        ("a: *b", ":1: .*undefined alias.*in quotes"),
        ("a:1\nb: 2", ":2: .*the one above, write `key: value`"),
        ("```\na: 1", ":1: .*Markdown fence"),
        ("a: &a {x: 1}\nb:\n  <<: *a\n  <<: *a", ":4: .*merge several"),
        ("a: &a {x: 1}\nb:\n  <<: *a\n  y: 1\n  y: 2", ":5: the key 'y' is also on line 4"),
        ("1: a\n01: b", ":2: .*duplicate key"),
        ("a: !!set {b}", ":1: the tag !!set"),
        ("a: !!bool maybe", ":1: the tag !!bool"),
    ],
)
def test_mistakes_name_line_and_fix(load, content, message):
    with pytest.raises(UsageError, match=f"run.yaml{message}"):
        load(content)


def chain_of_aliases(first, copies, length):
    lines = [f"k{n}: &k{n} [{', '.join([f'*k{n - 1}'] * copies)}]" for n in range(1, length)]
    return "\n".join([f"k0: &k0 {first}", *lines])


PAST_LIMITS = {
    "size": "# padding\n" * 100_000,
    "brackets": "a: " + "[" * 200 + "]" * 200,
    "dashes": "a:\n" + "- " * 50_000,
    "billion laughs": chain_of_aliases("lol", copies=10, length=10),
    "long laughs": chain_of_aliases("x" * 10_000, copies=10, length=4),
    "laughs under a repeated key": chain_of_aliases("lol", copies=10, length=10)
    + "\nz: {1: 1, 01: *k9}",
    "deep aliases": chain_of_aliases("x", copies=1, length=MAX_DEPTH + 1),
}


@pytest.mark.parametrize("kind", PAST_LIMITS)
def test_limits_count_aliases_too(load, kind):
    with pytest.raises(UsageError, match="passes the limit"):
        load(PAST_LIMITS[kind])


@pytest.mark.parametrize("value", ["wait...", {"a": "wait..."}, 3, None, []])
def test_dumps_end_cleanly(value):
    assert dump_yaml(value).count("\n") == 1
    assert parse_value(dump_yaml(value), "x") == value


def test_dumps_read_well():
    data = {"b": {"rate": 1e-5, "metrics": ["bleu", "no"]}, "a": [{"name": "café"}], "c": None}
    assert dump_yaml(data) == (
        'b:\n  rate: 1.0e-05\n  metrics: [bleu, "no"]\na:\n  - name: café\nc: null\n'
    )


FRAGMENTS = [
    *":-[]{},#&*!|>?%'\"\\\n\n \t\r\xa0\x85a1.",
    ": ",
    "- ",
    "<<",
    "---",
    "!!",
    "&a ",
    "*a",
]
YAML_LIKE = st.lists(st.sampled_from(FRAGMENTS), max_size=20).map("".join)
TEXT = st.text() | YAML_LIKE | st.sampled_from(["1e3", "null", "1_000", "0x1", "2024-01-02", "="])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=200)
@given(data=st.dictionaries(TEXT, VALUES, max_size=3))
def test_dumps_are_read_back(load, data):
    assert repr(load(dump_yaml(data)).data) == repr(data)


@settings(max_examples=400)
@given(content=st.binary() | YAML_LIKE | YAML_LIKE.map("a: {}".format))
def test_any_bytes_give_a_mapping_or_a_usage_error(load, content):
    try:
        assert isinstance(load(content).data, dict)
    except UsageError as error:
        assert "run.yaml:" in str(error)
