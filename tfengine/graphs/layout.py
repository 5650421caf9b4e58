"""The index tensors of a batch.

The values of each type are the rows of one table, and an edge is a row number. No value is passed
from depth to depth, so a batch has as many rows as its graphs have values.

    calls                 [batch]                  calls in each graph
    sizes                 [types]                  rows in each table
    NAME_rows             [calls, inputs+outputs]  what an operation reads and writes, by depth
    NAME_bounds           [depths + 1]             where the calls of depth 1, 2, ... begin
    constantsT            [constants, ...]         the constants of type T
    constantsT_rows       [constants]
    outputsT_rows         [outputs]                the outputs of type T, graph by graph
    outputsT_examples     [outputs]                the graph of each
    outputsT_labels       [outputs]
"""

from collections.abc import Mapping, Sequence

import tensorflow as tf

from tfengine.graphs.calls import Operation, Type

CALLS, SIZES = "calls", "sizes"


class Layout:
    def __init__(self, operations: Mapping[str, Operation], outputs: Sequence[Type]) -> None:
        self.operations = dict(operations)
        signatures = {name: (*each.inputs, *each.outputs) for name, each in operations.items()}
        used = [type_ for signature in signatures.values() for type_ in signature]
        self.types = list(dict.fromkeys([*used, *outputs]))
        # From here on, a type goes by its position.
        self.columns = {n: [self.types.index(t) for t in each] for n, each in signatures.items()}
        self.outputs = [self.types.index(type_) for type_ in outputs]
        if len(set(self.outputs)) < len(outputs):
            raise TypeError("`output` lists a type twice. Give the two specs different names.")
        if len(set(map(id, operations.values()))) < len(operations):
            raise TypeError("One Operation is kept in two attributes. Make a second one.")

    def reads(self, name: str) -> list[int]:
        return self.columns[name][: len(self.operations[name].inputs)]

    def writes(self, name: str) -> list[int]:
        return self.columns[name][len(self.operations[name].inputs) :]

    @property
    def spec(self) -> dict[str, Type]:
        numbers = Type([None], tf.int32)
        spec = {CALLS: numbers, SIZES: Type([len(self.types)], tf.int32)}
        for name, columns in self.columns.items():
            spec[f"{name}_rows"] = Type([None, len(columns)], tf.int32)
            spec[f"{name}_bounds"] = numbers
        for number, type_ in enumerate(self.types):
            spec[f"constants{number}"] = Type([None, *type_.shape], type_.dtype)
            spec[f"constants{number}_rows"] = numbers
        for number in self.outputs:
            spec[f"outputs{number}_rows"] = spec[f"outputs{number}_examples"] = numbers
            spec[f"outputs{number}_labels"] = Type([None], tf.string)
        return spec

    def stages(self) -> tuple[list[str], list[str], list[str]]:
        """Sorts the operations into those before the loop, the recursive ones, and the rest."""
        left = list(self.operations)

        def feeds(first: str, second: str) -> bool:
            return not set(self.writes(first)).isdisjoint(self.reads(second))

        before: list[str] = []
        while ready := [name for name in left if not any(feeds(other, name) for other in left)]:
            before, left = before + ready, [name for name in left if name not in ready]
        after: list[str] = []
        while ready := [name for name in left if not any(feeds(name, other) for other in left)]:
            after, left = ready + after, [name for name in left if name not in ready]
        return before, left, after
