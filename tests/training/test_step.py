import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import kernels

import tfengine
from tests.support import runs
from tests.support.steps import batch_of, prepared, tensors_of, update
from tfengine.builders.train_step import build_train_step
from tfengine.runtime.devices import strategy_for

SGD = {"type": "sgd", "learning_rate": 0.5, "clip_norm": None}


@pytest.fixture(scope="module")
def transformer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("step")
    options = runs.config(folder, model=runs.TRANSFORMER)
    options["data"]["train"] = runs.write_pairs(
        folder, "long", [("ant " * (1 + n % 20), "BEE " * (1 + n // 20)) for n in range(200)]
    )
    ready = prepared(folder, options)
    return ready, build_train_step(ready.builder, strategy_for("/CPU:0"))


def test_two_hundred_shapes_are_traced_once(transformer):
    ready, train_step = transformer
    corpus, scorer = ready.datasets["main"].train, ready.builder.scorer(train_step.network, "main")
    for first in range(200):
        indices = np.arange(first, min(200, first + 1 + first % 3))
        update(train_step, {"main": [batch_of(corpus, indices)]}, rate=first / 1e6)
        scorer.function(corpus.batch(indices))
    accumulator = train_step.accumulators["main"]
    functions = [accumulator.function, train_step.apply_function("main"), scorer.function]
    assert [function.experimental_get_tracing_count() for function in functions] == [1, 1, 1]


def test_every_op_of_the_step_has_a_gpu_kernel(transformer):
    if not tf.test.is_built_with_cuda():
        pytest.skip("This build of TensorFlow registers no GPU kernels.")
    _, train_step = transformer
    graphs = [train_step.accumulators["main"].function.get_concrete_function().graph]
    graphs.append(train_step.apply_function("main").get_concrete_function().graph)
    nodes = []
    for definition in (graph.as_graph_def() for graph in graphs):
        nodes += [*definition.node, *(n for f in definition.library.function for n in f.node_def)]
    assert {"MatMul", "ResourceApplyAdam"} <= {node.op for node in nodes}
    assert {node.op for node in nodes if not runs_on_gpu(node)} == set()


def test_the_kernel_check_can_fail():
    graph = tf.function(lambda: tf.strings.lower("A")).get_concrete_function().graph
    assert not all(map(runs_on_gpu, graph.as_graph_def().node))


def runs_on_gpu(node):
    def accepts(constraint):
        value, allowed = node.attr[constraint.name], constraint.allowed_values.list
        return value.type in allowed.type if allowed.type else value.s in allowed.s

    return any(
        kernel.device_type in ("GPU", "DEFAULT") and all(map(accepts, kernel.constraint))
        for kernel in kernels.get_registered_kernels_for_op(node.op).kernel
    )


def test_dropout_differs_by_step_and_repeats_within_one(transformer):
    ready, train_step = transformer
    work = {"main": [batch_of(ready.datasets["main"].train, [3, 4])]}
    first, again, later = (train_step.trial(work, step).loss for step in (1, 1, 2))
    assert first == again != later


def test_an_update_is_the_clipped_gradient_of_the_mean_loss(tmp_path):
    sections = {"model": runs.own_model("Bigram", dropout=0.0), "objective": {"label_smoothing": 0}}
    ready = prepared(
        tmp_path, runs.config(tmp_path, optimizer=SGD | {"clip_norm": 0.01}, **sections)
    )
    train_step = build_train_step(ready.builder, strategy_for("/CPU:0"))
    given, weights = batch_of(ready.datasets["main"].train, range(9)), train_step.optimizer.weights
    with tf.GradientTape() as tape:
        logits = train_step.network.models["main"](tensors_of(given).inputs)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(tensors_of(given).targets, logits)
        mean = tf.reduce_sum(losses * tensors_of(given).mask) / tensors_of(given).mask.sum()
    gradients = {n: tf.convert_to_tensor(g) for n, g in tape.gradient(mean, weights).items()}
    norm = float(tf.linalg.global_norm(list(gradients.values())))
    expected = {name: weights[name] - 0.5 * g * 0.01 / norm for name, g in gradients.items()}
    runs.assert_close(
        train_step.optimizer.packing.by_weight(train_step.trial({"main": [given]}, 1).gradient),
        gradients,
        1e-6,
    )
    assert update(train_step, {"main": [given]}, 0.5).gradient_norm == pytest.approx(norm, rel=1e-5)
    runs.assert_close(weights, expected, 1e-7)


def weights_after(folder, name, rows, **overrides):
    options = runs.config(folder, optimizer=SGD, schedule="constant", train={"max_steps": 2})
    options["data"] = {"train": runs.write_pairs(folder, name, rows), "tokenizer": "words"}
    options["model"] = runs.own_model("Bigram", dropout=0.0)
    overrides = {key.replace("__", "."): value for key, value in overrides.items()}
    tfengine.train(folder / name, options, {"batching.shuffle": False} | overrides)
    return runs.last_variables(folder / name, "model/")


def test_batches_of_two_and_fifty_tokens_accumulate_to_one_batch(tmp_path):
    rows = [("ant", "ANT BEE"), ("bee cat", " ".join(["CAT", "DOG"] * 25))]
    model = {"model": runs.TRANSFORMER | {"dropout": 0}}
    together = weights_after(tmp_path, "one", rows, batching__size=2, **model)
    apart = weights_after(tmp_path, "two", rows, batching__size=1, train__update_every=2, **model)
    runs.assert_close(together, apart, 1e-5)


@pytest.mark.parametrize("mean_over", ["nothing", "examples", "tokens"])
def test_four_batches_of_eight_equal_one_of_thirty_two(tmp_path, mean_over):
    rows = runs.pairs(32)
    common = {"objective": {"mean_over": mean_over, "weight_penalty": 0.01}}
    common["optimizer__learning_rate"] = 0.01
    together = weights_after(tmp_path, "one", rows, batching__size=32, **common)
    apart = weights_after(tmp_path, "four", rows, batching__size=8, train__update_every=4, **common)
    runs.assert_close(together, apart, 1e-5)


def test_autobatching_single_examples_equals_their_batch(tmp_path):
    single = {"batching__size": 1, "batching__autobatch": True, "train__update_every": 8}
    together = weights_after(tmp_path, "one", runs.pairs(16), batching__size=8)
    runs.assert_close(together, weights_after(tmp_path, "auto", runs.pairs(16), **single))


def test_two_devices_reach_the_weights_of_one(tmp_path):
    """One batch of each epoch has a single example, which leaves a device idle."""
    data = {"train": runs.write_pairs(tmp_path, "odd", runs.pairs(37)), "tokenizer": "words"}
    config = runs.config_file(tmp_path, model=runs.own_model("Bigram", dropout=0.0), data=data)
    script = "import sys, tests.support.steps as l; l.train_on_two_devices(*sys.argv[1:])"
    one, two = tmp_path / "one", tmp_path / "two"
    words = [sys.executable, "-c", script, two, config]
    done = subprocess.run(words, cwd=runs.ROOT, capture_output=True, text=True)
    assert done.returncode == 0 and "2 CPUs" in done.stderr, done.stderr
    tfengine.train(one, config, device="cpu")
    runs.assert_close(runs.last_variables(two), runs.last_variables(one), 1e-5)
    assert runs.log(two) == [pytest.approx(each, rel=1e-4) for each in runs.log(one)]
