"""Metrics for trees, beside the accuracy at the root."""

from collections.abc import Sequence

from tfengine.evaluation.class_metrics import mean_of
from tfengine.evaluation.metrics import EvalPrediction, Metric
from tfengine.graphs.trees import labels_in

_NEGATIVE, _NEUTRAL, _POSITIVE = ("0", "1"), "2", ("3", "4")


def node_accuracy(field: str) -> Metric:
    """Every labelled node counts once, so a large tree weighs more than a small one."""

    def compute(scored: EvalPrediction) -> float:
        return 100 * mean_of(
            output == reference
            for prediction, tree in zip(scored.predictions, scored.inputs[field], strict=True)
            for output, reference in zip(
                prediction["node_labels"].split(), labels_in(tree), strict=False
            )
        )

    return Metric("node_accuracy", compute, True, True)


def binary_accuracy(classes: Sequence[str]) -> Metric:
    """For sentiment from 0 to 4: whether the likelier side is right, at roots that have a side."""
    on_the_scale = set(classes) <= {*_NEGATIVE, _NEUTRAL, *_POSITIVE}
    applies = on_the_scale and not set(classes).isdisjoint(_POSITIVE)

    def is_positive(probabilities: Sequence[float]) -> bool:
        chances = dict(zip(classes, probabilities, strict=True))
        positive, negative = (
            sum(chances.get(c, 0) for c in side) for side in (_POSITIVE, _NEGATIVE)
        )
        return positive > negative

    def compute(scored: EvalPrediction) -> float:
        pairs = zip(scored.predictions, map(str.strip, scored.references), strict=True)
        return 100 * mean_of(
            is_positive(prediction["probabilities"]) == (reference in _POSITIVE)
            for prediction, reference in pairs
            if reference in _POSITIVE + _NEGATIVE
        )

    return Metric("binary_accuracy", compute, True, True, applies=applies, reads_probabilities=True)
