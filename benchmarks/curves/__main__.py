"""Plots dev BLEU against training time, for a run of tfengine and a peer with the same model."""

import argparse
import importlib.util
from collections.abc import Sequence
from pathlib import Path

import sacrebleu
import sentencepiece

from benchmarks.curves.curve import Point, course_like
from benchmarks.curves.runs import Run
from benchmarks.speed.arguments import add_peer_flags, environments_of, peer_of
from benchmarks.speed.command import run_in_scratch
from benchmarks.speed.corpus import read_lines, write_pieces
from benchmarks.speed.trainers.peers import PEERS
from benchmarks.speed.trainers.rival import Rival


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.curves", description=__doc__)
    parser.add_argument("--run", type=Path, required=True, help="a run that was scored by BLEU")
    parser.add_argument("--output", type=Path, required=True, help="the plot, as .svg or .png")
    parser.add_argument(
        "--peer",
        choices=[name for name, peer in PEERS.items() if peer.decodes and peer.trains],
        default="eole",
        help="the trainer to compare with (default: %(default)s)",
    )
    parser.add_argument(
        "--minutes", type=float, help="how long the peer trains (default: as long as the run did)"
    )
    # The peers have no Muon, and Adam's fewer steps want less dropout than the run's.
    parser.add_argument(
        "--learning_rate",
        type=float,
        default=5e-3,
        help="the peak of the peer's Adam (default: %(default)s)",
    )
    parser.add_argument(
        "--dropout", type=float, default=0.15, help="the peer's (default: %(default)s)"
    )
    add_peer_flags(parser)
    arguments = parser.parse_args()
    # Checked now, since the plot comes after all the training.
    if arguments.output.suffix not in (".svg", ".png") or not arguments.output.parent.is_dir():
        parser.error("--output must name a .svg or .png file in a folder that exists")
    if arguments.minutes is not None and not 0 < arguments.minutes < float("inf"):
        parser.error("--minutes must be positive")
    if not 0 < arguments.learning_rate < 1 or not 0 <= arguments.dropout < 1:
        parser.error("--learning_rate and --dropout must lie between 0 and 1")
    if importlib.util.find_spec("matplotlib") is None:
        parser.error("matplotlib is missing; install tfengine with its `benchmarks` extra")
    return arguments


def _train_peer(arguments: argparse.Namespace, run: Run, scratch: Path) -> list[Point]:
    texts = [read_lines(path) for path in run.texts()]
    files = write_pieces(texts, run.vocabulary, scratch)
    pieces = sentencepiece.SentencePieceProcessor(model_file=str(run.vocabulary))
    yardstick, environments = (
        run.yardstick(len(pieces), arguments.dropout),
        environments_of(arguments),
    )
    name = arguments.peer
    peer = Rival(name, peer_of(arguments, name), environments, yardstick, files, scratch / "peer")
    peer.prepare()
    seconds = 60 * arguments.minutes if arguments.minutes else run.curve[-1].seconds
    course = course_like(run.curve, seconds, arguments.learning_rate, run["decode.length_penalty"])
    print(f"Training {name} for {seconds / 60:.1f} minutes.", flush=True)
    checkpoints = peer.follow(course, scratch)
    bleu = sacrebleu.BLEU(tokenize=run["eval.bleu_tokenize"], force=True, references=[texts[-1]])

    def score(outputs: list[list[str]]) -> float:
        return bleu.corpus_score([pieces.decode(output) for output in outputs], None).score

    return [Point(each["step"], each["seconds"], score(each["outputs"])) for each in checkpoints]


def _print(name: str, curve: Sequence[Point]) -> None:
    for step, seconds, bleu in curve:
        print(f"{name:<12}step {step:>7,}{seconds / 60:>8.2f} min{bleu:>8.2f} BLEU", flush=True)


def _compare(arguments: argparse.Namespace, scratch: Path) -> None:
    from benchmarks.curves.plot import draw  # Late: matplotlib is an extra.

    run = Run.read(arguments.run)
    run.check_a_peer_can_follow()
    print(f"The peer is scored by sacreBLEU with the run's tokenizer, {run['eval.bleu_tokenize']}.")
    _print("tfengine", run.curve)
    theirs = _train_peer(arguments, run, scratch)
    _print(arguments.peer, theirs)
    draw({"tfengine": run.curve, arguments.peer: theirs}, arguments.output)


def main() -> None:
    arguments = _parse_arguments()
    run_in_scratch(lambda scratch: _compare(arguments, scratch))


if __name__ == "__main__":
    main()
