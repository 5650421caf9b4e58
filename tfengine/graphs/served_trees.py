"""Parsing and scheduling bracketed trees with graph ops alone, so that an export takes text.

Nothing here loops. Sorting by nesting level brings siblings together, and running sums do the rest.
Depths count down from the root rather than up from the leaves, which gives the same results.
"""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from tfengine.core.text import SPACES
from tfengine.graphs.layout import CALLS, SIZES
from tfengine.graphs.trees import JOINER

_IN_WORD = f"[^(){SPACES}]"


class _Items(NamedTuple):
    """The brackets and words of all trees, end to end, with one more bracket around each tree."""

    texts: tf.Tensor
    trees: tf.Tensor
    opens: tf.Tensor  # bool, like the rest
    closes: tf.Tensor
    words: tf.Tensor
    labelled: tf.Tensor  # an opening bracket that had a label


def serve_trees(
    texts: tf.Tensor, labelled: bool, width: int, ids_of: Callable[[tf.Tensor], tf.Tensor]
) -> dict[str, tf.Tensor]:
    """Schedules and merges trees in the graph, as `BinaryTrees` would but in another order."""
    items = _items_of(texts, labelled)
    count, batch = tf.size(items.texts), tf.size(texts)
    steps = _int(items.opens) - _int(items.closes)
    levels = tf.cumsum(steps) - _int(items.opens)  # A bracket has the level outside it.
    with tf.control_dependencies([_check(items, levels, texts, labelled)]):
        by_level = tf.argsort(levels, stable=True)

    # Within a level, a closing bracket follows its opening one, and siblings are adjacent.
    closing = tf.scatter_nd(by_level[:-1, None], by_level[1:], [count])
    ends = tf.where(items.opens, closing, tf.range(count))
    children = tf.boolean_mask(by_level, tf.gather(~items.closes & (levels > 0), by_level))
    is_first = tf.gather(items.opens, children - 1)
    family = tf.cumsum(_int(is_first)) - 1
    parents = tf.gather(tf.boolean_mask(children, is_first) - 1, family)
    later_siblings = tf.gather(tf.math.segment_max(_places(children), family), family)
    later_siblings -= _places(children)

    # Each child but the first joins what came before it, and that branch is kept where it ends.
    joins = tf.scatter_nd(tf.gather(ends, children)[:, None], _int(~is_first), [count]) > 0
    # In the order of the text, the value of whatever has just ended is the last one made.
    made = tf.cumsum(_int(items.words) + _int(joins))
    value_at_end = made - 1 - _int(joins)
    leaves = tf.boolean_mask(value_at_end, items.words)
    joining = tf.boolean_mask(children, ~is_first)
    right = tf.gather(value_at_end, tf.gather(ends, joining))
    left = tf.gather(made - 1, joining - 1)

    # A child lies below its parent by the branches between them.
    below = later_siblings + _int(~is_first)
    changes = tf.scatter_nd(children[:, None], below, [count + 1])
    changes -= tf.scatter_nd(tf.gather(ends, children)[:, None] + 1, below, [count + 1])
    distance = tf.boolean_mask(tf.gather(tf.cumsum(changes), parents) + later_siblings, ~is_first)
    depths = 2 + tf.reduce_max(tf.pad(distance, [[1, 0]])) - distance
    order = tf.argsort(depths, stable=True)
    branches = tf.gather(tf.stack([left, left, right, right, right + 1, right + 1], axis=1), order)
    turns = tf.range(1, 2 + tf.reduce_max(tf.pad(depths, [[1, 0]], constant_values=1)))

    words = tf.math.unsorted_segment_sum(_int(items.words), items.trees, batch)
    labels = tf.math.unsorted_segment_sum(_int(items.labelled), items.trees, batch)
    is_output = items.labelled | (items.opens & (levels == 0) & tf.gather(labels == 0, items.trees))
    examples = tf.boolean_mask(items.trees, is_output)
    values = tf.size(leaves) + tf.size(joining)
    outputs = tf.gather(value_at_end, tf.boolean_mask(ends, is_output))
    no_rows = tf.zeros([0], tf.int32)
    return {
        CALLS: tf.maximum(2 * words - 1, 0),
        SIZES: tf.stack([tf.size(leaves), values + 1, values + 1]),
        "leaf_rows": tf.stack([_places(leaves), leaves, leaves], axis=1),
        "leaf_bounds": tf.where(turns > 1, tf.size(leaves), 0),
        "branch_rows": branches,
        "branch_bounds": tf.searchsorted(tf.gather(depths, order), turns),
        "constants0": ids_of(tf.boolean_mask(items.texts, items.words)),
        "constants0_rows": _places(leaves),
        **{f"constants{number}_rows": no_rows for number in (1, 2)},
        **{f"constants{number}": tf.zeros([0, width]) for number in (1, 2)},
        # A blank line reads the spare row, which stays zero.
        "outputs1_rows": tf.where(tf.gather(words, examples) > 0, outputs, values),
        "outputs1_examples": examples,
        "outputs1_labels": tf.fill(tf.shape(examples), ""),
    }


def _items_of(texts: tf.Tensor, labelled: bool) -> _Items:
    for _ in range(2):  # Matches cannot overlap, so one pass would miss every other space.
        texts = tf.strings.regex_replace(
            texts, rf"({_IN_WORD})\x{{a0}}({_IN_WORD})", rf"\1{JOINER}\2"
        )
    if labelled:
        texts = tf.strings.regex_replace(texts, rf"\([{SPACES}]*{_IN_WORD}+", "(\0 ")
    texts = tf.strings.regex_replace(texts, r"\(\x00?|\)" if labelled else "[()]", r" \0 ")
    tokens = tf.strings.split("( " + tf.strings.regex_replace(texts, f"[{SPACES}]", " ") + " )")
    flat = tokens.flat_values
    with_label = (flat == "(\0") & labelled
    opens, closes = (flat == "(") | with_label, flat == ")"
    return _Items(flat, _int(tokens.value_rowids()), opens, closes, ~opens & ~closes, with_label)


def _check(items: _Items, levels: tf.Tensor, texts: tf.Tensor, labelled: bool) -> tf.Operation:
    """Refuses the trees that the Python parser refuses."""

    def count(flags: tf.Tensor) -> tf.Tensor:
        return tf.math.unsorted_segment_sum(_int(flags), items.trees, tf.size(texts))

    wrong = (count(items.opens) != count(items.closes)) | (count(levels <= 0) != 2)
    wrong |= count(items.opens & tf.roll(items.closes, -1, 0) & (levels > 0)) > 0
    if labelled:
        bare, starts = items.opens & ~items.labelled, ~items.closes
        wrong |= (count(starts & (levels == 1)) > 1) | (count(bare & (levels > 1)) > 0)
        wrong |= (count(bare & (levels == 1)) > 0) & (count(starts & (levels == 2)) > 1)
    message = "Not a well-formed tree, with balanced brackets that each hold a word"
    first = tf.strings.substr(tf.boolean_mask(texts, wrong)[:1], 0, 200)
    return tf.Assert(~tf.reduce_any(wrong), [message + " and a label:" * labelled, first])


def _int(values: tf.Tensor) -> tf.Tensor:
    return tf.cast(values, tf.int32)


def _places(values: tf.Tensor) -> tf.Tensor:
    return tf.range(tf.size(values))
