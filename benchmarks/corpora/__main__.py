"""python -m benchmarks.corpora --data FOLDER"""

import argparse
import gzip
import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.corpora.command import Start, train
from benchmarks.corpora.experiment import move_cursor, write_experiment

_FILE = "eng-fra.txt.gz"
_GROWTH = 10
_PAIRS_IN_A_BARE_START = 1000
_COLUMNS = ("s to report", "s to step 1", "CPU s", "peak MB", "steps/s")
_STARTS = ("cold", "resumed early", "resumed late")


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.corpora")
    parser.add_argument("--data", type=Path, required=True, help=f"the folder of {_FILE}")
    parser.add_argument("--repeats", type=int, default=4, help="of it, in the smaller corpus")
    parser.add_argument("--steps", type=int, default=50, help="in each start")
    parser.add_argument("--tokenizer", default="sentencepiece")
    given = parser.parse_args(arguments)
    found = [each for each in (given.data, given.data / "tatoeba") if (each / _FILE).is_file()]
    if not found:
        parser.error(f"{given.data} has no {_FILE}: Tatoeba's pairs, with a tab between the two")
    lines = gzip.decompress((found[0] / _FILE).read_bytes()).splitlines()

    kind = given.tokenizer
    with tempfile.TemporaryDirectory(prefix="tfengine-corpora-") as name:
        folder, text = Path(name), b"\n".join([*lines, b""])
        few = b"\n".join([*lines[:_PAIRS_IN_A_BARE_START], b""])
        bare = train(folder / "bare/run", write_experiment(folder / "bare", few, 1, kind), 1)
        configs = {
            len(lines) * repeats: write_experiment(folder / str(repeats), text, repeats, kind)
            for repeats in (given.repeats, _GROWTH * given.repeats)
        }
        small, large = _measure(configs, given.steps)
    print(*_ratios(bare, small, large), sep="\n")


def _measure(configs: dict[int, Path], steps: int) -> list[list[Start]]:
    """The sizes take turns, so that a change in the machine's speed meets both."""
    starts: dict[int, list[Start]] = {pairs: [] for pairs in configs}
    print(f"{'pairs':>10}  {'start':<14}" + "".join(f"{each:>12}" for each in _COLUMNS))
    for turn, kind in enumerate(_STARTS, start=1):
        for pairs, config in configs.items():
            run = config.parent / "run"
            if kind == "resumed late" and pairs != max(configs):
                continue
            if kind == "resumed late":
                move_cursor(run, max(0, starts[pairs][0].batches_in_epoch - 2 * steps))
            starts[pairs].append(start := train(run, config, turn * steps))
            figures = "".join(f"{each:>12,.2f}" for each in start[: len(_COLUMNS)])
            print(f"{pairs:>10,}  {kind:<14}{figures}", flush=True)
    return list(starts.values())


def _ratios(bare: Start, small: list[Start], large: list[Start]) -> Iterator[str]:
    yield f"\nWith {_GROWTH} times the pairs:"
    before, after = (each[0].seconds_to_report for each in (small, large))
    yield f"  a cold start takes {after / before:.1f} times as long to reach its report"
    before, after = (each - bare.seconds_to_report for each in (before, after))
    yield (
        f"  preparation alone takes {after / before:.1f} times as long: that, less the "
        f"{bare.seconds_to_report:.1f} s of a start on {_PAIRS_IN_A_BARE_START:,} pairs"
    )
    before, after = (max(start.peak_megabytes for start in each) for each in (small, large))
    yield f"  peak memory grows by {after - before:,.0f} MB"
    before, after = (statistics.mean(s.steps_per_second for s in each) for each in (small, large))
    yield f"  the mean step rate changes by {after / before - 1:+.1%}"
    early, late = (start.seconds_to_first_step for start in large[1:])
    yield f"A late resume in the larger corpus takes {late / early:.2f} times an early one's time."


if __name__ == "__main__":
    main(sys.argv[1:])
