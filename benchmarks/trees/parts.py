"""The parts of the benchmark, at their sizes."""

from pathlib import Path

from tfengine.runtime.devices import own_the_process, start_tensorflow


def measure(part: str, trees: Path, rounds: int) -> list[str]:
    """Runs one part, in a process that has not started TensorFlow, and returns its report."""
    own_the_process()
    start_tensorflow()
    from benchmarks.trees import inference, training

    title, figures = {
        "chains": ("Training on one chain, 300 units", training.measure_chains(500, 300, rounds)),
        "inference": (
            "Inference on 64 random trees of 128 leaves, 1,024 units",
            inference.measure(128, 1024, 64, rounds),
        ),
        "treebank": (
            "Training on SST, 300 units",
            training.measure_treebank(trees, 300, 64, 20, rounds),
        ),
    }[part]
    return [title, *map(str, figures)]
