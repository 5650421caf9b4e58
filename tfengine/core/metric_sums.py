"""Sums on the host, in double precision, that are divided only when they are read."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self, SupportsFloat


@dataclass
class MetricSums:
    counts: Counter[str] = field(default_factory=Counter)
    totals: dict[str, tuple[float, float]] = field(default_factory=dict)

    def add(self, totals: Mapping[str, tuple[SupportsFloat, SupportsFloat]]) -> None:
        for name, (total, count) in totals.items():
            before = self.totals.get(name, (0.0, 0.0))
            self.totals[name] = (before[0] + float(total), before[1] + float(count))

    def means(self) -> dict[str, float]:
        return {name: s / count if count else math.nan for name, (s, count) in self.totals.items()}

    def state(self) -> dict[str, Any]:
        # As text, because JSON has no NaN or infinity.
        totals = {name: [repr(total), count] for name, (total, count) in self.totals.items()}
        return {"counts": dict(self.counts), "totals": totals}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        sums = cls(Counter(state["counts"]))
        sums.add(state["totals"])
        return sums
