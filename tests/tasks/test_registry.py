import keras

from tests.support.steps import prepared
from tfengine.tasks.families import FAMILIES


def plain_keras_network(spec, options):
    class Network(keras.Model):
        def __init__(self):
            super().__init__()
            self.embedding = keras.layers.Embedding(spec.vocabulary_sizes["text"], 4)
            self.readout = keras.layers.Dense(spec.vocabulary_sizes["label"])

        def call(self, inputs):
            return self.readout(self.embedding(inputs["text"])[:, 0])

    return Network()


def test_a_family_may_use_layers_that_build_at_their_first_call(tmp_path, monkeypatch):
    family = FAMILIES["classifier"]._replace(network=plain_keras_network)
    monkeypatch.setitem(FAMILIES, "classifier", family)
    rows = [{"text": "ant", "label": "a"}, {"text": "bee", "label": "b"}]
    config = {"model": "classifier", "data": {"train": rows, "tokenizer": "words"}}
    weights = prepared(tmp_path, config).builder.network().weights()
    assert sorted(tuple(each.shape) for each in weights.values()) == [(2,), (4, 2), (6, 4)]
