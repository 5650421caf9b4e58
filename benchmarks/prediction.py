"""python -m benchmarks.prediction

Measures the memory and time of prediction and scoring, each against a plainer case of the same run.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

_TINY = {"layers": 1, "width": 16, "feed_forward": 16, "heads": 2}
_WORDS = [f"w{number}" for number in range(500)]


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def against(self, other: "Cost") -> str:
        return (
            f"{self.megabytes / other.megabytes:.2f} times the peak memory ({self.megabytes:,.0f} "
            f"MB), {self.seconds / other.seconds:.2f} times the time"
        )


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.prediction")
    parser.add_argument("--rows", type=int, default=200_000, help="to predict")
    rows = parser.parse_args(arguments).rows
    with tempfile.TemporaryDirectory(prefix="tfengine-prediction-") as name:
        for figures in (_formats(Path(name), rows), _long_line(Path(name)), _scoring(Path(name))):
            for line in figures:
                print(line, flush=True)


def _formats(folder: Path, rows: int) -> Iterator[str]:
    run = _trained(folder / "labels", "classifier", _labelled(folder / "train.tsv", 2000, 77))
    many, few = (_write(folder / f"{n}.txt", _texts(n)) for n in (rows, rows // 10))
    predict = ["predict", "--model_dir", run, "--output", folder / "out"]
    text, table = (_cost(*predict, "--input", many, "--format", form) for form in ("text", "csv"))
    yield f"CSV against text, {rows:,} rows and 77 classes: {table.against(text)}"
    tenth = _cost(*predict, "--input", few, "--format", "csv")
    yield f"CSV against a tenth of the rows: {table.against(tenth)}"
    with subprocess.Popen(["cat", many], stdout=subprocess.PIPE) as writer:
        yield f"A fast pipe against a file: {_cost(*predict, stdin=writer.stdout).against(text)}"


def _long_line(folder: Path) -> Iterator[str]:
    texts = str(_write(folder / "texts", _texts(200)))
    run = _trained(folder / "texts_run", "transformer", {"source": texts, "target": texts})
    predict = ["predict", "--model_dir", run, "--output", folder / "out", "--input"]
    short = _cost(*predict, texts)
    for words in (2000, 100_000):
        mixed = _write(folder / "mixed", [*_texts(200), "w1 " * words])
        cost = _cost(*predict, mixed, statuses=(0, 3))
        yield f"One line of {words:,} words against none: {cost.against(short)}"


def _scoring(folder: Path) -> Iterator[str]:
    few, many = (_labelled(folder / f"{n}.tsv", n, 4000) for n in (2000, 20_000))
    score = ["eval", "--model_dir", _trained(folder / "many", "classifier", many)]
    small, large = (
        _cost(*score, "--checkpoint", "latest", "--set", f"data.dev={json.dumps(dev)}")
        for dev in (few, many)
    )
    yield f"Scoring 20,000 examples of 4,000 classes against 2,000: {large.against(small)}"


def _texts(count: int) -> Iterator[str]:
    draw = random.Random(count)
    return (" ".join(draw.choices(_WORDS, k=draw.randint(3, 20))) for _ in range(count))


def _write(path: Path, lines: Iterable[str]) -> Path:
    with path.open("w") as file:
        file.writelines(f"{line}\n" for line in lines)
    return path


def _labelled(path: Path, count: int, classes: int) -> dict[str, Any]:
    _write(path, (f"{text}\tc{n % classes}" for n, text in enumerate(_texts(count))))
    return {"file": str(path), "text": 0, "label": 1, "header": False}


def _trained(run: Path, family: str, split: dict[str, Any]) -> Path:
    config = {
        "model": {"type": family, **_TINY},
        "data": {"train": split, "tokenizer": "words"},
        "train": {"max_steps": 1},
    }
    path = _write(run.with_suffix(".yaml"), [json.dumps(config)])  # JSON is YAML.
    _cost("train", "--model_dir", run, "--config", path)
    return run


def _cost(*words: object, stdin: Any = None, statuses: Sequence[int] = (0,)) -> Cost:
    name, *flags = map(str, words)
    command = [sys.executable, "-m", f"tfengine.cli.{name}", "--device", "cpu", *flags]
    started = time.monotonic()
    with subprocess.Popen(
        command, stdin=stdin, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        assert process.stderr is not None
        messages = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in statuses:
        sys.exit(f"tfengine_{name} failed:\n{messages}")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(time.monotonic() - started, peak_bytes / 1e6)


if __name__ == "__main__":
    main(sys.argv[1:])
