"""The Keras layer that runs a batch of graphs."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tfengine.core.variables import seed_states
from tfengine.graphs.calls import Operation, Type
from tfengine.graphs.language import GraphLanguage
from tfengine.graphs.layout import SIZES
from tfengine.graphs.products import SharedProduct
from tfengine.graphs.tables import Rows, Tables, empty, finish, read, write

Schedule = Mapping[str, tf.Tensor]


class GraphOutputs(NamedTuple):
    """One row for each output, graph by graph, in the order that `describe` returned them."""

    values: tf.Tensor
    examples: tf.Tensor  # int32: its graph's position in the batch
    labels: tf.Tensor  # string


class DynamicBatcher(keras.Layer):
    """Runs all calls of one operation at one depth as a single call of its layer.

    A layer gets one tensor, or a list if its operation has several inputs, and returns likewise.
    One with a weight in `shared_kernel` is also given `multiply` in the loop, to call once in place
    of a product with that weight.
    """

    def __init__(self, language: GraphLanguage, /, **layers: keras.Layer) -> None:
        super().__init__(autocast=False)
        self._layout = language.layout
        self._has_one_output = not isinstance(language.output, Sequence)
        if layers.keys() != self._layout.operations.keys():
            raise TypeError(
                f"Give one layer for each of {', '.join(self._layout.operations)}, by name. Got "
                f"{', '.join(layers) or 'none'}."
            )
        self.operations = layers
        self.seeds = keras.random.SeedGenerator()
        for name, operation in self._layout.operations.items():  # No loop may make weights.
            arguments = [tf.zeros([2, *each.shape], each.dtype) for each in operation.inputs]
            _results(operation, layers[name], arguments, training=False)
        self.built = True

    def __call__(self, batch: Mapping[str, Any], *arguments: Any, **options: Any) -> Any:
        # Keras cannot make tensors of NumPy's strings.
        spec = self._layout.spec
        if not isinstance(batch, Mapping) or batch.keys() != spec.keys():
            raise TypeError("A DynamicBatcher takes what `merge` of its own language returns.")
        tensors = {name: _as_tensor(batch[name], spec[name].dtype) for name in spec}
        return super().__call__(tensors, *arguments, **options)

    def call(self, batch: Schedule, training: bool = False) -> Any:
        """Returns `GraphOutputs`, or a tuple of them if the language lists its output types."""
        layout = self._layout
        before, recursive, after = layout.stages()
        tables = {
            number: tf.ensure_shape(
                empty([batch[SIZES][number], *type_.shape], type_.dtype), [None, *type_.shape]
            )
            for number, type_ in enumerate(layout.types)
        }
        constants = [Rows(number, batch[f"constants{number}_rows"]) for number in tables]
        tables = write(tables, constants, [batch[f"constants{number}"] for number in tables])
        for name in before:
            tables = self._apply(name, tables, batch[f"{name}_rows"], training)
        if recursive:
            tables = self._recur(recursive, tables, batch, training)
        for name in after:
            tables = self._apply(name, tables, batch[f"{name}_rows"], training)
        values = finish(tables, [Rows(n, batch[f"outputs{n}_rows"]) for n in layout.outputs])
        outputs = tuple(
            GraphOutputs(each, batch[f"outputs{number}_examples"], batch[f"outputs{number}_labels"])
            for number, each in zip(layout.outputs, values, strict=True)
        )
        return outputs[0] if self._has_one_output else outputs

    def _recur(self, names: list[str], tables: Tables, batch: Schedule, training: bool) -> Tables:
        with tf.device("/CPU:0"):  # The host runs the loop, and so needs these.
            bounds = tf.stack([batch[f"{name}_bounds"] for name in names], axis=1)
            busy = tf.reduce_any(bounds[1:] > bounds[:-1], axis=1)
            starts, ends = tf.boolean_mask(bounds[:-1], busy), tf.boolean_mask(bounds[1:], busy)
        states = [state for name in names for state in seed_states(self.operations[name])]
        seed = self.seeds.next() if states and training else tf.zeros([2], tf.int32)
        draws = tf.random.stateless_uniform(
            [tf.shape(starts)[0], len(states), 2], seed, 0, 2**30, tf.int32
        )

        products, tables = self._shared_products(names, tables, batch)

        def advance(turn: tf.Tensor, tables: Tables) -> tuple[tf.Tensor, Tables]:
            # The body is traced once, so without seeds of its own each depth would drop alike.
            seeds = [(state, draws[turn, number]) for number, state in enumerate(states)]
            with keras.StatelessScope(seeds, collect_losses=True) as scope:
                for number, name in enumerate(names):
                    start, end = starts[turn, number], ends[turn, number]
                    calls, rows = tf.range(start, end), batch[f"{name}_rows"][start:end]
                    product = functools.partial(products[name], calls) if name in products else None
                    tables = self._apply(name, tables, rows, training, product)
            if scope.losses or len(scope.state_mapping) > len(seeds):
                raise TypeError(
                    f"The layers of {', '.join(names)} run in a loop, where they can neither add "
                    "losses nor update weights. Use LayerNormalization for BatchNormalization, "
                    "and compute a loss from the outputs."
                )
            return turn + 1, tables

        return tf.while_loop(
            lambda turn, _: turn < tf.shape(starts)[0], advance, (0, tables), parallel_iterations=1
        )[1]

    def _shared_products(
        self, names: list[str], tables: Tables, batch: Schedule
    ) -> tuple[dict[str, SharedProduct], Tables]:
        products = {}
        for name in names:
            if (kernel := getattr(self.operations[name], "shared_kernel", None)) is not None:
                calls, keys = tf.shape(batch[f"{name}_rows"])[0], (len(tables), len(tables) + 1)
                dtype = self.operations[name].compute_dtype
                products[name] = SharedProduct(kernel.value, calls, keys, dtype)
                tables = tables | products[name].tables
        return products, tables

    def _apply(
        self,
        name: str,
        tables: Tables,
        rows: tf.Tensor,
        training: bool,
        product: Callable[[Tables, tf.Tensor], tuple[Tables, tf.Tensor]] | None = None,
    ) -> Tables:
        def multiply(x: tf.Tensor) -> tf.Tensor:
            nonlocal tables
            assert product is not None
            tables, result = product(tables, x)
            return result

        operation, types = self._layout.operations[name], self._layout.columns[name]
        places = list(map(Rows, types, tf.unstack(rows, len(types), axis=1)))
        tables, arguments = read(tables, places[: len(operation.inputs)])
        options = {"multiply": multiply} if product else {}
        results = _results(
            operation, self.operations[name], arguments, training=training, **options
        )
        return write(tables, places[len(operation.inputs) :], results)


def _as_tensor(x: Any, dtype: tf.DType) -> tf.Tensor:
    # A model with a mixed policy has narrowed its float inputs.
    is_float = tf.is_tensor(x) and x.dtype.is_floating and dtype.is_floating
    return tf.cast(x, dtype) if is_float else tf.convert_to_tensor(x, dtype)


def _results(
    operation: Operation, layer: keras.Layer, arguments: Sequence[tf.Tensor], **options: Any
) -> list[tf.Tensor]:
    given = list(arguments) if len(arguments) > 1 else arguments[0]
    results = tf.nest.flatten(layer(given, **options))
    if layer.compute_dtype != layer.variable_dtype:  # The tables do not follow a mixed policy.
        results = [
            tf.cast(each, layer.variable_dtype) if each.dtype == layer.compute_dtype else each
            for each in results
        ]
    wanted = [Type([None, *each.shape], each.dtype) for each in operation.outputs]
    found = [Type(each.shape, each.dtype) for each in results]
    if len(found) != len(wanted) or not all(map(Type.is_compatible_with, wanted, found)):
        raise TypeError(
            f"The layer of {operation.name} returns {found}, where its Operation declares {wanted}."
        )
    return [tf.ensure_shape(each, type_.shape) for each, type_ in zip(results, wanted, strict=True)]
