"""Search, against plain Python searches over a model that NumPy can evaluate."""

import functools
import itertools
from collections import Counter

import numpy as np
import pytest
import tensorflow as tf
from pydantic import ValidationError

from tfengine.core.spec import DEFAULT_IDS
from tfengine.decoding.search import DecodeOptions, search

PAD_ID, START_ID, END_ID = DEFAULT_IDS.pad, DEFAULT_IDS.start, DEFAULT_IDS.end
CONTEXTS = 101
SIGNATURE = [tf.TensorSpec([None, None], tf.int32), tf.TensorSpec([None], tf.int32)]


class TableModel:
    """Looks its logits up by a hash of the source and of every token so far.

    Its state has a constant part, a changing part and a growing part, and is updated in place.
    """

    def __init__(self, size):
        self.size = size
        self.table = np.random.default_rng(size).normal(0, 1.5, (CONTEXTS, size)).astype("float32")
        self.table[:, END_ID] += np.log(size / 5)
        self.allowed = [token for token in range(size) if token not in (PAD_ID, START_ID)]

    def start_decoding(self, inputs):
        total = tf.reduce_sum(inputs["source"], axis=1)
        return {"source": total, "rest": (0 * total, tf.zeros([tf.size(total), 0], tf.int32))}

    def decode_step(self, tokens, state):
        code = (7 * state["rest"][0] + tokens) % CONTEXTS
        seen = tf.concat([state["rest"][1], tokens[:, None]], axis=1)
        context = (state["source"] + code + tf.reduce_sum(seen, axis=1)) % CONTEXTS
        state["rest"] = (code, seen)
        return tf.gather(self.table, context), state

    def next_log_probabilities(self, source, prefix):
        seen = [START_ID, *prefix]
        code = functools.reduce(lambda code, token: 7 * code + token, seen, 0)
        logits = self.table[(int(sum(source)) + code + sum(seen)) % CONTEXTS].astype("float64")
        return logits - np.log(np.exp(logits).sum())

    def score(self, source, tokens, penalty=1.0):
        ended = [*tokens, END_ID]
        total = sum(
            self.next_log_probabilities(source, ended[:step])[token]
            for step, token in enumerate(ended)
        )
        return total / len(ended) ** penalty


@functools.cache
def traced(size, **options):
    model = TableModel(size)
    function = tf.function(
        lambda source, limits: search(
            model, {"source": source}, DecodeOptions(**options), limits, DEFAULT_IDS
        ),
        input_signature=SIGNATURE,
        autograph=False,
    )
    return model, function


def sequences(ids):
    return [[tuple(np.trim_zeros(tokens, "b").tolist()) for tokens in row] for row in ids.numpy()]


def plain_beam_search(model, source, limit, width, penalty):
    alive, ended = [((), 0.0)], []
    while alive:
        candidates = [
            ((*prefix, token), total + model.next_log_probabilities(source, prefix)[token])
            for prefix, total in alive
            for token in (model.allowed if len(prefix) < limit else [END_ID])
        ]
        best = sorted(candidates, key=lambda candidate: -candidate[1])[: width - len(ended)]
        ended += [tokens[:-1] for tokens, _ in best if tokens[-1] == END_ID]
        alive = [candidate for candidate in best if candidate[0][-1] != END_ID]
    return sorted(ended, key=lambda tokens: -model.score(source, tokens, penalty))


SOURCES = np.array([[source, 3, 0] for source in range(4, 20)], "int32")
LIMITS = np.array([6, 0, 1, 9, 3, 12, 2, 5] * 2, "int32")
METHODS = [
    {"beam_size": 1},
    {"beam_size": 4, "n_best": 3},
    {"method": "sampling", "n_best": 3},
    {"method": "sampling", "top_k": 1},
]


@pytest.mark.parametrize(
    ("size", "options"),
    [
        (9, {"beam_size": 1}),
        (9, {"beam_size": 4, "n_best": 3}),
        (9, {"beam_size": 3, "length_penalty": 0}),
        (9, {"beam_size": 3, "length_penalty": 2}),
        (640, {"beam_size": 1}),
        (700, {"beam_size": 3, "n_best": 2}),
    ],
    ids=str,
)
def test_search_equals_a_plain_beam_search(size, options):
    model, function = traced(size, **options)
    width, penalty = options["beam_size"], options.get("length_penalty", 1)
    ids, scores = function(SOURCES, LIMITS)
    for source, limit, found, found_scores in zip(
        SOURCES, LIMITS, sequences(ids), scores.numpy(), strict=True
    ):
        expected = plain_beam_search(model, source, limit, width, penalty)[: len(found)]
        missing = len(found) - len(expected)
        assert found == expected + [()] * missing
        expected_scores = [model.score(source, tokens, penalty) for tokens in expected]
        np.testing.assert_allclose(found_scores, expected_scores + [-np.inf] * missing, atol=1e-5)


def test_a_beam_wider_than_the_vocabulary_equals_exhaustive_search():
    model, function = traced(6, beam_size=40, n_best=40)
    words = [token for token in model.allowed if token != END_ID]
    everything = [tokens for n in range(4) for tokens in itertools.product(words, repeat=n)]
    ids, scores = function(SOURCES[:3], [3, 3, 3])
    for source, found, found_scores in zip(SOURCES, sequences(ids), scores, strict=False):
        assert sorted(found) == sorted(everything)
        expected = sorted((model.score(source, tokens) for tokens in everything), reverse=True)
        np.testing.assert_allclose(found_scores, expected, atol=1e-5)


@pytest.mark.parametrize("options", [{"top_k": 1}, {"temperature": 1e-60}], ids=str)
def test_sampling_from_the_top_token_is_greedy(options):
    greedy = traced(9, beam_size=1)[1](SOURCES, LIMITS)
    sampled = traced(9, method="sampling", **options)[1](SOURCES, LIMITS)
    np.testing.assert_array_equal(sampled.ids, greedy.ids)


def test_samples_are_scored_by_the_model_and_sorted():
    model, function = traced(9, method="sampling", n_best=3)
    ids, scores = function(SOURCES, LIMITS)
    for source, limit, found, got in zip(SOURCES, LIMITS, sequences(ids), scores, strict=True):
        assert all(len(tokens) <= limit and set(tokens) <= {*model.allowed} for tokens in found)
        expected = sorted((model.score(source, tokens) for tokens in found), reverse=True)
        np.testing.assert_allclose(got, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("size", "limit", "temperature", "top_k"), [(6, 2, 1, None), (150, 1, 2, None), (9, 2, 0.7, 3)]
)
def test_sampling_frequencies_match_the_distribution(size, limit, temperature, top_k):
    draws = 20_000
    model, function = traced(
        size, method="sampling", n_best=draws, temperature=temperature, top_k=top_k
    )
    chances = Counter()

    def visit(prefix, chance):
        if len(prefix) == limit:
            chances[prefix] += chance
            return
        weights = np.exp(model.next_log_probabilities(SOURCES[0], prefix) / temperature)
        tokens = sorted(model.allowed, key=lambda token: -weights[token])[:top_k]
        for token in tokens:
            share = chance * weights[token] / weights[tokens].sum()
            if token == END_ID:
                chances[prefix] += share
            else:
                visit((*prefix, token), share)

    visit((), 1.0)
    counts = Counter(sequences(function(SOURCES[:1], [limit]).ids)[0])
    assert set(counts) <= set(chances)
    for tokens, chance in chances.items():
        assert abs(counts[tokens] - draws * chance) < 4.5 * (draws * chance) ** 0.5 + 1


def test_samples_follow_the_seed_and_the_order_of_the_source():
    first = traced(9, method="sampling", n_best=3)[1]
    other = traced(9, method="sampling", n_best=3, seed=1)[1]
    drawn = sequences(first(SOURCES, LIMITS).ids)
    assert drawn == sequences(first(SOURCES, LIMITS).ids)
    assert drawn != sequences(other(SOURCES, LIMITS).ids)
    # The model sees only the sum of the source, so just the noise differs.
    assert drawn != sequences(first(SOURCES[:, [1, 0, 2]], LIMITS).ids)


@pytest.mark.parametrize("options", METHODS, ids=str)
def test_a_row_does_not_depend_on_its_batch_or_padding(options):
    _, function = traced(9, **options)
    together = function(SOURCES, LIMITS)
    for row, expected in enumerate(sequences(together.ids)):
        alone = function(SOURCES[row : row + 1, :2], LIMITS[row : row + 1])
        assert sequences(alone.ids) == [expected]
        np.testing.assert_allclose(alone.scores[0], together.scores[row], atol=1e-6)
    assert function.experimental_get_tracing_count() == 1


@pytest.mark.parametrize("options", METHODS, ids=str)
def test_an_empty_batch_gives_no_hypotheses(options):
    ids, scores = traced(9, **options)[1](SOURCES[:0], LIMITS[:0])
    assert ids.shape[:2] == scores.shape == (0, options.get("n_best", 1))


@pytest.mark.parametrize("size", [9, 700])
@pytest.mark.parametrize("options", METHODS, ids=str)
def test_a_diverged_model_still_ends_with_valid_ids(options, size):
    model = TableModel(size)
    model.table[:] = np.nan
    ids, _ = search(model, {"source": SOURCES[:2]}, DecodeOptions(**options), [3, 2], DEFAULT_IDS)
    assert ids.shape[2] <= 3
    assert set(ids.numpy().flat) <= set(range(size)) - {START_ID, END_ID}


def test_finished_rows_leave_the_batch():
    model = TableModel(9)
    model.table[:, END_ID] = -50
    rows, step = [], model.decode_step
    model.decode_step = lambda tokens, state: (rows.append(len(tokens)), step(tokens, state))[1]
    for beam_size, expected in [(1, [3, 2, 1, 1]), (2, [3, 4, 2, 2])]:
        rows.clear()
        search(
            model,
            {"source": SOURCES[:3]},
            DecodeOptions(beam_size=beam_size),
            [1, 3, 0],
            DEFAULT_IDS,
        )
        assert rows == expected


def test_a_beam_must_hold_n_best():
    with pytest.raises(ValidationError, match="exceeds beam_size"):
        DecodeOptions(beam_size=2, n_best=3)
