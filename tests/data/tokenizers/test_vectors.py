import gzip

import pytest
import tensorflow as tf

from tfengine import UsageError
from tfengine.data.tokenizers.base import VectorOptions
from tfengine.data.tokenizers.cleaning import Cleaning
from tfengine.data.tokenizers.tokens import WordTokenizer
from tfengine.data.tokenizers.vectors import first_words, read_vectors

GLOVE = "The 9 9\nthe 0.5 -1e-1\n. . . 7 7\n2 1 2\nthe 8 8\nCat 3 4\n"


def read(tmp_path, content, name="vectors.txt"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_vectors(VectorOptions(file=tmp_path / name), "key", ["cat", "dog", "the", "2", "."])


@pytest.mark.parametrize(
    "content",
    [
        GLOVE,
        "6 2\n" + GLOVE.replace("\n", " \n"),
        "\ufeff" + GLOVE.replace("\n", "\r\n\r\n").replace("Cat ", "Cat\t"),
        GLOVE.replace("0.5 ", " 0,5  ").rstrip(),
        gzip.compress(GLOVE.encode()),
    ],
    ids=["glove", "word2vec", "windows", "untidy", "gzip"],
)
def test_the_first_exact_word_wins_and_then_another_case(tmp_path, content):
    name = "vectors.txt.gz" if isinstance(content, bytes) else "vectors.txt"
    positions, values = read(tmp_path, content, name)
    assert positions.tolist() == [0, 2, 3]
    assert values.ravel().tolist() == pytest.approx([3, 4, 0.5, -0.1, 1, 2])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GLOVE + "cut 1", r":7: 1 numbers, where the file began with 2"),
        (GLOVE + "long 1 2 3", r":7: 3 numbers"),
        ("9 2\n" + GLOVE, "has 6 vectors, and its first line announces 9"),
        (GLOVE + "dog nan 1", r":7: the vector of 'dog'"),
        (GLOVE + "dog 1e99 1", r":7: the vector of 'dog'"),
        ("just words\n", ":1: this line does not end in numbers"),
        ("chien 1 2\n", "none of the 5 words"),
        ("", "none of the 5 words"),
    ],
)
def test_a_bad_file_is_named_with_its_line(tmp_path, content, message):
    with pytest.raises(UsageError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize("word", ["猫" * 40, "a" + "я" * 60, "😀" * 30])
def test_a_word_that_word2vec_cut_inside_a_character_is_passed_over(tmp_path, word):
    content = b"3 2\nthe 1 2\n" + word.encode()[:98] + b" 9 9\ncat 3 4\n"
    assert read(tmp_path, content).values.tolist() == [[3, 4], [1, 2]]
    options = VectorOptions(file=tmp_path / "vectors.txt", extra_words=3)
    assert first_words(options, "key") == ["the", "cat"]


def test_another_encoding_is_not_taken_for_cut_words(tmp_path):
    with pytest.raises(UsageError, match=r":2: .*not valid UTF-8.*key\.encoding"):
        read(tmp_path, "the 1 2\ncafé 3 4\n".encode("latin-1"))


def test_binary_word2vec_is_refused_with_the_way_out(tmp_path):
    with pytest.raises(UsageError, match="binary=False"):
        read(tmp_path, b"1 2\n", "news.bin.gz")


def test_the_files_first_words_join_a_vocabulary_once(tmp_path):
    (tmp_path / "v").write_text(GLOVE)
    words = WordTokenizer.learn(["Dog 2"], None, Cleaning(lowercase=True))
    more = first_words(VectorOptions(file=tmp_path / "v", extra_words=5), "key")
    assert words.with_tokens(more).tokens() == ["2", "dog", "the"]


def test_punctuation_is_split_off_but_not_out_of_a_word_or_a_number():
    words = WordTokenizer(["a"], Cleaning(lowercase=True, split_punctuation=True))
    found = words.split(tf.constant(['"Élan\'s rock-n-roll" costs $3.50, <unk>... x_y+=1']))
    assert b" ".join(found.values.numpy()).decode() == (
        '" élan\'s rock-n-roll " costs $ 3.50 , <unk> . . . x_y += 1'
    )
