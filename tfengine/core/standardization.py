"""The units in which a model learns a `value`."""

from typing import NamedTuple

import numpy as np

# Subtracting the mean is kept for values that need it, since a model that sums over its
# tokens, or ends in a ReLU, cannot add it back.
_MOST_DEVIATIONS_FROM_ZERO = 5


class Standardization(NamedTuple):
    """A model learns `(value - offset) / scale`."""

    offset: float = 0.0
    scale: float = 1.0

    def apply(self, values: np.ndarray) -> np.ndarray:
        return (values - self.offset) / self.scale

    def suits(self, values: np.ndarray, limit: float) -> bool:
        """Whether the values come out no larger than `limit`, and vary by its inverse or more."""
        learnt = self.apply(values)
        varies_enough = learnt.std() >= 1 / limit or np.ptp(learnt) == 0
        return bool(np.abs(learnt).max() <= limit and varies_enough)

    @classmethod
    def fit(cls, values: np.ndarray) -> "Standardization":
        """Ratings and shares stay as they are, since a model may bound its outputs to them."""
        if cls().suits(values, limit=10):
            return cls()
        mean, deviation = float(values.mean()), float(values.std()) if np.ptp(values) else 0.0
        offset = mean if abs(mean) > _MOST_DEVIATIONS_FROM_ZERO * deviation else 0.0
        return cls(offset, float(f"{deviation or 1:.3g}"))
