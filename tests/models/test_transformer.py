import keras
import numpy as np
import pytest
import tensorflow as tf
from pydantic import ValidationError

from tfengine.core.projection import ProjectingModel
from tfengine.core.protocols import StepwiseModel
from tfengine.core.spec import DEFAULT_IDS, ModelSpec
from tfengine.core.variables import seed_states
from tfengine.decoding.search import DecodeOptions, search
from tfengine.models.transformer import Transformer, TransformerOptions

SIZE, WIDTH, HEADS = 11, 12, 3
SOURCE = np.array([[5, 9, 4, 7, 3], [8, 3, 0, 0, 0], [6, 6, 3, 0, 0]], "int32")
TARGET = np.array([[2, 4, 0, 0], [2, 10, 7, 5], [2, 1, 9, 0]], "int32")
INPUTS = {"source": SOURCE, "target": TARGET}
IDS = tf.TensorSpec([None, None], tf.int32)


def build(shared=True, encoder=None, seed=1, **options):
    keras.utils.set_random_seed(seed)
    spec = ModelSpec(("source", "target"), {"source": SIZE, "target": SIZE}, shared)
    sizes = {"layers": 2, "width": WIDTH, "feed_forward": 10, "heads": HEADS}
    return Transformer(spec, TransformerOptions(**sizes | options), encoder)


def disturbed(model):
    """Moves gains off 1 and biases off 0, where mistakes would hide."""
    random = np.random.default_rng(0)
    for weight in model.weights:
        weight.assign(weight.numpy() + random.normal(0, 0.2, weight.shape))
    return model


@pytest.fixture(scope="module")
def model():
    return disturbed(build())


def textbook_logits(model, source, target):
    """One example without padding, head by head, with nothing fused."""

    def standardize(x):
        mean, variance = tf.nn.moments(x, [1], keepdims=True)
        return (x - mean) / tf.sqrt(variance + 1e-6)

    def linear(layer, x):
        if hasattr(layer, "gain"):
            x = standardize(x) * layer.gain[:, 0]
        return x @ layer.kernel + layer.bias

    def embed(stack, ids):
        angles = np.arange(len(ids))[:, None] / 10000 ** (2 * np.arange(WIDTH // 2) / WIDTH)
        positions = np.hstack([np.sin(angles), np.cos(angles)])
        return tf.gather(stack.embedding.table(), ids) * WIDTH**0.5 + positions

    def attend(layer, queries, keys, values, allowed=1.0):
        heads = []
        for q, k, v in zip(*(tf.split(x, HEADS, 1) for x in (queries, keys, values)), strict=True):
            weights = tf.exp(q @ tf.transpose(k) / (WIDTH / HEADS) ** 0.5) * allowed
            heads.append(weights / tf.reduce_sum(weights, 1, keepdims=True) @ v)
        return linear(layer.merge, tf.concat(heads, 1))

    def attend_to_self(layer, x, allowed=1.0):
        return attend(layer, *tf.split(linear(layer.query_key_value, x), 3, 1), allowed)

    def feed_forward(layer, x):
        return linear(layer.contract, tf.nn.relu(linear(layer.expand, x)))

    encoder, decoder = model.encoder, model.decoder
    x = embed(encoder, source)
    for block in range(2):
        x += attend_to_self(encoder.attention[block], x)
        x += feed_forward(encoder.feed_forward[block], x)
    encoded = standardize(x) * encoder.norm.gain + encoder.norm.bias
    memory = tf.split(linear(decoder.source_key_value, encoded), 4, 1)
    x = embed(decoder, target)
    for block, cross in enumerate(decoder.cross_attention):
        x += attend_to_self(decoder.attention[block], x, np.tri(len(target)))
        x += attend(cross, linear(cross.query, x), *memory[2 * block : 2 * block + 2])
        x += feed_forward(decoder.feed_forward[block], x)
    features = standardize(x) * decoder.norm.gain + decoder.norm.bias
    return features @ tf.transpose(decoder.embedding.table())


def test_padded_logits_and_gradients_equal_the_textbook_formulas():
    model = disturbed(build(dropout=0))
    variables = [weight.value for weight in model.trainable_weights]
    with tf.GradientTape(persistent=True) as tape:
        logits = tf.boolean_mask(model(INPUTS, training=True), TARGET != 0)
        pairs = zip(SOURCE, TARGET, strict=True)
        expected = tf.concat([textbook_logits(model, s[s != 0], t[t != 0]) for s, t in pairs], 0)
    np.testing.assert_allclose(logits, expected, atol=1e-4)
    np.testing.assert_allclose(model(INPUTS)[TARGET != 0], expected, atol=1e-4)
    upstream = tf.random.stateless_normal(logits.shape, [1, 2])
    for got, wanted in zip(
        tape.gradient(logits, variables, upstream),
        tape.gradient(expected, variables, upstream),
        strict=True,
    ):
        np.testing.assert_allclose(tf.convert_to_tensor(got), wanted, atol=1e-3, rtol=1e-3)


def test_padding_changes_nothing_even_for_an_empty_source(model):
    inputs = {"source": SOURCE * np.array([[1], [0], [1]], "int32"), "target": TARGET}
    padded = {name: np.pad(ids, [(0, 0), (0, 3)]) for name, ids in inputs.items()}
    np.testing.assert_allclose(model(padded)[:, :4], model(inputs), atol=1e-5)


def test_stepwise_logits_equal_teacher_forcing(model):
    assert isinstance(model, StepwiseModel)
    assert isinstance(model, ProjectingModel)
    expected = model(INPUTS)
    state = model.start_decoding({"source": tf.constant(SOURCE)})
    for time, tokens in enumerate(TARGET.T):
        logits, state = model.decode_step(tf.constant(tokens), state)
        np.testing.assert_allclose(logits, expected[:, time], atol=1e-5)


@pytest.mark.slow
def test_exported_beam_scores_equal_teacher_forcing(model, tmp_path):
    options = DecodeOptions(beam_size=3, n_best=3)
    module = tf.Module()
    module.weights = [weight.value for weight in model.weights]
    module.search = tf.function(
        lambda source, limits: search(model, {"source": source}, options, limits, DEFAULT_IDS),
        input_signature=[IDS, tf.TensorSpec([None], tf.int32)],
        autograph=False,
    )
    tf.saved_model.save(module, str(tmp_path), signatures={})
    loaded = tf.saved_model.load(str(tmp_path))
    ids, scores = loaded.search(SOURCE, [2, 6, 4])
    for source, row_ids, row_scores in zip(SOURCE, ids.numpy(), scores, strict=True):
        for tokens, score in zip(row_ids, row_scores, strict=True):
            tokens = tokens[tokens != 0].tolist()
            logits = model(
                {"source": source[None], "target": np.array([[DEFAULT_IDS.start, *tokens]])}
            )
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(
                [[*tokens, DEFAULT_IDS.end]], logits
            )
            np.testing.assert_allclose(score, -np.mean(losses), atol=1e-5)
    alone = loaded.search(SOURCE[1:2, :2], [6])
    np.testing.assert_allclose(alone.scores[0], scores[1], atol=1e-5)


@pytest.mark.parametrize(
    ("rates", "inner"),
    [
        ({"dropout": 0.3}, 0.3),
        ({"dropout": 0.3, "inner_dropout": 0}, 0),
        ({"inner_dropout": 0.5}, 0.5),
    ],
    ids=str,
)
def test_attention_weights_and_hidden_units_have_a_rate_of_their_own(rates, inner, monkeypatch):
    drawn = {}

    def noting(rate, seeds, shape, dtype):
        drawn.setdefault(rate, set()).add("residual" if tuple(shape[1:]) == (6,) else "inner")
        return tf.ones(shape)

    monkeypatch.setattr("tfengine.models.layers.dropout._draw_masks", noting)
    build(layers=1, width=6, heads=2, feed_forward=8, **rates)(INPUTS, training=True)
    by_site = {site: rate for rate, sites in drawn.items() for site in sites}
    assert by_site == {"residual": rates.get("dropout", 0.1)} | ({"inner": inner} if inner else {})


def test_dropout_is_a_function_of_the_seed_states():
    model = build(layers=1)

    @tf.function(input_signature=[IDS, IDS, tf.TensorSpec([], tf.int32)], autograph=False)
    def logits(source, target, seed):
        states = [(state, tf.cast([seed, 0], state.dtype)) for state in seed_states(model)]
        with keras.StatelessScope(state_mapping=states):
            return model({"source": source, "target": target}, training=True)

    first = logits(SOURCE, TARGET, 1)
    assert not np.allclose(first, logits(SOURCE, TARGET, 2))
    np.testing.assert_array_equal(first, logits(SOURCE, TARGET, 1))


def test_initial_weights_follow_the_seed():
    first, again, other = (
        np.concatenate([np.ravel(weight) for weight in build(seed=seed, layers=1).get_weights()])
        for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_embeddings_are_tied_only_with_a_shared_vocabulary(model):
    assert build(shared=False).count_params() == model.count_params() + SIZE * WIDTH


def test_models_can_share_an_encoder(model):
    narrow = build(shared=False, encoder=model.encoder, width=9, layers=1)
    shared = {id(weight) for weight in narrow.weights} & {id(weight) for weight in model.weights}
    assert shared == {id(weight) for weight in model.encoder.weights}
    assert narrow(INPUTS).shape == (3, 4, SIZE)
    with pytest.raises(ValueError, match="shared vocabulary"):
        build(encoder=model.encoder, width=9)


def test_heads_must_divide_the_width():
    with pytest.raises(ValidationError, match=r"heads \(3\) must divide width \(128\)"):
        TransformerOptions(heads=3)
