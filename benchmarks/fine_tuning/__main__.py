"""python -m benchmarks.fine_tuning --data FOLDER"""

import argparse
import contextlib
import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import benchmarks
from benchmarks.fine_tuning.cases import BATCH_SIZE, CASES, LORA_ALPHA, LORA_RANK
from benchmarks.speed.arguments import add_environment_flags, environments_of
from benchmarks.speed.command import run_in_scratch
from benchmarks.speed.processes import Process, Turn

_INSTALLS = ("torch==2.13.0", "transformers==5.27.1 accelerate peft==0.22.0")
_OURS = "tfengine"
_SAMPLINGS = {"grouped": "group_by_length", "default": "random"}
_WARMUP_STEPS = 3
# Grouping goes from long to short texts once in 50 steps, so five rounds meet every length.
_STEPS_IN_A_ROUND = 10


class Result(NamedTuple):
    first_step_seconds: float
    turns: list[Turn]
    peak_bytes: int


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fine_tuning")
    parser.add_argument(
        "--data", type=Path, required=True, help="holds banking77/ and multi30k/raw/"
    )
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--peers", nargs="*", choices=_SAMPLINGS, default=list(_SAMPLINGS))
    parser.add_argument("--rounds", type=int, default=5)
    add_environment_flags(parser)
    given = parser.parse_args(arguments)

    def work(scratch: Path) -> None:
        python = environments_of(given).python("transformers", *_INSTALLS)
        for name in given.cases:
            (folder := scratch / name).mkdir()
            results = _contest(name, given.data, folder, python, given.peers, given.rounds)
            print(*report(name, results), sep="\n", flush=True)

    run_in_scratch(work)


def _contest(
    name: str, data: Path, folder: Path, python: Path, peers: Sequence[str], rounds: int
) -> dict[str, Result]:
    rows, config = folder / "train.jsonl", folder / "config.yaml"
    examples = CASES[name].read(data)
    rows.write_text("".join(f"{json.dumps(row)}\n" for row in examples))
    config.write_text(json.dumps(_config(name, rows, list(examples[0]), folder)))  # JSON is YAML.
    logs = {each: folder / each / "train.jsonl" for each in (_OURS, *peers)}
    commands: dict[str, Sequence[str | Path]] = {
        _OURS: (
            sys.executable,
            "-m",
            "tfengine.cli.train",
            "--config",
            config,
            "--model_dir",
            folder / _OURS,
        )
    }
    for peer in peers:
        commands[peer] = (
            python,
            "-m",
            "benchmarks.fine_tuning.trainer",
            name,
            rows,
            logs[peer],
            _SAMPLINGS[peer],
        )
    variables = {"PYTHONPATH": str(Path(benchmarks.__file__).resolve().parents[1])}
    with contextlib.ExitStack() as stack:
        processes, starts = {}, {}
        for each, command in commands.items():
            processes[each] = stack.enter_context(Process(*command, variables=variables))
            starts[each] = processes[each].run_until(logs[each], 1).seconds
            processes[each].run_until(logs[each], _WARMUP_STEPS)
        turns: dict[str, list[Turn]] = {each: [] for each in processes}
        for number in range(1, rounds + 1):
            for each, process in processes.items():
                turns[each].append(
                    process.run_until(logs[each], _WARMUP_STEPS + number * _STEPS_IN_A_ROUND)
                )
        return {
            each: Result(starts[each], turns[each], p.peak_bytes()) for each, p in processes.items()
        }


def _config(name: str, rows: Path, fields: Sequence[str], folder: Path) -> dict[str, Any]:
    case = CASES[name]
    lora = {"rank": LORA_RANK, "alpha": LORA_ALPHA} if case.lora else False
    return {
        "model": {"type": case.kind, "pretrained": case.model, "lora": lora},
        "data": {"train": {"file": str(rows)} | {field: field for field in fields}},
        "batching": {"size": BATCH_SIZE},
        "train": {"log_every": 1, "save_every": None},
        "cache": {"folder": str(folder / "cache")},
    }


def report(name: str, results: Mapping[str, Result]) -> Iterator[str]:
    yield f"{name}: real tokens a second; tfengine's speed over it; first step; peak memory"
    ours = results[_OURS].turns
    for trainer, (seconds, turns, peak) in results.items():
        ratios = [_rate([a]) / _rate([b]) for a, b in zip(ours, turns, strict=True)]
        ratio = f"{_rate(ours) / _rate(turns):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        ratio = "" if trainer == _OURS else ratio
        speed = f"{_rate(turns):>7,.0f}  {ratio:<20}"
        yield f"  {trainer:<10}{speed}{seconds:>6.1f} s{peak / 1e6:>8,.0f} MB"


def _rate(turns: Sequence[Turn]) -> float:
    tokens = sum(record["tokens"] for turn in turns for record in turn.records)
    return tokens / sum(turn.seconds for turn in turns)


if __name__ == "__main__":
    main(sys.argv[1:])
