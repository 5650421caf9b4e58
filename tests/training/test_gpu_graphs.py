"""The graphs that spare a GPU's host its waits, run on the CPU against the usual ones."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from benchmarks import gpu_check
from tests.support import runs
from tests.support.published import publish
from tests.support.steps import batch_of, prepared, tensors_of, update
from tfengine.builders.placement import precision_of
from tfengine.builders.train_step import build_train_step
from tfengine.config.loading import RawConfig
from tfengine.models.layers.dropout import PooledDropout
from tfengine.runtime.devices import strategy_for
from tfengine.tasks.families import FAMILIES

SIZES = {"width": 8, "dropout": 0}
BLOCKS = SIZES | {"layers": 1, "feed_forward": 8, "heads": 2}
MODELS = {
    "transformer": (BLOCKS, ("source", "target")),
    "classifier": (BLOCKS, ("text", "label")),
    "recurrent": (SIZES | {"decoder": "bi_scale", "layer_norm": True}, ("source", "target")),
    "language_model": (SIZES | {"layers": 1}, ("text",)),
}


@pytest.fixture
def as_on_gpu(monkeypatch):
    return lambda: monkeypatch.setattr("tfengine.core.placement._has_gpus", lambda _: True)


def train_step_of(folder, family, **sections):
    model, fields = MODELS[family]
    data = {"train": gpu_check.made_up_rows(fields)[:12], "tokenizer": "words"}
    run = prepared(folder, {"model": {"type": family, **model}, "data": data, **sections})
    return build_train_step(run.builder, strategy_for("/CPU:0")), run.datasets["main"].train


@pytest.mark.parametrize("family", MODELS)
def test_the_loss_and_the_gradient_are_the_same(family, as_on_gpu, tmp_path):
    def trial():
        train_step, corpus = train_step_of(tmp_path, family)
        found = train_step.trial({"main": [batch_of(corpus, range(5))]})
        graph = train_step.accumulators["main"].function.get_concrete_function().graph
        return found, {op.type for op in graph.get_operations()}

    usual, usual_ops = trial()
    as_on_gpu()
    found, ops = trial()
    assert found.loss == pytest.approx(usual.loss, rel=1e-5)
    np.testing.assert_allclose(found.gradient.flat, usual.gradient.flat, atol=1e-5)
    assert "Where" in usual_ops and not ops & {"Where", "Prod", "DynamicStitch", "Unique"}


@pytest.mark.parametrize("name", [None, pytest.param("t5", marks=pytest.mark.slow)])
def test_policy_gradient_samples_alike(name, as_on_gpu, tmp_path):
    model = {"type": "transformer", **BLOCKS}
    data = {"train": gpu_check.made_up_rows(("source", "target"))[:4], "tokenizer": "words"}
    if name:
        publish(tmp_path, name, "transformer")
        model = {"type": "transformer", "pretrained": str(tmp_path), "dropout": 0}
        del data["tokenizer"]
    objective = {"type": "policy_gradient", "reward": "partial_match"}
    run = prepared(tmp_path, {"model": model, "data": data, "objective": objective})

    def gradient():
        train_step = build_train_step(run.builder, strategy_for("/CPU:0"))
        batch = batch_of(run.datasets["main"].train, range(4))
        return train_step.trial({"main": [batch]}).gradient.flat

    usual = gradient()
    as_on_gpu()
    np.testing.assert_allclose(gradient(), usual, atol=1e-5)
    assert np.any(usual)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "kind", "fields"),
    [
        ("xlm-roberta", "sentence_pair", ("text", "text_pair", "label")),
        ("roberta", "tagger", ("text", "tags")),
        ("distilbert", "retriever", ("source", "target")),
        ("t5", "transformer", ("source", "target")),
        ("bart", "transformer", ("source", "target")),
        ("gpt2", "language_model", ("text",)),
        ("llama", "language_model", ("source", "target")),
        *((None, family, fields) for family, fields in gpu_check._FIELDS.items()),
    ],
)
def test_every_other_model_has_the_same_gradient_too(name, kind, fields, as_on_gpu, tmp_path):
    model = {"type": kind, "dropout": 0} | ({"word_dropout": 0} if kind == "tree_lstm" else {})
    if name:
        publish(tmp_path, name, kind if kind in ("transformer", "language_model") else "base")
        model["pretrained"] = str(tmp_path)
    rows = [
        row for row in gpu_check.made_up_rows(fields) if len(row[fields[0]]) < (16 if name else 60)
    ][:12]
    run = prepared(tmp_path, {"model": model, "data": {"train": rows}})

    def gradients():
        train_step = build_train_step(run.builder, strategy_for("/CPU:0"))
        run.builder.hooks(train_step.network).on_phase_begin(may_write=False)
        batch = batch_of(run.datasets["main"].train, range(5))
        trial = train_step.trial(dict.fromkeys(run.config.trained_tasks, (batch,)))
        return train_step.optimizer.packing.by_weight(trial.gradient)

    usual = gradients()
    as_on_gpu()
    if kind == "planning":  # Its noise is other numbers there.
        assert all(
            np.isfinite(each).all() and np.any(each) == np.any(usual[key])
            for key, each in gradients().items()
        )
    else:
        runs.assert_close(gradients(), usual, 1e-4)


@pytest.mark.parametrize("optimizer", ["muon", "adagrad", {"type": "adamw", "amsgrad": True}])
def test_a_skipped_update_changes_nothing_without_a_branch(optimizer, as_on_gpu, tmp_path):
    def train(spoilt):
        train_step, corpus = train_step_of(tmp_path, "classifier", optimizer=optimizer)
        for rows in ([0, 1], [2, 3]):
            if spoilt:
                batch = batch_of(corpus, rows)
                tensors_of(batch).mask[0] = np.nan
                assert not update(train_step, {"main": [batch]}, 0.01).verdict.applies
            update(train_step, {"main": [batch_of(corpus, rows)]}, 0.01)
        graph = train_step.apply_function("main").get_concrete_function().graph
        assert not any(op.type.endswith("If") for op in graph.get_operations())
        return {name: each.numpy() for name, each in train_step.variables().items()}

    as_on_gpu()
    runs.assert_close(train(spoilt=True), train(spoilt=False))


def test_dropout_keeps_the_mean_and_draws_independent_masks(as_on_gpu):
    as_on_gpu()
    with strategy_for("/CPU:0").scope():
        generators = [keras.random.SeedGenerator(seed) for seed in (1, 2)]
        masks = [
            PooledDropout(0.25, seeds, 1, [100, 200])(tf.ones([100, 200])).numpy().ravel()
            for seeds in (*generators, generators[0])
        ]
    np.testing.assert_allclose(np.mean(masks, axis=1), 1, atol=0.02)
    np.testing.assert_allclose(np.mean(np.equal(masks, 0), axis=1), 0.25, atol=0.02)
    np.testing.assert_allclose(np.corrcoef(masks), np.eye(3), atol=0.03)


@pytest.mark.parametrize(
    ("cards", "model", "precision"),
    [
        ([(8, 0), (9, 0)], runs.TRANSFORMER, "bfloat16"),
        ([(7, 5), (9, 0)], runs.TRANSFORMER, "float32"),
        ([(9, 0)], runs.own_model("Bigram"), "float32"),
    ],
)
def test_bfloat16_is_the_default_where_it_is_safe(
    cards, model, precision, as_on_gpu, monkeypatch, tmp_path
):
    config, strategy = (
        prepared(tmp_path, runs.config(tmp_path, model=model)).config,
        strategy_for("/CPU:0"),
    )
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda _: cards)
    monkeypatch.setattr(
        tf.config.experimental, "get_device_details", lambda card: {"compute_capability": card}
    )
    assert precision_of(config, strategy) == "float32"
    as_on_gpu()
    assert precision_of(config, strategy) == precision


@pytest.mark.parametrize(
    ("changes", "has_amx", "precision"),
    [
        ({"model.width": 128}, True, "bfloat16"),
        ({"model.width": 128}, False, "float32"),
        ({"model.width": 64}, True, "float32"),
        ({"model.width": 128, "train.xla": True}, True, "float32"),
        ({"model.width": 128, "train.precision": "float32"}, True, "float32"),
    ],
)
def test_a_cpu_gets_bfloat16_where_it_is_faster(changes, has_amx, precision, monkeypatch, tmp_path):
    monkeypatch.setattr("tfengine.builders.placement.has_fast_bfloat16", lambda: has_amx)
    config = RawConfig(runs.config(tmp_path, model=runs.TRANSFORMER), changes).config()
    assert precision_of(config, strategy_for("/CPU:0")) == precision


def test_the_check_covers_every_family_and_needs_a_gpu(capsys, monkeypatch):
    assert gpu_check._FIELDS.keys() == FAMILIES.keys()
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda _: [])
    assert gpu_check.main([]) == 2
    assert "GPU" in capsys.readouterr().err


@pytest.mark.slow
def test_the_check_finds_a_cpu_equal_to_itself(tmp_path):
    found = gpu_check.check("classifier", tmp_path, 8, "cpu")
    assert found[:4] == (0, 0, 0, True) and found.passes("classifier")
    assert not found._replace(from_cpu=0.05).passes("classifier")
