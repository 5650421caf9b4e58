"""A tokenizer that numbers its special ids differently gives the same losses and outputs."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.support import runs
from tests.support.steps import prepared
from tfengine.core.spec import DEFAULT_IDS, RESERVED_IDS, SpecialIds
from tfengine.data.tokenizers.tokens import WordTokenizer

ROBERTA = SpecialIds(start=0, pad=1, end=2, unknown=3)
GPT2 = SpecialIds(pad=3, start=3, end=3, unknown=1)
PAIRS = [{"source": source, "target": target} for source, target in runs.pairs(8, longest=4)]
BEAM = {"beam_size": 3, "n_best": 2, "max_length": 5}


class Bigram(keras.Model):
    """Reads special ids only through its spec, and has the same distribution under any."""

    def __init__(self, spec):
        super().__init__()
        self.spec, size = spec, spec.vocabulary_sizes["target"]
        self.logits = np.random.default_rng(0).normal(size=(size, size)).astype("float32")
        self.scale = self.add_weight(shape=(), initializer="ones")

    def call(self, inputs, training=False):
        return self.decode_step(inputs["target"], self.start_decoding(inputs)[:, None])[0]

    def start_decoding(self, inputs):
        ids = inputs["source"]
        return tf.reduce_sum(tf.where(ids >= RESERVED_IDS, ids, 0), axis=1)

    def decode_step(self, tokens, state):
        spec, table = self.spec, self.logits.copy()
        table[:, :RESERVED_IDS] = -1e9
        table[:, spec.end_id] = 1.5
        row = tf.where(tokens == spec.start_id, 0, tokens) + state
        return self.scale * tf.gather(table, row % len(table)), state


def results(folder, monkeypatch, special, config):
    """Returns the logged means and the predictions of an untrained model."""
    monkeypatch.setattr(WordTokenizer, "special_ids", special)
    builder, datasets = (ready := prepared(folder, config)).builder, ready.datasets
    keras.utils.set_random_seed(0)
    network, corpus = builder.network(), datasets["main"].train
    for layer in network.embedding_layers():
        table = layer.embeddings.numpy()
        table[list(vars(special).values())] = table[list(vars(DEFAULT_IDS).values())]
        layer.embeddings.assign(table)
    batch = corpus.batch(np.arange(len(corpus)))
    assert (batch.targets[:, -1] == special.pad).any()
    batch = tf.nest.map_structure(tf.constant, batch)
    logged = builder.objective(network, "main")(network.models["main"], batch, False).logged
    means = {name: float(total.sum / total.count) for name, total in logged.items()}
    return means, list(builder.predictor(network, "main", corpus.schema)(corpus))


def assert_same_results(folder, monkeypatch, special, config):
    means, predictions = results(folder, monkeypatch, DEFAULT_IDS, config)
    other_means, others = results(folder, monkeypatch, special, config)
    assert other_means == pytest.approx(means, rel=1e-5)
    assert any(prediction["text"] for prediction in predictions)
    for prediction, other in zip(predictions, others, strict=True):
        for name, value in prediction.items():
            assert other[name] == pytest.approx(value, abs=1e-4)


@pytest.mark.parametrize("special", [ROBERTA, GPT2], ids=["roberta", "gpt2"])
@pytest.mark.parametrize(
    ("objective", "decode"),
    [
        ("likelihood", BEAM),
        ({"type": "policy_gradient", "reward": "partial_match"}, {"beam_size": 1, "max_length": 3}),
        (
            {"type": "policy_gradient", "reward": "sentence_bleu"},
            {"method": "sampling", "top_k": 1},
        ),
    ],
    ids=["beam", "greedy", "sampling"],
)
def test_the_engine_follows_the_tokenizer(tmp_path, monkeypatch, special, objective, decode):
    config = {
        "model": {"factory": Bigram},
        "data": {"train": PAIRS, "tokenizer": "words"},
        "objective": objective,
        "decode": {"max_length": 5} | decode,
    }
    assert_same_results(tmp_path, monkeypatch, special, config)


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (runs.TRANSFORMER, PAIRS),
        ({"type": "recurrent", "width": 8}, PAIRS),
        (runs.TRANSFORMER | {"type": "language_model", "network": "transformer"}, None),
    ],
    ids=["transformer", "recurrent", "language_model"],
)
def test_a_built_in_model_follows_the_tokenizer(tmp_path, monkeypatch, model, rows):
    rows = rows or [{"text": pair["source"]} for pair in PAIRS]
    data = {"train": rows, "tokenizer": {"type": "words", "size": 14}}
    config = {"model": model, "data": data, "decode": {"method": "beam", **BEAM}}
    assert_same_results(tmp_path, monkeypatch, ROBERTA, config)
