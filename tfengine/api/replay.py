"""Running a dumped step again, to see where it stops being finite."""

import dataclasses
import math
import os
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from tfengine.builders.placement import Placement
from tfengine.builders.stored_run import builder_for
from tfengine.builders.train_step import build_learner
from tfengine.builders.trust import check_trusted
from tfengine.config.compatibility import config_of
from tfengine.core.errors import UsageError
from tfengine.data.batching.loader import Delivery
from tfengine.data.batching.windows import Windows
from tfengine.data.examples import Examples
from tfengine.storage import records
from tfengine.storage.run_directory import RunDirectory
from tfengine.training.dumps import EXAMPLES_FILE
from tfengine.training.learner import Learner, Slope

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
        check_trusted(dump.state["config"], run)
        config = config_of(dump)
        config = config.changed({"train.xla": False, "train.lanes": dump.state["learner"]["lanes"]})
        placement = Placement.choose(config, device)
        builder = builder_for(run, config, dump)
        learner = build_learner(builder, placement.strategy, placement.lanes)
        dump.restore(learner.variables())
        learner.load(dump.state["learner"])
    if indexer := builder.indexer(learner.network):
        indexer.for_training(store=False)
    work: dict[str, list[Delivery]] = defaultdict(list)
    for batch in (records.read_record(dump.path / EXAMPLES_FILE) or {}).get("batches", []):
        task = (
            builder.config.first_task if batch["task"] == builder.config.prelude else batch["task"]
        )
        corpus = builder.corpus(task, Examples.from_record(batch))
        if "windows" in batch:
            corpus = Windows.from_record(batch, corpus.schema)
        if batch["class_weights"] is not None:
            weights = np.array(batch["class_weights"], np.float32)
            corpus = dataclasses.replace(corpus, class_weights=weights)
        corpus = dataclasses.replace(corpus, trained_as=np.array(batch["indices"]))
        work[batch["task"]].append(Delivery.of(corpus, np.arange(len(corpus))))

    with learner.keeping_statistics():
        slope = learner.slope(work, step)
    yield f"step {step}: loss {slope.loss:g}, gradient norm {slope.norm:g}"
    if _is_finite(slope):
        yield (
            "Both are finite this time. The model's code or the device has changed, or the run "
            "drew other noise, as it does under XLA and on several devices."
        )
        return
    gradients = learner.packing.by_weight(slope.gradient) if slope.gradient else {}
    broken = [name for name, part in gradients.items() if not np.isfinite(part).all()]
    yield from _listed(f"Of {len(gradients)} gradients, not finite", broken)
    yield from _listed("Examples that fail in a batch of their own", _culprits(learner, work, step))


def _culprits(learner: Learner, work: dict[str, list[Delivery]], step: int) -> list[str]:
    found = []
    for task, deliveries in work.items():
        for _, indices, corpus in deliveries:
            for one in indices[:, None]:
                alone = {task: [Delivery.of(corpus, one)]}
                with learner.keeping_statistics():
                    slope = learner.slope(alone, step)
                if not _is_finite(slope):
                    found.append(corpus.show(int(one[0])).replace("\n", "\n  "))
    return found


def _is_finite(slope: Slope) -> bool:
    return math.isfinite(slope.loss) and math.isfinite(slope.norm)


def _listed(title: str, items: list[str]) -> Iterator[str]:
    yield f"{title}: {len(items)}"
    yield from (f"  {item}" for item in items[:_MOST_LISTED])
