"""python -m benchmarks.prediction

Measures the memory and time of prediction and scoring, each against a plainer case of the same run.
"""

import argparse
import json
import logging
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import tfengine
from tfengine.core.console import log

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
    parser.add_argument("--rows", type=int, default=100_000, help="to predict")
    parser.add_argument("--calls", type=int, default=10_000, help="of a loaded model")
    parser.add_argument("--only", choices=["loaded", "formats", "long_line", "scoring"])
    given = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory(prefix="tfengine-prediction-") as name:
        folder = Path(name)
        parts = {
            "formats": _formats(folder, given.rows),
            "long_line": _long_line(folder),
            "scoring": _scoring(folder),
            # Last, since a child's peak memory starts from this process's.
            "loaded": _loaded(folder, given.calls),
        }
        for part in [given.only] if given.only else parts:
            for line in parts[part]:
                print(line, flush=True)


def _loaded(folder: Path, calls: int) -> Iterator[str]:
    run, export = folder / "loaded", folder / "export"
    data = {"train": _labelled(folder / "loaded.tsv", 2000, 77), "tokenizer": "words"}
    config = {"model": "classifier", "data": data, "train": {"max_steps": 0}}
    log.setLevel(logging.ERROR)
    tfengine.train(run, config, device="cpu")
    tfengine.export(run, export, device="cpu")
    import tensorflow as tf  # Late, so that tfengine has imported it quietly.

    module = tf.saved_model.load(str(export))
    serve = module.signatures["serving_default"]
    models = {
        "run": tfengine.load(run, device="cpu"),
        "export": tfengine.load(export, device="cpu"),
    }
    ways: dict[str, Callable[[list[str]], object]] = {
        "bare": lambda texts: {k: v.numpy() for k, v in serve(text=tf.constant(texts)).items()},
        **{name: model.predict for name, model in models.items()},
    }
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    for text in _texts(calls // 20):  # In turns, so that the machine's other work slows all alike.
        for name in random.sample(list(ways), len(ways)):
            started = time.perf_counter()
            ways[name]([text])
            seconds[name].append(time.perf_counter() - started)
    bare = statistics.median(seconds["bare"])
    for name in models:
        ratio = statistics.median(seconds[name]) / bare
        yield (
            f"One text, a loaded {name} against the bare SavedModel ({1000 * bare:.2f} ms): "
            f"{ratio:.2f} times the time"
        )
    before = _resident_megabytes()
    for text in _texts(calls):
        models["run"].predict([text])
    after = _resident_megabytes()
    yield (
        f"A loaded run after {calls:,} more calls against before: {after / before:.3f} times the "
        f"memory ({after - before:+.1f} MB)"
    )


def _resident_megabytes() -> float:
    kilobytes = subprocess.check_output(["ps", "-o", "rss=", "-p", str(os.getpid())])
    return int(kilobytes) * 1024 / 1e6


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
