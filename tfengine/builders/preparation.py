"""Everything that can refuse a run, done before the run directory is touched."""

import contextlib
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tfengine.builders import data_defaults, phases
from tfengine.builders.builder import Builder, splits_of
from tfengine.builders.fingerprints import check_unchanged, fingerprints
from tfengine.builders.pretrained import PretrainedModel, resolve
from tfengine.builders.pretrained_vocabularies import tokenizer_of, with_published_labels
from tfengine.builders.stored_run import stored_raw_config
from tfengine.builders.task_data import TaskData
from tfengine.builders.vocabularies import Vocabularies
from tfengine.builders.warm_start import WarmStart, inherit
from tfengine.config.compatibility import check_resumable, check_warm_start_fits, config_of
from tfengine.config.fine_tuning import Published
from tfengine.config.loading import ConfigSource, RawConfig
from tfengine.config.migrations import stored_config_data
from tfengine.config.overrides import Overrides
from tfengine.config.schema import Config
from tfengine.core.errors import UsageError
from tfengine.data.tokenizers.base import Tokenizer, Vocabulary
from tfengine.storage.checkpoints import Checkpoint
from tfengine.storage.records import DamagedError
from tfengine.storage.run_directory import RunDirectory
from tfengine.storage.train_state import RunIdentity


@dataclass(frozen=True)
class PreparedRun:
    builder: Builder
    datasets: dict[str, TaskData]
    corpora: dict[str, str]  # fingerprints
    checkpoint: Checkpoint | None
    warm_start: WarmStart | None
    chosen: data_defaults.Changes  # the keys that this start has derived from the data

    @property
    def config(self) -> Config:
        return self.builder.config

    def identity(self) -> RunIdentity:
        vocabularies = self.builder.vocabularies.fingerprints()
        return RunIdentity(
            config=self.config.as_data(), vocabularies=vocabularies, corpora=self.corpora
        )


class RunRequest(NamedTuple):
    """A checked config, with what it refers to outside itself."""

    config: Config
    raw: RawConfig
    checkpoint: Checkpoint | None  # to resume from
    warm_start: WarmStart | None  # to start from
    pretrained: PretrainedModel | None = None
    tokenizer: Tokenizer | None = None  # that model's


def request(
    run: RunDirectory, source: ConfigSource | None, overrides: Overrides, resume_from: int | None
) -> RunRequest:
    if source is None and (run.metadata() is None or not run.config_file.exists()):
        raise UsageError(f"{run.path} holds no run to resume. Give --config to start one.")
    raw = stored_raw_config(run, overrides) if source is None else RawConfig(source, overrides)
    checkpoint, warm_start = checkpoint_to_resume(run, resume_from), None
    raw.earlier = stored_config_data(checkpoint.record) if checkpoint else {}
    if isinstance(init_from := raw.data.get("init_from"), str):
        # Once the run has a checkpoint of its own, the run that it started from may go.
        if checkpoint is None:
            warm_start = WarmStart.open(raw.path(("init_from",), init_from), run.trust_code)
            inherit(raw, stored_config_data(warm_start.checkpoint.record), warm_start.run)
        else:
            inherit(raw, raw.earlier, run)
    config = raw.config()
    if config.pretrained is None:
        return RunRequest(config, raw, checkpoint, warm_start)
    earlier = raw.earlier or raw.inherited
    pretrained = resolve(raw, config, earlier, warm_start.run if warm_start else run)
    tokenizer = tokenizer_of(pretrained)
    raw.published = Published(pretrained.architecture, tokenizer.template)
    return RunRequest(raw.config(), raw, checkpoint, warm_start, pretrained, tokenizer)


def prepare(run: RunDirectory, asked: RunRequest, gpus: int = 0) -> PreparedRun:
    """`gpus` counts those of all workers."""
    config, raw, checkpoint, warm_start, pretrained, tokenizer = asked
    splits = splits_of(config, raw.objects.examples)
    if checkpoint is None:
        corpora = fingerprints(config, splits)  # Reads every file before the slow learning.
        known = _inherited_vocabularies(config, warm_start)
        vocabularies = Vocabularies.learn(config, splits, known, tokenizer)
        if pretrained and not warm_start:
            vocabularies = with_published_labels(config, pretrained.architecture, vocabularies)
    else:
        check_resumable(config, checkpoint)
        vocabularies = Vocabularies.load(config, run.vocabulary, checkpoint)
        vocabularies.check_supplied(checkpoint)
        for task, each in splits.items():
            each.first_epoch = checkpoint.state.cursors[task]["epoch"]
        check_unchanged(config, splits, checkpoint)
        corpora = fingerprints(config, splits)
    inherited = config_of(warm_start.checkpoint) if warm_start else None
    chosen = data_defaults.audio_limits(config, raw, vocabularies)
    config = config.changed(chosen)
    builder = Builder(config, vocabularies, pretrained=pretrained)
    chosen |= data_defaults.standardizations(config, splits, inherited, builder.keeps_head)
    builder = Builder(config.changed(chosen), vocabularies, pretrained=pretrained)
    for task in config.all_tasks:
        builder.metrics(task)  # A misspelt metric is refused even without dev data.
    datasets = {task: TaskData.prepare(builder, task, splits[task]) for task in config.all_tasks}
    first = config.first_task
    if budget := data_defaults.token_budget(config, raw, datasets[first], gpus):
        chosen["batching.max_tokens"] = budget
        datasets[first] = datasets[first].batched_by(
            config.changed(chosen).all_tasks[first].batching
        )
    assets = config.task(first).assets(run, datasets[first].train.examples)
    chosen |= data_defaults.from_data(config, raw, datasets)
    earlier, step = (config_of(checkpoint), checkpoint.step) if checkpoint else (None, 0)
    chosen |= phases.decay_to_the_end(config.changed(chosen), datasets, earlier, step)
    config = config.changed(chosen | data_defaults.decoding_limits(config, datasets))
    builder = Builder(config, vocabularies, assets, pretrained)
    return PreparedRun(builder, datasets, corpora, checkpoint, warm_start, chosen)


def _inherited_vocabularies(
    config: Config, warm_start: WarmStart | None
) -> Mapping[str, Vocabulary]:
    if warm_start is None:
        return {}
    check_warm_start_fits(config, warm_start.checkpoint)
    inherited = Vocabularies.load(config, warm_start.run.vocabulary, warm_start.checkpoint)
    inherited.check_supplied(warm_start.checkpoint)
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
