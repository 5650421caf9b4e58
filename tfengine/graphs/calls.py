"""Typed operations, and the graphs that calling them builds."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import tensorflow as tf

# The shape and dtype of one value. Two specs that differ only in name are two types.
Type: TypeAlias = tf.TensorSpec


class Operation:
    """Declares what a layer takes and gives. Calling it computes nothing, but adds a node."""

    def __init__(self, inputs: Sequence[Type], outputs: Sequence[Type]) -> None:
        self.inputs, self.outputs = checked_types(inputs), checked_types(outputs)
        self.name = "an operation"

    def __call__(self, *arguments: Any) -> Any:
        """An argument is an earlier result or a constant. Several outputs come as a tuple."""
        if len(arguments) != len(self.inputs):
            raise TypeError(f"{self.name} takes {len(self.inputs)} inputs, not {len(arguments)}.")
        deepest = 0
        for argument, wanted in zip(arguments, self.inputs, strict=True):
            if isinstance(argument, Value):
                if argument.type is not wanted and argument.type != wanted:
                    raise TypeError(f"{self.name} takes {wanted}, and was given {argument.type}.")
                deepest = max(deepest, argument.call.depth)
        call = Call(self, arguments, deepest + 1)
        values = tuple(Value(call, position) for position in range(len(self.outputs)))
        return values if len(values) > 1 else values[0]


class Call:
    __slots__ = ("arguments", "depth", "operation")

    def __init__(self, operation: Operation, arguments: tuple[Any, ...], depth: int) -> None:
        self.operation = operation
        self.arguments = arguments
        self.depth = depth  # Constants have depth 0.


class Value:
    """One output of a call. However often it is used, the call runs once."""

    __slots__ = ("call", "label", "position")

    def __init__(self, call: Call, position: int, label: str = "") -> None:
        self.call = call
        self.position = position
        self.label = label

    @property
    def type(self) -> Type:
        return self.call.operation.outputs[self.position]

    def labelled(self, label: object) -> "Value":
        """Returns the same value, with a text that tells it from the graph's other outputs."""
        return Value(self.call, self.position, str(label))


def checked_types(types: Sequence[Type]) -> tuple[Type, ...]:
    listed = isinstance(types, Sequence) and len(types) > 0
    if not listed or not all(
        isinstance(t, tf.TensorSpec) and t.shape.is_fully_defined() for t in types
    ):
        raise TypeError(
            "Expected a list of one or more tf.TensorSpec, each with the whole shape of one value "
            f"and no batch axis, as in [tf.TensorSpec([64])]. Got {types!r}."
        )
    return tuple(types)
