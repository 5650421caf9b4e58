"""Runs tfengine and its peers in turns, and compares their training speed."""

import argparse
import dataclasses
import sys
import tempfile
from pathlib import Path

from benchmarks.speed import report
from benchmarks.speed.corpus import prepare_corpus
from benchmarks.speed.environments import Environments
from benchmarks.speed.errors import BenchmarkError
from benchmarks.speed.measurement import Measurement
from benchmarks.speed.trainers import PEERS, Engine, Trainer
from benchmarks.speed.yardstick import RECURRENT_WIDTH, Yardstick


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument(
        "--data",
        type=Path,
        required=True,
        help="the folder with Multi30k's tokenised train.en.gz and train.de.gz, "
        "directly or under tok/ or multi30k/tok/",
    )
    parser.add_argument(
        "--environments",
        type=Path,
        default=Path("~/.cache/tfengine/peers"),
        help="where each peer's virtual environment is found or created (default: %(default)s)",
    )
    parser.add_argument(
        "--peer_python",
        default=sys.executable,
        help="the interpreter that creates them; OpenNMT-tf needs Python 3.11 or older",
    )
    parser.add_argument(
        "--peers",
        nargs="+",
        choices=list(PEERS),
        default=list(PEERS),
        help="the trainers to compare with (default: all)",
    )
    parser.add_argument(
        "--rounds", type=_positive, default=3, help="runs of each trainer (default: %(default)s)"
    )
    parser.add_argument(
        "--steps",
        type=_positive,
        default=Yardstick.timed_steps,
        help="timed updates in each run, after the warm-up (default: %(default)s)",
    )
    parser.add_argument("--model", choices=["transformer", "recurrent"], default="transformer")
    return parser.parse_args()


def _compare(arguments: argparse.Namespace, scratch: Path) -> None:
    yardstick = Yardstick(timed_steps=arguments.steps)
    if arguments.model == "recurrent":
        yardstick = dataclasses.replace(yardstick, network="recurrent", width=RECURRENT_WIDTH)
    corpus = prepare_corpus(arguments.data.resolve(), scratch, yardstick.vocabulary_size)
    environments = Environments(
        arguments.environments.expanduser().resolve(), arguments.peer_python
    )
    trainers: dict[str, Trainer] = {"tfengine": Engine()}
    trainers |= {name: PEERS[name](environments) for name in arguments.peers}

    runs: dict[str, list[Measurement]] = {name: [] for name in trainers}
    print(report.HEADER, flush=True)
    for round_number in range(1, arguments.rounds + 1):
        for name, trainer in trainers.items():
            folder = scratch / f"{name}-{round_number}"
            folder.mkdir()
            runs[name].append(trainer.train(yardstick, corpus, folder))
            print(report.format_run(round_number, name, runs[name][-1]), flush=True)
    ours = runs.pop("tfengine")
    print(f"\n{report.format_summary(ours, runs)}")


def main() -> None:
    arguments = _parse_arguments()
    with tempfile.TemporaryDirectory(prefix="tfengine-speed-") as scratch:
        try:
            _compare(arguments, Path(scratch))
        except BenchmarkError as error:
            sys.exit(str(error))


if __name__ == "__main__":
    main()
