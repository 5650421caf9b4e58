"""A run's data, read, checked and cut into batches, before anything is written."""

import math
from dataclasses import dataclass, replace

import numpy as np

from tfengine.builders.builder import Builder
from tfengine.config.schema import Config
from tfengine.core.console import log
from tfengine.core.errors import RunError, UsageError
from tfengine.core.sharding import Sharding
from tfengine.data.batching.loader import DataLoader, RenewingLoader
from tfengine.data.batching.sampler import BatchingOptions, BatchSampler, GivenSampler
from tfengine.data.batching.shapes import ShapedCorpus
from tfengine.data.batching.windows import windows_to_train
from tfengine.data.corpus import Corpus
from tfengine.data.examples import Examples
from tfengine.data.filtering import DatasetStats, check_sampler, for_training
from tfengine.data.impossible import warn_of_impossible, without_impossible
from tfengine.data.signals.audio_field import AudioField
from tfengine.data.splits import Splits
from tfengine.tasks.sequences import SPARE_TOKENS

_TOKENS_FOR_A_FRAME = 0.5  # No one says 50 characters in a second.


@dataclass(frozen=True)
class TaskData:
    """A task's tokenised training and dev sets, and its batch sampler."""

    train: Corpus
    stats: DatasetStats
    batched: Corpus  # what the sampler's indices point into: `train`, its windows or its shapes
    sampler: BatchSampler
    dev: dict[str, Corpus]
    splits: Splits

    @classmethod
    def prepare(cls, builder: Builder, task: str, splits: Splits) -> "TaskData":
        dev = builder.dev_corpora(task, splits)
        for name, corpus in dev.items():
            warn_of_impossible(corpus, builder.config.task(task).impossible(corpus), name)
        return cls(*_batched(builder, task, splits, splits.train), dev, splits)

    def batched_by(self, batching: BatchingOptions) -> "TaskData":
        return replace(self, sampler=replace(self.sampler, options=batching))

    def loader(
        self, builder: Builder, task: str, last_epoch: int | None, sharding: Sharding
    ) -> DataLoader:
        if not self.splits.options.changes:
            return DataLoader(self.batched, self.sampler, last_epoch, sharding)

        def renew(epoch: int) -> tuple[Corpus, BatchSampler] | None:
            try:
                if (examples := self.splits.renewed(epoch)) is None:
                    return None
                corpus, stats, batched, sampler = _batched(builder, task, self.splits, examples)
            except UsageError as error:
                raise RunError(f"The data for epoch {epoch} is unusable. {error}") from None
            counts = f"{stats.read:,} examples read, {stats.read - len(corpus):,} dropped"
            log.info(f"epoch {epoch} of {self.splits.key}.train: {counts}.")
            return batched, sampler

        return RenewingLoader(
            self.batched, self.sampler, last_epoch, sharding, renew, self.splits.close
        )

    def length_ratio(self) -> float | None:
        """One that lets search produce every training target. A prompt's length sets no limit."""
        *inputs, target = (column.tokens for column in self.train.columns.values())
        if not inputs:
            return None
        ratio = ((target - SPARE_TOKENS) / np.max(inputs, axis=0)).max()
        is_audio = all(isinstance(each, AudioField) for each in self.train.schema.inputs.values())
        return max(_TOKENS_FOR_A_FRAME if is_audio else 2.0, math.ceil(ratio * 10) / 10)


def compiled_shapes(config: Config, task: str) -> int | None:
    """How many shapes its batches are padded to, if any. Windows and given batches keep theirs."""
    data = config.all_tasks[task].data
    has_own = data.window or data.comes_in_batches
    return config.train.xla_shapes if config.train.xla and not has_own else None


def _batched(
    builder: Builder, task: str, splits: Splits, examples: Examples
) -> tuple[Corpus, DatasetStats, Corpus, BatchSampler]:
    config, options = builder.config, builder.config.all_tasks[task]
    corpus, stats = for_training(builder.corpus(task, examples), options.data, splits.key)
    corpus = without_impossible(corpus, config.task(task).impossible(corpus), splits.key)
    batched = windows_to_train(corpus, options.batching)
    if options.data.comes_in_batches and batched is corpus:
        given = GivenSampler(options.batching, corpus.widths(), batch_numbers=corpus.examples.lines)
        return corpus, stats, corpus, given
    if shapes := compiled_shapes(config, task):
        _check_compilable(corpus, options.batching, config.prefix(task))
        batched = ShapedCorpus.of(corpus, options.batching, shapes)
    # Tasks with equal data should still not march through it in step.
    seed = config.seed + list(config.all_tasks).index(task) * 2**31
    sampler = batched.sampler(options.batching, seed, options.data.sample)
    check_sampler(sampler, batched, config.prefix(task))
    return corpus, stats, batched, sampler


def _check_compilable(corpus: Corpus, batching: BatchingOptions, prefix: str) -> None:
    if not corpus.schema.is_padded:
        raise UsageError("train.xla needs a few shapes, and every graph has its own. Turn it off.")
    if any(spec.shape.as_list().count(None) > 2 for spec in corpus.schema.input_specs().values()):
        raise UsageError(
            "train.xla needs a few shapes, and this model also reads each word's characters. Turn "
            "one of them off."
        )
    for key, value in {"autobatch": True, "shuffle": False, "bucket": False}.items():
        if getattr(batching, key) is value:
            raise UsageError(
                f"train.xla sorts batches into shapes of its own, so {prefix}batching.{key} cannot "
                f"be {str(value).lower()}. Change one of them."
            )
