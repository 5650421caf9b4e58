"""The flags of every benchmark that runs a peer."""

import argparse
import sys
from pathlib import Path

from benchmarks.speed.environments import Environments


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def add_environments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--environments",
        type=Path,
        default=Path("~/.cache/tfengine/peers"),
        help="where each peer's virtual environment is found or created (default: %(default)s)",
    )
    parser.add_argument(
        "--peer_python",
        default=sys.executable,
        help="the interpreter that creates them; only Python 3.11 suits all peers",
    )


def environments_of(arguments: argparse.Namespace) -> Environments:
    return Environments(arguments.environments.expanduser().resolve(), arguments.peer_python)
