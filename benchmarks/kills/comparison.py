"""What must be the same in a killed run and in one that was left alone."""

import json
from pathlib import Path
from typing import Any


def compare(run: Path, reference: Path) -> dict[str, bool]:
    ledger, expected = (_lines(each / "watchers/dev/ledger.jsonl") for each in (run, reference))
    state = json.loads((_last_checkpoint(run) / "state.json").read_text())
    saved = [*map(int, state["earlier"]), state["step"]]
    scored = [record["step"] for record in ledger if "metrics" in record]
    rates = {record["learning_rate"] for record in _log(run)}
    return {
        "weights and optimizer state, bit for bit": _variables(run) == _variables(reference),
        f"the log but for its times ({len(rates)} learning rates)": _log(run) == _log(reference),
        "the supervisor's scores and best model": _scores(run) == _scores(reference),
        f"each of {len(saved)} checkpoints scored once by the watcher": scored == saved,
        "the watcher's ledger": ledger == expected,
    }


def describe(run: Path) -> str:
    """What really trained, since the default number of lanes depends on the machine."""
    config = json.loads((run / "metadata.json").read_text())["config"]
    lanes = json.loads((_last_checkpoint(run) / "state.json").read_text())["learner"]["lanes"]
    model, optimizer = (config[section]["type"] for section in ("model", "optimizer"))
    return f"Model: {model}. Optimizer: {optimizer}. Lanes: {lanes}."


def _last_checkpoint(run: Path) -> Path:
    return max((run / "checkpoints").glob("[0-9]*"), key=lambda path: int(path.name))


def _variables(run: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in _last_checkpoint(run).glob("variables.*")}


def _scores(run: Path) -> dict[str, str]:
    return {path.name: path.read_text() for path in [*run.glob("scores/*"), run / "best.json"]}


def _log(run: Path) -> list[dict[str, Any]]:
    return [record | {"seconds": None} for record in _lines(run / "train.jsonl")]


def _lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text().splitlines()]
