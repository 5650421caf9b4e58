"""What comes back from SentencePiece ids."""

import io
import unicodedata

import pytest
import sentencepiece
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.data.tokenizers.test_cleaning import encoded, learnt, source, written
from tests.support.runs import pairs
from tfengine.core.spec import RESERVED_IDS
from tfengine.data.tokenizers import piece_learning
from tfengine.data.tokenizers.coverage import unknown_share

ENGLISH = [text for text, _ in pairs(100)]
TARGETS = [
    "你好，世界！",  # noqa: RUF001
    "，！？：（）",  # noqa: RUF001
    "می\u200cخواهم",  # noqa: RUF001
    "if x:    return ½",
    "    def f():\r\n\t\treturn 1 \n",
    " one space",
    "▁ a▁b ▁▁ \ufdd0\ufdd1\ufdd0▁",
    "<unk> </s> <0x41> ⁇ \0 \ufeff \ufffd \u00a0 ﬁ ²",
]
AWKWARD = st.sampled_from([*" \t\n▁\ufdd0\ufdd1\u0301e", "ant", "  "])
TEXTS = st.lists(AWKWARD | st.characters(codec="utf-8"), max_size=10).map("".join)


@pytest.fixture(scope="module", params=["bpe", "unigram"])
def english(request):
    return learnt("sentencepiece", ENGLISH, size=40, algorithm=request.param)


def theirs(folder, **options):
    """Returns the path of a model that the library learnt, and the library's own reading of it."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(ENGLISH), model_writer=model, vocab_size=25, minloglevel=2, **options
    )
    (folder / "their.model").write_bytes(model.getvalue())
    return folder / "their.model", sentencepiece.SentencePieceProcessor(
        model_proto=model.getvalue()
    )


@pytest.mark.parametrize("algorithm", ["bpe", "unigram"])
def test_targets_come_back_as_written(algorithm):
    pieces = learnt("sentencepiece", [*ENGLISH, *TARGETS * 3], algorithm=algorithm)
    assert written(pieces, TARGETS) == TARGETS
    library = sentencepiece.SentencePieceProcessor(model_proto=pieces.content)
    assert encoded(pieces, TARGETS) == library.encode(TARGETS)
    assert library.decode(encoded(pieces, TARGETS)) == TARGETS


def test_a_small_vocabulary_writes_what_it_never_saw(english):
    assert written(english, TARGETS) == TARGETS


@given(texts=st.lists(TEXTS.filter(str.strip), min_size=1, max_size=8))
def test_any_text_comes_back_composed(english, texts):
    assert written(english, texts) == [unicodedata.normalize("NFC", text) for text in texts]


def test_without_normalize_even_decomposed_accents_come_back():
    texts = [*TARGETS, "e\u0301 \u212b"]
    assert written(learnt("sentencepiece", ENGLISH, size=30, normalize=False), texts) == texts


def test_a_character_outside_the_sample_comes_back(monkeypatch):
    monkeypatch.setattr(piece_learning, "_MOST_TEXTS", 20)
    rare = [f"ant {chr(point)}" for point in range(0x4E00, 0x4E64)]
    pieces = learnt("sentencepiece", rare)
    assert pieces.size < 256 + len(rare) and written(pieces, rare) == rare


def test_bytes_leave_a_small_size_its_words_and_a_stray_space_leaves_them_whole():
    pieces = learnt("sentencepiece", ENGLISH, size=45)
    (ant, bee), stray, (space, _) = encoded(pieces, ["ant bee", "ant  bee ", "!"])
    assert pieces.size == 45 + 256 and stray == [ant, space, bee, space]


def test_indentation_is_one_piece():
    pieces = learnt("sentencepiece", [f"if x:\n        {text}" for text in ENGLISH])
    flush, indented = encoded(pieces, ["x:\n", "x:\n        "])
    assert len(indented) == len(flush) + 1


@pytest.mark.parametrize("content", [b"\xe4\xbd", b"\xff", b"\xed\xa0\x80", b"\xe4\xbd\xa0\x80"])
def test_bytes_that_spell_no_character_decode_to_valid_text(english, content):
    ids = [RESERVED_IDS + byte for byte in b"a" + content + b"b"]
    (text,) = english.decode(tf.ragged.constant([ids])).numpy()
    assert "\ufffd" in text.decode()
    assert text.decode().replace("\ufffd", "") == f"a{content.decode(errors='ignore')}b"


def test_a_run_that_writes_no_text_ignores_spacing_and_width():
    pieces = learnt("sentencepiece", ENGLISH, generates=False, size=40)
    plain, untidy = encoded(pieces, ["ant bee", " \uff41nt \u00a0\tbee\n"])
    assert untidy == plain and pieces.size == 40


@pytest.mark.parametrize("lowercase", [False, True])
@pytest.mark.parametrize("kind", ["control_symbols", "user_defined_symbols"])
def test_a_supplied_symbol_is_one_piece(tmp_path, kind, lowercase):
    path, library = theirs(tmp_path, **{kind: ["<2de>", "[FR]"]})
    pieces = source("sentencepiece", vocabulary=path, lowercase=lowercase).supplied()
    (ids,) = encoded(pieces, ["<2de> ant[FR]"])
    spelt = written(pieces, ["<2de> ant[FR]"])
    assert spelt == ["<2de> ant[fr]" if lowercase else "<2de> ant[FR]"]
    assert ids[1] == RESERVED_IDS and ids[-1] == RESERVED_IDS + 1
    assert pieces.size == len(library) + 1  # It lacks padding.


def test_without_normalize_a_supplied_model_has_the_librarys_ids(tmp_path):
    path, library = theirs(tmp_path, control_symbols=["<2de>"])
    pieces = source("sentencepiece", vocabulary=path, normalize=False).supplied()
    texts = ["<2de> ant", "ge\u0301nu  bee"]
    assert encoded(pieces, texts) == [[id_ or 1 for id_ in row] for row in library.encode(texts)]
    assert pieces.size == len(library)


def test_one_unknown_piece_counts_for_all_its_letters(tmp_path, english):
    supplied = source("sentencepiece", vocabulary=theirs(tmp_path)[0]).supplied()
    for pieces in (supplied, english):
        assert unknown_share(pieces, ["ant, λέξεις μία", "..."]) == 9 / 12
