"""python -m benchmarks.kills"""

import argparse
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.kills.comparison import compare, describe
from benchmarks.kills.experiment import FAMILIES, write_experiment
from benchmarks.kills.killer import Killer

# A start gets about ten steps further before its kill, and more on a fast machine.
_STEPS_FOR_EACH_KILL = 20
_SPARE_STEPS = 100


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.kills")
    parser.add_argument("--family", choices=FAMILIES, default="transformer")
    parser.add_argument("--precision", choices=["float32", "bfloat16"], default="float32")
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--steps", type=int, help="the run's length; by default, enough")
    parser.add_argument("--seed", type=int, default=0, help="for the moments of the kills")
    parser.add_argument("--folder", type=Path, help="an empty one; by default, a temporary one")
    given = parser.parse_args(arguments)

    folder = given.folder or Path(tempfile.mkdtemp(prefix="tfengine-kills-"))
    folder.mkdir(parents=True, exist_ok=True)
    print(f"The runs and their logs are in {folder}.", flush=True)
    steps = given.steps or _SPARE_STEPS + _STEPS_FOR_EACH_KILL * given.kills
    config = write_experiment(folder, given.family, steps, given.precision)
    Killer(folder / "alone", config, given.seed).train(kills=0)
    killer = Killer(folder / "killed", config, given.seed)
    killer.train(given.kills)

    print(describe(folder / "killed"))
    print(
        "Kills:", *(f"  {count:4} {moment}" for moment, count in killer.moments.items()), sep="\n"
    )
    results = compare(folder / "killed", folder / "alone")
    print(f"Against a run of {steps} steps that was left alone:")
    for subject, same in results.items():
        print(f"  {'same' if same else 'DIFFERENT':<9} {subject}")
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
