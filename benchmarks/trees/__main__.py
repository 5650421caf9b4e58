"""python -m benchmarks.trees --data FOLDER"""

import argparse
import multiprocessing
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.trees.parts import measure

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

    print(f"Medians of {given.rounds} rounds, with the least and the most.", flush=True)
    for part in (each for each in _PARTS if each in given.parts):
        # A process cannot change its threads, nor lower its peak memory.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            lines = pool.submit(measure, part, folder / "train.txt", given.rounds).result()
        print("", *lines, sep="\n", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
