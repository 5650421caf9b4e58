"""Examples whose targets the model can never produce. `reasons` says why, by index."""

from collections.abc import Mapping

import numpy as np

from tfengine.core.console import log
from tfengine.core.errors import UsageError
from tfengine.data.corpus import Corpus


def without_impossible(corpus: Corpus, reasons: Mapping[int, str], key: str) -> Corpus:
    if not reasons:
        return corpus
    first = _first(corpus, reasons)
    if len(reasons) == len(corpus):
        raise UsageError(f"Nothing is left of {key}.train, since no target can be learnt. {first}")
    log.warning(
        f"{len(reasons):,} of {len(corpus):,} examples in {key}.train cannot be learnt, and are "
        f"dropped. {first}"
    )
    return corpus.keeping(np.delete(np.arange(len(corpus)), list(reasons)))


def warn_of_impossible(corpus: Corpus, reasons: Mapping[int, str], name: str) -> None:
    if reasons:
        log.warning(
            f"{len(reasons):,} of {len(corpus):,} examples in {name} cannot be answered rightly. "
            f"They count in every metric but the loss. {_first(corpus, reasons)}"
        )


def _first(corpus: Corpus, reasons: Mapping[int, str]) -> str:
    index = min(reasons)
    return f"The first is at {corpus.place(index)}: {reasons[index]}"
