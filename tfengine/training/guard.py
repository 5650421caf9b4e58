"""The gradient norms that are clipped or skipped, and the record of those that were."""

import enum
import math
import statistics

import numpy as np

from tfengine.storage.records import Record
from tfengine.training.optimizers import UpdateRule

_STEPS_BEFORE_CLIPPING = 50
_NOISE_WINDOW = 100
_NOISY_DEVIATIONS = 4.0
_NONFINITE_WINDOW = 10


class Verdict(enum.StrEnum):
    PLAIN = "plain"
    CLIPPED = "clipped"
    NOISY = "noisy"
    NONFINITE = "nonfinite"

    @property
    def applies(self) -> bool:
        return self in (Verdict.PLAIN, Verdict.CLIPPED)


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
            return Verdict.NONFINITE
        least, most, limit = self.bounds()
        if self._rule.skip_noisy and norm > 0:
            # A noisy norm joins the window too, so that a lasting change stops counting as noise.
            self._log_norms = [*self._log_norms, math.log(norm)][-_NOISE_WINDOW:]
            if not least <= norm <= most:
                return Verdict.NOISY
        if self._is_learning_limit:
            self._first_norms.append(norm)
        return Verdict.CLIPPED if norm > limit else Verdict.PLAIN

    def bounds(self) -> np.ndarray:
        """Gives the least and the most norm that is no noise, and the norm to clip to."""
        least, most, limit = 0.0, math.inf, self._rule.clip_norm
        if self._rule.skip_noisy and len(self._log_norms) >= _NOISE_WINDOW:
            mean = statistics.fmean(self._log_norms)
            margin = _NOISY_DEVIATIONS * statistics.pstdev(self._log_norms) + 1e-9
            least, most = math.exp(mean - margin), math.exp(mean + margin)
        if limit == "adaptive":
            limit = None if self._is_learning_limit else 2 * max(self._first_norms)
        return np.array([least, most, limit or math.inf], np.float64)

    @property
    def needs_every_norm(self) -> bool:
        """Whether the next verdict depends on the one before."""
        return self._rule.skip_noisy or self._is_learning_limit

    @property
    def has_seen_too_many(self) -> bool:
        return len(self.nonfinite_steps) > self._max_nonfinite

    def state_dict(self) -> Record:
        return {
            "nonfinite_steps": list(self.nonfinite_steps),
            "first_norms": list(self._first_norms),
            "log_norms": list(self._log_norms),
        }

    def load_state_dict(self, state: Record) -> None:
        self.nonfinite_steps = list(state["nonfinite_steps"])
        self._first_norms = list(state["first_norms"])
        self._log_norms = list(state["log_norms"])

    @property
    def _is_learning_limit(self) -> bool:
        is_adaptive = self._rule.clip_norm == "adaptive"
        return is_adaptive and len(self._first_norms) < _STEPS_BEFORE_CLIPPING
