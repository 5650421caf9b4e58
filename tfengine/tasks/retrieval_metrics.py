"""How well a retriever finds each input's output among those of the same data set."""

import numpy as np

from tfengine.evaluation.metrics import EvalPrediction, Metric
from tfengine.objectives.ranking import ANSWERS, QUERIES

_QUERIES_AT_ONCE = 256


def recall_at(rank: int) -> Metric:
    """Equal outputs are one candidate, and a tie goes to the rival."""

    def compute(scored: EvalPrediction) -> float:
        texts = [" ".join(text.split()) for text in scored.references]
        _, firsts, own = np.unique(np.array(texts, object), return_index=True, return_inverse=True)
        candidates, found = scored.rows[ANSWERS][firsts], 0
        for start in range(0, len(texts), _QUERIES_AT_ONCE):
            chunk = slice(start, start + _QUERIES_AT_ONCE)
            scores = scored.rows[QUERIES][chunk] @ candidates.T
            beaten = (scores < np.take_along_axis(scores, own[chunk, None], axis=1)).sum(axis=1)
            found += int((len(candidates) - beaten <= rank).sum())
        return 100 * found / len(texts)

    return Metric(f"recall_at_{rank}", compute, True, False)
