"""Several data sets scored together, into one score record."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from tfengine.data.corpus import Corpus
from tfengine.evaluation.formula import COMBINED, Formula
from tfengine.evaluation.metrics import Criterion, Metric, Score, logged
from tfengine.evaluation.scorer import Scorer, Trace
from tfengine.storage.records import Record

# Given a step, and a function to call between batches, which may raise to give up.
Evaluation = Callable[[int, Callable[[], None]], "EvalResult"]

LOSS = logged("loss", higher_is_better=False)


class ScoredSet(NamedTuple):
    scorer: Scorer
    corpus: Corpus
    metrics: Sequence[Metric]


class EvalResult(NamedTuple):
    record: Record
    traces: dict[str, list[Trace]]  # by data set
    alignments: Mapping[str, list[np.ndarray]] = MappingProxyType({})

    @classmethod
    def of(
        cls, step: int, parts: Mapping[str, Record], traces: dict[str, list[Trace]]
    ) -> "EvalResult":
        (first, figures), *others = parts.items()
        record = {"step": step, "data": first, **figures}
        return cls(record | ({"others": dict(others)} if others else {}), traces)


@dataclass(frozen=True)
class Evaluator:
    """The first data set decides. The rest are recorded under `others`."""

    sets: Mapping[str, ScoredSet]
    criterion: Criterion
    traces: int = 0
    formula: Formula | None = None

    def __call__(self, step: int, between_batches: Callable[[], None] = lambda: None) -> EvalResult:
        parts: dict[str, Record] = {}
        traces, alignments = {}, {}
        for name, (scorer, corpus, metrics) in self.sets.items():
            breaks_ties = self.criterion.loss_breaks_ties and not parts
            adds_loss = breaks_ties and all(metric.name != LOSS.name for metric in metrics)
            computed = [*metrics, LOSS] if adds_loss else metrics
            scores = scorer(corpus, computed, self.traces, between_batches)
            parts[name] = {"examples": scores.examples, "metrics": scores.metrics}
            if adds_loss:
                parts[name][LOSS.name] = scores.metrics.pop(LOSS.name)
            if scores.classes:
                parts[name]["classes"] = scores.classes
            if settings := {m.name: m.settings for m in metrics if m.settings}:
                parts[name]["settings"] = settings
            traces[name], alignments[name] = scores.traces, scores.alignments
        if self.formula is not None:
            figures = {name: part["metrics"] for name, part in parts.items()}
            next(iter(parts.values()))["metrics"][COMBINED] = self.formula(figures)
        return EvalResult.of(step, parts, traces)._replace(alignments=alignments)

    def value(self, record: Record | None) -> float | None:
        """The figure that decides."""
        return None if record is None else record.get("metrics", {}).get(self.criterion.name)

    def score(self, record: Record | None) -> Score:
        figures = {} if record is None else record | record.get("metrics", {})
        return Score(self.value(record), figures.get(LOSS.name))


def by_data_set(record: Record) -> dict[str, Record]:
    return {record["data"]: record, **record.get("others", {})}
