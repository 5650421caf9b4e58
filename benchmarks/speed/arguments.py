"""The flags of every benchmark that runs a peer."""

import argparse
import dataclasses
import json
import sys
from pathlib import Path
from typing import Any

from benchmarks.speed.environments import Environments
from benchmarks.speed.trainers.peers import PEERS, Peer


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def add_peer_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        type=_setting,
        action="append",
        default=[],
        metavar="PEER.KEY=JSON",
        help="changes a setting of trainers/peers.py, as in eole.compile=true",
    )
    add_environment_flags(parser)


def add_environment_flags(parser: argparse.ArgumentParser) -> None:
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


def peer_of(arguments: argparse.Namespace, name: str) -> Peer:
    changes = {key: value for peer, key, value in arguments.set if peer == name}
    return dataclasses.replace(PEERS[name], settings=PEERS[name].settings | changes)


def _setting(text: str) -> tuple[str, str, Any]:
    dotted, _, value = text.partition("=")
    name, _, key = dotted.partition(".")
    if name not in PEERS or key not in PEERS[name].settings:
        raise argparse.ArgumentTypeError(f"no peer has the setting {dotted}")
    try:
        return name, key, json.loads(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{value!r} is not JSON") from None


def environments_of(arguments: argparse.Namespace) -> Environments:
    return Environments(arguments.environments.expanduser().resolve(), arguments.peer_python)
