"""tfengine, driven through its own commands and measured from its own log."""

import json
import sys
from pathlib import Path
from typing import Any

from benchmarks.speed.drivers.decoding import fixed_search
from benchmarks.speed.job import Files, Job
from benchmarks.speed.measurement import Measurement, measure
from benchmarks.speed.processes import Outcome, run_quietly
from benchmarks.speed.trainers.driving import run_driver
from benchmarks.speed.yardstick import Yardstick

SETTINGS = {"decoding_batch": 128}


class Engine:
    def __init__(self, yardstick: Yardstick, files: Files, home: Path) -> None:
        self._yardstick = yardstick
        self._files = files
        self._home = home
        # Its cache of encoded data would otherwise keep these passing files in the user's own.
        self._variables = {"XDG_CACHE_HOME": str(home / "cache")}

    def prepare(self) -> None:
        """A run of no steps warms the cache of data, and leaves random weights to decode with."""
        self._home.mkdir()
        job = self._job(self._home)
        self._train(job, steps=0)
        if self._yardstick.sentences:
            self._command("export", job, "--output", job.prepared)

    def measure(self, folder: Path) -> Measurement:
        job = self._job(folder)
        outcome = self._train(job, self._yardstick.steps)
        run_driver(sys.executable, "engine", job, self._variables)
        return measure(
            job.path("run/train.jsonl"),
            self._yardstick,
            first_step_seconds=outcome.first_record_seconds,
            peak_bytes=outcome.peak_bytes,
            **json.loads(job.result.read_text()),
        )

    def _train(self, job: Job, steps: int) -> Outcome:
        config = job.path("config.yaml")
        config.write_text(json.dumps(_config(job, steps)))  # JSON is YAML.
        return self._command("train", job, "--config", config)

    def _command(self, verb: str, job: Job, *arguments: str | Path) -> Outcome:
        run = job.path("run")
        return run_quietly(
            *(sys.executable, "-m", f"tfengine.cli.{verb}", "--model_dir", run, *arguments),
            variables=self._variables,
            log=run / "train.jsonl",
        )

    def _job(self, folder: Path) -> Job:
        return Job(self._yardstick, self._files, str(folder), str(self._home / "export"), SETTINGS)


def _config(job: Job, steps: int) -> dict[str, Any]:
    given, search = job.yardstick, fixed_search(job)
    model = {"type": given.network, "width": given.width, "dropout": given.dropout}
    if given.network == "transformer":
        model |= {key: getattr(given, key) for key in ("layers", "feed_forward", "heads")}
    else:
        model["encoder_width"] = given.width // 2
    adam = ("learning_rate", "beta_1", "beta_2", "epsilon", "clip_norm")
    return {
        "model": model,
        "data": {
            "train": {"source": job.files.source, "target": job.files.target},
            # The peers' own files, so that its outputs too can be counted in pieces.
            "tokenizer": {"type": "words", "vocabulary": job.files.pieces},
            "max_length": given.max_length,
        },
        "batching": {"max_tokens": given.max_tokens},
        "objective": {"type": "likelihood", "label_smoothing": given.label_smoothing},
        "optimizer": {"type": "adam"} | {key: getattr(given, key) for key in adam},
        "schedule": {"type": "constant"},
        "train": {"max_steps": steps, "save_every": given.steps, "log_every": 1},
        # At the limit it forces the end marker, which takes one more step.
        "decode": {"beam_size": search.beam_size, "max_length": search.steps - 1},
    }
