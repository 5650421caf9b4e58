"""What scoring and prediction hold does not grow as examples times classes."""

import tracemalloc

import numpy as np
import pytest

from tests.support import runs
from tests.support.steps import prepared

CLASSES = 1000


@pytest.fixture(scope="module")
def scoring(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classes")
    rows = [
        {"text": source, "label": f"class {n % CLASSES}"}
        for n, (source, _) in enumerate(runs.pairs(3 * CLASSES))
    ]
    options = runs.config(folder, model=runs.own_model("Pooled"), batching={"size": 100})
    ready = prepared(folder, options | {"data": {"train": rows, "tokenizer": "words"}})
    builder = ready.builder
    return builder, builder.scorer(builder.network(), "main"), ready.datasets["main"].train


def peak_bytes(work):
    work()  # Tracing the graph is no part of it.
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_scoring_holds_less_than_a_byte_for_each_example_and_class(scoring):
    builder, scorer, corpus = scoring
    metrics = builder.metrics("main", ["accuracy", "loss"])
    assert peak_bytes(lambda: scorer(corpus, metrics)) < len(corpus) * CLASSES


def test_prediction_holds_a_bounded_number_of_probabilities(scoring):
    _, scorer, corpus = scoring
    predictor = scorer.predictor
    assert predictor.at_once * CLASSES <= 2**23
    assert peak_bytes(lambda: next(predictor(corpus))) < 5 * len(corpus) * CLASSES
    few = corpus.select(np.arange(7))
    logits = scorer.model(few.inputs(np.arange(7))).numpy()
    for prediction, row in zip(predictor(few), np.exp(logits), strict=True):
        assert prediction["probabilities"] == pytest.approx(row / row.sum(), rel=1e-4)
        assert prediction["classes"][row.argmax()] == prediction["label"]
