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
from tfengine.graphs.tables import Tables, read, write

Schedule = Mapping[str, tf.Tensor]


class GraphOutputs(NamedTuple):
    """One row for each output, graph by graph, in the order that `describe` returned them."""

    values: tf.Tensor
    examples: tf.Tensor  # int32: its graph's position in the batch
    labels: tf.Tensor  # string


class DynamicBatcher(keras.Layer):
    """Runs all calls of one operation at one depth as a single call of its layer.

    A layer gets one tensor, or a list if its operation has several inputs, and returns likewise.
    """

    def __init__(self, language: GraphLanguage, /, **layers: keras.Layer) -> None:
        super().__init__(autocast=False)
        self._layout = language.layout
        self._has_one_output = isinstance(language.output, Type)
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
        self._traced = functools.cache(self._trace)
        self.built = True

    def __call__(self, batch: Mapping[str, Any], *arguments: Any, **options: Any) -> Any:
        # Keras cannot make tensors of NumPy's strings.
        spec = self._layout.spec
        if not isinstance(batch, Mapping) or batch.keys() != spec.keys():
            raise TypeError("A DynamicBatcher takes what `merge` of its own language returns.")
        tensors = {name: tf.convert_to_tensor(batch[name], spec[name].dtype) for name in spec}
        return super().__call__(tensors, *arguments, **options)

    def call(self, batch: Schedule, training: bool = False) -> Any:
        """Returns `GraphOutputs`, or a tuple of them if the language lists its output types."""
        if tf.executing_eagerly():  # Python would keep each table alive, and so force a copy.
            return self._traced(bool(training))(batch)
        return self._run(batch, training)

    def _trace(self, training: bool) -> Callable[[Schedule], Any]:
        run = functools.partial(self._run, training=training)
        return tf.function(run, input_signature=[self._layout.spec], autograph=False)

    def _run(self, batch: Schedule, training: bool) -> Any:
        layout = self._layout
        before, recursive, after = layout.stages()
        tables = {
            number: write(
                tf.zeros([batch[SIZES][number], *type_.shape], type_.dtype),
                batch[f"constants{number}_rows"],
                batch[f"constants{number}"],
            )
            for number, type_ in enumerate(layout.types)
        }
        for name in before:
            tables = self._apply(name, tables, batch[f"{name}_rows"], training)
        if recursive:
            tables |= self._recur(recursive, tables, batch, training)
        for name in after:
            tables = self._apply(name, tables, batch[f"{name}_rows"], training)
        _, values = read(
            tables, layout.outputs, [batch[f"outputs{n}_rows"] for n in layout.outputs]
        )
        outputs = tuple(
            GraphOutputs(each, batch[f"outputs{number}_examples"], batch[f"outputs{number}_labels"])
            for number, each in zip(layout.outputs, values, strict=True)
        )
        return outputs[0] if self._has_one_output else outputs

    def _recur(self, names: list[str], tables: Tables, batch: Schedule, training: bool) -> Tables:
        bounds = tf.stack([batch[f"{name}_bounds"] for name in names], axis=1)
        busy = tf.reduce_any(bounds[1:] > bounds[:-1], axis=1)
        starts, ends = tf.boolean_mask(bounds[:-1], busy), tf.boolean_mask(bounds[1:], busy)
        states = [state for name in names for state in seed_states(self.operations[name])]
        seed = self.seeds.next() if states and training else tf.zeros([2], tf.int32)
        draws = tf.random.stateless_uniform(
            [tf.shape(starts)[0], len(states), 2], seed, 0, 2**30, tf.int32
        )

        def advance(turn: tf.Tensor, tables: Tables) -> tuple[tf.Tensor, Tables]:
            # The body is traced once, so without seeds of its own each depth would drop alike.
            seeds = [(state, draws[turn, number]) for number, state in enumerate(states)]
            with keras.StatelessScope(seeds, collect_losses=True) as scope:
                for number, name in enumerate(names):
                    rows = batch[f"{name}_rows"][starts[turn, number] : ends[turn, number]]
                    tables = self._apply(name, tables, rows, training)
            if scope.losses or len(scope.state_mapping) > len(seeds):
                raise TypeError(
                    f"The layers of {', '.join(names)} run in a loop, where they can neither add "
                    "losses nor update weights. Use LayerNormalization for BatchNormalization, "
                    "and compute a loss from the outputs."
                )
            return turn + 1, tables

        used = {type_: tables[type_] for name in names for type_ in self._layout.columns[name]}
        return tf.while_loop(
            lambda turn, _: turn < tf.shape(starts)[0], advance, (0, used), parallel_iterations=1
        )[1]

    def _apply(self, name: str, tables: Tables, rows: tf.Tensor, training: bool) -> Tables:
        reads, writes = self._layout.reads(name), self._layout.writes(name)
        columns = tf.unstack(rows, len(reads) + len(writes), axis=1)
        tables, arguments = read(tables, reads, columns)
        operation, layer = self._layout.operations[name], self.operations[name]
        results = _results(operation, layer, arguments, training)
        for type_, column, values in zip(writes, columns[len(reads) :], results, strict=True):
            tables[type_] = write(tables[type_], column, values)
        return tables


def _results(
    operation: Operation, layer: keras.Layer, arguments: Sequence[tf.Tensor], training: bool
) -> list[tf.Tensor]:
    given = list(arguments) if len(arguments) > 1 else arguments[0]
    results = tf.nest.flatten(layer(given, training=training))
    wanted = [Type([None, *each.shape], each.dtype) for each in operation.outputs]
    found = [Type(each.shape, each.dtype) for each in results]
    if len(found) != len(wanted) or not all(map(Type.is_compatible_with, wanted, found)):
        raise TypeError(
            f"The layer of {operation.name} returns {found}, where its Operation declares {wanted}."
        )
    return [tf.ensure_shape(each, type_.shape) for each, type_ in zip(results, wanted, strict=True)]
