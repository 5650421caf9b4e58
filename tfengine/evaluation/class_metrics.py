"""Metrics for labels, tags and numbers. They compare outputs, so an unseen label is a mistake."""

import functools
import math
import re
import statistics
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import zip_longest

from tfengine.data.numbers import number_in
from tfengine.data.readers.label_sets import names_in
from tfengine.evaluation.metrics import EvalPrediction, Metric
from tfengine.storage.records import Record

# Each is an output and its reference. An empty one is no class.
Pairs = Callable[[EvalPrediction], list[tuple[str, str]]]

# Begin; inside or middle; end or last; single, unit or whole.
_ROLES = dict(zip("BIMELSUW", "BIIEESSS", strict=True))
_ROLE_FIRST = re.compile(r"(?P<role>[BIMELSUW])(?:[-_](?P<name>.+))?", re.IGNORECASE | re.ASCII)
_ROLE_LAST = re.compile(r"(?P<name>.+)[-_](?P<role>[BIMELSUW])")
OUTSIDE = ("O", "o")


def labels(scored: EvalPrediction) -> list[tuple[str, str]]:
    return [(a, b.strip()) for a, b in zip(scored.outputs, scored.references, strict=True)]


def label_sets(scored: EvalPrediction) -> list[tuple[str, str]]:
    """Gives a pair for each class that an example's output or its reference has."""
    pairs = []
    for output, reference in zip(scored.outputs, scored.references, strict=True):
        found, wanted = set(names_in(output)), set(names_in(reference))
        pairs += [(name, name) for name in found & wanted]
        pairs += [(name, "") for name in found - wanted]
        pairs += [("", name) for name in wanted - found]
    return pairs


def tags(scored: EvalPrediction) -> list[tuple[str, str]]:
    """A word that truncation left without an output counts as wrong."""
    return [
        (output, reference)
        for outputs, references in zip(scored.outputs, scored.references, strict=True)
        for output, reference in zip_longest(outputs.split(), references.split(), fillvalue="")
        if reference
    ]


def accuracy(pairs: Pairs) -> Metric:
    def compute(scored: EvalPrediction) -> float:
        return 100 * mean_of(output == reference for output, reference in pairs(scored))

    return Metric("accuracy", compute, True, True)


def micro_f1(pairs: Pairs) -> Metric:
    """Of the counts of all classes together."""

    def compute(scored: EvalPrediction) -> float:
        right, predicted, actual = (each.total() for each in _counts(pairs(scored)))
        return _f1_figures(right, predicted, actual)["f1"]

    return Metric("micro_f1", compute, True, True, by_class=functools.partial(_by_class, pairs))


def macro_f1(pairs: Pairs) -> Metric:
    """Over the classes that are among the references or the outputs."""
    by_class = functools.partial(_by_class, pairs)

    def compute(scored: EvalPrediction) -> float:
        return mean_of(figures["f1"] for figures in by_class(scored).values())

    return Metric("macro_f1", compute, True, True, by_class=by_class)


def _by_class(pairs: Pairs, scored: EvalPrediction) -> Record:
    right, predicted, actual = _counts(pairs(scored))
    return {
        name: _f1_figures(right[name], predicted[name], actual[name])
        for name in sorted(predicted.keys() | actual.keys())
    }


def _counts(pairs: Sequence[tuple[str, str]]) -> tuple[Counter[str], Counter[str], Counter[str]]:
    """Counts each class among the right outputs, all outputs and the references."""
    return (
        Counter(output for output, reference in pairs if output and output == reference),
        Counter(output for output, _ in pairs if output),
        Counter(reference for _, reference in pairs if reference),
    )


def span_f1() -> Metric:
    def compute(scored: EvalPrediction) -> float:
        predicted, actual = (
            {(row, *span) for row, text in enumerate(texts) for span in spans(text.split())}
            for texts in (scored.outputs, scored.references)
        )
        return _f1_figures(len(predicted & actual), len(predicted), len(actual))["f1"]

    return Metric("span_f1", compute, True, True)


def spans(tagged: Sequence[str]) -> Iterator[tuple[int, int, str]]:
    """Yields the start, end and type of each span, in any usual scheme. An `I-` may begin one."""
    start, kind = 0, None
    for position, tag in enumerate([*tagged, "O"]):
        role, name = role_and_type(tag) or ("I", None if tag in OUTSIDE else tag)
        if kind is not None and (name != kind or role in "BS"):
            yield start, position, kind
            kind = None
        if kind is None:
            start, kind = position, name
        if kind is not None and role in "ES":
            yield start, position + 1, kind
            kind = None


def mark_spans(tag_set: Collection[str]) -> bool:
    """Whether most of these tags follow a scheme such as BIO, BIOES, BILOU or BMES."""
    inside = [tag for tag in tag_set if tag not in OUTSIDE]
    parsed = list(filter(None, map(role_and_type, inside)))
    return 2 * len(parsed) > len(inside) and any(role == "B" or name for role, name in parsed)


def role_and_type(tag: str) -> tuple[str, str] | None:
    match = _ROLE_FIRST.fullmatch(tag) or _ROLE_LAST.fullmatch(tag)
    return (_ROLES[match["role"].upper()], match["name"] or "") if match else None


def mean_error(name: str, power: int) -> Metric:
    def compute(scored: EvalPrediction) -> float:
        pairs = zip(scored.outputs, scored.references, strict=True)
        errors = (output - number_in(reference) for output, reference in pairs if reference.strip())
        return mean_of(abs(error) ** power for error in errors)

    return Metric(name, compute, False, True)


def _f1_figures(right: int, predicted: int, actual: int) -> dict[str, float]:
    return {
        "precision": 100 * right / max(1, predicted),
        "recall": 100 * right / max(1, actual),
        "f1": 200 * right / max(1, predicted + actual),
        "examples": actual,
    }


def mean_of(values: Iterable[float]) -> float:
    listed = list(values)
    return statistics.fmean(listed) if listed else math.nan
