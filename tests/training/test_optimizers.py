import keras
import numpy as np
import pytest
import tensorflow as tf
from pydantic import TypeAdapter

from tests.support import runs
from tests.support.steps import prepared
from tfengine.builders.train_step import build_train_step
from tfengine.core.variables import Network
from tfengine.runtime.devices import strategy_for
from tfengine.training.gradients import Gradient
from tfengine.training.optimizer_step import Optimizer
from tfengine.training.optimizers import AdamW, Muon, OptimizerOptions

OWN_KEYS = ("weight_decay_on", "scale_updates")
CASES = [
    {"type": "adam"},
    {"type": "adam", "amsgrad": True, "beta_1": 0.5},
    {"type": "adamw", "weight_decay": 0.1},
    {"type": "sgd"},
    {"type": "sgd", "momentum": 0.9},
    {"type": "sgd", "momentum": 0.9, "nesterov": True, "weight_decay": 0.1},
    {"type": "adagrad", "initial_accumulator_value": 0.0},
    {"type": "adadelta"},
    {"type": "rmsprop"},
    {"type": "rmsprop", "momentum": 0.5, "centered": True},
]


def optimizer_for(rule, starts):
    """Returns it with its weights, by the names that they were given."""
    model = keras.Model()
    for name, start in starts.items():
        setattr(model, name, model.add_weight(start.shape, lambda *_, s=start, **__: s, name=name))
    optimizer = Optimizer(strategy_for("/CPU:0"), rule, Network({"main": model}), {})
    return optimizer, {name: optimizer.weights[f"model/{name}"] for name in starts}


@pytest.mark.parametrize("options", CASES, ids=str)
def test_updates_equal_those_of_keras(options):
    draw = np.random.default_rng(0)
    start = draw.normal(size=(3, 2)).astype(np.float32)
    rule = TypeAdapter(OptimizerOptions).validate_python(options | {"learning_rate": 0.1})
    optimizer, weights = optimizer_for(rule, {"w": start})
    ours, theirs = weights["w"], keras.Variable(start)
    settings = rule.model_dump(exclude={"type", "clip_norm", "skip_noisy", *OWN_KEYS})
    reference = keras.optimizers.get({"class_name": rule.type, "config": settings})
    for gradient in draw.normal(size=(6, 3, 2)).astype(np.float32):
        optimizer.apply(Gradient(tf.reshape(gradient, [-1]), {}, {}), 0.1, frozenset({"model/w"}))
        reference.apply([tf.constant(gradient)], [theirs])
    np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-6)
    assert not np.allclose(ours, start)


def test_muon_equals_that_of_keras_and_leaves_tables_and_vectors_to_adam():
    draw = np.random.default_rng(0)
    shapes = {"wide": (3, 5), "twin": (3, 5), "tall": (6, 2), "bias": (4,), "embeddings": (5, 3)}
    starts = {name: draw.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    theirs = [keras.Variable(start, name=name) for name, start in starts.items()]
    rule = Muon(weight_decay=0.1)
    optimizer, ours = optimizer_for(rule, starts)
    reference = keras.optimizers.Muon(0.1, adam_beta_2=rule.beta_2, weight_decay=0.1)
    reference.exclude_from_weight_decay(var_names=["bias"])
    for _ in range(6):
        gradients = {n: tf.constant(draw.normal(size=s), tf.float32) for n, s in shapes.items()}
        by_path = {f"model/{name}": gradient for name, gradient in gradients.items()}
        optimizer.apply(optimizer.packing.pack(by_path), 0.1, frozenset(by_path))
        reference.apply(list(gradients.values()), theirs)
    for mine, other in zip(ours.values(), theirs, strict=True):
        np.testing.assert_allclose(mine, other, rtol=1e-4, atol=1e-5)


def shrinkage(train_step):
    """What each weight keeps of itself in an update at a rate of 1 that has no gradient."""
    for weight in train_step.optimizer.weights.values():
        weight.assign(tf.ones_like(weight))
    nothing = train_step.optimizer.packing.pack(dict.fromkeys(train_step.optimizer.weights))
    train_step.optimizer.apply(nothing, 1.0, frozenset(train_step.optimizer.weights))
    return {name: float(np.mean(weight)) for name, weight in train_step.optimizer.weights.items()}


@pytest.mark.parametrize(
    ("optimizer", "kept"),
    [
        ({"type": "muon"}, {"kernel": 0.9, "embeddings": 0.996, "bias": 1, "gain": 1}),
        (
            {"type": "adamw", "weight_decay": 0.5},
            {"kernel": 0.5, "embeddings": 0.5, "bias": 1, "gain": 1},
        ),
        (
            {"type": "muon", "weight_decay_on": "all", "adam_weight_decay": 0.2},
            {"kernel": 0.9, "embeddings": 0.8, "bias": 0.8, "gain": 0.8},
        ),
    ],
    ids=str,
)
def test_weight_decay_spares_biases_and_gains(tmp_path, optimizer, kept):
    ready = prepared(tmp_path, runs.config(tmp_path, model=runs.TRANSFORMER, optimizer=optimizer))
    found = shrinkage(build_train_step(ready.builder, strategy_for("/CPU:0")))
    kinds = {name: name.rpartition("/")[2] for name in found}
    assert set(kinds.values()) == kept.keys()
    assert found == pytest.approx({name: kept[kind] for name, kind in kinds.items()})


class Attending(keras.Model):
    """Has biases and gains of two axes, and a kernel of one column."""

    def __init__(self, spec):
        super().__init__()
        self.embedding = keras.layers.Embedding(spec.vocabulary_sizes["text"], 4)
        self.attention = keras.layers.MultiHeadAttention(2, 2)
        self.norm = keras.layers.LayerNormalization([1, 2])
        self.readout = keras.layers.Dense(1)

    def call(self, inputs):
        first = self.embedding(inputs["text"][:, :1])
        return self.readout(self.norm(self.attention(first, first)))[:, 0]


def test_weight_decay_knows_the_biases_and_gains_of_keras_by_name(tmp_path):
    data = {"train": [{"text": "a", "value": 1}, {"text": "b", "value": 2}], "tokenizer": "words"}
    options = {"model": {"factory": f"{__name__}:Attending"}, "data": data}
    options["optimizer"] = {"type": "adamw", "weight_decay": 0.5}
    train_step = build_train_step(prepared(tmp_path, options).builder, strategy_for("/CPU:0"))
    shrinkage(train_step)
    found = {(w.name, float(np.mean(w.value))) for w in train_step.network.models["main"].weights}
    assert found == {("embeddings", 0.5), ("kernel", 0.5), ("bias", 1), ("gamma", 1), ("beta", 1)}


def test_muon_takes_no_table_of_tokens_for_a_kernel(tmp_path):
    model = {"type": "recurrent", "width": 8, "tied_embeddings": False}
    ready = prepared(tmp_path, runs.config(tmp_path, model=model, optimizer="muon"))
    train_step = build_train_step(ready.builder, strategy_for("/CPU:0"))
    slots, tokens = train_step.optimizer.variables(), len(runs.WORDS) * 2 + 4
    by_muon = [each.shape[0] for name, each in slots.items() if name.endswith("/accum")]
    by_adam = [each.shape[0] for name, each in slots.items() if name.endswith("/v")]
    assert by_muon and tokens not in by_muon and by_adam.count(tokens) >= 2


def test_muon_leaves_a_kernel_whose_gradient_is_zero():
    optimizer, weights = optimizer_for(Muon(weight_decay=None), {"kernel": np.ones([2, 3], "f")})
    optimizer.apply(Gradient(tf.zeros(6), {}, {}), 0.1, frozenset(optimizer.weights))
    np.testing.assert_array_equal(weights["kernel"], np.ones([2, 3]))


def test_momentum_and_decay_leave_a_weight_that_is_not_reached():
    starts = dict.fromkeys(["busy", "idle"], np.ones(1, "f"))
    optimizer, _ = optimizer_for(AdamW(weight_decay_on="all"), starts)
    weights = optimizer.weights
    optimizer.apply(Gradient(tf.ones(2), {}, {}), 0.1, frozenset(weights))
    before = {name: float(weight[0]) for name, weight in weights.items()}
    optimizer.apply(Gradient(tf.constant([1.0, 0.0]), {}, {}), 0.1, frozenset({"model/busy"}))
    assert float(weights["model/idle"][0]) == before["model/idle"]
    assert float(weights["model/busy"][0]) < before["model/busy"]
