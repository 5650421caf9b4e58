"""A run's data, read, checked and planned, before anything is written."""

import math
from dataclasses import dataclass

import numpy as np

from tfengine.builders.builder import Parts
from tfengine.config.schema import Config
from tfengine.core.console import log
from tfengine.core.errors import RunError, UsageError
from tfengine.data.batching.loader import Feed, RenewingFeed
from tfengine.data.batching.sampler import BatchingOptions, BatchPlan, GivenPlan
from tfengine.data.batching.shapes import ShapedCorpus
from tfengine.data.batching.windows import windows_to_train
from tfengine.data.corpus import Corpus
from tfengine.data.examples import Examples
from tfengine.data.filtering import Census, check_plan, for_training
from tfengine.data.readers.in_memory import StreamOptions
from tfengine.data.splits import Splits
from tfengine.tasks.sequences import SPARE_TOKENS


@dataclass(frozen=True)
class Material:
    """One task's."""

    train: Corpus
    census: Census
    planned: Corpus  # what the plan's indices point into: `train`, its windows or its shapes
    plan: BatchPlan
    dev: dict[str, Corpus]
    splits: Splits

    @classmethod
    def prepare(cls, parts: Parts, task: str, splits: Splits) -> "Material":
        dev = parts.dev_corpora(task, splits)
        return cls(*_planned(parts, task, splits, splits.train), dev, splits)

    def feed(self, parts: Parts, task: str, last_epoch: int | None) -> Feed:
        if not self.splits.options.changes:
            return Feed(self.planned, self.plan, last_epoch)

        def renew(epoch: int) -> tuple[Corpus, BatchPlan] | None:
            try:
                if (examples := self.splits.renewed(epoch)) is None:
                    return None
                corpus, census, planned, plan = _planned(parts, task, self.splits, examples)
            except UsageError as error:
                raise RunError(f"The data for epoch {epoch} is unusable. {error}") from None
            counts = f"{census.read:,} examples read, {census.read - len(corpus):,} dropped"
            log.info(f"epoch {epoch} of {self.splits.key}.train: {counts}.")
            return planned, plan

        return RenewingFeed(self.planned, self.plan, last_epoch, renew)

    def length_ratio(self) -> float | None:
        """One that lets search produce every training target. A prompt's length sets no limit."""
        *inputs, target = (column.tokens for column in self.train.columns.values())
        if not inputs:
            return None
        ratio = ((target - SPARE_TOKENS) / np.max(inputs, axis=0)).max()
        return max(2.0, math.ceil(ratio * 10) / 10)


def compiled_shapes(config: Config, task: str) -> int | None:
    """How many shapes its batches are padded to, if any. Windows and streams keep their own."""
    data = config.all_tasks[task].data
    has_own = data.window or isinstance(data.train, StreamOptions)
    return config.train.xla_shapes if config.train.xla and not has_own else None


def _planned(
    parts: Parts, task: str, splits: Splits, examples: Examples
) -> tuple[Corpus, Census, Corpus, BatchPlan]:
    config, options = parts.config, parts.config.all_tasks[task]
    corpus, census = for_training(parts.corpus(task, examples), options.data, splits.key)
    planned = windows_to_train(corpus, options.batching)
    if isinstance(options.data.train, StreamOptions) and planned is corpus:
        given = GivenPlan(options.batching, corpus.widths(), batch_numbers=corpus.examples.lines)
        return corpus, census, corpus, given
    if shapes := compiled_shapes(config, task):
        _check_compilable(corpus, options.batching, config.prefix(task))
        planned = ShapedCorpus.of(corpus, options.batching, shapes)
    # Tasks with equal data should still not march through it in step.
    seed = config.seed + list(config.all_tasks).index(task) * 2**31
    plan = planned.plan(options.batching, seed, options.data.sample)
    check_plan(plan, planned, config.prefix(task))
    return corpus, census, planned, plan


def _check_compilable(corpus: Corpus, batching: BatchingOptions, prefix: str) -> None:
    if not corpus.schema.is_padded:
        raise UsageError("train.xla needs a few shapes, and every graph has its own. Turn it off.")
    if any(spec.shape.as_list().count(None) > 2 for spec in corpus.schema.input_specs().values()):
        raise UsageError(
            "train.xla needs a few shapes, and this model also reads each word's characters. Turn "
            "one of them off."
        )
    for key, value in {"exact": True, "autobatch": True, "shuffle": False, "bucket": False}.items():
        if getattr(batching, key) is value:
            raise UsageError(
                f"train.xla sorts batches into shapes of its own, so {prefix}batching.{key} cannot "
                f"be {str(value).lower()}. Change one of them."
            )
