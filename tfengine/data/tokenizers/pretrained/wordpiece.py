"""The WordPiece model."""

import tensorflow as tf

from tfengine.data.tokenizers.pretrained.components import Component
from tfengine.data.tokenizers.pretrained.ragged import kept, row_ids, selected
from tfengine.data.tokenizers.pretrained.strings import substrings, table


class WordPiece(tf.Module):
    def __init__(self, model: Component) -> None:
        super().__init__()
        vocabulary, prefix = model["vocab"], model["continuing_subword_prefix"]
        self.unknown_id = vocabulary[model["unk_token"]]
        self._longest_word = int(model["max_input_chars_per_word"])
        self._longest_token = max(len(token.encode()) for token in vocabulary)
        self._prefix = prefix
        self._ids = table(vocabulary, -1)

    def __call__(self, words: tf.Tensor) -> tf.RaggedTensor:
        """Takes the longest token from the start of every word at once, until none is left."""
        text, lengths = tf.strings.reduce_join(words), tf.strings.length(words)
        firsts, ends = tf.cumsum(lengths, exclusive=True), tf.cumsum(lengths)

        def take(rows: tf.Tensor, starts: tf.Tensor, ids: tf.Tensor, failed: tf.Tensor) -> tuple:
            stops = tf.gather(ends, rows)
            tried = tf.ragged.range(1, tf.minimum(stops - starts, self._longest_token) + 1)
            owners = row_ids(tried)
            prefixes = tf.where(starts == tf.gather(firsts, rows), "", self._prefix)
            tokens = substrings(text, tf.gather(starts, owners), tried.values)
            found = self._ids.lookup(tf.gather(prefixes, owners) + tokens)
            taken = tf.math.segment_max(tf.where(found >= 0, tried.values, 0), owners)
            best = tf.gather(
                found, tried.row_starts() + tf.cast(tf.maximum(taken - 1, 0), tf.int64)
            )
            ids = tf.tensor_scatter_nd_update(ids, starts[:, None], best)
            failed = tf.tensor_scatter_nd_update(failed, rows[:, None], taken == 0)
            goes_on = (taken > 0) & (starts + taken < stops)
            return *selected(goes_on, rows, starts + taken), ids, failed

        failed = tf.strings.length(words, "UTF8_CHAR") > self._longest_word
        rows = tf.where(~failed)[:, 0]
        _, _, ids, failed = tf.while_loop(
            lambda rows, *_: tf.size(rows) > 0,
            take,
            (rows, tf.gather(firsts, rows), tf.fill([tf.reduce_sum(lengths)], -1), failed),
            shape_invariants=(tf.TensorShape([None]),) * 4,
        )
        by_byte = tf.RaggedTensor.from_row_lengths(ids, tf.cast(lengths, tf.int64), validate=False)
        ids = tf.where(tf.gather(failed, row_ids(by_byte)), -1, ids)
        unknown = firsts[failed]
        ids = tf.tensor_scatter_nd_update(ids, unknown[:, None], 0 * unknown + self.unknown_id)
        return kept(by_byte.with_values(ids), ids >= 0)
