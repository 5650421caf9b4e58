"""A set of operations, and the way from an example to a graph of their calls."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tfengine.graphs.calls import Operation, Type, checked_types
from tfengine.graphs.layout import Layout
from tfengine.graphs.schedules import merge, schedule


class GraphLanguage:
    """Subclass it. Keep each `Operation` in an attribute, set `output`, and write `describe`."""

    output: Type | Sequence[Type]

    def describe(self, example: Any) -> Any:
        """Calls the operations, and returns the value to output, or a list of them."""
        raise NotImplementedError(f"Give {type(self).__name__} the method describe(example).")

    def schedule(self, example: Any) -> Any:
        """Orders an example's calls by depth. Do this once for each example."""
        return schedule(self.layout, self.describe(example))

    def merge(self, schedules: Iterable[Any]) -> dict[str, np.ndarray]:
        """Makes the index tensors of one batch, for a `DynamicBatcher`."""
        return merge(self.layout, list(schedules))

    @property
    def spec(self) -> dict[str, Type]:
        """The signature of what `merge` returns, which is the same for all graphs."""
        return self.layout.spec

    @functools.cached_property
    def layout(self) -> Layout:
        holders = [*reversed(type(self).__mro__), self]
        attributes = {name: value for holder in holders for name, value in vars(holder).items()}
        operations = {n: each for n, each in attributes.items() if isinstance(each, Operation)}
        if not operations or not hasattr(self, "output"):
            raise TypeError(
                f"Give {type(self).__name__} an attribute for each Operation, and the type of its "
                "results as `output`."
            )
        for name, operation in operations.items():
            operation.name = name
        outputs = self.output if isinstance(self.output, Sequence) else [self.output]
        return Layout(operations, checked_types(outputs))
