"""Which steps are scored and saved."""

import time
from collections.abc import Collection

from tfengine.evaluation.options import DEV, EvalOptions
from tfengine.training.options import TrainOptions


class Triggers:
    def __init__(self, train: TrainOptions, evaluation: EvalOptions) -> None:
        self._train = train
        self._evaluation = evaluation
        self._last_save = time.monotonic()

    def evaluations_due(self, step: int, examples: int, ended_epochs: Collection[int]) -> list[str]:
        """`examples` counts from the last dev score, and `ended_epochs` ended with this step."""
        options = self._evaluation
        if step == 0:
            return [DEV, *options.intervals] if options.at_start else []
        dev = (
            _divides(options.every, step)
            or (options.every_examples is not None and examples >= options.every_examples)
            or any(_divides(options.every_epochs, epoch) for epoch in ended_epochs)
        )
        others = [name for name, every in options.intervals.items() if step % every == 0]
        return [DEV, *others] if dev else others

    def log_due(self, step: int) -> bool:
        return _divides(self._train.log_every, step)

    def save_due(self, step: int) -> bool:
        train = self._train
        minutes = (time.monotonic() - self._last_save) / 60
        overdue = train.save_every_minutes is not None and minutes >= train.save_every_minutes
        return overdue or _divides(train.save_every, step) or self.stays_for_good(step)

    def stays_for_good(self, step: int) -> bool:
        return _divides(self._train.keep_every, step)

    def note_save(self) -> None:
        self._last_save = time.monotonic()


def _divides(interval: int | None, count: int) -> bool:
    return interval is not None and count % interval == 0
