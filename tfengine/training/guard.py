"""Judging a gradient before it may touch the weights."""

import math
import statistics
from typing import Literal, NamedTuple

from tfengine.storage.records import Record
from tfengine.training.optimizers import UpdateRule

_STEPS_BEFORE_CLIPPING = 50
_NOISE_WINDOW = 100
_NOISY_DEVIATIONS = 4.0
_NONFINITE_WINDOW = 10


class Verdict(NamedTuple):
    kind: Literal["plain", "clipped", "noisy", "nonfinite"]
    scale: float = 1.0

    @property
    def applies(self) -> bool:
        return self.kind in ("plain", "clipped")


class Guard:
    def __init__(self, rule: UpdateRule, max_nonfinite: int) -> None:
        self._rule = rule
        self._max_nonfinite = max_nonfinite
        self.window = max(_NONFINITE_WINDOW, 2 * max_nonfinite)
        self.nonfinite_steps: list[int] = []  # within the window
        self._first_norms: list[float] = []
        self._log_norms: list[float] = []

    def judge(self, step: int, loss: float, norm: float) -> Verdict:
        self.nonfinite_steps = [s for s in self.nonfinite_steps if s > step - self.window]
        if not (math.isfinite(loss) and math.isfinite(norm)):
            self.nonfinite_steps.append(step)
            return Verdict("nonfinite")
        if self._rule.skip_noisy and norm > 0 and self._is_noisy(math.log(norm)):
            return Verdict("noisy")
        limit = self.limit
        if self._is_learning_limit:
            self._first_norms.append(norm)
        return Verdict("clipped", limit / norm) if limit and norm > limit else Verdict("plain")

    @property
    def limit(self) -> float | None:
        """The norm that the next gradient is clipped to."""
        if self._rule.clip_norm != "adaptive":
            return self._rule.clip_norm
        return None if self._is_learning_limit else 2 * max(self._first_norms)

    @property
    def needs_every_norm(self) -> bool:
        """Whether the next verdict depends on the one before."""
        return self._rule.skip_noisy or self._is_learning_limit

    @property
    def has_seen_too_many(self) -> bool:
        return len(self.nonfinite_steps) > self._max_nonfinite

    def state(self) -> Record:
        return {
            "nonfinite_steps": list(self.nonfinite_steps),
            "first_norms": list(self._first_norms),
            "log_norms": list(self._log_norms),
        }

    def load(self, state: Record) -> None:
        self.nonfinite_steps = list(state["nonfinite_steps"])
        self._first_norms = list(state["first_norms"])
        self._log_norms = list(state["log_norms"])

    @property
    def _is_learning_limit(self) -> bool:
        is_adaptive = self._rule.clip_norm == "adaptive"
        return is_adaptive and len(self._first_norms) < _STEPS_BEFORE_CLIPPING

    def _is_noisy(self, log_norm: float) -> bool:
        # A noisy norm joins the window too, so that a lasting change stops counting as noise.
        window, self._log_norms = self._log_norms, [*self._log_norms, log_norm][-_NOISE_WINDOW:]
        if len(window) < _NOISE_WINDOW:
            return False
        deviation = abs(log_norm - statistics.fmean(window))
        return deviation > _NOISY_DEVIATIONS * statistics.pstdev(window) + 1e-9
