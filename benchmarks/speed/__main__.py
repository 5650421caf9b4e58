"""Runs tfengine and its peers in turns, and compares their speed."""

import argparse
import dataclasses
from pathlib import Path

from benchmarks.speed import report
from benchmarks.speed.arguments import add_peer_flags, environments_of, peer_of, positive
from benchmarks.speed.command import run_in_scratch
from benchmarks.speed.contest import Contest
from benchmarks.speed.corpus import prepare_corpus
from benchmarks.speed.flops import flops_per_target_token
from benchmarks.speed.job import Files, read_pieces
from benchmarks.speed.trainers import Trainer
from benchmarks.speed.trainers.engine import VARIANTS, Engine
from benchmarks.speed.trainers.peers import PEERS
from benchmarks.speed.trainers.rival import Rival
from benchmarks.speed.yardstick import MODELS, Yardstick


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument(
        "--data",
        type=Path,
        required=True,
        help="the folder with Multi30k's tokenised train.en.gz, train.de.gz, val.en and val.de, "
        "directly or under tok/ or multi30k/tok/",
    )
    parser.add_argument(
        "--model",
        choices=list(MODELS),
        default="transformer",
        help="a Transformer of width 128 (the default), one of width 512, or a GRU",
    )
    parser.add_argument(
        "--peers",
        nargs="*",
        choices=list(PEERS),
        help="the trainers to compare with (default: all that have the model)",
    )
    parser.add_argument(
        "--variants",
        nargs="*",
        choices=list(VARIANTS),
        default=[],
        help="also trains tfengine with the peers' optimizer, their precision, or both",
    )
    parser.add_argument(
        "--rounds",
        type=positive,
        default=Yardstick.rounds,
        help="turns of each trainer at training, and at decoding (default: %(default)s)",
    )
    parser.add_argument("--steps", type=positive, help="updates in a turn (default: by model)")
    parser.add_argument(
        "--starts",
        type=positive,
        default=1,
        help="how often to time each trainer's way to its first step (default: %(default)s)",
    )
    decoding = parser.add_mutually_exclusive_group()
    decoding.add_argument(
        "--sentences", type=positive, help="to decode in a turn (default: by model)"
    )
    decoding.add_argument("--no_decoding", dest="sentences", action="store_const", const=0)
    add_peer_flags(parser)
    arguments = parser.parse_args()
    able = [
        name for name, peer in PEERS.items() if MODELS[arguments.model].network in peer.networks
    ]
    if arguments.peers is None:
        arguments.peers = able
    if not set(arguments.peers) <= set(able):
        parser.error(f"--model {arguments.model} is compared only with {', '.join(able)}")
    return arguments


def _yardstick(arguments: argparse.Namespace) -> Yardstick:
    given = {"timed_steps": arguments.steps, "sentences": arguments.sentences}
    changes = {key: value for key, value in given.items() if value is not None}
    return dataclasses.replace(MODELS[arguments.model], rounds=arguments.rounds, **changes)


def _flops(yardstick: Yardstick, files: Files) -> float | None:
    """None for the GRU, whose products differ between trainers."""
    if yardstick.network != "transformer":
        return None
    pairs = zip(read_pieces(files.source), read_pieces(files.target), strict=True)
    return flops_per_target_token(yardstick, ((len(a) + 1, len(b) + 1) for a, b in pairs))


def _compare(arguments: argparse.Namespace, scratch: Path) -> None:
    yardstick, environments = _yardstick(arguments), environments_of(arguments)
    files = prepare_corpus(arguments.data.resolve(), scratch, yardstick.vocabulary_size)
    trainers: dict[str, Trainer] = {report.OURS: Engine(yardstick, files, scratch / report.OURS)}
    for name in arguments.peers:
        peer = peer_of(arguments, name)
        trainers[name] = Rival(name, peer, environments, yardstick, files, scratch / name)
    for variant in arguments.variants:
        name = f"{report.OURS} {variant}"
        trainers[name] = Engine(yardstick, files, scratch / name, variant)
    for trainer in trainers.values():
        trainer.prepare()

    contest = Contest(trainers, yardstick, scratch)
    contest.run(arguments.starts)
    flops = _flops(yardstick, files)
    print(f"\n{report.format_summary(contest.results, contest.limits, flops)}\n")
    if flops:
        print(f"The model's products take {flops / 1e6:.1f} MFLOP for each real target token.")
    for name in arguments.peers:
        if yardstick.sentences and not PEERS[name].decodes:
            print(f"{name} has no decoder of its own.")


def main() -> None:
    arguments = _parse_arguments()
    run_in_scratch(lambda scratch: _compare(arguments, scratch))


if __name__ == "__main__":
    main()
