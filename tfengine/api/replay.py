"""Running a dumped step again, to see where it stops being finite."""

import dataclasses
import math
import os
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from tfengine.builders.placement import Placement
from tfengine.builders.stored_run import builder_for
from tfengine.builders.train_step import build_train_step
from tfengine.builders.trust import check_trusted
from tfengine.config.compatibility import config_of
from tfengine.core.errors import UsageError
from tfengine.data.batching.loader import CorpusBatch
from tfengine.data.batching.windows import Windows
from tfengine.data.examples import Examples
from tfengine.storage import records
from tfengine.storage.run_directory import RunDirectory
from tfengine.training.dumps import EXAMPLES_FILE
from tfengine.training.step import TrainStep, Trial

_MOST_LISTED = 20


def replay(
    model_dir: str | os.PathLike[str], step: int, device: str = "auto", trust_code: bool = False
) -> Iterator[str]:
    """Yields the lines of a report. It needs no data files, and changes nothing."""
    run = RunDirectory(model_dir, trust_code)
    if step not in run.nonfinite.steps():
        dumped = ", ".join(map(str, run.nonfinite.steps())) or "none"
        raise UsageError(f"--replay {step}: no such dump. {run.nonfinite.folder} has {dumped}.")
    with run.nonfinite.reading(step) as dump:
        check_trusted(dump.state.config, run)
        config = config_of(dump)
        config = config.changed({"train.xla": False, "train.lanes": dump.state.learner.lanes})
        placement = Placement.choose(config, device)
        builder = builder_for(run, config, dump)
        train_step = build_train_step(builder, placement.strategy, placement.lanes)
        dump.restore(train_step.variables())
        train_step.load_state_dict(dump.state.learner)
    builder.hooks(train_step.network).on_phase_begin(may_write=False)
    by_task: dict[str, list[CorpusBatch]] = defaultdict(list)
    for batch in (records.read_record(dump.path / EXAMPLES_FILE) or {}).get("batches", []):
        task = config.trained_tasks[batch["task"]]
        corpus = builder.corpus(task, Examples.from_record(batch))
        if "windows" in batch:
            corpus = Windows.from_record(batch, corpus.schema)
        if batch["class_weights"] is not None:
            weights = np.array(batch["class_weights"], np.float32)
            corpus = dataclasses.replace(corpus, class_weights=weights)
        corpus = dataclasses.replace(corpus, trained_as=np.array(batch["indices"]))
        by_task[batch["task"]].append(CorpusBatch(corpus, np.arange(len(corpus))))

    trial = train_step.trial(by_task, step)
    yield f"step {step}: loss {trial.loss:g}, gradient norm {trial.norm:g}"
    if _is_finite(trial):
        yield (
            "Both are finite this time. The model's code or the device has changed, or the run "
            "drew other noise, as it does under XLA and on several devices."
        )
        return
    gradients = train_step.optimizer.packing.by_weight(trial.gradient) if trial.gradient else {}
    broken = [name for name, part in gradients.items() if not np.isfinite(part).all()]
    yield from _listed(f"Of {len(gradients)} gradients, not finite", broken)
    yield from _listed(
        "Examples that fail in a batch of their own", _culprits(train_step, by_task, step)
    )


def _culprits(train_step: TrainStep, by_task: dict[str, list[CorpusBatch]], step: int) -> list[str]:
    found = []
    for task, batches in by_task.items():
        for batch in batches:
            for row, index in enumerate(batch.ids[:, None]):
                alone = {task: [CorpusBatch(batch.corpus, index)]}
                if not _is_finite(train_step.trial(alone, step)):
                    found.append(batch.show(row).replace("\n", "\n  "))
    return found


def _is_finite(trial: Trial) -> bool:
    return math.isfinite(trial.loss) and math.isfinite(trial.norm)


def _listed(title: str, items: list[str]) -> Iterator[str]:
    yield f"{title}: {len(items)}"
    yield from (f"  {item}" for item in items[:_MOST_LISTED])
