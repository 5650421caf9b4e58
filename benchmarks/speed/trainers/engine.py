"""tfengine, driven through its own command and measured from its own log."""

import json
import math
import sys
from pathlib import Path
from typing import Any

from benchmarks.speed.corpus import Corpus
from benchmarks.speed.measurement import Measurement, measure
from benchmarks.speed.processes import run_quietly
from benchmarks.speed.yardstick import Yardstick
from tfengine.core.runtime import start_tensorflow


class Engine:
    def train(self, yardstick: Yardstick, corpus: Corpus, folder: Path) -> Measurement:
        config, run = folder / "config.yaml", folder / "run"
        config.write_text(json.dumps(_config(yardstick, corpus)))  # JSON is YAML.
        run_quietly(
            sys.executable, "-m", "tfengine.cli.train", "--config", config, "--model_dir", run
        )
        last = run / "checkpoints" / str(_last_step(yardstick))
        return measure(run / "train.jsonl", yardstick, _count_parameters(last))


def _last_step(yardstick: Yardstick) -> int:
    # One step more keeps the final checkpoint out of the timing, as it is for the peers.
    return yardstick.steps + 1


def _config(yardstick: Yardstick, corpus: Corpus) -> dict[str, Any]:
    model = {"type": yardstick.network, "width": yardstick.width, "dropout": yardstick.dropout}
    if yardstick.network == "transformer":
        model |= {key: getattr(yardstick, key) for key in ("layers", "feed_forward", "heads")}
    else:
        model["encoder_width"] = yardstick.width // 2
    return {
        "model": model,
        "data": {
            "train": {"source": str(corpus.source), "target": str(corpus.target)},
            "tokenizer": {"type": "sentencepiece", "vocabulary": str(corpus.vocabulary)},
            "max_length": yardstick.max_length,
        },
        "batching": {"max_tokens": yardstick.max_tokens},
        "objective": {"type": "likelihood", "label_smoothing": yardstick.label_smoothing},
        "optimizer": {"type": "adam", "learning_rate": yardstick.learning_rate},
        "schedule": {"type": "constant"},
        "train": {
            "max_steps": _last_step(yardstick),
            "save_every": _last_step(yardstick),
            "log_every": math.gcd(yardstick.warmup_steps, yardstick.steps),
        },
    }


def _count_parameters(checkpoint: Path) -> int:
    start_tensorflow()
    from tfengine.storage.tensors import read_tensors  # Late, so that --help answers at once.

    return sum(weight.size for weight in read_tensors(checkpoint, "model/").values())
