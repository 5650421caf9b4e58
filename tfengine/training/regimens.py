"""How many batches of which task enter each update."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Literal, Protocol

import numpy as np

from tfengine.core.options import Fixed, Name, NonNegativeFloat, Options
from tfengine.core.seeds import random_generator


class RegimenOptions(Options):
    type: Annotated[Literal["same_batch", "alternating", "serial"], Fixed.ON_RESUME] = "same_batch"
    weights: dict[Name, NonNegativeFloat] | tuple[NonNegativeFloat, ...] | None = None


class Regimen(Protocol):
    def draw(self, seed: int, step: int) -> Mapping[str, int]: ...

    def mean_draw(self, task: str) -> float:
        """The batches of this task that an update takes on average."""


@dataclass(frozen=True)
class SameBatch:
    batches: Mapping[str, int]  # in one round
    rounds: int = 1

    def draw(self, seed: int, step: int) -> Mapping[str, int]:
        return {task: batches * self.rounds for task, batches in self.batches.items()}

    def mean_draw(self, task: str) -> float:
        return self.batches[task] * self.rounds


@dataclass(frozen=True)
class Alternating:
    batches: Mapping[str, int]  # for each time that a task is drawn
    weights: Mapping[str, float]
    rounds: int = 1

    def draw(self, seed: int, step: int) -> Mapping[str, int]:
        tasks = list(self.batches)
        chances = np.array([self._chance(task) for task in tasks])
        generator = random_generator(seed, "regimen", step)
        drawn = Counter(generator.choice(len(tasks), self.rounds, p=chances).tolist())
        return {tasks[i]: drawn[i] * self.batches[tasks[i]] for i in sorted(drawn)}

    def mean_draw(self, task: str) -> float:
        return self._chance(task) * self.batches[task] * self.rounds

    def _chance(self, task: str) -> float:
        return self.weights[task] / sum(self.weights.values())
