"""`tfengine.batches` on a `tf.data.Dataset`."""

import collections
import itertools
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import tfengine
from tfengine.data.batching import transformation


def examples_of(lengths):
    """Each example holds its number, and its sequences start with a 0 that is no padding."""
    return [
        {"source": [0, *[n + 1] * a][:a], "target": [n + 1] * b, "number": n}
        for n, (a, b) in enumerate(lengths)
    ]


def dataset_of(examples):
    ids = tf.TensorSpec([None], tf.int64)
    signature = {"source": ids, "target": ids, "number": tf.TensorSpec([], tf.int64)}
    return tf.data.Dataset.from_generator(lambda: iter(examples), output_signature=signature)


def counting(count=-1):
    """Gives ids of 1 to 7 positions, and the example's number."""
    numbers = tf.data.Dataset.counter() if count < 0 else tf.data.Dataset.range(count)
    return numbers.map(lambda n: (tf.range(1, 2 + n % 7), n))


def numbers_in(dataset):
    return [numbers.tolist() for _, numbers in dataset.as_numpy_iterator()]


LIMITS = st.one_of(
    st.fixed_dictionaries(
        {"max_tokens": st.integers(1, 60), "token_count": st.sampled_from(["longest", "sum"])},
        optional={"size": st.integers(1, 6)},
    ),
    st.fixed_dictionaries({"size": st.integers(1, 9), "exact": st.booleans()}),
    st.fixed_dictionaries({"average_size": st.integers(1, 9)}),
)
SORTS = ["longest", "source", "target", "source_target", "target_source"]
ORDERS = st.fixed_dictionaries(
    {
        "bucket": st.booleans(),
        "sort_by": st.sampled_from(SORTS),
        "descending": st.booleans(),
        "pad_to_multiple": st.sampled_from([1, 4]),
    }
)
SEEDS = st.integers(0, 1000)


def check_nothing_is_lost_and_limits_hold(seed, count, limits, order, shuffle, window):
    examples = examples_of(np.random.default_rng(seed).integers(0, 20, (count, 2)).tolist())
    options = limits | order | {"shuffle": shuffle, "sort_window": window}
    batches = list(tfengine.batches(dataset_of(examples), **options).as_numpy_iterator())
    multiple = options["pad_to_multiple"]
    for batch in batches:
        for name in ("source", "target"):
            rows = [examples[number][name] for number in batch["number"]]
            width = -(-max(1, *map(len, rows)) // multiple) * multiple
            assert batch[name].tolist() == [row + [0] * (width - len(row)) for row in rows]
        assert len(rows) <= limits.get("size", count)
        if "max_tokens" in limits and len(rows) > 1:
            combine = sum if limits["token_count"] == "sum" else max
            assert combine([batch["source"].size, batch["target"].size]) <= limits["max_tokens"]
    numbers = [number for batch in batches for number in batch["number"]]
    assert len(numbers) == len(set(numbers))
    if "exact" in limits:
        grouped = tfengine.group_by_batches(examples, limits["size"], truncate=limits["exact"])
        assert [len(batch["number"]) for batch in batches] == list(map(len, grouped))
    else:
        assert len(numbers) == count


def check_one_pool_is_batched_as_a_list_is(seed, limits, order):
    examples = examples_of(
        [(0, 19), *np.random.default_rng(seed).integers(0, 20, (40, 2)), (19, 0)]
    )
    options = limits | order | {"shuffle": False}
    lazy, listed = (tfengine.batches(each, **options) for each in (dataset_of(examples), examples))
    np.testing.assert_equal(list(lazy.as_numpy_iterator()), list(listed.as_numpy_iterator()))


def with_each_size(check, *strategies):
    """Each case traces a pipeline of its own, so most of them are left to the slow tests."""

    @pytest.mark.parametrize("cases", [3, pytest.param(50, marks=pytest.mark.slow)])
    def test(cases):
        settings(max_examples=cases)(given(*strategies)(check))()

    return test


test_nothing_is_lost_or_repeated_and_limits_hold = with_each_size(
    check_nothing_is_lost_and_limits_hold,
    SEEDS,
    st.sampled_from([300, 257, 128, 7, 1, 0]),
    LIMITS,
    ORDERS,
    st.booleans(),
    st.sampled_from([3, None, 1]),
)
test_one_pool_is_batched_as_a_list_is = with_each_size(
    check_one_pool_is_batched_as_a_list_is, SEEDS, LIMITS, ORDERS
)


@pytest.mark.parametrize("exact", [False, True])
def test_in_order_it_equals_group_by_batches(exact):
    dataset = tfengine.batches(counting(11), size=4, exact=exact, shuffle=False)
    expected = list(tfengine.group_by_batches(range(11), 4, truncate=exact))
    assert numbers_in(dataset) == expected and len(dataset) == len(expected)
    assert dataset.element_spec[0].shape.as_list() == [4 if exact else None, None]


def test_an_endless_dataset_is_batched_by_graph_ops_alone():
    def ops_in(dataset):
        graph = tf.compat.v1.GraphDef.FromString(dataset._as_serialized_graph().numpy())
        nodes = [*graph.node, *(node for each in graph.library.function for node in each.node_def)]
        return {node.op for node in nodes if "PyFunc" in node.op or "Generator" in node.op}

    dataset = tfengine.batches(counting(), max_tokens=16, sort_window=4)
    assert ops_in(dataset_of([])) and not ops_in(dataset)
    assert dataset.cardinality() == tf.data.INFINITE_CARDINALITY
    numbers = list(itertools.chain(*numbers_in(dataset.take(150))))
    assert len(set(numbers)) == len(numbers) and set(range(256)) <= set(numbers)


@pytest.mark.slow
def test_each_pass_is_a_new_epoch_and_a_seed_repeats_them():
    def passes(**options):
        dataset = tfengine.batches(counting(70), max_tokens=16, **options)
        return [numbers_in(dataset) for _ in range(2)]

    first, second = passes(seed=1)
    assert sorted(first) != sorted(second) and len(first) == len(second)
    assert passes(seed=1) == [first, second]
    first, second = passes(repack=False)
    assert first != second and sorted(first) == sorted(second)


@pytest.mark.slow
def test_an_iterator_goes_on_from_its_checkpoint(tmp_path):
    batches = iter(tfengine.batches(counting(400), max_tokens=32, sort_window=8))
    next(batches)
    checkpoint = tf.train.Checkpoint(batches=batches)
    path = checkpoint.save(tmp_path / "checkpoint")
    rest = [numbers.numpy().tolist() for _, numbers in batches]
    checkpoint.restore(path)
    assert rest and [numbers.numpy().tolist() for _, numbers in batches] == rest


def test_large_examples_make_small_pools(monkeypatch):
    monkeypatch.setattr(transformation, "_POOL_BYTES", 40_000)
    frames = tf.data.Dataset.range(60).map(lambda n: (tf.ones([9 + n % 2, 100]), n))
    batches = numbers_in(tfengine.batches(frames, size=2))
    # Six batches take over 40,000 bytes.
    pools = [sorted(itertools.chain(*pool)) for pool in tfengine.group_by_batches(batches, 6)]
    assert pools == list(tfengine.group_by_batches(range(60), 12))


Pair = collections.namedtuple("Pair", ["words", "frames"])


def test_nested_ragged_and_sparse_examples_are_padded():
    def example(n):
        return {
            "pair": Pair(tf.fill([n], "a"), tf.ones([n, 2], tf.float64)),
            "letters": tf.ragged.range(tf.range(1, n + 1)) + 1,
            "channels": (tf.ones([2, n], tf.bool), tf.ones([n, n])),
            "sparse": tf.sparse.from_dense(tf.range(n) + 1),
            "fixed": tf.constant([1, 2, 3]),
        }

    dataset = tfengine.batches(
        tf.data.Dataset.range(1, 3).map(example), size=2, shuffle=False, bucket=True
    )
    (batch,) = dataset.as_numpy_iterator()
    assert tf.nest.map_structure(np.ndarray.tolist, batch) == {
        "pair": Pair([[b"a", b""], [b"a", b"a"]], [[[1, 1], [0, 0]], [[1, 1], [1, 1]]]),
        "letters": [[[1, 0], [0, 0]], [[1, 0], [1, 2]]],
        "channels": ([[[1, 0], [1, 0]], [[1, 1], [1, 1]]], [[[1, 0], [0, 0]], [[1, 1], [1, 1]]]),
        "sparse": [[1, 0], [1, 2]],
        "fixed": [[1, 2, 3], [1, 2, 3]],
    }
    assert dataset.element_spec["pair"].frames == tf.TensorSpec([None, None, 2], tf.float32)
    assert dataset.element_spec["fixed"].shape.as_list() == [None, 3]


def test_the_source_is_the_first_key_as_written():
    lengths = (3, 1, 4, 2)
    columns = {
        "text": tf.ragged.constant([[1] * n for n in lengths]),
        "labels": tf.ragged.constant([[1] * (5 - n) for n in lengths], row_splits_dtype=tf.int32),
    }
    examples = tf.data.Dataset.from_tensor_slices(columns).map(lambda example: example)
    dataset = tfengine.batches(examples, size=1, shuffle=False, bucket=True, sort_by="source")
    assert [batch["text"].shape[1] for batch in dataset] == [1, 2, 3, 4]


def test_a_python_function_needs_no_shapes():
    def example(n):
        return tuple(tf.numpy_function(lambda n: (np.ones((n, 3)), n), [n], [tf.float64, tf.int64]))

    dataset = tfengine.batches(tf.data.Dataset.range(1, 4).map(example), size=3, shuffle=False)
    assert [spec.shape.as_list() for spec in dataset.element_spec] == [[None, None, 3], [None]]
    assert [frames.numpy().sum(axis=(1, 2)).tolist() for frames, _ in dataset] == [[3, 6, 9]]


def test_a_budget_refuses_text_that_is_not_yet_tokens():
    with pytest.raises(ValueError, match="Map text to ids"):
        tfengine.batches(tf.data.Dataset.from_tensor_slices(["A dog runs."]), max_tokens=64)


@pytest.mark.optimised
@pytest.mark.filterwarnings("ignore:Your input ran out of data")
def test_fit_sees_every_example_in_every_epoch():
    ragged = tf.ragged.constant([[1] * (1 + n % 7) for n in range(300)])
    examples = tf.data.Dataset.from_tensor_slices((ragged, tf.range(300.0)))

    class Total(keras.metrics.Sum):
        def update_state(self, targets, outputs, sample_weight=None):
            super().update_state(targets)

    model = keras.Sequential([keras.layers.Embedding(2, 1), keras.layers.GlobalMaxPooling1D()])
    model.compile("sgd", "mse", metrics=[Total(name="total")])
    history = model.fit(
        tfengine.batches(examples, max_tokens=32, sort_window=8), epochs=3, shuffle=False, verbose=0
    )
    assert history.history["total"] == [sum(range(300))] * 3


DISTRIBUTED = """
import tensorflow as tf, tfengine
(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
examples = tf.data.Dataset.range(300).map(lambda n: (tf.range(1, 2 + n % 7), n))
step = tf.function(lambda batch: strategy.run(lambda _, n: n + 0, batch), reduce_retracing=True)
for options in ({"max_tokens": 32, "sort_window": 8}, {"size": 10, "exact": True}):
    dataset = strategy.experimental_distribute_dataset(tfengine.batches(examples, **options))
    passes = [
        [strategy.experimental_local_results(step(batch)) for batch in dataset] for _ in range(2)
    ]
    first, second = ([int(n) for shards in each for s in shards for n in s] for each in passes)
    assert sorted(first) == sorted(second) == list(range(300)) and first != second
    assert all(0 <= len(a) - len(b) <= 1 for a, b in passes[0])

import keras
with strategy.scope():
    model = keras.Sequential([keras.layers.Embedding(8, 1), keras.layers.GlobalMaxPooling1D()])
    model.compile("sgd", "mse")
losses = model.fit(tfengine.batches(examples, max_tokens=64), epochs=2, verbose=0).history["loss"]
assert losses[1] < losses[0]
"""


@pytest.mark.slow
def test_replicas_share_each_batch():
    subprocess.run([sys.executable, "-c", DISTRIBUTED], check=True, timeout=300)


@pytest.mark.slow
@pytest.mark.optimised
def test_workers_share_the_batches_without_overlap():
    from tensorflow.python.distribute.input_ops import auto_shard_dataset

    shards = [
        numbers_in(auto_shard_dataset(tfengine.batches(counting(70), max_tokens=16), 2, worker))
        for worker in range(2)
    ]
    assert sorted(itertools.chain(*shards[0], *shards[1])) == list(range(70))
