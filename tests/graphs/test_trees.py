"""Both parsers of bracketed trees, against plain recursion over nested lists."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import example, given
from hypothesis import strategies as st

from tfengine import DynamicBatcher
from tfengine.graphs.served_trees import serve_trees
from tfengine.graphs.trees import BinaryTrees, Tree, TreeError, labels_in, words_in

LANGUAGE = BinaryTrees(1)
WORDS = st.sampled_from(["a", "bb", "猫", "1\u00a02\u00a03", "-LRB-"])
TREES = st.recursive(WORDS, lambda below: st.lists(below, min_size=1, max_size=4), max_leaves=12)


class Function(keras.Layer):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def call(self, inputs):
        return self.function(inputs)


def combined(left, right):
    """Tells every order and grouping of the leaves from the others."""
    return (3 * left + 5 * right + left * right) % 1009


BATCHER = DynamicBatcher(
    LANGUAGE,
    leaf=Function(lambda ids: [tf.cast(ids, tf.float32)[:, None]] * 2),
    branch=Function(lambda x: [combined(x[0], x[3])] * 2),
)
MERGED = tf.function(BATCHER.call, input_signature=[LANGUAGE.spec], autograph=False)
SERVED = {
    labelled: tf.function(
        lambda texts, labelled=labelled: BATCHER(
            serve_trees(texts, labelled, 1, tf.strings.length)
        ),
        input_signature=[tf.TensorSpec([None], tf.string)],
        autograph=False,
    )
    for labelled in (False, True)
}


def schedule(text, labelled):
    sizes = [len(word.encode()) for word in words_in(text, labelled)]
    return LANGUAGE.schedule(Tree(text, labelled, iter(sizes).__next__))


def written(tree, label, space):
    if isinstance(tree, str):
        return tree
    return f"({space}{label}{' '.join(written(each, label, space) for each in tree)}{space})"


def values(tree):
    """The tree's own, and those of its brackets in the order that they open."""
    if isinstance(tree, str):
        return len(tree.replace("\u00a0", "_").encode()), []
    below = [values(each) for each in tree]
    value = below[0][0]
    for other, _ in below[1:]:
        value = combined(value, other)
    return value, [value, *(each for _, brackets in below for each in brackets)]


@given(
    st.lists(TREES, min_size=1, max_size=3), st.booleans(), st.sampled_from(["", " ", "\u00a0\t"])
)
def test_both_parsers_binarise_from_the_left(trees, labelled, space):
    texts = [written(tree, "NP " * labelled, space) for tree in trees]
    expected = [(values(tree)[1] * labelled) or [values(tree)[0]] for tree in trees]
    merged = LANGUAGE.merge(schedule(text, labelled) for text in texts)
    for outputs in (MERGED(merged), SERVED[labelled](texts)):
        assert outputs.values.numpy()[:, 0].tolist() == [each for row in expected for each in row]
        assert np.bincount(outputs.examples).tolist() == list(map(len, expected))
    assert [len(labels_in(text)) for text in texts if labelled] == [
        len(values(tree)[1]) for tree in trees if labelled
    ]


@given(
    st.lists(st.sampled_from(["(", "(", ")", ")", "a", "(1 b)"]), min_size=1, max_size=7),
    st.booleans(),
)
@example(["(", "(1 b)", ")"], True)
@example(["(", "(1 b)", "(1 b)", ")"], True)
@example(["(", "(", "(1 b)", ")", ")"], True)
def test_both_parsers_refuse_the_same_texts(tokens, labelled):
    text = " ".join(tokens)
    try:
        expected = MERGED(LANGUAGE.merge([schedule(text, labelled)])).values
    except TreeError:
        with pytest.raises(tf.errors.InvalidArgumentError, match="Not a well-formed tree"):
            SERVED[labelled](["a", text])
    else:
        np.testing.assert_array_equal(SERVED[labelled]([text]).values, expected)


@pytest.mark.parametrize(
    ("text", "column", "cause"),
    [
        ("(3 (2 a) (4 b)", 1, "never closed"),
        ("(3 (2 a) (4 b", 10, "never closed"),
        ("(3 (2 a) (4 b)))", 16, "closes nothing"),
        ("(2 a) (2 b)", 7, "follows the end"),
        ("(3 (2) (4 b))", 4, "holds no word"),
        ("( ( a b ) c )", 1, "data.node_labels"),
    ],
)
def test_a_bad_bracket_gets_its_column(text, column, cause):
    with pytest.raises(TreeError, match=cause) as caught:
        schedule(text, labelled=True)
    assert caught.value.column == column


def test_blank_texts_keep_their_rows_and_no_texts_give_none():
    outputs = SERVED[True](["", "(1 (1 a) (1 bb))", " \t"])
    assert outputs.examples.numpy().tolist() == [0, 1, 1, 1, 2]
    assert outputs.values.numpy()[:, 0].tolist() == [0, combined(1, 2), 1, 2, 0]
    assert SERVED[True](tf.zeros([0], tf.string)).values.shape == [0, 1]
