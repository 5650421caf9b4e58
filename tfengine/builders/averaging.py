"""The mean of a run's last checkpoints, to score, predict with or export."""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np

from tfengine.builders.evaluators import EvalModel
from tfengine.builders.stored_run import Which, load_run, opening
from tfengine.config.schema import Config
from tfengine.core.errors import UsageError
from tfengine.core.variables import WEIGHTS_PREFIX
from tfengine.storage.checkpoints import Checkpoint
from tfengine.storage.run_directory import RunDirectory


@contextlib.contextmanager
def load_averaged(
    run: RunDirectory, config: Config, which: Which | None, task: str | None, average: int
) -> Iterator[tuple[EvalModel, list[Checkpoint]]]:
    """Loads the mean of the `average` checkpoints that end at `which`, and lists them in order."""
    if not isinstance(average, int | np.integer) or average < 1:
        raise UsageError(f"--average must be 1 or more, not {average!r}.")
    with contextlib.ExitStack() as stack:
        model, last = stack.enter_context(load_run(run, config, which, task))
        steps = _steps_before(run, last, average, config.train.prelude_steps or -1)
        chosen = [*(stack.enter_context(opening(run, step)) for step in steps), last]
        if steps:
            model.assign(_mean_weights(chosen), last.path)
        yield model, chosen


def _steps_before(run: RunDirectory, last: Checkpoint, average: int, prelude: int) -> list[int]:
    """Up to the `prelude`'s last step, most of the model is untrained."""
    earlier, in_run = list(last.lineage.items())[-average:-1], run.checkpoints.lineage()
    steps = [s for s, id_ in earlier if s in run.checkpoints.steps() and in_run.get(s) == id_]
    steps = [step for step in steps if step > prelude]
    if len(steps) + 1 < average:
        raise UsageError(
            f"--average {average} needs the last {average} checkpoints up to step {last.step}, and "
            f"only {len(steps) + 1} survive ({', '.join(map(str, [*steps, last.step]))}). Lower "
            "it, choose a later --checkpoint, or train with a higher train.keep."
        )
    return steps


def _mean_weights(checkpoints: Sequence[Checkpoint]) -> dict[str, np.ndarray]:
    """Counters and other whole numbers stay those of the last."""
    last = checkpoints[-1].read(WEIGHTS_PREFIX)
    sums = {name: v.astype(np.float64) for name, v in last.items() if v.dtype.kind == "f"}
    for checkpoint in checkpoints[:-1]:
        values = checkpoint.read(WEIGHTS_PREFIX)
        sums = {name: total + values[name] for name, total in sums.items()}
    return last | {n: (total / len(checkpoints)).astype(last[n].dtype) for n, total in sums.items()}
