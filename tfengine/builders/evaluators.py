"""The evaluations of a run, built on a copy of its network."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from tfengine.builders.builder import Builder, cannot_generate
from tfengine.core.errors import UsageError
from tfengine.core.seeds import random_generator
from tfengine.core.variables import WEIGHTS_PREFIX, Network
from tfengine.data.corpus import Corpus
from tfengine.data.options import UNNAMED_DEV
from tfengine.evaluation.evaluator import Evaluator, ScoredSet
from tfengine.evaluation.formula import COMBINED, Formula
from tfengine.evaluation.metrics import Criterion
from tfengine.evaluation.options import SampleOptions
from tfengine.evaluation.references import sample_references
from tfengine.storage.checkpoints import Checkpoint, assign
from tfengine.tasks.assets import ModelHooks

DevCorpora = Mapping[str, Mapping[str, Corpus]]  # by task, then by the dev set's name


class EvalModel:
    """A network of its own to load checkpoints into. Make its evaluators on the main thread."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.scorer = functools.cache(lambda task: builder.scorer(self.network, task))

    @property
    def network(self) -> Network:
        return self._built[0]

    @property
    def hooks(self) -> ModelHooks:
        return self._built[1]

    @functools.cached_property
    def _built(self) -> tuple[Network, ModelHooks]:
        """At the first use, so that a run with nothing to score is spared the memory."""
        network = self.builder.network()
        return network, self.builder.hooks(network)

    def load(self, checkpoint: Checkpoint) -> None:
        self.assign(checkpoint.read(WEIGHTS_PREFIX), checkpoint.path)

    def assign(self, values: Mapping[str, np.ndarray], origin: Path) -> None:
        assign(self.network.weights(), values, origin)
        self.hooks.on_weights_loaded()

    def dev_evaluator(self, leader: str, dev: DevCorpora) -> Evaluator:
        """The leader's first dev set decides, unless a formula does."""
        options, sets = self.builder.config.eval, {}
        for task in sorted(dev, key=lambda name: name != leader):
            for name, corpus in dev[task].items():
                sets[self._name_of(task, name)] = self._scored(task, corpus)
        if options.combine is not None:
            names = {name: [metric.name for metric in each.metrics] for name, each in sets.items()}
            criterion = self._criterion(COMBINED, higher_is_better=True)
            return Evaluator(sets, criterion, options.traces, Formula(options.combine, names))
        first = next(iter(sets.values())).metrics[0]
        return Evaluator(sets, self._criterion(first.name, first.higher_is_better), options.traces)

    def sample_evaluator(
        self, task: str, train: Corpus, dev: DevCorpora, options: SampleOptions
    ) -> Evaluator:
        """The same examples every time. A smaller sample is a part of a larger one."""
        config, sets = self.builder.config, {}
        corpora = {UNNAMED_DEV: next(iter(dev[task].values()))} if dev[task] else {}
        if not config.task(task).remembers_examples:  # Each would find its own answer.
            corpora["train"] = train
        if not corpora:
            raise UsageError("eval.samples needs data.dev, since this model looks its examples up.")
        for name, corpus in corpora.items():
            order = random_generator(config.seed, "evaluation sample").permutation(len(corpus))
            sample = corpus.select(np.sort(order[: options.examples]))
            sets[name] = self._scored(task, sample, options.metrics)
        first = next(iter(sets.values())).metrics[0]
        return Evaluator(sets, Criterion(first.name, first.higher_is_better), config.eval.traces)

    def _scored(self, task: str, corpus: Corpus, names: Sequence[str] | None = None) -> ScoredSet:
        references = sample_references(corpus.examples, corpus.schema.target_name)
        scorer, metrics = self.scorer(task), self.builder.metrics(task, names, references)
        for metric in metrics:
            if metric.reads_outputs and scorer.predictor is None:
                raise cannot_generate(f"The metric {metric.name}, unlike eval.metrics: [loss],")
        return ScoredSet(scorer, corpus, metrics)

    def _criterion(self, name: str, higher_is_better: bool) -> Criterion:
        options = self.builder.config.eval
        return Criterion(name, higher_is_better, options.ties_win, options.loss_breaks_ties)

    def _name_of(self, task: str, dev_set: str) -> str:
        if not self.builder.config.tasks:
            return dev_set
        return task if dev_set == UNNAMED_DEV else f"{task}.{dev_set}"
