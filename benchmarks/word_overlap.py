"""What plain word overlap scores on a retriever's dev set: python -m benchmarks.word_overlap RUN"""

import re
import sys
from collections.abc import Callable, Sequence

import numpy as np

from tfengine.runtime.devices import start_tensorflow

_RANK = 10
_MEASURES: dict[str, Callable[[set[str], set[str]], float]] = {
    "shared words": lambda a, b: len(a & b),
    "Jaccard similarity": lambda a, b: len(a & b) / max(1, len(a | b)),
}


def recall(inputs: Sequence[str], outputs: Sequence[str], measure: str, rank: int) -> float:
    """Among the distinct outputs. Overlap has many ties, which are broken at random."""
    candidates = {" ".join(text.split()): _words(text) for text in outputs}
    similarity, chances = _MEASURES[measure], []
    for words, output in zip(map(_words, inputs), outputs, strict=True):
        scores = np.array([similarity(words, other) for other in candidates.values()])
        own = similarity(words, _words(output))
        chances.append(np.clip((rank - (scores > own).sum()) / (scores == own).sum(), 0, 1))
    return 100 * float(np.mean(chances))


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


def main(model_dir: str) -> None:
    start_tensorflow()
    from tfengine.builders.builder import splits_of
    from tfengine.builders.stored_run import stored_config
    from tfengine.storage.run_directory import RunDirectory

    config = stored_config(RunDirectory(model_dir), ())
    texts = next(iter(splits_of(config, {})[config.first_task].dev.values())).texts
    for measure in _MEASURES:
        figure = recall(texts["source"], texts["target"], measure, _RANK)
        print(f"recall at {_RANK} by {measure}: {figure:.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
