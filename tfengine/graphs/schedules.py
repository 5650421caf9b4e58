"""From a graph of calls to its schedule, and from many schedules to one batch."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfengine.graphs.calls import Call, Type, Value
from tfengine.graphs.layout import CALLS, SIZES, Layout


class Placed(NamedTuple):
    rows: np.ndarray
    contents: np.ndarray  # a constant, or an output's label, for each row


class Schedule(NamedTuple):
    """One graph, with its rows numbered from 0."""

    calls: int
    sizes: np.ndarray  # [types]
    operations: list[np.ndarray]  # [calls, 1 + inputs + outputs] each: the depth, then the rows
    constants: list[Placed]  # by type
    outputs: list[Placed]  # by output type


def schedule(layout: Layout, described: Any) -> Schedule:
    outputs = list(described) if isinstance(described, list | tuple) else [described]
    for output in outputs:
        if not isinstance(output, Value) or output.type not in _output_types(layout):
            found = output.type if isinstance(output, Value) else repr(output)[:60]
            raise TypeError(
                f"describe must return results of operations, of a type in `output`, not {found}."
            )
    names = {operation: name for name, operation in layout.operations.items()}
    sizes = [0] * len(layout.types)
    entries: dict[str, list[list[int]]] = {name: [] for name in layout.operations}
    constants: list[list[tuple[int, Any]]] = [[] for _ in layout.types]
    written: dict[Call, list[int]] = {}
    for call in _calls_behind(outputs):
        if call.operation not in names:
            raise TypeError("describe calls an Operation that is no attribute of its language.")
        name, arguments, rows = names[call.operation], call.arguments, []
        for position, type_ in enumerate(layout.columns[name]):
            is_input = position < len(arguments)
            if is_input and isinstance(argument := arguments[position], Value):
                rows.append(written[argument.call][argument.position])
                continue
            if is_input:
                constants[type_].append((sizes[type_], argument))
            rows.append(sizes[type_])
            sizes[type_] += 1
        written[call] = rows[len(arguments) :]
        entries[name].append([call.depth, *rows])
    by_type = [
        [(written[each.call][each.position], each.label) for each in outputs if each.type == type_]
        for type_ in _output_types(layout)
    ]
    return _as_arrays(layout, sizes, entries, constants, by_type)


def empty_schedule(layout: Layout) -> Schedule:
    """Makes a schedule whose outputs are all zero, so that a blank input keeps its row."""
    sizes = [int(number in layout.outputs) for number in range(len(layout.types))]
    nothing: dict[str, list[list[int]]] = {name: [] for name in layout.operations}
    outputs = [[(0, "")] for _ in layout.outputs]
    return _as_arrays(layout, sizes, nothing, [[] for _ in layout.types], outputs)


def merge(layout: Layout, schedules: Sequence[Schedule]) -> dict[str, np.ndarray]:
    if not schedules:
        raise ValueError("A batch needs at least one schedule.")
    sizes = np.stack([each.sizes for each in schedules])
    offsets = np.cumsum(sizes, axis=0, dtype=np.int32) - sizes  # [batch, types]
    batch = {
        CALLS: np.array([each.calls for each in schedules], np.int32),
        SIZES: sizes.sum(axis=0, dtype=np.int32),
    }
    calls = [_joined(parts) for parts in zip(*(s.operations for s in schedules), strict=True)]
    depths = np.arange(1, 2 + max(entries[:, 0].max(initial=0) for entries, _ in calls))
    for (name, columns), (entries, owners) in zip(layout.columns.items(), calls, strict=True):
        order = np.argsort(entries[:, 0], kind="stable")
        batch[f"{name}_rows"] = entries[order, 1:] + offsets[:, columns][owners[order]]
        batch[f"{name}_bounds"] = np.searchsorted(entries[order, 0], depths).astype(np.int32)
    for number in range(len(layout.types)):
        rows, contents, _ = _placed([s.constants[number] for s in schedules], offsets[:, number])
        batch |= {f"constants{number}_rows": rows, f"constants{number}": contents}
    for position, number in enumerate(layout.outputs):
        placed = _placed([s.outputs[position] for s in schedules], offsets[:, number])
        names = (f"outputs{number}_{part}" for part in ("rows", "labels", "examples"))
        batch |= zip(names, placed, strict=True)
    return batch


def _output_types(layout: Layout) -> list[Type]:
    return [layout.types[number] for number in layout.outputs]


def _calls_behind(outputs: Sequence[Value]) -> list[Call]:
    """Lists each call once, after those that it reads. Without recursion, any depth works."""
    found = dict.fromkeys(output.call for output in outputs)
    unvisited = list(found)
    while unvisited:
        for argument in unvisited.pop().arguments:
            if isinstance(argument, Value) and argument.call not in found:
                found[argument.call] = None
                unvisited.append(argument.call)
    return sorted(found, key=lambda call: call.depth)


def _as_arrays(
    layout: Layout,
    sizes: list[int],
    entries: dict[str, list[list[int]]],
    constants: list[list[tuple[int, Any]]],
    outputs: list[list[tuple[int, str]]],
) -> Schedule:
    return Schedule(
        sum(map(len, entries.values())),
        np.array(sizes, np.int32),
        [np.array(entries[n], np.int32).reshape(-1, 1 + len(c)) for n, c in layout.columns.items()],
        [_typed(pairs, type_) for pairs, type_ in zip(constants, layout.types, strict=True)],
        [_typed(pairs, _LABEL) for pairs in outputs],
    )


_LABEL = Type([], tf.string)


def _typed(pairs: list[tuple[int, Any]], type_: Type) -> Placed:
    rows, values = [row for row, _ in pairs], [value for _, value in pairs]
    dtype, shape = np.dtype(type_.dtype.as_numpy_dtype), (len(pairs), *type_.shape)
    try:
        contents = np.array(values, dtype) if pairs else np.zeros(shape, dtype)
        if dtype.kind == "O":
            fits = all(isinstance(each, str | bytes) for each in contents.flat)
        else:
            fits = not pairs or np.can_cast(np.array(values).dtype, dtype, "same_kind")
            fits = fits or (dtype.kind == "u" and np.array_equal(contents, values))
    except (TypeError, ValueError, OverflowError):
        fits = False
    if not fits or contents.shape != shape:
        raise TypeError(f"Not all of the constants {str(values)[:80]} are of the type {type_}.")
    return Placed(np.array(rows, np.int32), contents)


def _joined(parts: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Also the part that each entry came from."""
    owners = np.repeat(np.arange(len(parts), dtype=np.int32), [len(part) for part in parts])
    return np.concatenate(parts), owners


def _placed(parts: Sequence[Placed], offsets: np.ndarray) -> tuple[np.ndarray, ...]:
    rows, owners = _joined([part.rows for part in parts])
    return rows + offsets[owners], np.concatenate([part.contents for part in parts]), owners
