import itertools
import random

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.support.networks import affine, disturbed
from tests.support.steps import prepared
from tfengine.decoding.noise import fold_in
from tfengine.inference.predict import InferenceModel
from tfengine.models.layers.sphere import von_mises_fisher
from tfengine.tasks.prototypes import PrototypeOptions, find_prototypes

PAIRS = [
    {"source": "the ant eats", "target": "a bee bee eats"},
    {"source": "a cat", "target": "a dog"},
]


def bessel_ratio(order, x):
    """I(order) / I(order - 1), by Gauss's continued fraction."""
    ratio = 0
    for n in range(2000, -1, -1):
        ratio = 1 / (2 * (order + n) / x + ratio)
    return ratio


@pytest.mark.parametrize(("width", "kappa"), [(2, 1), (16, 20), (128, 100)])
def test_the_mean_direction_is_the_bessel_ratio(width, kappa):
    means = tf.concat([tf.one_hot([1] * 6000, width), tf.zeros([1, width])], axis=0)
    drawn = von_mises_fisher(means, kappa, keras.random.SeedGenerator(0)).numpy()
    np.testing.assert_allclose(np.linalg.norm(drawn, axis=1), 1, atol=1e-5)
    expected = bessel_ratio(width / 2, kappa) * np.eye(width)[1]
    np.testing.assert_allclose(drawn[:-1].mean(axis=0), expected, atol=0.05 / width**0.5)


@pytest.fixture(scope="module")
def editor(tmp_path_factory):
    model = {"type": "editor", "width": 4, "layers": 2, "edit": 6, "free_words": ["the", "yak"]}
    options = {"model": model | {"attend_to_edit": True}, "data": {"train": PAIRS}}
    options["decode"] = {"edit": "given", "beam_size": 1, "max_length": 3}
    builder = prepared(tmp_path_factory.mktemp("editor"), options).builder
    network = builder.network()
    return builder, network, disturbed(lambda: network.models["main"])


def test_an_edit_sums_the_sets_of_inserted_and_deleted_words_but_for_free_ones(editor):
    builder, _, model = editor
    words = builder.vocabularies.by_name["shared"]
    source, target = (words.encode(tf.constant([text])).to_tensor() for text in PAIRS[0].values())
    table = dict(zip(words.tokens(), model.embedding.table().numpy()[4:], strict=True))
    expected = [
        affine(model.edits.projection, x) for x in (table["a"] + table["bee"], table["ant"])
    ]
    edit, _ = model._edit(source, {"edit_source": source, "edit_target": target}, False)
    np.testing.assert_allclose(edit[0], np.concatenate(expected), atol=1e-5)


def test_the_prior_is_even_in_norm_and_direction(editor):
    edits = editor[2].edits.from_prior(fold_in(tf.constant(0, tf.int64), tf.range(5000))).numpy()
    norms = np.linalg.norm(edits, axis=1)
    np.testing.assert_allclose(np.percentile(norms, [0, 25, 50, 100]), [0, 3.5, 7, 14], atol=0.3)
    np.testing.assert_allclose(np.cov((edits / norms[:, None]).T), np.eye(6) / 6, atol=0.02)


def test_a_score_never_sees_the_edit_of_its_target(editor):
    source = tf.constant([[5, 6, 3]] * 2)
    logits = editor[2]({"source": source, "target": tf.constant([[2, 7, 8], [2, 9, 4]])})
    np.testing.assert_allclose(logits[0, 0], logits[1, 0], atol=1e-6)


def test_prediction_applies_the_edit_of_a_given_pair(editor):
    model = InferenceModel(*editor[:2], "main")
    assert model.fields == ("source", "edit_source", "edit_target")
    edits = [("cat", "dog"), ("a cat eats", "eats a dog"), ("dog", "cat")]
    scores = [
        each["score"] for each in model.answer(enumerate(("a cat", *each) for each in edits), "")
    ]
    assert scores[0] == pytest.approx(scores[1], abs=1e-5) and abs(scores[0] - scores[2]) > 1e-3


def distance(first, second):
    first, second = set(first.split()), set(second.split())
    return 1 - len(first & second) / len(first | second)


def test_minhash_finds_nearly_all_that_comparing_all_pairs_does():
    draw = random.Random(0)
    bases = [draw.sample(range(300), 9) for _ in range(100)]
    changed = (
        [draw.randrange(300) if draw.random() < 0.2 else w for w in each] for each in bases * 3
    )
    texts = [" ".join(map(str, words)) for words in changed]
    found = find_prototypes(texts, texts, PrototypeOptions(per_text=9))
    pairs = {(texts[n], texts[m]) for n, each in enumerate(found) for m in each}
    exact = {pair for pair in itertools.product(texts, texts) if 0 < distance(*pair) < 0.5}
    assert pairs <= exact and len(pairs) > 0.96 * len(exact) > 100
    assert find_prototypes(["", "a"], [" "], PrototypeOptions()) == [[], []]


def test_plain_text_is_paired_and_dev_prototypes_come_from_training(tmp_path, messages):
    train, dev = ["a b c d", "a b c e", "x y"], ["a b c d f", "a b c f g h"]
    splits = {name: [{"text": x} for x in each] for name, each in [("train", train), ("dev", dev)]}
    task_data = prepared(tmp_path, {"model": "editor", "data": splits}).datasets["main"]
    assert list(task_data.train.examples.rows()) == [(train[1], train[0]), (train[0], train[1])]
    assert list(task_data.dev["dev"].examples.rows()) == [(train[0], dev[0])]
    assert any("data.train: 2 of 3 texts have a prototype" in each for each in messages)
