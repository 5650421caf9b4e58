"""OpenNMT-tf, configured to do the same arithmetic as tfengine."""

import json
import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from benchmarks.speed.corpus import Corpus
from benchmarks.speed.environments import Environments
from benchmarks.speed.measurement import Measurement, measure
from benchmarks.speed.processes import run_quietly
from benchmarks.speed.yardstick import Yardstick

# The newest TensorFlow that it supports. Its `tensorflow` extra also asks for tensorflow-text,
# which training does not use and which sends pip back to an older TensorFlow.
_REQUIREMENTS = ("OpenNMT-tf==2.32.0", "tensorflow==2.13.1")
_DRIVER = Path(__file__).with_name("opennmt_tf_driver.py")


@dataclass(frozen=True)
class Settings:
    """The options that change its speed and not its arithmetic. Zero threads means all cores.

    Wider buckets only add padding, and neither pool of threads gains by being cut to one.
    """

    bucket_width: int = 1
    intra_op_threads: int = 0
    inter_op_threads: int = 0


class OpenNmtTf:
    def __init__(self, environments: Environments, settings: Settings | None = None) -> None:
        self._python = environments.python("opennmt-tf", *_REQUIREMENTS)
        self._settings = settings or Settings()

    def train(self, yardstick: Yardstick, corpus: Corpus, folder: Path) -> Measurement:
        job, log = folder / "job.json", folder / "train.jsonl"
        description = {
            "yardstick": asdict(yardstick),
            "settings": asdict(self._settings),
            "config": _config(yardstick, self._settings)
            | {"model_dir": str(folder / "run"), "data": _write_data(corpus, folder)},
            "log": str(log),
        }
        job.write_text(json.dumps(description))
        # -I keeps the driver's folder and PYTHONPATH from shadowing the peer's packages.
        run_quietly(self._python, "-I", _DRIVER, job)
        parameters = json.loads(log.read_text().splitlines()[0])["parameters"]
        return measure(log, yardstick, parameters)


def _write_data(corpus: Corpus, folder: Path) -> dict[str, Any]:
    """Tokenises ahead of time, so that the peer pays nothing for it while timed."""

    def write(name: str, lines: Iterable[str]) -> str:
        (folder / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        return str(folder / name)

    # It appends the unknown token itself.
    vocabulary = write("vocabulary.txt", ["<blank>", "<s>", "</s>", *corpus.pieces()])
    return {
        "train_features_file": write("source.txt", map(" ".join, corpus.encode(corpus.source))),
        "train_labels_file": write("target.txt", map(" ".join, corpus.encode(corpus.target))),
        "source_vocabulary": vocabulary,
        "target_vocabulary": vocabulary,
        "source_sequence_controls": {"start": False, "end": True},
    }


def _config(yardstick: Yardstick, settings: Settings) -> dict[str, Any]:
    return {
        "params": {
            "optimizer": "Adam",
            "learning_rate": yardstick.learning_rate,
            "label_smoothing": yardstick.label_smoothing,
            "average_loss_in_time": True,
        },
        "train": {
            "batch_type": "tokens",
            "batch_size": yardstick.max_tokens,
            "length_bucket_width": settings.bucket_width,
            "sample_buffer_size": -1,
            "maximum_features_length": yardstick.max_length,
            "maximum_labels_length": yardstick.max_length,
            "max_step": yardstick.steps,
            "save_summary_steps": math.gcd(yardstick.warmup_steps, yardstick.steps),
            "save_checkpoints_steps": None,
        },
    }
