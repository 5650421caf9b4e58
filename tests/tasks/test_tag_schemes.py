import itertools
import json
import re

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.support.published import publish
from tests.support.steps import prepared
from tfengine.decoding.viterbi import viterbi
from tfengine.evaluation.class_metrics import spans
from tfengine.tasks.tag_schemes import TagScheme, is_iob1

# Each scheme's tags, and a pattern for its legal sequences.
SCHEMES = {
    "iob2": ("O B-x I-x B-y I-y", r"(O |B-x (I-x )*|B-y (I-y )*)*"),
    "iob1": ("O B-x I-x I-y", r"(O |I-x ([BI]-x )*|I-y )*"),
    "io": ("O I-x I-y", r".*"),
    "bioes": ("O B-x I-x E-x S-x S-y", r"(O |S-[xy] |B-x (I-x )*E-x )*"),
    "bmes": ("B M E S", r"(S |B (M )*E )*"),
    "parts of speech": ("NN S E VB IN", r".*"),
}


@pytest.mark.parametrize("scheme", SCHEMES)
def test_the_tags_are_the_likeliest_legal_sequence(scheme):
    names, legal = SCHEMES[scheme][0].split(), re.compile(SCHEMES[scheme][1])
    scores = np.random.default_rng(0).normal(size=(20, 4, len(names))).astype(np.float32)
    lengths = np.arange(20, dtype=np.int32) % 5
    found = viterbi(scores, lengths, TagScheme(names, scheme == "iob1").transitions()).numpy()
    for row, length, tags in zip(scores, lengths, found, strict=True):
        paths = itertools.product(range(len(names)), repeat=length)
        allowed = (p for p in paths if legal.fullmatch("".join(f"{names[tag]} " for tag in p)))
        assert tuple(tags[:length]) == max(
            allowed, key=lambda p, row=row: sum(row[n, t] for n, t in enumerate(p))
        )


NAMES = ["O", "B-x", "I-x", "E-x", "S-x", 'B-"y', 'I-"y']


@given(st.lists(st.lists(st.integers(0, len(NAMES) - 1), max_size=6), max_size=3))
def test_the_entities_are_the_spans_that_are_scored(rows):
    lengths, places = list(map(len, rows)), [n for row in rows for n in range(len(row))]
    tags = tf.RaggedTensor.from_row_lengths(
        np.array([*itertools.chain(*rows)], np.int32), np.array(lengths, np.int64)
    )
    offsets = np.add.outer(np.array(places, np.int32), np.arange(2, dtype=np.int32))
    found = TagScheme(NAMES, False).entities(tags, offsets).numpy()
    for row, text in zip(rows, found, strict=True):
        wanted = spans([NAMES[tag] for tag in row])
        assert [(each["start"], each["end"], each["type"]) for each in json.loads(text)] == list(
            wanted
        )


def test_a_few_slips_do_not_make_data_iob1():
    assert not is_iob1(["B-x I-x O", "O B-y", "I-x O"])
    assert is_iob1(["I-x I-x B-x", "O I-y"])


@pytest.fixture(scope="module")
def words_of(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tagger")
    publish(folder, "bert", "base")
    config = {
        "model": {"type": "tagger", "pretrained": str(folder)},
        "data": {"train": [{"text": "a", "tags": "O"}]},
    }
    schema = prepared(folder, config).builder.schema("main")
    serve = tf.function(schema.serve, input_signature=[{"text": tf.TensorSpec([None], tf.string)}])

    def words(text):
        offsets = serve({"text": ["", "a bee", text]})["text_offsets"][2].numpy()
        return [text[start:end] for start, end in offsets if end]

    return words


def test_offsets_leave_out_the_punctuation_around_a_word(words_of):
    text = ' Ödön\u2019s  ("New\tYork"), U.S., 😀 @ann \u200b ... O\'Neil!'
    assert words_of(text) == [
        "Ödön",
        "New",
        "York",
        "U.S.",
        "😀",
        "@ann",
        "\u200b",
        "...",
        "O'Neil",
    ]


@given(st.text(st.characters(codec="utf-8") | st.sampled_from(" \n\xa0(\"a.'"), max_size=12))
def test_every_word_of_any_text_gets_one_tag(words_of, text):
    found = words_of(text)
    assert len(found) == len(text.split())
    assert all(part and part in word for part, word in zip(found, text.split(), strict=True))
