import sys
import unicodedata

import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tfengine.core.unicode import case_folded, nfc

ASSIGNED = [
    each for each in map(chr, range(sys.maxunicode + 1)) if unicodedata.category(each)[0] != "C"
]
# Marks of several classes, their bases, jamo, vowels in two parts and points that never compose.
ENTANGLED = (
    "aeous <\u0301\u0302\u0304\u0307\u0308\u031b\u0323\u0328\u0338\u0344\u0345\u03b1\u1ead\u212b"
    "\u1100\u1161\u11a8\uac00\u0cc6\u0cc2\u0cd5\u0915\u093c\u0958\u0f71\u0f73\u304b\u3099\0"
)


def applied(function, texts):
    return [text.decode() for text in function(tf.constant(texts, tf.string)).numpy()]


def composed(texts):
    return [unicodedata.normalize("NFC", text) for text in texts]


def test_every_character_composes_as_in_python():
    texts = [each for each in ASSIGNED if not unicodedata.is_normalized("NFD", each)]
    texts += [unicodedata.normalize("NFD", each) for each in texts]
    texts += [f"a\u0301{each}\u0323" for each in ASSIGNED if unicodedata.combining(each)]
    assert applied(nfc, texts) == composed(texts)


@given(st.lists(st.text(ENTANGLED, max_size=8), max_size=30))
def test_runs_of_marks_compose_as_in_python(texts):
    assert applied(nfc, texts) == composed(texts)


def test_a_graph_keeps_the_shape():
    traced = tf.function(nfc, input_signature=[tf.TensorSpec([None, None], tf.string)])
    assert traced([["e\u0301", ""], ["\u0301", "b"]]).numpy().tolist() == [
        ["é".encode(), b""],
        ["\u0301".encode(), b"b"],
    ]


def test_every_letter_folds_like_its_other_cases():
    words = [f"a{each}a {each}" for each in ASSIGNED if each.swapcase() != each or each.istitle()]
    folded = composed(applied(case_folded, words))
    for change in (str.lower, str.upper, str.title, str.casefold):
        assert composed(applied(case_folded, list(map(change, words)))) == folded
