"""python -m benchmarks.trees --data FOLDER"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from tfengine.runtime.devices import start_tensorflow

_PARTS = ("chains", "inference", "treebank")


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.trees")
    parser.add_argument("--data", type=Path, required=True, help="holds SST's train.txt, or sst/")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=_PARTS)
    given = parser.parse_args(arguments)
    folder = given.data / "sst" if (given.data / "sst").is_dir() else given.data
    if not (folder / "train.txt").is_file():
        parser.error(f"{folder} has no train.txt")

    start_tensorflow()
    from benchmarks.trees import inference, training

    parts = {
        "chains": (
            "Training on one chain, 300 units",
            training.measure_chains(500, 300, given.rounds),
        ),
        "inference": (
            "Inference on 64 random trees of 128 leaves, 1,024 units",
            inference.measure(128, 1024, 64, given.rounds),
        ),
        "treebank": (
            "Training on SST, 300 units",
            training.measure_treebank(folder / "train.txt", 300, 64, 20, given.rounds),
        ),
    }
    print(f"Medians of {given.rounds} rounds, with the least and the most.")
    for title, figures in (parts[name] for name in _PARTS if name in given.parts):
        print(f"\n{title}", *figures, sep="\n", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
