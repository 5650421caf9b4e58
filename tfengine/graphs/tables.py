"""Reading and writing the rows of tables, in time that does not depend on their size.

A scatter would copy its table at every depth, and the gradient of a gather would add a whole one.
So tables are changed in place, which is safe because a row is written once, before anything reads
it. Each call hands the tables on to the next, and their gradients travel back along that one
thread, to be changed in place too. The thread must begin with `empty` and end with `finish`.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

Tables = dict[int, tf.Tensor]  # by type


class Rows(NamedTuple):
    type: int
    numbers: tf.Tensor


def empty(shape: Any, dtype: tf.DType) -> tf.Tensor:
    """Zeros that are nobody else's, which `tf.zeros` does not promise."""
    return tf.raw_ops.Empty(shape=shape, dtype=dtype, init=True)


def read(tables: Tables, places: Sequence[Rows]) -> tuple[Tables, list[tf.Tensor]]:
    add = _adder(places)

    def gradient(to_tables: Tables, to_values: Sequence[tf.Tensor]) -> tuple[Tables, list]:
        return add(to_tables, to_values), []

    used = {each.type: tables[each.type] for each in places}
    used, values = threaded(used, [], lambda given, _: (given, _gather(given, places)), gradient)
    return tables | used, values


def write(tables: Tables, places: Sequence[Rows], values: Sequence[tf.Tensor]) -> Tables:
    def update(given: Tables, values: Sequence[tf.Tensor]) -> tuple[Tables, list]:
        given = dict(given)
        for (type_, numbers), each in zip(places, values, strict=True):
            given[type_] = tf.raw_ops.InplaceUpdate(x=given[type_], i=numbers, v=each)
        return given, []

    used = {each.type: tables[each.type] for each in places}
    return tables | threaded(used, values, update, lambda to, _: (to, _gather(to, places)))[0]


def finish(tables: Tables, places: Sequence[Rows]) -> list[tf.Tensor]:
    """Reads the tables for the last time. Its gradient makes the gradients' tables."""
    shapes = {type_: tf.shape(table) for type_, table in tables.items() if table.dtype.is_floating}

    def gradient(_: Tables, to_values: Sequence[tf.Tensor]) -> tuple[Tables, list]:
        zeros = {type_: empty(shape, tables[type_].dtype) for type_, shape in shapes.items()}
        return _adder(places)(zeros, to_values), []

    return threaded(tables, [], lambda given, _: ({}, _gather(given, places)), gradient)[1]


_Pass = Callable[[Tables, Sequence[tf.Tensor]], tuple[Tables, list[tf.Tensor]]]


def threaded(
    tables: Tables, values: Sequence[tf.Tensor], forward: _Pass, backward: _Pass
) -> tuple[Tables, list[tf.Tensor]]:
    """Runs `forward`, with `backward` for its gradient, which sees only the tables of floats."""
    types = list(tables)
    handed_on: list[int] = []

    @tf.custom_gradient
    def call(*tensors: tf.Tensor) -> tuple[list[tf.Tensor], Callable]:
        after, results = forward(dict(zip(types, tensors, strict=False)), tensors[len(types) :])
        handed_on[:] = after

        def gradient(*upstream: tf.Tensor) -> list[tf.Tensor | None]:
            pairs = zip(handed_on, upstream, strict=False)
            floats = {type_: each for type_, each in pairs if tables[type_].dtype.is_floating}
            to_tables, to_values = backward(floats, upstream[len(handed_on) :])
            return [*map(to_tables.get, types), *to_values]

        return [*after.values(), *results], gradient

    tensors = call(*tables.values(), *values)
    return dict(zip(handed_on, tensors, strict=False)), list(tensors[len(handed_on) :])


def _gather(tables: Tables, places: Sequence[Rows]) -> list[Any]:
    return [tf.gather(tables[type_], rows) if type_ in tables else None for type_, rows in places]


def _adder(places: Sequence[Rows]) -> Callable[[Tables, Sequence[tf.Tensor]], Tables]:
    """Makes a function that adds values to these rows of tables."""
    # On a GPU, additions in place to a shared row would collide. The indices of a scatter are
    # shaped here, since in a loop's gradient the host would have to wait for them.
    scatters = bool(tf.config.get_visible_devices("GPU"))
    indices = [numbers[:, None] if scatters else numbers for _, numbers in places]

    def add(tables: Tables, values: Sequence[tf.Tensor]) -> Tables:
        tables = dict(tables)
        for (type_, _), rows, each in zip(places, indices, values, strict=True):
            if type_ in tables and scatters:
                tables[type_] = tf.tensor_scatter_nd_add(tables[type_], rows, each)
            elif type_ in tables:
                tables[type_] = tf.raw_ops.InplaceAdd(x=tables[type_], i=rows, v=each)
        return tables

    return add
