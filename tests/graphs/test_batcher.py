"""The batcher against plain recursion, on graphs of several operations and types."""

import random

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tfengine import DynamicBatcher, GraphLanguage, Operation
from tfengine.graphs.calls import Value

ID, VECTOR, MATRIX = tf.TensorSpec([], tf.int32), tf.TensorSpec([3]), tf.TensorSpec([2, 2])
COUNT, SCORE = tf.TensorSpec([], tf.int32, "count"), tf.TensorSpec([1], name="score")


class Mixed(GraphLanguage):
    embed = Operation([ID], [VECTOR])
    add = Operation([VECTOR, VECTOR], [VECTOR])
    split = Operation([VECTOR, COUNT], [MATRIX, VECTOR, COUNT])
    join = Operation([MATRIX, VECTOR, MATRIX], [VECTOR])
    score = Operation([MATRIX], [SCORE])
    output = (VECTOR, SCORE)

    def describe(self, seed):
        """Arguments are drawn from all earlier values, so many are shared and some unused."""
        draw = random.Random(seed)
        constants = {
            ID: lambda: draw.randrange(5),
            COUNT: lambda: draw.randrange(3),
            VECTOR: lambda: [draw.random() for _ in range(3)],
            MATRIX: lambda: np.full([2, 2], draw.random()),
        }
        values = [self.embed(draw.randrange(5))]
        for _ in range(draw.randrange(14)):
            operation = draw.choice([self.embed, self.add, self.split, self.join, self.score])
            arguments = [
                draw.choice([each for each in values if each.type == type_] + [constants[type_]()])
                for type_ in operation.inputs
            ]
            values += tf.nest.flatten(operation(*arguments))
        wanted = [each for each in values if each.type in self.output][-4:]
        return [each.labelled(f"{seed}.{n}") for n, each in enumerate(wanted)]


class Cell(keras.Layer):
    """Flattens and joins its inputs, and cuts a dense layer's result into the outputs."""

    def __init__(self, operation):
        super().__init__()
        self.outputs = operation.outputs
        sizes = [t.shape.num_elements() for t in self.outputs if t != COUNT]
        self.denses = [keras.layers.Dense(size, "tanh") for size in sizes]

    def call(self, inputs):
        inputs = tf.nest.flatten(inputs)
        flat = [tf.reshape(tf.cast(x, "float32"), [-1, x.shape[1:].num_elements()]) for x in inputs]
        return [
            inputs[-1] + 1 if t == COUNT else tf.reshape(dense(tf.concat(flat, 1)), [-1, *t.shape])
            for t, dense in zip(self.outputs, [*self.denses, None], strict=False)
        ]


class Sum(keras.Layer):
    """Lets the batcher put off its kernel's gradient."""

    def build(self, shapes):
        self.shared_kernel = self.add_weight(shape=(6, 3))

    def call(self, inputs, multiply=None):
        x = tf.concat(inputs, axis=1)
        return tf.tanh(multiply(x) if multiply else x @ self.shared_kernel.value)


LANGUAGE = Mixed()


@pytest.fixture(scope="module")
def mixed():
    keras.utils.set_random_seed(0)
    layers = {name: Cell(each) for name, each in LANGUAGE.layout.operations.items()}
    layers |= {"embed": keras.layers.Embedding(5, 3), "add": Sum()}
    batcher = DynamicBatcher(LANGUAGE, **layers)
    weights = [weight.value for weight in batcher.trainable_weights]

    @tf.function(input_signature=[LANGUAGE.spec], autograph=False)
    def differentiated(batch):
        with tf.GradientTape() as tape:
            outputs = batcher(batch)
            loss = loss_of([each.values for each in outputs])
        return outputs, gradients_of(tape, loss, weights)

    return batcher, weights, differentiated


def loss_of(values):
    return sum(tf.reduce_sum(tf.sin(3 * each)) for each in values)


def gradients_of(tape, loss, weights):
    found = tape.gradient(loss, weights, unconnected_gradients="zero")
    return [tf.convert_to_tensor(each) for each in found]


def recursively(batcher, value, known):
    call = value.call
    if call not in known:
        arguments = [
            recursively(batcher, each, known)
            if isinstance(each, Value)
            else tf.constant([each], t.dtype)
            for each, t in zip(call.arguments, call.operation.inputs, strict=True)
        ]
        layer = batcher.operations[call.operation.name]
        known[call] = tf.nest.flatten(layer.call(arguments if len(arguments) > 1 else arguments[0]))
    return known[call][value.position]


@pytest.mark.optimised
@settings(max_examples=20)
@given(seeds=st.lists(st.integers(0, 10**6), min_size=1, max_size=4))
def test_outputs_labels_and_gradients_equal_plain_recursion_in_one_trace(mixed, seeds):
    batcher, weights, differentiated = mixed
    outputs, gradients = differentiated(LANGUAGE.merge(map(LANGUAGE.schedule, seeds)))
    described = [(n, each) for n, seed in enumerate(seeds) for each in LANGUAGE.describe(seed)]
    with tf.GradientTape() as tape:
        known = {}
        plain = [recursively(batcher, each, known) for _, each in described]
        loss = loss_of(plain)
    for type_, found in zip(LANGUAGE.output, outputs, strict=True):
        chosen = [place for place, (_, each) in enumerate(described) if each.type == type_]
        expected = np.reshape([plain[place] for place in chosen], [-1, *type_.shape])
        np.testing.assert_allclose(found.values, expected, atol=1e-5)
        assert found.examples.numpy().tolist() == [described[place][0] for place in chosen]
        assert list(map(bytes.decode, found.labels.numpy())) == [
            described[p][1].label for p in chosen
        ]
    for found, expected in zip(gradients, gradients_of(tape, loss, weights), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5, rtol=1e-5)
    assert differentiated.experimental_get_tracing_count() == 1


def test_no_pass_copies_a_table_or_keeps_one_for_each_depth(mixed):
    """The loops' only ops that take a table are those that touch just some of its rows."""
    library = mixed[2].get_concrete_function().graph.as_graph_def().library
    bodies = [each for each in library.function if any("Inplace" in n.op for n in each.node_def)]
    assert len(bodies) >= 2
    for body in bodies:
        tables = {node.name for node in body.node_def if "Inplace" in node.op}
        tables |= {node.input[0].split(":")[0] for node in body.node_def if "Inplace" in node.op}
        users = {n.op for n in body.node_def if {x.split(":")[0] for x in n.input} & tables}
        assert not any("Scatter" in node.op for node in body.node_def)
        assert users.isdisjoint({"AddN", "ZerosLike", "UnsortedSegmentSum"})


class Pairs(GraphLanguage):
    output = VECTOR
    leaf = Operation([tf.TensorSpec([], tf.string)], [VECTOR])
    pair = Operation([VECTOR, VECTOR], [VECTOR])

    def describe(self, tree):
        return self.leaf(tree) if isinstance(tree, str) else self.pair(*map(self.describe, tree))


class Ones(keras.Layer):
    def call(self, words):
        return tf.ones([tf.size(words), 3])


def pairs_with(layer):
    return DynamicBatcher(Pairs(), leaf=Ones(), pair=keras.Sequential([keras.layers.Add(), layer]))


def test_a_b_c_has_three_depths_and_the_edge_that_fold_passes_through_costs_no_row():
    batch = Pairs().merge([Pairs().schedule((("a", "b"), "c"))])
    assert batch["leaf_bounds"].tolist() == [0, 3, 3, 3]
    assert batch["pair_bounds"].tolist() == [0, 0, 1, 2]
    depth_of = dict.fromkeys(batch["leaf_rows"][:, 1], 1) | dict(
        zip(batch["pair_rows"][:, 2], [2, 3], strict=True)
    )
    spans = [depth_of[out] - depth_of[each] for *ins, out in batch["pair_rows"] for each in ins]
    assert sorted(spans) == [1, 1, 1, 2]
    assert batch["sizes"].tolist() == [3, 5]


def test_a_shared_subgraph_runs_once_and_an_eager_tape_sees_the_layers():
    class Doubling(Pairs):
        def describe(self, times):
            value = self.leaf("a")
            for _ in range(times):
                value = self.pair(value, value)
            return value

    half = keras.layers.Dense(
        3, use_bias=False, kernel_initializer=keras.initializers.Identity(0.5)
    )
    batch = Doubling().merge([Doubling().schedule(100)])
    with tf.GradientTape() as tape:
        values = pairs_with(half)(batch).values
    assert batch["calls"].tolist() == [101] and values.numpy().tolist() == [[1, 1, 1]]
    np.testing.assert_allclose(tape.gradient(values, half.kernel.value), np.full([3, 3], 200))


def test_each_depth_and_each_call_draws_its_own_dropout():
    class Everything(Pairs):
        def describe(self, depth):
            values = [self.leaf("a")]
            for _ in range(depth):
                values.append(self.pair(values[-1], values[0]))
            return values[1:]

    batcher, batch = (
        pairs_with(keras.layers.Dropout(0.5)),
        Everything().merge([Everything().schedule(40)]),
    )
    first, second = (batcher(batch, training=True).values.numpy() == 0 for _ in range(2))
    assert len(np.unique(first, axis=0)) > 4 and (first != second).any()


def test_a_layer_that_a_loop_would_silently_break_is_refused():
    batch = Pairs().merge([Pairs().schedule(("a", "b"))])
    for layer in (keras.layers.BatchNormalization(), keras.layers.ActivityRegularization(0.1)):
        with pytest.raises(TypeError, match="neither add losses nor update weights"):
            pairs_with(layer)(batch, training=True)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Mixed.add(Mixed.embed(1)), "takes 2 inputs, not 1"),
        (lambda: Mixed.score(Mixed.embed(1)), "was given"),
        (lambda: Operation([tf.TensorSpec([None, 3])], [VECTOR]), "no batch axis"),
        (lambda: described(Mixed.embed(1.5)), "constants"),
        (lambda: described(Mixed.add([1, 2], [1, 2, 3])), "constants"),
        (lambda: described(Mixed.split([1, 2, 3], 0)[0]), "a type in `output`"),
        (lambda: described(Pairs.leaf("a")), "no attribute of its language"),
        (lambda: DynamicBatcher(Pairs(), leaf=Ones()), "one layer for each of leaf, pair"),
        (lambda: pairs_with(keras.layers.Dense(4)), "The layer of pair returns"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(TypeError, match=message):
        mistake()


def described(value):
    return type("Fixed", (Mixed,), {"describe": lambda self, _: value})().schedule(None)


def test_layers_with_a_mixed_policy_fill_float32_tables():
    batch, found = Pairs().merge([Pairs().schedule((("a", "b"), "c"))]), []
    for policy in ("float32", "mixed_bfloat16"):
        keras.utils.set_random_seed(0)
        pair = Sum(dtype=policy)
        batcher = DynamicBatcher(Pairs(), leaf=Ones(), pair=pair)
        with tf.GradientTape() as tape:
            values = batcher(batch).values
        found.append([values, tape.gradient(values, pair.shared_kernel.value)])
    for exact, mixed in zip(*found, strict=True):
        assert mixed.dtype == tf.float32 and 0 < np.abs(mixed - exact).max() < 0.03
