"""The factor that keeps small gradients within the range of float16."""

from collections.abc import Iterator

from tfengine.storage.records import Record

# A summed loss already has far larger gradients than a mean has.
_FIRST, _LEAST, _MOST = 10, -10, 24
_STEPS_TO_DOUBLE = 1000


class LossScale:
    """A power of two, which doubles at fixed intervals after the last overflow."""

    def __init__(self, is_needed: bool) -> None:
        self._is_needed = is_needed
        self._exponent = _FIRST
        self._since = 0

    def at(self, step: int) -> float:
        return 2.0 ** self._exponent_at(step) if self._is_needed else 1.0

    def lowering(self, step: int) -> Iterator[None]:
        """Halves it for each new attempt at a step. If none succeeds, it was not at fault."""
        before = self.state_dict()
        first = self._exponent_at(step) if self._is_needed else _LEAST
        for exponent in reversed(range(_LEAST, first)):
            self._exponent, self._since = exponent, step
            yield
        self.load_state_dict(before)

    def state_dict(self) -> Record:
        return {"exponent": self._exponent, "since": self._since}

    def load_state_dict(self, state: Record) -> None:
        self._exponent, self._since = state["exponent"], state["since"]

    def _exponent_at(self, step: int) -> int:
        return min(_MOST, self._exponent + (step - self._since) // _STEPS_TO_DOUBLE)
