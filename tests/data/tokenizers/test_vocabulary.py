import io
import sys

import numpy as np
import pytest
import sentencepiece
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.support.runs import pairs
from tfengine import UsageError
from tfengine.core.spec import DEFAULT_IDS, RESERVED_IDS
from tfengine.data.corpus import Corpus
from tfengine.data.examples import Examples
from tfengine.data.fields import TextField
from tfengine.data.schema import Schema
from tfengine.data.tokenizers.base import TokenizerOptions
from tfengine.data.tokenizers.pieces import SentencePieceTokenizer
from tfengine.data.tokenizers.sources import VocabularySource
from tfengine.data.tokenizers.tokens import CharacterTokenizer, WordTokenizer

TEXTS = st.lists(st.text(max_size=12).filter(str.strip), min_size=1, max_size=4)
SENTENCES = [source for source, _ in pairs(200)] + ["Größe – naïve 猫"]  # noqa: RUF001


def encoded(vocabulary, texts):
    return vocabulary.encode(tf.constant(texts)).to_list()


def round_trip(vocabulary, texts):
    decoded = vocabulary.decode(vocabulary.encode(tf.constant(texts)))
    return [text.decode() for text in decoded.numpy()]


def source(**options):
    return VocabularySource("text", "data.tokenizer", TokenizerOptions(**options))


@given(TEXTS)
def test_words_split_as_python_does(texts):
    assert round_trip(WordTokenizer.learn(texts, None), texts) == [
        " ".join(t.split()) for t in texts
    ]


def test_every_kind_of_white_space_splits_words():
    spaces = [chr(code) for code in range(sys.maxunicode + 1) if chr(code).isspace()]
    assert encoded(WordTokenizer(["a"]), [f"a{space}a" for space in spaces]) == [[4, 4]] * len(
        spaces
    )


@given(TEXTS)
def test_characters_keep_everything(texts):
    assert round_trip(CharacterTokenizer.learn(texts, None), texts) == texts


@given(
    texts=TEXTS,
    kind=st.sampled_from([("words", WordTokenizer), ("characters", CharacterTokenizer)]),
)
def test_a_stored_vocabulary_reads_back_the_same(tmp_path_factory, texts, kind):
    folder, learnt = tmp_path_factory.getbasetemp(), kind[1].learn(texts, None)
    source(type=kind[0]).stored_path(folder, "v").write_bytes(learnt.content)
    assert encoded(source(type=kind[0]).stored(folder, "v"), texts) == encoded(learnt, texts)


def test_reserved_spellings_in_text_neither_repeat_nor_end_a_sentence():
    text = "a <unk> </s> <pad> <s> b"
    words = WordTokenizer.learn([text], None)
    listed = words.content.decode().split()
    assert len(listed) == len(set(listed)) == words.size - RESERVED_IDS
    (ids,) = encoded(words, [text])
    assert [id_ for id_ in ids if id_ < RESERVED_IDS] == [DEFAULT_IDS.unknown]
    assert round_trip(words, [text]) == [text]
    (ids,) = encoded(SentencePieceTokenizer.learn([*SENTENCES, text], 100, "bpe", "key"), [text])
    assert not {0, DEFAULT_IDS.start, DEFAULT_IDS.end} & set(ids)


def test_the_size_keeps_the_commonest_tokens():
    words = WordTokenizer.learn(["c b b a a a"], RESERVED_IDS + 2)
    assert round_trip(words, ["a b c"]) == ["a b <unk>"]


def test_a_repeated_entry_is_refused_with_both_lines(tmp_path):
    (tmp_path / "v.txt").write_text("a\nb\n\nb\n")
    with pytest.raises(UsageError, match=r"v\.txt lists 'b' twice, on lines 2 and 4"):
        source(type="words", vocabulary=tmp_path / "v.txt").supplied()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_supplied_vocabulary_may_come_from_windows(tmp_path, encoding):
    (tmp_path / "v.txt").write_bytes("é\r\nb ".encode(encoding))
    supplied = source(type="words", vocabulary=tmp_path / "v.txt").supplied()
    assert supplied.fingerprint == WordTokenizer(["é", "b"]).fingerprint


@pytest.mark.parametrize("algorithm", ["bpe", "unigram"])
def test_pieces_are_those_of_the_library(algorithm):
    pieces = SentencePieceTokenizer.learn(SENTENCES, 60, algorithm, "key")
    texts = [*SENTENCES[-20:], " two  spaces ", "Ünseen"]
    library = sentencepiece.SentencePieceProcessor(model_proto=pieces.content)
    assert encoded(pieces, texts) == library.encode(texts)
    assert pieces.content == SentencePieceTokenizer.learn(SENTENCES, 60, algorithm, "key").content


def test_a_model_with_other_reserved_ids_gives_the_same_text():
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(SENTENCES), model_writer=model, vocab_size=32, minloglevel=2
    )
    pieces = SentencePieceTokenizer(model.getvalue(), "theirs.model")
    assert round_trip(pieces, SENTENCES[:20]) == SENTENCES[:20]
    assert min(map(min, encoded(pieces, SENTENCES[:20]))) >= RESERVED_IDS


def test_pieces_are_learnt_from_long_texts_too():
    assert round_trip(
        SentencePieceTokenizer.learn(["ant bee " * 2000], 30, "bpe", "key"), ["bee"]
    ) == ["bee"]


def test_too_small_a_size_names_the_least_that_would_do():
    least = RESERVED_IDS + len(set("".join(SENTENCES)))
    with pytest.raises(UsageError, match=rf"key\.size is {least - 1}.* need {least} ids"):
        SentencePieceTokenizer.learn(SENTENCES, least - 1, "bpe", "key")
    assert SentencePieceTokenizer.learn(SENTENCES, least, "bpe", "key").size == least + 256


@pytest.mark.parametrize("cut_at", [None, 3])
def test_a_batch_holds_what_an_export_computes(cut_at):
    texts = ["cat dog ant bee eel", "", " \t", "fox"]
    examples = Examples.of(enumerate(zip(texts, texts, strict=True)), {"source": "", "target": ""})
    learnt = [kind.learn(SENTENCES, None) for kind in (WordTokenizer, CharacterTokenizer)]
    for vocabulary in [*learnt, SentencePieceTokenizer.learn(SENTENCES, 60, "bpe", "key")]:
        field = TextField(vocabulary, True, cut_at)
        batch = Corpus.encode(examples, Schema({"source": field}, "target", field)).batch(
            np.arange(4)
        )
        np.testing.assert_array_equal(
            batch.inputs["source"], field.serve("x", {"x": tf.constant(texts)})["x"]
        )
        assert batch.mask.sum(axis=1)[1:3].tolist() == [1, 1]


def test_a_batch_is_shifted_masked_and_padded_to_a_multiple():
    field = TextField(WordTokenizer(["a", "b"]), True)
    examples = Examples.of([(1, ["a", "b a"]), (2, ["a b", "b"])], {"source": "", "target": ""})
    corpus = Corpus.encode(examples, Schema({"source": field}, "target", field, True), 4)
    batch = corpus.batch(np.array([1, 0]))
    assert batch.inputs["source"].tolist() == [[4, 5, 3, 0], [4, 3, 0, 0]]
    assert batch.inputs["target"].tolist() == [[2, 5, 0, 0], [2, 5, 4, 0]]
    assert batch.targets.tolist() == [[5, 3, 0, 0], [5, 4, 3, 0]]
    assert batch.mask.tolist() == [[1, 1, 0, 0], [1, 1, 1, 0]]
    assert list(corpus.counts(np.arange(2)).values()) == [2, 5, 8, 10, 16]
