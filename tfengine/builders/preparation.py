"""Everything that can refuse a run, done before the run directory is touched."""

import contextlib
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tfengine.builders import data_defaults, phases
from tfengine.builders.builder import Parts, splits_of
from tfengine.builders.fingerprints import check_unchanged, fingerprints
from tfengine.builders.stored_run import stored_draft
from tfengine.builders.task_data import Material
from tfengine.builders.vocabularies import Vocabularies
from tfengine.builders.warm_start import Origin, inherit
from tfengine.config.compatibility import check_origin_fits, check_resumable, config_of
from tfengine.config.loading import ConfigSource, Draft
from tfengine.config.migrations import stored_config_data
from tfengine.config.overrides import Overrides
from tfengine.config.schema import Config
from tfengine.core.errors import UsageError
from tfengine.data.tokenizers.base import Inventory
from tfengine.storage.checkpoints import Checkpoint
from tfengine.storage.records import DamagedError, Record
from tfengine.storage.run_directory import RunDirectory
from tfengine.tasks.retrieval_index import Library


@dataclass(frozen=True)
class Prepared:
    parts: Parts
    materials: dict[str, Material]
    corpora: dict[str, str]  # fingerprints
    checkpoint: Checkpoint | None
    origin: Origin | None
    chosen: data_defaults.Changes  # the keys that this start has derived from the data

    @property
    def config(self) -> Config:
        return self.parts.config

    def identity(self) -> Record:
        return {
            "config": self.config.as_data(),
            "vocabularies": self.parts.vocabularies.fingerprints(),
            "corpora": self.corpora,
        }


class Request(NamedTuple):
    """A checked config, with what it refers to outside itself."""

    config: Config
    draft: Draft
    checkpoint: Checkpoint | None  # to resume from
    origin: Origin | None  # to start from


def request(
    run: RunDirectory, source: ConfigSource | None, overrides: Overrides, resume_from: int | None
) -> Request:
    if source is None and (run.metadata() is None or not run.config_file.exists()):
        raise UsageError(f"{run.path} holds no run to resume. Give --config to start one.")
    draft = stored_draft(run, overrides) if source is None else Draft(source, overrides)
    checkpoint, origin = checkpoint_to_resume(run, resume_from), None
    draft.earlier = stored_config_data(checkpoint.state) if checkpoint else {}
    if isinstance(init_from := draft.data.get("init_from"), str):
        # Once the run has a checkpoint of its own, the origin may go.
        if checkpoint is None:
            origin = Origin.open(draft.path(("init_from",), init_from), run.trust_code)
            inherit(draft, stored_config_data(origin.checkpoint.state), origin.run)
        else:
            inherit(draft, draft.earlier, run)
    return Request(draft.config(), draft, checkpoint, origin)


def prepare(run: RunDirectory, asked: Request) -> Prepared:
    config, draft, checkpoint, origin = asked
    splits = splits_of(config, draft.objects.examples)
    if checkpoint is None:
        corpora = fingerprints(config, splits)  # Reads every file before the slow learning.
        vocabularies = Vocabularies.learn(config, splits, _inherited_vocabularies(config, origin))
    else:
        check_resumable(config, checkpoint)
        vocabularies = Vocabularies.load(config, run.vocabulary, checkpoint)
        vocabularies.check_supplied(checkpoint)
        for task, each in splits.items():
            each.first_epoch = checkpoint.state["cursors"][task]["epoch"]
        check_unchanged(config, splits, checkpoint)
        corpora = fingerprints(config, splits)
    inherited = config_of(origin.checkpoint) if origin else None
    chosen = data_defaults.standardizations(config, splits, inherited)
    parts = Parts(config.changed(chosen), vocabularies)
    for task in config.all_tasks:
        parts.metrics(task)  # A misspelt metric is refused even without dev data.
    materials = {task: Material.prepare(parts, task, splits[task]) for task in config.all_tasks}
    first = config.first_task
    library = (
        Library(run.index, materials[first].train.examples)
        if config.recipe(first).indexed
        else None
    )
    chosen |= data_defaults.from_data(config, draft, materials)
    earlier, step = (config_of(checkpoint), checkpoint.step) if checkpoint else (None, 0)
    chosen |= phases.decay_to_the_end(config.changed(chosen), materials, earlier, step)
    config = config.changed(chosen | data_defaults.decoding_limits(config, materials))
    parts = Parts(config, vocabularies, library)
    return Prepared(parts, materials, corpora, checkpoint, origin, chosen)


def _inherited_vocabularies(config: Config, origin: Origin | None) -> Mapping[str, Inventory]:
    if origin is None:
        return {}
    check_origin_fits(config, origin.checkpoint)
    inherited = Vocabularies.load(config, origin.run.vocabulary, origin.checkpoint)
    inherited.check_supplied(origin.checkpoint)
    return inherited.by_name


def checkpoint_to_resume(run: RunDirectory, step: int | None) -> Checkpoint | None:
    run.metadata()
    steps = run.checkpoints.steps()
    if step is not None and step not in steps:
        raise UsageError(
            f"--resume_from {step}: {run.checkpoints.folder} has no such checkpoint. It has "
            f"{', '.join(map(str, steps)) or 'none'}."
        )
    if not steps and (run.scores.steps() or run.best_file.exists() or run.finished_file.exists()):
        raise UsageError(
            f"{run.path} has been trained, but {run.checkpoints.folder} is empty. Restore the "
            "checkpoints, or train in a new --model_dir."
        )
    if not steps:
        return None
    step = steps[-1] if step is None else step
    with offering_earlier(run, step), run.checkpoints.reading(step) as checkpoint:
        return checkpoint


@contextlib.contextmanager
def offering_earlier(run: RunDirectory, step: int) -> Iterator[None]:
    """Falling back without a word would attach the later scores to other weights."""
    try:
        yield
    except DamagedError as error:
        earlier = [each for each in run.checkpoints.steps() if each < step]
        if not earlier:
            raise DamagedError(
                f"{error} There is no earlier one. Restore it, or train in a new --model_dir."
            ) from None
        raise DamagedError(
            f"{error} To set it aside and go on from the one before:\n  tfengine_train "
            f"--model_dir {shlex.quote(str(run.path))} --resume_from {earlier[-1]}"
        ) from None
