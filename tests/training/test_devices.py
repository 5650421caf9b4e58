"""What readies the step for a GPU, tried on the CPU: rare readings, lanes and loss scaling."""

import contextlib
import threading

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.eager import context

import tfengine
from tests.support import runs
from tests.support.steps import batch_of, prepared, update
from tfengine.builders.train_step import build_train_step
from tfengine.data.corpus import Corpus
from tfengine.runtime.devices import choose_device, strategy_for
from tfengine.training.accumulator import seeded
from tfengine.training.loss_scale import LossScale

pytestmark = pytest.mark.usefixtures("trusted_model")


def without_dev(folder, rows, model, **train):
    options = runs.config(folder, model=model, train={"log_every": 8, "max_steps": 12} | train)
    options["data"] = {"train": runs.write_pairs(folder, "rows", rows), "tokenizer": "words"}
    return options | {"batching": {"size": 2, "shuffle": False}}


def test_reading_rarely_skips_and_dumps_what_reading_always_does(tmp_path):
    rows = runs.pairs(30)
    rows[5] = rows[11] = (" ".join(["gnu"] * 9), "GNU")
    options = without_dev(tmp_path, rows, runs.own_model("Poisoned"))
    always, rarely = tmp_path / "always", tmp_path / "rarely"
    for run, every in [(always, 1), (rarely, 8)]:
        tfengine.train(run, options, {"train.read_every": every, "optimizer.clip_norm": 0.4})
    runs.assert_close(runs.last_variables(rarely), runs.last_variables(always))
    first = runs.log(rarely)[0]
    assert runs.log(rarely) == runs.log(always)
    assert first["nonfinite_steps"] == 2 and first["clipped_steps"] > 0
    for dump in ("nonfinite/3", "nonfinite/6"):
        runs.assert_close(runs.variables(rarely / dump), runs.variables(always / dump))


def test_no_tensor_is_read_between_readings(tmp_path):
    """While a graph is traced its tensors have no values, so any way of reading one fails."""
    ready = prepared(tmp_path, runs.config(tmp_path), {"optimizer.clip_norm": 0.1})
    work = {"main": [batch_of(ready.datasets["main"].train, each) for each in ([0, 1], [2])]}
    unread, read = (build_train_step(ready.builder, strategy_for("/CPU:0")) for _ in range(2))

    @tf.function(autograph=False)
    def update_twice():
        for _ in range(2):
            unread(work, 0.1)

    update_twice()
    assert [update(read, work, 0.1).verdict for _ in range(2)] == ["clipped"] * 2
    runs.assert_close(unread.variables(), read.variables(), 1e-6)


def test_lanes_make_the_update_of_the_whole_batch(tmp_path):
    options = runs.config(tmp_path, model=runs.own_model("Bigram", dropout=0.0))
    options["data"] = {
        "train": runs.write_pairs(tmp_path, "odd", runs.pairs(38)),
        "tokenizer": "words",
    }
    for lanes in (1, 3):
        overrides = {"train.lanes": lanes, "train.profile_steps": [2, 3] if lanes == 1 else None}
        tfengine.train(tmp_path / str(lanes), options, overrides)
    one, three = tmp_path / "1", tmp_path / "3"
    runs.assert_close(runs.last_variables(three), runs.last_variables(one), 1e-5)
    assert runs.log(three) == [pytest.approx(each, rel=1e-5) for each in runs.log(one)]
    assert [len(list(run.rglob("*.xplane.pb"))) for run in (one, three)] == [1, 0]


def test_an_overflow_in_float16_costs_no_update_and_its_scale_survives_a_resume(tmp_path):
    model, rows = runs.own_model("Bigram", dropout=0.0), runs.pairs(24)
    options = without_dev(tmp_path, rows, model, precision="float16", save_every=5, read_every=4)
    # Summed over long targets, the first scale takes a bias's gradient past 65,504.
    options["data"]["train"] = runs.write_pairs(
        tmp_path, "long", [(source, "ANT " * 150) for source, _ in rows]
    )
    options["optimizer"] = {"type": "sgd", "learning_rate": 0.05}
    whole, resumed, exact = (tmp_path / name for name in ("whole", "resumed", "exact"))
    tfengine.train(whole, options)
    runs.train_with_crashes(resumed, options, [7])
    tfengine.train(exact, options, {"train.precision": "float32"})

    states = [runs.record(run / "checkpoints/12/state.json")["learner"] for run in (whole, resumed)]
    assert states[0] == states[1] and 2.0 ** states[0]["loss_scale"]["exponent"] < LossScale(
        True
    ).at(1)
    runs.assert_close(runs.last_variables(resumed), runs.last_variables(whole))
    assert not any(record["nonfinite_steps"] for record in runs.log(whole))
    rounded, unrounded = runs.last_variables(whole), runs.last_variables(exact)
    runs.assert_close(rounded, unrounded, 2e-3)
    assert any(not np.array_equal(rounded[name], unrounded[name]) for name in rounded)


def test_the_loss_scale_doubles_with_time_and_is_kept_when_lowering_does_not_help():
    scale = LossScale(True)
    assert [scale.at(step) for step in (1, 999, 1000, 10**6)] == [2**10, 2**10, 2**11, 2**24]
    assert [scale.at(1500) for _ in scale.lowering(1500)] == [2.0**n for n in range(10, -11, -1)]
    assert scale.at(1500) == 2**11
    next(scale.lowering(1500))
    assert [scale.at(step) for step in (1500, 2499, 2500)] == [2**10, 2**10, 2**11]
    assert list(LossScale(False).lowering(1)) == [] and LossScale(False).at(1) == 1


@pytest.mark.parametrize(
    "model",
    [
        runs.own_model("Bigram", dropout=0.0),
        pytest.param(runs.TRANSFORMER | {"dropout": 0}, marks=pytest.mark.slow),
    ],
    ids=["own", "transformer"],
)
def test_xla_sees_few_shapes_and_makes_the_plain_updates(tmp_path, model):
    options = runs.config(tmp_path, model=model, batching={"max_tokens": 50}, optimizer="sgd")
    compiled, plain = (
        prepared(tmp_path, options, overrides)
        for overrides in ({"train.xla": True, "train.xla_shapes": 2}, {})
    )
    task_data = compiled.datasets["main"]
    batches = task_data.sampler.batches(1)
    assert sorted(np.concatenate(batches)) == list(range(40))
    shares = [task_data.batched.share(indices, 1) for indices in batches]
    assert len({(each.inputs["source"].shape, each.targets.shape) for each in shares}) == 2
    assert any(len(each.mask) > len(indices) for each, indices in zip(shares, batches, strict=True))
    fullest = max(batches, key=len)
    assert task_data.batched.positions(fullest[::2]) < task_data.batched.positions(fullest)

    results = []
    for ready in (compiled, plain):
        train_step = build_train_step(ready.builder, strategy_for("/CPU:0"))
        for indices in batches:
            update(train_step, {"main": [batch_of(ready.datasets["main"].batched, indices)]}, 0.5)
        results.append({name: each.numpy() for name, each in train_step.variables().items()})
    runs.assert_close(*results, 1e-5)


def test_what_xla_cannot_compile_is_explained(tmp_path):
    options = runs.config(tmp_path, model=runs.own_model("Greedy", rows=99))
    with pytest.raises(tfengine.RunError, match=r"turn train\.xla off.*no kernel for PyFunc"):
        tfengine.train(tmp_path / "run", options, {"train.xla": True})


@pytest.mark.parametrize("setting", [{"autobatch": True}, {"shuffle": False}], ids=str)
def test_batching_that_xla_would_override_is_refused(tmp_path, setting):
    options = runs.config(tmp_path, batching={"size": 6} | setting, train={"xla": True})
    with pytest.raises(tfengine.UsageError, match=f"batching.{next(iter(setting))} cannot be"):
        prepared(tmp_path, options)


def test_exact_batches_keep_their_examples_under_xla_in_few_shapes(tmp_path):
    rows = [
        {"source": a, "target": b}
        for (a, _), (b, _) in zip(runs.pairs(60), runs.pairs(60, 1), strict=True)
    ]
    options = runs.config(
        tmp_path, data={"train": rows, "tokenizer": "words"}, batching={"size": 7, "exact": True}
    )
    plain, shaped = (
        prepared(tmp_path, options, overrides).datasets["main"]
        for overrides in ({}, {"train.xla": True, "train.xla_shapes": 3})
    )
    batches = [each for epoch in (1, 2, 3) for each in shaped.sampler.batches(epoch)]
    np.testing.assert_array_equal(batches[:8], plain.sampler.batches(1))
    shares = [shaped.batched.share(each, 1) for each in batches]
    shapes = {(each.inputs["source"].shape, each.targets.shape) for each in shares}
    assert len(shapes) <= 3 and {source[0] for source, _ in shapes} == {7}


def test_xla_refuses_a_model_that_also_reads_characters(tmp_path):
    rows = [
        {"text": a, "text_pair": b, "label": str(n % 2)} for n, (a, b) in enumerate(runs.pairs(4))
    ]
    options = {"model": "sentence_pair", "data": {"train": rows}, "train": {"xla": True}}
    with pytest.raises(tfengine.UsageError, match="also reads each word's characters"):
        prepared(tmp_path, options)


@pytest.mark.optimised
def test_light_rewriting_changes_no_gradient_and_no_later_call(tmp_path):
    ready = prepared(tmp_path, runs.config(tmp_path, model=runs.TRANSFORMER))
    accumulator = build_train_step(ready.builder, strategy_for("/CPU:0")).accumulators["main"]
    batch = seeded(ready.datasets["main"].batched.batch(np.arange(6)), 1, 0)
    before = context.context().function_call_options.as_attrs()
    light = accumulator.compute_gradients([batch], 1.0).gradients[0].flat
    assert context.context().function_call_options.as_attrs() == before
    full = accumulator.function(np.float32(1), batch).gradients[0].flat
    np.testing.assert_allclose(light, full, atol=1e-4)
    assert np.abs(full).max() > 0.1


def test_the_cpu_is_kept_to_when_it_is_too_late_to_hide_a_gpu(tmp_path, monkeypatch):
    """Outside any device's scope, TensorFlow would give a graph to the GPU."""
    run, scopes = tmp_path / "run", set()
    options = runs.config(tmp_path, train={"max_steps": 2, "lanes": 2})

    def noting(self, *arguments, plain=context.Context.call_function, **options):
        scopes.add((threading.current_thread().name.partition("_")[0], self.device_name[-5:]))
        return plain(self, *arguments, **options)

    monkeypatch.setattr(context.Context, "call_function", noting)
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: ["a GPU"])
    tfengine.train(run, options, device="cpu")
    assert scopes == {(thread, "CPU:0") for thread in ("MainThread", "lane", "supervisor")}
    for call in [
        lambda: tfengine.evaluate(run, device="cpu"),
        lambda: tfengine.watch(run, device="cpu"),
        lambda: list(tfengine.predict(run, ["ant"], device="cpu", results_fn=iter)),
    ]:
        scopes.clear()
        call()
        assert scopes == {("MainThread", "CPU:0")}


def test_a_gpu_that_is_hidden_is_not_chosen(monkeypatch):
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: ["a GPU"])
    assert choose_device("auto") == "/CPU:0"
    with pytest.raises(tfengine.UsageError, match="GPUs are hidden"):
        choose_device("gpu")


@pytest.mark.optimised
def test_training_with_the_graph_optimiser_agrees_with_training_without(tmp_path):
    """Users have it, and most tests do not."""
    options = runs.config(
        tmp_path,
        model=runs.TRANSFORMER,
        optimizer={"type": "muon", "epsilon": 1e-4},  # which keeps Adam from magnifying rounding
        train={"max_steps": 4, "log_every": 1, "lanes": 2},
    )
    on, off = tmp_path / "on", tmp_path / "off"
    tfengine.train(on, options)
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    tfengine.train(off, options)
    runs.assert_close(runs.last_variables(on), runs.last_variables(off), 1e-5)
    assert runs.log(on) == [pytest.approx(each, rel=1e-5) for each in runs.log(off)]
    assert runs.scores(on)[4]["metrics"] == pytest.approx(runs.scores(off)[4]["metrics"], rel=1e-5)


@pytest.mark.parametrize("batching", [{"size": 3}, {"size": 1}, {"size": 2, "autobatch": True}])
def test_no_example_is_gathered_twice(tmp_path, batching, monkeypatch):
    ready = prepared(
        tmp_path, runs.config(tmp_path, model=runs.own_model("Bigram"), batching=batching)
    )
    train_step = build_train_step(ready.builder, strategy_for("/CPU:0"), lanes=2)
    gathered, gather = [], Corpus.batch
    monkeypatch.setattr(
        Corpus, "batch", lambda self, ids: gathered.extend(ids) or gather(self, ids)
    )
    loader = ready.datasets["main"].loader(ready.builder, "main", None, train_step.sharding)
    with contextlib.closing(loader):
        update(train_step, {"main": (batches := loader.take(2))}, 0.1)
        # Prefetching stays within the first epoch.
        assert all(gathered.count(each) == 1 for batch in batches for each in batch.ids)
