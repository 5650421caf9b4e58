"""python -m benchmarks.gpu_check: whether tfengine works on this machine's GPUs.

Every family trains briefly on made-up data, there and on the CPU. It needs no files or network.
"""

import argparse
import json
import logging
import random
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import tfengine
from tfengine.core.console import log
from tfengine.runtime.devices import choose_device, start_tensorflow

_PAIR = ("source", "target")
_FIELDS = {
    "transformer": _PAIR,
    "recurrent": _PAIR,
    "character": _PAIR,
    "planning": _PAIR,
    "language_model": ("text",),
    "classifier": ("text", "label"),
    "tagger": ("text", "tags"),
    "ctc": _PAIR,
    "sentence_pair": ("text", "text_pair", "label"),
    "tree_lstm": ("tree",),
    "editor": _PAIR,
    "retriever": _PAIR,
    "retrieve_and_edit": _PAIR,
}
# These draw noise even without dropout, and a GPU draws other numbers than a CPU.
_NOISY = ("planning", "editor", "retrieve_and_edit")
# A GPU may round the inputs of a product to ten bits, and training spreads such differences.
_TOLERANCE, _LOOSE_TOLERANCE = 0.02, 0.1
_EXAMPLES = 256
_HEADER = (
    f"{'family':<18}{'vs CPU':>8}{'default':>9}{'resumed':>9}{'export':>8}"
    f"{'tokens/s':>10}{'on CPU':>9}{'MB':>7}  verdict"
)


class Finding(NamedTuple):
    """The first three are the largest relative differences between logged losses."""

    from_cpu: float  # in float32
    with_defaults: float  # against float32
    resumed: float  # against the run that was left alone
    export_agrees: bool
    rate: float
    cpu_rate: float
    megabytes: float

    def passes(self, family: str) -> bool:
        across = _LOOSE_TOLERANCE if family in _NOISY else _TOLERANCE
        is_close = self.from_cpu <= across and self.with_defaults <= _LOOSE_TOLERANCE
        return is_close and self.resumed <= _TOLERANCE and self.export_agrees


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_check", description=__doc__)
    parser.add_argument("--families", nargs="+", choices=_FIELDS, default=list(_FIELDS))
    parser.add_argument("--steps", type=int, default=40, help="a multiple of 8")
    given = parser.parse_args(arguments)
    if given.steps < 8 or given.steps % 8:
        parser.error("--steps must be a multiple of 8")
    start_tensorflow()
    try:
        choose_device("gpu")
    except tfengine.UsageError as error:
        print(error, file=sys.stderr)
        return 2
    log.setLevel(logging.ERROR)
    print(_HEADER, flush=True)
    failed = [family for family in given.families if not _report(family, given.steps)]
    print(f"These failed: {', '.join(failed)}." if failed else "Every family passed.")
    return int(bool(failed))


def _report(family: str, steps: int) -> bool:
    try:
        with tempfile.TemporaryDirectory() as folder:
            found = check(family, Path(folder), steps, "gpu")
    except Exception as error:  # The other families are still worth trying.
        print(f"{family:<18}FAILED: {type(error).__name__}: {str(error).strip():.2000}", flush=True)
        return False
    export = "same" if found.export_agrees else "other"
    print(
        f"{family:<18}{found.from_cpu:>8.2%}{found.with_defaults:>9.2%}{found.resumed:>9.2%}"
        f"{export:>8}{found.rate:>10,.0f}{found.cpu_rate:>9,.0f}"
        f"{found.megabytes:>7,.0f}  {'passed' if found.passes(family) else 'FAILED'}",
        flush=True,
    )
    return found.passes(family)


def check(family: str, folder: Path, steps: int, device: str) -> Finding:
    import tensorflow as tf

    rows = made_up_rows(_FIELDS[family])
    config = _config(family, rows, folder, steps)

    def train(name: str, device: str, precision: str, **options: Any) -> list[dict[str, Any]]:
        tfengine.train(
            folder / name, config, {"train.precision": precision}, device=device, **options
        )
        return list(map(json.loads, (folder / name / "train.jsonl").read_text().splitlines()))

    if device == "gpu":
        tf.config.experimental.reset_memory_stats("GPU:0")
    default = train("default", device, "auto")
    peak = tf.config.experimental.get_memory_info("GPU:0")["peak"] if device == "gpu" else 0
    shutil.copytree(folder / "default", folder / "resumed")
    resumed = train("resumed", device, "auto", resume_from=steps // 2)
    full, on_cpu = train("full", device, "float32"), train("cpu", "cpu", "float32")

    exported = tf.saved_model.load(
        tfengine.export(folder / "default", folder / "export", device=device)
    )
    serve = exported.signatures["serving_default"]
    inputs = [{name: row[name] for name in serve.structured_input_signature[1]} for row in rows[:8]]
    served = serve(**{name: tf.constant([each[name] for each in inputs]) for name in inputs[0]})
    main_output = next(name for name in ("text", "label", "tags") if name in served)
    predicted = [
        each[main_output] for each in tfengine.predict(folder / "default", inputs, device=device)
    ]
    return Finding(
        _difference(full, on_cpu),
        _difference(default, full),
        _difference(resumed, default),
        predicted == [each.decode() for each in served[main_output].numpy()],
        _rate(default),
        _rate(on_cpu),
        peak / 1e6,
    )


def made_up_rows(fields: Sequence[str]) -> list[dict[str, str]]:
    draw, rows = random.Random(0), []
    vocabulary = [a + b for a in "bdgkl" for b in "aeiou"]
    for _ in range(_EXAMPLES):
        words = draw.choices(vocabulary, k=draw.randint(2, 12))
        text, backwards = " ".join(words), " ".join(reversed(words))
        row = {"source": text, "target": backwards, "text": text, "text_pair": backwards}
        row |= {
            "label": words[0][0],
            "tags": " ".join(word[1] for word in words),
            "tree": _tree(words),
        }
        rows.append({field: row[field] for field in fields})
    return rows


def _tree(words: Sequence[str]) -> str:
    half = len(words) // 2
    inside = f"{_tree(words[:half])} {_tree(words[half:])}" if half else words[0]
    return f"({'aeiou'.index(words[0][1])} {inside})"


def _config(family: str, rows: list[dict[str, str]], folder: Path, steps: int) -> dict[str, Any]:
    table = folder / "train.jsonl"
    table.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    model = {"type": family, "dropout": 0} | ({"word_dropout": 0} if family == "tree_lstm" else {})
    return {
        "model": model,
        "data": {"train": {"file": str(table)} | {field: field for field in rows[0]}},
        "batching": {"size": 32},
        "train": {
            "max_steps": steps,
            "save_every": steps // 2,
            "log_every": steps // 8,
            "lanes": 1,
        },
        "cache": {"folder": str(folder / "cache")},
    }


def _difference(records: list[dict[str, Any]], reference: list[dict[str, Any]]) -> float:
    """A loss that is not finite is logged as null."""
    pairs = [(a["loss"], b["loss"]) for a, b in zip(records, reference, strict=True)]
    if any(None in pair for pair in pairs):
        return float("inf")
    return max(abs(a - b) for a, b in pairs) / max(abs(b) for _, b in pairs)


def _rate(records: list[dict[str, Any]]) -> float:
    """The last three records hold no start and no save."""
    return sum(record["tokens"] for record in records[-3:]) / sum(
        record["seconds"] for record in records[-3:]
    )


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
