"""Letter case and accents, under every tokenizer."""

import unicodedata

import pytest
import tensorflow as tf

from tfengine.data.tokenizers.base import TokenizerOptions, VectorOptions
from tfengine.data.tokenizers.sources import VocabularySource
from tfengine.data.tokenizers.vectors import read_vectors

TYPES = ["words", "characters", "sentencepiece"]
LOWER = [
    "my card is lost",
    "die große straße",
    "οδός προς",
    "где моя карта",
    "ılık iş",  # noqa: RUF001
    "việt 한글",
]


def source(kind, generates=True, **options):
    return VocabularySource(
        "text", "data.tokenizer", TokenizerOptions(type=kind, **options), generates
    )


def learnt(kind, texts, generates=True, **options):
    return source(kind, generates, **options).learn([], texts, None)


def encoded(vocabulary, texts):
    return vocabulary.encode(tf.constant(texts)).to_list()


def written(vocabulary, texts):
    decoded = vocabulary.decode(vocabulary.encode(tf.constant(texts)))
    return [text.decode() for text in decoded.numpy()]


def decomposed(texts):
    return [unicodedata.normalize("NFD", text) for text in texts]


@pytest.mark.parametrize("supplied", [False, True])
@pytest.mark.parametrize("kind", TYPES)
def test_capitals_give_the_ids_of_lower_case(tmp_path, kind, supplied):
    if supplied:
        (tmp_path / "v").write_bytes(learnt(kind, [*LOWER, "ss"]).content)
        vocabulary = source(kind, False, lowercase=True, vocabulary=tmp_path / "v").supplied()
    else:
        vocabulary = learnt(kind, [text.title() for text in LOWER], False, lowercase=True)
    ids = encoded(vocabulary, LOWER)
    assert min(map(min, ids)) > 3
    assert encoded(vocabulary, [text.upper() for text in LOWER]) == ids
    assert encoded(vocabulary, [text.title() for text in LOWER]) == ids
    assert encoded(vocabulary, ["ILIK İŞ", "DIE GROẞE STRASSE"]) == [ids[4], ids[1]]


@pytest.mark.parametrize("kind", TYPES)
def test_generated_lower_case_keeps_its_spelling(kind):
    vocabulary = learnt(kind, LOWER, lowercase=True)
    assert written(vocabulary, ["Die Große Straße", "ΟΔΌΣ ΠΡΟΣ", LOWER[4]]) == [
        LOWER[1],
        LOWER[2],
        LOWER[4],
    ]


def test_lowercase_reads_past_a_null_character():
    assert written(learnt("words", ["a b"], lowercase=True), ["A \0 B"]) == ["a <unk> b"]


def test_lowercase_without_a_type_means_words():
    assert TokenizerOptions.model_validate({"lowercase": True}).type == "words"


@pytest.mark.parametrize("kind", TYPES)
def test_decomposed_accents_are_the_same_text(kind):
    vocabulary = learnt(kind, decomposed(LOWER))
    assert vocabulary.content == learnt(kind, LOWER).content
    assert encoded(vocabulary, decomposed(LOWER)) == encoded(vocabulary, LOWER)
    assert written(vocabulary, decomposed(LOWER)) == LOWER


def test_a_supplied_word_is_found_in_either_form(tmp_path):
    (tmp_path / "v.txt").write_text("cafe\u0301\nne\u0301\nn\u00e9\n", encoding="utf-8")
    texts = ["caf\u00e9 cafe\u0301 ne\u0301"]
    words = source("words", vocabulary=tmp_path / "v.txt").supplied()
    assert encoded(words, texts) == [[4, 4, 6]]
    words = source("words", vocabulary=tmp_path / "v.txt", normalize=False).supplied()
    assert encoded(words, texts) == [[1, 4, 5]]


def test_a_word_whose_spelling_was_merged_keeps_its_vector(tmp_path):
    words = ["straße", "\u0131l\u0131k", "İş", "cafe\u0301", "οδός"]
    lines = [f"{word} {number}\n" for number, word in enumerate(words)]
    (tmp_path / "vectors").write_text("".join(lines), encoding="utf-8")
    vocabulary = learnt("words", words, generates=False, lowercase=True)
    found = read_vectors(VectorOptions(file=tmp_path / "vectors"), "key", vocabulary.tokens())
    by_id = dict(zip(found.positions + 4, found.values[:, 0], strict=True))
    assert [by_id[id_] for (id_,) in encoded(vocabulary, words)] == [0, 1, 2, 3, 4]
