"""The byte-pair encoding model."""

import numpy as np
import tensorflow as tf

from tfengine.data.tokenizers.pretrained import ragged, strings
from tfengine.data.tokenizers.pretrained.components import Component, Unsupported, refuse_options

_NEVER = 2**31 - 1  # the rank of a pair that does not merge
_PAIR = 2**32
_SPACE = "▁"


class BPE(tf.Module):
    def __init__(self, model: Component) -> None:
        super().__init__()
        refuse_options(model, "BPE", "dropout", "continuing_subword_prefix", "end_of_word_suffix")
        vocabulary, unknown = model["vocab"], model.get("unk_token")
        self.unknown_id = None if unknown is None else vocabulary[unknown]
        self._fuses_unknown = bool(model.get("fuse_unk"))
        self._ignores_merges = bool(model.get("ignore_merges"))
        self._ids = strings.table(vocabulary, -1)
        self._byte_ids = None
        if model.get("byte_fallback"):
            byte_ids = [vocabulary.get(f"<0x{byte:02X}>") for byte in range(256)]
            if None in byte_ids:
                raise Unsupported("byte_fallback without a token for every byte")
            self._byte_ids = tf.constant(byte_ids)

        pairs = [pair.split(" ") if isinstance(pair, str) else pair for pair in model["merges"]]
        merges = [(vocabulary[a], vocabulary[b], vocabulary[a + b]) for a, b in pairs]
        left, right, merged = np.array(merges, np.int64).reshape(-1, 3).T
        ranks = np.arange(len(merges))
        keys = (left * _PAIR + right).tolist()
        self._ranks = strings.table(dict(zip(keys, ranks.tolist(), strict=True)), _NEVER, tf.int64)
        self._merged = tf.constant(merged, tf.int32)
        # Merges made from SentencePiece or tiktoken may yield a pair that outranks themselves.
        first_use = np.full(max(vocabulary.values()) + 1, _NEVER)
        np.minimum.at(first_use, np.stack([left, right], 1), ranks[:, None])
        self._is_unordered = bool((first_use[merged] < ranks).any())
        longest = max((len(a + b) for a, b in pairs), default=1)
        self._reach = 2 * longest if self._is_unordered else longest
        # Llama 2 has no words. Where no merge reaches over a space, parts that repeat save work.
        self._cuts_at_spaces = (
            self._byte_ids is not None
            and _SPACE in vocabulary
            and not any(b.startswith(_SPACE) and not a.endswith(_SPACE) for a, b in pairs)
        )

    def __call__(self, words: tf.Tensor) -> tf.RaggedTensor:
        if self._cuts_at_spaces and not self._ignores_merges:
            parts = strings.cut(tf.strings.regex_replace(words, f"{_SPACE}+", strings.CUT + rb"\0"))
            distinct, which = tf.unique(parts.values)
            return ragged.regrouped(parts, tf.gather(self._merge(self._symbols(distinct)), which))
        if not self._ignores_merges:
            return self._merge(self._symbols(words))
        whole = self._ids.lookup(words)
        ids = self._merge(self._symbols(tf.where(whole < 0, words, "")))
        return ragged.overridden(ids, whole)

    def _symbols(self, words: tf.Tensor) -> tf.RaggedTensor:
        characters = strings.characters(words)
        ids = self._ids.lookup(characters.values)
        is_known = ids >= 0
        if self._byte_ids is not None:
            spelled = strings.byte_values(tf.where(is_known, "?", characters.values))
            own = tf.gather(ids, ragged.row_ids(spelled))
            ids = tf.where(own >= 0, own, tf.gather(self._byte_ids, spelled.values))
            return ragged.regrouped(characters, spelled.with_values(ids))
        if self.unknown_id is None:
            return ragged.kept(characters.with_values(ids), is_known)
        symbols = characters.with_values(tf.where(is_known, ids, self.unknown_id))
        return ragged.fused(symbols, ~is_known) if self._fuses_unknown else symbols

    def _merge(self, symbols: tf.RaggedTensor) -> tf.RaggedTensor:
        """Merges in rounds. A word leaves the loop when nothing in it can merge."""
        count, rows = symbols.nrows(), ragged.row_ids(symbols)

        def step(ids: tf.Tensor, rows: tf.Tensor, ranks: tf.Tensor, *done: tf.Tensor) -> tuple:
            places = self._next_merges(ids, rows, ranks)
            is_finished = tf.math.unsorted_segment_min(ranks, rows, count) == _NEVER
            leaves = tf.gather(is_finished, rows)
            leaving = ragged.selected(leaves, ids, rows)
            done = tuple(tf.concat(pair, 0) for pair in zip(done, leaving, strict=True))

            ids = _updated(ids, places, tf.gather(self._merged, tf.gather(ranks, places)))
            staying = tf.where(_updated(~leaves, places + 1, tf.zeros_like(places, tf.bool)))[:, 0]
            ids, rows, ranks = (tf.gather(each, staying) for each in (ids, rows, ranks))
            places = tf.searchsorted(staying, places, out_type=tf.int64)
            changed = tf.concat([tf.maximum(places - 1, 0), places], 0)
            ranks = _updated(ranks, changed, self._rank(ids, rows, changed))
            return ids, rows, ranks, *done

        ids = symbols.values
        ranks = self._rank(ids, rows, tf.range(tf.size(ids, tf.int64)))
        *_, ids, rows = tf.while_loop(
            lambda ids, *_: tf.size(ids) > 0,
            step,
            (ids, rows, ranks, ids[:0], rows[:0]),
            shape_invariants=(tf.TensorShape([None]),) * 5,
        )
        return ragged.grouped(tf.gather(ids, tf.argsort(rows, stable=True)), rows, count)

    def _rank(self, ids: tf.Tensor, rows: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
        """Ranks the pairs that start at `places`."""
        nexts = tf.minimum(places + 1, tf.size(ids, tf.int64) - 1)
        left, right = (tf.cast(tf.gather(ids, each), tf.int64) for each in (places, nexts))
        is_pair = (nexts > places) & (tf.gather(rows, places) == tf.gather(rows, nexts))
        return tf.where(is_pair, self._ranks.lookup(left * _PAIR + right), _NEVER)

    def _next_merges(self, ids: tf.Tensor, rows: tf.Tensor, ranks: tf.Tensor) -> tf.Tensor:
        """Finds pairs that would be merged if the best pair were taken one at a time.

        No token is longer than the reach, so nothing can take a symbol from a pair that is the
        best within it. A long word therefore merges in many places in each round.
        """
        # Blocks are cut at every reach and every word. An unused one keeps words apart.
        everywhere = tf.range(tf.size(rows))
        blocks = everywhere // self._reach + 2 * tf.cast(rows, tf.int32) + 1
        own = tf.math.unsorted_segment_min(ranks, blocks, blocks[-1] + 2)
        best = tf.minimum(own, tf.minimum(tf.roll(own, 1, 0), tf.roll(own, -1, 0)))
        places = tf.where(ranks == tf.gather(tf.minimum(best, _NEVER - 1), blocks))[:, 0]
        rank, block = tf.gather(ranks, places), tf.gather(blocks, places)

        # Equal pairs that overlap, as in "aaaa", merge in turns from where their run starts.
        is_head = places != tf.roll(places, 1, 0) + 1
        heads = tf.gather(
            *ragged.selected(is_head, places), tf.cumsum(tf.cast(is_head, tf.int32)) - 1
        )
        starts_run = (heads == 0) | (tf.gather(ranks, tf.maximum(heads - 1, 0)) != rank)
        merges = starts_run & ((places - heads) % 2 == 0)

        if self._is_unordered:
            # What outranks a merge comes before the next equal pair, which therefore has to wait.
            is_risky = tf.cast(self._is_outranked(ids, places, rank), tf.int32)
            is_risky = tf.math.unsorted_segment_max(is_risky, block, tf.size(own)) > 0
            is_risky |= own != best  # Its pairs come later, when their neighbours may differ.
            # One such merge can set off the next, all along a stretch of blocks with equal ranks.
            stretches = tf.cumsum(tf.cast(own != tf.roll(own, 1, 0), tf.int32))
            risks = tf.math.segment_max(tf.cast(is_risky, tf.int32), stretches)
            is_risky = tf.gather(risks, stretches) > 0
            follows = tf.pad(block[1:] == block[:-1], [[1, 0]])[: tf.size(block)]
            follows |= tf.gather(own, block - 1) == rank
            merges &= ~(follows & tf.gather(is_risky, block))
        return ragged.selected(merges, places)[0]

    def _is_outranked(self, ids: tf.Tensor, places: tf.Tensor, ranks: tf.Tensor) -> tf.Tensor:
        """Says which merges would make a better pair with a neighbour, or with their like."""
        ids = tf.cast(tf.pad(ids, [[1, 1]]), tf.int64)
        merged = tf.cast(tf.gather(self._merged, ranks), tf.int64)
        left = tf.stack([tf.gather(ids, places), merged, merged])
        right = tf.stack([merged, merged, tf.gather(ids, places + 3)])
        return tf.reduce_any(self._ranks.lookup(left * _PAIR + right) < ranks, 0)


def _updated(values: tf.Tensor, places: tf.Tensor, updates: tf.Tensor) -> tf.Tensor:
    return tf.tensor_scatter_nd_update(values, places[:, None], updates)
