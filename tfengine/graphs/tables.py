"""Reading and writing rows of a table in time that does not depend on its size.

TensorFlow scatters in place when nothing else refers to a tensor. So a read hands its table on, and
whoever comes next uses only that. The gradient travels back along the same single thread, and each
read adds its rows to it in place. A plain gather would add a whole table at every depth.
"""

from collections.abc import Callable, Sequence

import tensorflow as tf

Tables = dict[int, tf.Tensor]  # by type


def read(
    tables: Tables, types: Sequence[int], rows: Sequence[tf.Tensor]
) -> tuple[Tables, list[tf.Tensor]]:
    """The tables to go on with, and for each type the values in its rows."""
    tables = dict(tables)
    values: dict[int, tf.Tensor] = {}
    for type_ in dict.fromkeys(types):
        positions = [position for position, each in enumerate(types) if each == type_]
        tables[type_], *found = _read(tables[type_], [rows[position] for position in positions])
        values.update(zip(positions, found, strict=True))
    return tables, [values[position] for position in range(len(types))]


def write(table: tf.Tensor, rows: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """Each row starts at zero and is written once, and adding has the cheaper gradient."""
    scatter = tf.tensor_scatter_nd_add if table.dtype.is_floating else tf.tensor_scatter_nd_update
    return scatter(table, rows[:, None], values)


def _read(table: tf.Tensor, rows: list[tf.Tensor]) -> list[tf.Tensor]:
    def gather(table: tf.Tensor) -> list[tf.Tensor]:
        return [table, *(tf.gather(table, each) for each in rows)]

    @tf.custom_gradient
    def threaded(table: tf.Tensor) -> tuple[list[tf.Tensor], Callable]:
        def gradient(to_table: tf.Tensor, *to_values: tf.Tensor) -> tf.Tensor:
            for each, to_rows in zip(rows, to_values, strict=True):
                to_table = tf.tensor_scatter_nd_add(to_table, each[:, None], to_rows)
            return to_table

        return gather(table), gradient

    return threaded(table) if table.dtype.is_floating else tf.identity_n(gather(table))
