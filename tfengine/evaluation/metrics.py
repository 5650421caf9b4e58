"""Metrics, each with its direction."""

import inspect
import itertools
import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple

import sacrebleu

from tfengine.core.errors import RunError, UsageError
from tfengine.core.imports import wrap_user_errors
from tfengine.data.examples import as_text


def row_key(row: Sequence[Any]) -> tuple[str, ...]:
    """Equal for examples that a person would call the same."""
    return tuple(as_text(cell).strip() for cell in row)


class EvalPrediction(NamedTuple):
    """What a model did on a whole data set."""

    means: Mapping[str, float]  # of all that the objective logs
    outputs: Sequence[Any]  # as the model gives them: texts, or numbers for a value
    references: Sequence[str]
    predictions: Sequence[Mapping[str, Any]] = ()  # all of each example's outputs
    inputs: Mapping[str, Sequence[Any]] = MappingProxyType({})  # by field
    rows: Mapping[str, Any] = MappingProxyType({})  # the objective's, as arrays

    def accepted(self, pooled: bool) -> list[tuple[str, list[str]]]:
        """Each output with its references. If `pooled`, equal inputs count as one with several."""
        keys: Sequence[object] = range(len(self.outputs))
        if pooled:
            keys = [row_key(row) for row in zip(*self.inputs.values(), strict=True)]
        by_input: dict[object, tuple[str, list[str]]] = {}
        for key, output, reference in zip(keys, self.outputs, self.references, strict=True):
            by_input.setdefault(key, (output, []))[1].append(reference)
        return list(by_input.values())


@dataclass(frozen=True)
class Metric:
    name: str
    compute: Callable[[EvalPrediction], float]
    higher_is_better: bool
    reads_outputs: bool
    settings: str = ""  # whatever another tool needs to reach the same figure
    by_class: Callable[[EvalPrediction], dict[str, Any]] | None = None
    applies: bool = True  # to these labels
    reads_probabilities: bool = False  # Otherwise they are not kept, as classes may be many.


class Score(NamedTuple):
    """The figure that decides between checkpoints, and the loss that breaks a tie."""

    value: float | None = None
    loss: float | None = None


@dataclass(frozen=True)
class Criterion:
    """The metric that chooses the best model."""

    name: str
    higher_is_better: bool
    ties_win: bool = False
    loss_breaks_ties: bool = False

    def prefers(self, score: Score, best: Score) -> bool:
        """Whether `score` takes the place of the best so far."""
        if self.beats(score.value, best.value):
            return True
        if not self.loss_breaks_ties or score.value is None or score.value != best.value:
            return False
        return score.loss is not None and best.loss is not None and score.loss < best.loss

    def beats(self, value: float | None, best: float | None, margin: float = 0.0) -> bool:
        if value is None or not math.isfinite(value):
            return False
        if best is None:
            return True
        gain = value - best if self.higher_is_better else best - value
        return gain >= margin if self.ties_win else gain > margin


def logged(name: str, higher_is_better: bool) -> Metric:
    """A mean that the objective logs."""
    return Metric(name, lambda scored: scored.means[name], higher_is_better, False)


def users_metric(name: str, function: Callable[..., float], higher_is_better: bool) -> Metric:
    advice = "It is given a list of outputs and one of references, and returns a number."
    if inspect.isfunction(function):
        with wrap_user_errors(f"Calling the metric {name}", advice):
            inspect.signature(function).bind([], [])

    def compute(scored: EvalPrediction) -> float:
        outputs = list(map(str, scored.outputs))  # Users are promised strings, even for numbers.
        with wrap_user_errors(f"The metric {name}", advice, RunError):
            return float(function(outputs, list(scored.references)))

    return Metric(name, compute, higher_is_better, True)


def perplexity() -> Metric:
    def compute(scored: EvalPrediction) -> float:
        loss = scored.means["loss"]
        return math.inf if loss > 700 else math.exp(loss)

    return Metric("perplexity", compute, False, False)


def exact_match(spacing_counts: bool, pooled: bool = False) -> Metric:
    return Metric("exact_match", lambda each: _matches(each, spacing_counts, pooled), True, True)


def error_rate(spacing_counts: bool, pooled: bool = False) -> Metric:
    return Metric("error_rate", lambda e: 100 - _matches(e, spacing_counts, pooled), False, True)


def _matches(scored: EvalPrediction, spacing_counts: bool, pooled: bool) -> float:
    def compared(text: str) -> object:
        return text.strip() if spacing_counts else text.split()

    pairs = scored.accepted(pooled)
    return 100 * statistics.fmean(compared(output) in map(compared, each) for output, each in pairs)


def bleu(tokenize: str | None, pooled: bool = False) -> Metric:
    return _corpus_metric("bleu", _bleu_scorer(tokenize, effective_order=False), pooled)


def chrf(pooled: bool = False) -> Metric:
    return _corpus_metric("chrf", sacrebleu.CHRF(), pooled)


def sentence_bleu(tokenize: str | None, pooled: bool = False) -> Metric:
    scorer = _bleu_scorer(tokenize, effective_order=True)

    def compute(scored: EvalPrediction) -> float:
        pairs = scored.accepted(pooled)
        return statistics.fmean(scorer.sentence_score(*pair).score for pair in pairs)

    return Metric("sentence_bleu", compute, True, True, _signature(scorer, pooled))


def _bleu_scorer(tokenize: str | None, effective_order: bool) -> sacrebleu.BLEU:
    if tokenize and tokenize not in sacrebleu.BLEU.TOKENIZERS:
        known = ", ".join(sacrebleu.BLEU.TOKENIZERS)
        raise UsageError(f"eval.bleu_tokenize is {tokenize!r}; sacreBLEU offers {known}.")
    try:
        return sacrebleu.BLEU(tokenize=tokenize, force=True, effective_order=effective_order)
    except (RuntimeError, ImportError, OSError) as error:
        language, _, segmenter = str(tokenize).partition("-")
        needs = (
            f"a segmenter. Install it with: pip install 'sacrebleu[{language}]'"
            if segmenter
            else f"a model that sacreBLEU could not download ({error}). Score once with a "
            "network, or set SACREBLEU to a folder whose models/ holds it"
        )
        raise UsageError(
            f"eval.bleu_tokenize: {tokenize} needs {needs}. Or remove the key, for a tokenizer "
            "that suits the references and needs nothing."
        ) from None


def _corpus_metric(name: str, scorer: sacrebleu.metrics.base.Metric, pooled: bool) -> Metric:
    def compute(scored: EvalPrediction) -> float:
        outputs, references = zip(*scored.accepted(pooled), strict=True)
        return scorer.corpus_score(outputs, list(itertools.zip_longest(*references))).score

    return Metric(name, compute, True, True, _signature(scorer, pooled))


def _signature(scorer: sacrebleu.metrics.base.Metric, pooled: bool) -> str:
    # A signature counts the references that it has seen.
    scorer.corpus_score(["a", "a"], [["a", "a"], *[["a", None]] * pooled])
    return str(scorer.get_signature())
