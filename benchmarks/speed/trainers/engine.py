"""tfengine, driven through its own commands."""

import json
import sys
from pathlib import Path
from typing import Any

from benchmarks.speed.drivers.decoding import fixed_search
from benchmarks.speed.job import Facts, Files, Job
from benchmarks.speed.processes import Process
from benchmarks.speed.trainers.driving import start_driver
from benchmarks.speed.yardstick import Yardstick

SETTINGS = {"decoding_batch": 128}
# Other ways to train than the default, by whether they take the peers' Adam and their float32.
VARIANTS = {"adam": (True, False), "float32": (False, True), "adam-float32": (True, True)}


class Engine:
    def __init__(
        self, yardstick: Yardstick, files: Files, home: Path, variant: str | None = None
    ) -> None:
        self._yardstick = yardstick
        self._variant = variant
        self._files = files
        self._home = home
        # Its cache of encoded data would otherwise keep these passing files in the user's own.
        self._variables = {"XDG_CACHE_HOME": str(home / "cache")}

    def prepare(self) -> None:
        """A run of no steps warms the cache of data, and leaves random weights to decode with."""
        self._home.mkdir()
        job = self.job(self._home)
        with self._train(job, steps=0) as process:
            process.finish()
        with start_driver(sys.executable, "engine", job, {}, "facts") as process:
            if self._yardstick.sentences and not self._variant:
                with self._command("export", job, "--output", job.prepared) as export:
                    export.finish()
            process.finish()

    def job(self, folder: Path) -> Job:
        return Job(self._yardstick, self._files, str(folder), str(self._home / "export"), SETTINGS)

    def start(self, job: Job) -> Process:
        # One step more keeps the final checkpoint out of the timing, as it is for the peers.
        return self._train(job, self._yardstick.steps + 1)

    def facts(self, job: Job) -> Facts:
        return self.job(self._home).read_facts()

    def decoder(self, job: Job, training: Process) -> Process | None:
        return None if self._variant else start_driver(sys.executable, "engine", job, {})

    def _train(self, job: Job, steps: int) -> Process:
        config = job.path("config.yaml")
        config.write_text(
            json.dumps(_config(job, steps, *VARIANTS.get(self._variant or "", ())))
        )  # JSON is YAML.
        return self._command("train", job, "--config", config)

    def _command(self, verb: str, job: Job, *arguments: str | Path) -> Process:
        command = (sys.executable, "-m", f"tfengine.cli.{verb}", "--model_dir", job.path("run"))
        return Process(*command, *arguments, variables=self._variables)


def _config(
    job: Job, steps: int, is_adam: bool = False, is_float32: bool = False
) -> dict[str, Any]:
    given, search = job.yardstick, fixed_search(job)
    model = {"type": given.network, "width": given.width, "dropout": given.dropout}
    if given.network == "transformer":
        model |= {key: getattr(given, key) for key in ("layers", "feed_forward", "heads")}
    else:
        model["encoder_width"] = given.width // 2
    adam = ("learning_rate", "beta_1", "beta_2", "epsilon", "clip_norm")
    optimizer = {"type": "adam"} | {key: getattr(given, key) for key in adam}
    train = {"max_steps": steps, "save_every": steps + 1, "log_every": 1}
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
        "optimizer": optimizer if is_adam else {"learning_rate": given.learning_rate},
        "schedule": {"type": "constant"},
        "train": train | {"precision": "float32" if is_float32 else "auto"},
        # At the limit it forces the end marker, which takes one more step.
        "decode": {"beam_size": search.beam_size, "max_length": search.steps - 1},
    }
